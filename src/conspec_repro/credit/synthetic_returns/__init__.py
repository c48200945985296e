"""Synthetic Returns, the reward shaper of `backbone=synthrs`."""
