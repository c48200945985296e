"""Hydra configs. Each component's module defines the schema of its config."""
