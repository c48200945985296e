"""Composition of overrides and YAML files into validated settings."""
