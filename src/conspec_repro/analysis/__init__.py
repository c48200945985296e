"""Curves, tables, verdicts and figures from run directories. This package does not import torch."""

import importlib
from typing import Any

__all__ = ["Aggregates", "load_aggregates", "load_curves", "load_table"]


def __getattr__(name: str) -> Any:
    """Import the public functions lazily, so that training processes do not load Matplotlib."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.dataframes"), name)
