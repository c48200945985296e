"""The criterion for a solved task."""

import numpy as np
from numpy.typing import ArrayLike

SOLVED_WINDOW = 20
SUCCESS_THRESHOLD = 0.9


def find_solved_update(success: ArrayLike, threshold: float | None = None) -> float:
    """Return the first update (1-based) at which the mean success of the last 20 reaches `threshold`, or infinity.

    `success` is (updates,). An empty cell (NaN) counts as 0: no episode of that batch set the success flag.
    The default `threshold` is 0.9.
    """
    threshold = SUCCESS_THRESHOLD if threshold is None else threshold
    rates = np.nan_to_num(np.asarray(success, float))
    if len(rates) < SOLVED_WINDOW:
        return np.inf
    means = np.convolve(rates, np.ones(SOLVED_WINDOW), "valid") / SOLVED_WINDOW
    indices = np.flatnonzero(means >= threshold - 1e-6)  # logged values are rounded
    return float(indices[0] + SOLVED_WINDOW) if indices.size else np.inf
