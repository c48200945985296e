"""The options of a hyperparameter search, and the scores of its trials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from conspec_repro.analysis.comparison import ConditionResult
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.measures import compute_final_return, count_exploration_updates
from conspec_repro.runs.solved import find_solved_update
from conspec_repro.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

FIRST_TUNING_SEED = 1000
RETURN_MEASURES = ("final_return", "mean_return")  # these are maximised, and the other measures are minimised

SeedCount = Annotated[int, Field(ge=1, le=FIRST_TUNING_SEED)]
Measure = Literal["updates_to_solve", "env_steps_to_solve", "updates_after_exploration", "final_return", "mean_return"]


class SearchOptions(Schema):
    """The options of `conspec search`, and of a figure's `tuning` section. docs/search.md describes them."""

    seeds: SeedCount = 3
    trials: Annotated[int, Field(ge=1, le=10_000)] = 50
    measure: Measure | None = None  # None is the time to solve, in the unit of the budget
    target_return: float | None = None  # replaces the success rate in the definition of solving
    pruning: bool = True
    parallel_trials: Annotated[int, Field(ge=1, le=1000)] = 8


class TrialScore(NamedTuple):
    measure: str
    values: np.ndarray  # (seeds,); a time to solve is infinite for an unsolved seed
    final_return: float  # the mean over the seeds

    @property
    def has_solved_seed(self) -> bool:
        return self.measure not in RETURN_MEASURES and bool(np.isfinite(self.values).any())

    @property
    def sort_key(self) -> tuple[float, ...]:
        """Lower is better. Ties in the median time to solve are broken by the unsolved seeds, then by the return."""
        if self.measure in RETURN_MEASURES:
            return (-float(self.values.mean()),)
        return float(np.median(self.values)), int(np.isinf(self.values).sum()), -self.final_return

    @property
    def loss(self) -> float:
        """A finite number that is ordered like `sort_key`, apart from ties between finite medians."""
        if self.measure in RETURN_MEASURES:
            return self.sort_key[0]
        median, unsolved_count, negated_return = self.sort_key
        return -1 / (1 + median) if math.isfinite(median) else unsolved_count + math.atan(negated_return) / math.pi


def score_trial(condition: Condition, measure: str, budget: int, target_return: float | None = None) -> TrialScore:
    """Return `measure` for each seed of `condition`, whose curves end at `budget` updates or environment steps."""
    curves = condition.curves.values()
    final_returns = [compute_final_return(curve) for curve in curves]
    if measure == "final_return":
        values = np.array(final_returns)
    elif measure == "mean_return":
        values = ConditionResult.from_condition(condition).compute_mean_returns(budget)
    else:
        values = np.array([_compute_time_to_solve(curve, measure, target_return) for curve in curves])
    return TrialScore(measure, values, float(np.mean(final_returns)))


def _compute_time_to_solve(curve: pd.DataFrame, measure: str, target_return: float | None) -> float:
    update = find_solved_update(curve["success" if target_return is None else "return"], target_return)
    if math.isinf(update) or measure == "updates_to_solve":
        return update
    if measure == "env_steps_to_solve":
        return float(curve["env_steps"].iloc[int(update) - 1])
    return max(update - count_exploration_updates(curve), 0) if "success_buffer_full" in curve else update
