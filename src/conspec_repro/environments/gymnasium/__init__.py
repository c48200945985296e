"""Any Gymnasium environment with discrete actions, with reproducible and resumable state."""
