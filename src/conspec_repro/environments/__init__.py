"""The settings of each environment, and support for user-defined Gymnasium environments."""
