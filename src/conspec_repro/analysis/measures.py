"""Measures of one run's metrics. A count of updates is infinite if the run ended before the event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from conspec_repro.analysis.formatting import format_number
from conspec_repro.runs.solved import SOLVED_WINDOW, find_solved_update

if TYPE_CHECKING:
    import pandas as pd

MIN_SUCCESS_GAIN = 0.1  # between the last two tenths of a run
MIN_RELATIVE_GAIN = 0.02
NOISE_STANDARD_ERRORS = 3


def has_success_signal(curve: pd.DataFrame) -> bool:
    """Return whether `curve` has any success value. Otherwise solving is not applicable."""
    return "success" in curve and not np.isnan(curve["success"].to_numpy()).all()


def format_outcome(curve: pd.DataFrame) -> str:
    """Return one run's summary: "400 updates, solved at update 207, final return 9.81".

    Solving is not mentioned if the run has no success signal.
    """
    clauses = [f"{len(curve)} updates"]
    if has_success_signal(curve):
        solved_update = count_updates_to_solve(curve)
        clauses.append(f"solved at update {solved_update:.0f}" if np.isfinite(solved_update) else "not solved")
    clauses.append(f"final return {format_number(compute_final_return(curve))}")
    return ", ".join(clauses)


def count_updates_to_solve(curve: pd.DataFrame) -> float:
    return find_solved_update(curve["success"].to_numpy())


def count_exploration_updates(curve: pd.DataFrame) -> float:
    """Return the number of updates until ConSpec's success buffer is first full."""
    full_indices = np.flatnonzero(np.equal(curve.get("success_buffer_full", []), 1))
    return float(full_indices[0] + 1) if full_indices.size else np.inf


def compute_final_return(curve: pd.DataFrame) -> float:
    """Return the mean return of the last 20 updates, or NaN if `curve` is empty."""
    return float(curve["return"].to_numpy()[-SOLVED_WINDOW:].mean()) if len(curve) else np.nan


def is_success_rising(curve: pd.DataFrame) -> bool:
    """Return whether the success rate rose by `MIN_SUCCESS_GAIN` between the last two tenths of the run."""
    window = len(curve) // 10
    return window > 0 and _compute_gain(curve["success"].fillna(0).to_numpy(), window) >= MIN_SUCCESS_GAIN


def is_return_rising(curve: pd.DataFrame) -> bool:
    """Return whether one run's return was still rising when it ended.

    Its gain between the last two fifths, or the last two tenths, must exceed 2% of the return's range and three
    standard errors. The noise is estimated from the differences between consecutive updates.
    """
    returns = curve["return"].to_numpy()
    for window in (len(returns) // 5, len(returns) // 10):
        if window < 2:
            continue
        standard_error = np.diff(returns[-max(2 * window, SOLVED_WINDOW) :]).std(ddof=1) / np.sqrt(window)
        if _compute_gain(returns, window) > max(
            MIN_RELATIVE_GAIN * np.ptp(returns), NOISE_STANDARD_ERRORS * standard_error
        ):
            return True
    return False


def is_group_improving(curves: Sequence[pd.DataFrame], column: str = "success") -> bool:
    """Return whether `column` was still rising across `curves`, even if too slowly to detect in one curve.

    The mean gain between the last two fifths must exceed twice its standard error, and 2% of the scale. The scale is 1
    for success, and otherwise the largest absolute value.
    """
    series = [curve[column].fillna(0).to_numpy() for curve in curves if len(curve) >= 5]
    if len(series) < 3:
        return False
    gains = np.array([_compute_gain(values, len(values) // 5) for values in series])
    scale = 1 if column == "success" else max(np.abs(values).max() for values in series)
    return bool(gains.mean() > max(MIN_RELATIVE_GAIN * scale, 2 * gains.std(ddof=1) / len(gains) ** 0.5))


def count_steps_to_solve(curve: pd.DataFrame) -> float:
    update = count_updates_to_solve(curve)
    return float(curve["env_steps"].iloc[int(update) - 1]) if np.isfinite(update) else np.inf


def compute_solving_bounds(curve: pd.DataFrame, measure: str = "updates_to_solve") -> tuple[float, float]:
    """Return the lower and upper bound on the time to solve. They differ only if the run ended unsolved."""
    if measure == "env_steps_to_solve":
        step_count = count_steps_to_solve(curve)
        return min(step_count, curve["env_steps"].to_numpy().max(initial=0)), step_count
    solved_update = count_updates_to_solve(curve)
    start = count_exploration_updates(curve) if measure == "updates_after_exploration" else 0
    if np.isfinite(solved_update):
        return (max(solved_update - start, 0),) * 2
    return max(len(curve) - start, 0), np.inf


def _compute_gain(values: np.ndarray, window: int) -> float:
    """Return the mean of the last `window` values minus the mean of the `window` values before them."""
    return float(values[-window:].mean() - values[-2 * window : -window].mean())
