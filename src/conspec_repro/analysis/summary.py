"""Summary statistics that compare conditions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from conspec_repro.analysis import statistics
from conspec_repro.analysis.comparison import Comparison, build_comparisons
from conspec_repro.analysis.conditions import Condition


def summarise_conditions(conditions: Sequence[Condition]) -> pd.DataFrame:
    """Return one row per condition, at its task's common budget. docs/analysis.md lists the columns.

    An unsolved seed needs infinitely many updates, and so may a statistic. NaN means undefined or not applicable.
    """
    comparisons = build_comparisons(conditions)
    compare_pair = _build_pair_comparator(comparisons)
    first_indices: dict[int, int] = {}
    rows = []
    for index, comparison in enumerate(comparisons):
        first_index = first_indices.setdefault(comparison.task_number, index)
        beats_first = np.nan if index == first_index else compare_pair(index, first_index)
        rows.append(_build_row(comparison, beats_first))
    return pd.DataFrame(rows)


def compute_pairwise_table(conditions: Sequence[Condition]) -> pd.DataFrame:
    """Return the probability that a seed of each row's condition beats one of each column's; NaN across tasks."""
    compare_pair = _build_pair_comparator(build_comparisons(conditions))
    labels = [condition.label for condition in conditions]
    beats = [[compare_pair(row, column) for column in range(len(labels))] for row in range(len(labels))]
    return pd.DataFrame(beats, pd.Index(labels, name="condition"), labels).reset_index(allow_duplicates=True)


def _build_pair_comparator(comparisons: Sequence[Comparison]) -> Callable[[int, int], float]:
    """Return a function of two indices: the probability that the first beats the second at their smaller budget."""

    @functools.cache
    def compute_outcomes(index: int, budget: float) -> np.ndarray:
        result = comparisons[index].result
        return np.column_stack([result.compute_costs_to_solve(budget), result.compute_outcomes(budget)[:, 1]])

    def compare_pair(first: int, second: int) -> float:
        if comparisons[first].task_number != comparisons[second].task_number:
            return np.nan
        budget = min(comparisons[first].result.budget, comparisons[second].result.budget)
        outcomes = compute_outcomes(first, budget), compute_outcomes(second, budget)
        return statistics.compute_probability_of_improvement(*outcomes)

    return compare_pair


def _build_row(comparison: Comparison, beats_first: float) -> dict[str, Any]:
    condition = comparison.condition
    updates, returns = comparison.compute_outcomes().T
    full_updates, full_returns = comparison.result.compute_outcomes().T
    has_success_signal = condition.has_success_signal()
    if not has_success_signal:
        updates = full_updates = np.empty(0)
    compared_seeds = comparison.result.select_seeds(comparison.budget)
    return {
        "condition": condition.label,
        "seeds": len(condition.curves),
        "unfinished": len(condition.unfinished_seeds),
        "solved": int(np.isfinite(updates).sum()) if has_success_signal else np.nan,
        **_compute_location("updates_to_solve", updates),
        **_compute_location("final_return", returns),
        "beats_first": beats_first,
        **_compute_median_limits("updates_to_solve", updates),
        **_compute_median_limits("final_return", returns),
        "task": comparison.task_number,
        "budget": comparison.budget,
        "compared": len(compared_seeds),
        "stopped": sum(
            seed.stopped_when_solved and seed.costs[int(seed.solved_update) - 1] < comparison.budget
            for seed in compared_seeds
        ),
        "full_updates": max(map(len, condition.curves.values())),
        "full_solved": int(np.isfinite(full_updates).sum()) if has_success_signal else np.nan,
        "full_updates_to_solve_median": _compute_median(full_updates),
        "full_final_return_median": _compute_median(full_returns),
    } | _summarise_steps(comparison)


def _summarise_steps(comparison: Comparison) -> dict[str, Any]:
    """Return the columns that a task has only if its budget is in environment steps."""
    if not comparison.result.counts_steps:
        return {}
    steps = comparison.result.compute_costs_to_solve(comparison.budget)
    if not comparison.condition.has_success_signal():
        steps = np.empty(0)
    return {
        **_compute_location("env_steps_to_solve", steps),
        **_compute_median_limits("env_steps_to_solve", steps),
        "full_env_steps": max((int(seed.costs[-1]) for seed in comparison.result.seeds), default=0),
    }


def _compute_location(name: str, values: np.ndarray) -> dict[str, float]:
    iqm = float(statistics.compute_iqm(values)) if len(values) else np.nan
    low, high = statistics.compute_iqm_interval(values)
    return {f"{name}_median": _compute_median(values), f"{name}_iqm": iqm, f"{name}_low": low, f"{name}_high": high}


def _compute_median_limits(name: str, values: np.ndarray) -> dict[str, float]:
    low, high = statistics.compute_median_interval(values)
    return {f"{name}_median_low": low, f"{name}_median_high": high}


def _compute_median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else np.nan
