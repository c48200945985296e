"""Temporal Value Transport, the reward shaper of `backbone=tvt`."""
