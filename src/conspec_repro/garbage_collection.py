"""Deferring garbage collection during start-up.

Importing torch creates hundreds of thousands of permanent objects. With Python's default threshold, traversing them
repeatedly, and once more at exit, takes a third of a short command.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

DEFERRED_THRESHOLD = 1_000_000  # net allocations of containers between collections

_saved_thresholds: list[tuple[int, int, int]] = []


@contextmanager
def defer_collection() -> Iterator[None]:
    """Collect rarely, until the block ends or calls `resume_collection`."""
    _saved_thresholds.append(gc.get_threshold())
    gc.set_threshold(DEFERRED_THRESHOLD)
    try:
        yield
    finally:
        resume_collection()


def resume_collection() -> None:
    """End any deferral, and exempt the existing objects from all later collections."""
    if _saved_thresholds:
        gc.freeze()
        gc.set_threshold(*_saved_thresholds.pop())
