"""Normalised scores of every method on every task, and the tables of their statistics across tasks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from conspec_repro.analysis import aggregates
from conspec_repro.analysis.comparison import Comparison, ReturnMeasure, build_comparisons
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.formatting import format_number
from conspec_repro.analysis.naming import check_complete, group_by_task, name_reported_conditions
from conspec_repro.errors import UserError

THRESHOLD_COUNT = 201
ESTIMATE_COLUMNS = ["estimate", "low", "high"]


@dataclass(frozen=True)
class Aggregates:
    """Results across tasks. `low` and `high` are the limits of 95% stratified bootstrap intervals.

    Attributes:
        scores: One row per run: its return, its task's budget and references, and its normalised `score`.
        estimates: One row per method and `statistic`: `iqm`, `median`, `mean` or `optimality_gap`.
        profiles: One row per method and `threshold`, with the fraction of runs that score above it.
        improvements: One row per ordered pair, with the probability that `method` scores above `baseline`.
    """

    scores: pd.DataFrame
    estimates: pd.DataFrame
    profiles: pd.DataFrame
    improvements: pd.DataFrame


def compute_scores(conditions: Sequence[Condition], measure: ReturnMeasure = "final_return") -> pd.DataFrame:
    """Return one row per run, with `measure` at its task's common budget, normalised by the task's references.

    Tuning runs are omitted. Raise `UserError` if a method is missing a task, or a run has not reached the budget.
    """
    reported = name_reported_conditions(conditions)
    check_complete(reported)
    tables = [_compute_task_scores(group, measure) for group in group_by_task(reported).values()]
    return pd.concat(tables, ignore_index=True)


def compute_estimate_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Return one row per method and statistic. Here and below, `scores` is a table from `compute_scores`."""
    rows = [
        (method, statistic, *map(float, estimate))
        for method, task_scores in _group_scores(scores).items()
        for statistic, estimate in aggregates.compute_aggregates(task_scores).items()
    ]
    return pd.DataFrame(rows, columns=["method", "statistic", *ESTIMATE_COLUMNS])


def compute_profile_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each method's performance profile, at evenly spaced thresholds that span all scores and 0 to 1."""
    thresholds = np.linspace(min(scores["score"].min(), 0), max(scores["score"].max(), 1), THRESHOLD_COUNT)
    tables = []
    for method, task_scores in _group_scores(scores).items():
        columns = dict(zip(ESTIMATE_COLUMNS, aggregates.compute_profile(task_scores, thresholds), strict=True))
        tables.append(pd.DataFrame({"method": method, "threshold": thresholds} | columns))
    return pd.concat(tables, ignore_index=True)


def compute_improvement_table(scores: pd.DataFrame, first_only: bool = False) -> pd.DataFrame:
    """Return the probability of improvement of each ordered pair, or with `first_only` over the first method."""
    grouped = _group_scores(scores)
    pairs = list(itertools.combinations(grouped, 2))
    rows, reversed_rows = [], []
    for baseline, method in pairs[: len(grouped) - 1] if first_only else pairs:
        value, low, high = map(float, aggregates.compute_improvement(grouped[method], grouped[baseline]))
        rows.append((method, baseline, value, low, high))
        reversed_rows.append((baseline, method, 1 - value, 1 - high, 1 - low))
    return pd.DataFrame(rows if first_only else rows + reversed_rows, columns=["method", "baseline", *ESTIMATE_COLUMNS])


def describe_scores(scores: pd.DataFrame) -> str:
    """Return a sentence that states the task count, the seed counts and the source of the references."""
    seed_counts = scores.groupby(["method", "task"]).size()
    seeds = " to ".join(map(str, sorted({seed_counts.min(), seed_counts.max()})))
    task_count = scores["task"].nunique()
    default_count = scores.loc[scores["reference"] == "default", "task"].nunique()
    references = "0 and 1 are the given references"
    if default_count:
        references = "0 is the mean return of a task's first update and 1 is its best run"
    if 0 < default_count < task_count:
        references += ", unless references are given"
    intervals = "95% stratified bootstrap intervals"
    if seed_counts.min() < aggregates.MINIMUM_BOOTSTRAP_SEEDS:
        intervals = f"an interval needs {aggregates.MINIMUM_BOOTSTRAP_SEEDS} seeds on every task"
    measure = scores["measure"].iloc[0].replace("_", " ")
    counts = f"{task_count} task{'s' * (task_count > 1)} with {seeds} seed{'s' * (seeds != '1')}"
    return f"normalised {measure} on {counts}: {references}; {intervals}"


def _group_scores(scores: pd.DataFrame) -> dict[str, list[np.ndarray]]:
    """Return each method's scores, as one array per task. All methods have the same order of tasks."""
    grouped: dict[str, list[np.ndarray]] = {}
    values = scores["score"].to_numpy()
    indices = scores.groupby(["method", "task"]).indices
    for method, task in itertools.product(scores["method"].unique(), scores["task"].unique()):
        grouped.setdefault(method, []).append(values[indices[method, task]])
    return grouped


def _compute_task_scores(conditions: Sequence[Condition], measure: ReturnMeasure) -> pd.DataFrame:
    comparisons = build_comparisons(conditions)
    rows = []
    for comparison in comparisons:
        _check_finished(comparison)
        condition = comparison.condition
        for seed, value in zip(condition.curves, comparison.compute_returns(measure), strict=True):
            rows.append(
                (condition.task, condition.method, seed, comparison.budget, comparison.budget_unit, measure, value)
            )
    table = pd.DataFrame(rows, columns=["task", "method", "seed", "budget", "budget_unit", "measure", "return"])
    if not np.isfinite(table["return"]).all():
        raise UserError(f"Cannot normalise the task {conditions[0].task!r}: a run's {measure} is not finite.")
    reference = conditions[0].reference
    low, high = reference or _compute_default_reference(conditions, table["return"].max())
    table = table.assign(reference="given" if reference else "default", reference_low=low, reference_high=high)
    return table.assign(score=(table["return"] - low) / (high - low))


def _compute_default_reference(conditions: Sequence[Condition], best_return: float) -> tuple[float, float]:
    curves = [curve for condition in conditions for curve in condition.curves.values()]
    initial_return = float(np.mean([curve["return"].iloc[0] for curve in curves]))
    if best_return <= initial_return or np.isclose(best_return, initial_return, atol=0):
        raise UserError(
            f"Cannot normalise the task {conditions[0].task!r}: no run exceeds its initial return of "
            f"{format_number(initial_return)}. Give the task a reference: [low, high]."
        )
    return initial_return, best_return


def _check_finished(comparison: Comparison) -> None:
    """Omitting an unfinished run would bias the scores, because failed and slow runs are not a random sample."""
    condition = comparison.condition
    compared_count = len(comparison.result.select_seeds(comparison.budget))
    if comparison.result.is_final and compared_count == len(condition.curves):
        return
    seed = min(condition.unfinished_seeds or condition.curves, key=lambda seed: len(condition.curves[seed]))
    raise UserError(
        f"Cannot aggregate across tasks: seed {seed} of {condition.method!r} on {condition.task!r} is unfinished, "
        f"after {len(condition.curves[seed])} updates. Resume the run, or remove it."
    )


def compute_all_aggregates(scores: pd.DataFrame) -> Aggregates:
    tables = compute_estimate_table(scores), compute_profile_table(scores), compute_improvement_table(scores)
    return Aggregates(scores, *tables)
