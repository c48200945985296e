"""The median and quartiles of a metric across seeds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.measures import count_exploration_updates
from conspec_repro.runs.solved import SOLVED_WINDOW

if TYPE_CHECKING:
    import pandas as pd

Axis = Literal["update", "env_steps", "wall_s", "after_exploration"]

GRID_POINT_COUNT = 500


class Quartiles(NamedTuple):
    x: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    seed_counts: np.ndarray  # the number of seeds with a value at each x
    stop_points: np.ndarray  # (stopped seeds, 2): the last x and y of each seed that stopped when it solved


class _Series(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    has_stopped: bool


def compute_quartiles(condition: Condition, x: Axis, y: str) -> Quartiles:
    """Return the quartiles of the metric `y` along `x`. Each seed is first averaged over its last 20 updates.

    A seed that stopped when it solved keeps its last value, because otherwise only the slowest seeds would remain.
    No other curve is extended.
    """
    smoothed = (_smooth_curve(curve, x, y, seed in condition.stopped_seeds) for seed, curve in condition.curves.items())
    series = [line for line in smoothed if line]
    stop_points = np.reshape([(line.x[-1], line.y[-1]) for line in series if line.has_stopped], (-1, 2))
    if not series:
        empty = np.empty(0)
        return Quartiles(empty, empty, empty, empty, np.empty(0, int), stop_points)
    x_ranges = np.array([[line.x[0], line.x[-1]] for line in series])
    if x == "env_steps" and condition.step_budgets:  # the seeds' first and last batches end at different steps
        first_step = max(curve[x].iloc[0] for curve in condition.curves.values() if len(curve))
        x_ranges = x_ranges.clip(first_step, max(first_step, *condition.step_budgets.values()))
    uniform_grid = np.linspace(x_ranges.min(), x_ranges.max(), GRID_POINT_COUNT)
    grid = np.union1d(uniform_grid if x == "wall_s" else uniform_grid.round(), x_ranges)
    interpolated = [
        np.interp(grid, xs, ys, np.nan, ys[-1] if has_stopped else np.nan) for xs, ys, has_stopped in series
    ]
    values = np.sort(interpolated, axis=0)  # NaN goes last
    seed_counts = np.isfinite(values).sum(0)
    ranks = np.outer([0.25, 0.5, 0.75], (seed_counts - 1).clip(0))  # `np.nanquantile` would loop over the columns
    below, above = (np.take_along_axis(values, rounded.astype(int), 0) for rounded in (np.floor(ranks), np.ceil(ranks)))
    low, median, high = below + (above - below) * (ranks % 1)
    return Quartiles(grid, low, median, high, seed_counts, stop_points)


def _smooth_curve(curve: pd.DataFrame, x: Axis, y: str, has_stopped: bool) -> _Series | None:
    if y not in curve:
        return None
    x_values = (curve["update"] - count_exploration_updates(curve) if x == "after_exploration" else curve[x]).to_numpy()
    values = curve[y].rolling(SOLVED_WINDOW, min_periods=1).mean().to_numpy()
    is_valid = (x_values >= 0) & np.isfinite(values)
    if not is_valid.any():
        return None
    return _Series(x_values[is_valid], values[is_valid], has_stopped and bool(is_valid[-1]))
