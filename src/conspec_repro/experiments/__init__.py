"""Sweeps, figures and evaluations: the operations behind the commands and the Python API."""
