"""Comparison of conditions within one task, at a common budget of updates or of environment steps."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.measures import count_updates_to_solve
from conspec_repro.runs.solved import SOLVED_WINDOW

if TYPE_CHECKING:
    import pandas as pd

ReturnMeasure = Literal["mean_return", "final_return"]


class SeedResult(NamedTuple):
    returns: np.ndarray  # (updates,)
    costs: np.ndarray  # (updates,): the budget used after each update, in updates or in environment steps
    solved_update: float  # infinite if it did not solve
    is_finished: bool
    stopped_when_solved: bool

    def count_updates(self, budget: float) -> int:
        """Return the number of updates that a run with `budget` has, or all of them if this run is shorter."""
        return min(int(np.searchsorted(self.costs, budget)) + 1, len(self.costs))


@dataclass(frozen=True)
class ConditionResult:
    """The seeds of one condition that have logged an update."""

    seeds: list[SeedResult]
    budget: float  # infinite if every seed stopped when it solved
    is_final: bool  # False if unfinished runs determine `budget`
    counts_steps: bool  # whether budgets are in environment steps, instead of updates

    @classmethod
    def from_condition(cls, condition: Condition, counts_steps: bool = False) -> "ConditionResult":
        """Determine the budget: the length of the shortest finished run that did not stop because it solved."""
        counts_steps |= bool(condition.step_budgets)
        seeds = [
            SeedResult(
                returns=curve["return"].to_numpy(),
                costs=_compute_costs(curve, counts_steps, condition.step_budgets.get(seed)),
                solved_update=count_updates_to_solve(curve),
                is_finished=seed not in condition.unfinished_seeds,
                stopped_when_solved=seed in condition.stopped_seeds,
            )
            for seed, curve in condition.curves.items()
            if len(curve)
        ]
        limited = [seed for seed in seeds if not seed.stopped_when_solved]
        finished_lengths = [int(seed.costs[-1]) for seed in limited if seed.is_finished]
        unfinished_lengths = [int(seed.costs[-1]) for seed in limited if not seed.is_finished]
        budget = min(finished_lengths, default=math.inf)
        shortest_unfinished = min(unfinished_lengths, default=math.inf)
        if len(limited) < len(seeds) and shortest_unfinished < budget:
            # The fastest seeds finish first, so omitting the unfinished ones would bias every statistic.
            return cls(seeds, shortest_unfinished, is_final=False, counts_steps=counts_steps)
        if unfinished_lengths and not finished_lengths:
            return cls(seeds, statistics.median_low(unfinished_lengths), is_final=False, counts_steps=counts_steps)
        return cls(seeds, budget if seeds else 0, is_final=bool(seeds), counts_steps=counts_steps)

    def select_seeds(self, budget: float) -> list[SeedResult]:
        """Return the seeds that reached `budget` or stopped when solved; none above the condition's budget."""
        if budget > self.budget:
            return []
        return [seed for seed in self.seeds if seed.stopped_when_solved or seed.costs[-1] >= budget]

    def compute_outcomes(self, budget: float | None = None) -> np.ndarray:
        """Return (seeds, 2): updates to solve, and final return, within `budget` (None: each entire run)."""
        limit = math.inf if budget is None else budget
        rows = []
        for seed in self.seeds if budget is None else self.select_seeds(budget):
            end = seed.count_updates(limit)
            solved_update = seed.solved_update if seed.solved_update <= end else math.inf
            rows.append((solved_update, seed.returns[:end][-SOLVED_WINDOW:].mean()))
        return np.reshape(rows, (-1, 2))

    def compute_costs_to_solve(self, budget: float) -> np.ndarray:
        """Return (seeds,): the time to solve in the unit of `budget`, which is infinite if it exceeds `budget`."""
        outcomes = zip(self.select_seeds(budget), self.compute_outcomes(budget)[:, 0], strict=True)
        return np.array(
            [update if math.isinf(update) else seed.costs[int(update) - 1] for seed, update in outcomes], float
        )

    def compute_mean_returns(self, budget: int) -> np.ndarray:
        """Return (seeds,): the mean return over `budget`. A seed that stopped keeps its final return."""
        means = []
        for seed in self.select_seeds(budget):
            returns = seed.returns[: seed.count_updates(budget)]
            weights = np.diff(seed.costs[: len(returns)].clip(max=budget), prepend=0)
            carried_total = (budget - weights.sum()) * returns[-SOLVED_WINDOW:].mean()
            means.append(((weights * returns).sum() + carried_total) / budget)
        return np.array(means)


class Comparison(NamedTuple):
    """A condition, with the task and the budget at which it is compared with other conditions."""

    condition: Condition
    result: ConditionResult
    task_number: int  # from 1, in order of appearance
    budget: int  # common to the task

    @property
    def budget_unit(self) -> str:
        return "environment steps" if self.result.counts_steps else "updates"

    def compute_outcomes(self) -> np.ndarray:
        """Return (seeds, 2): updates to solve, and final return, at the task's common budget."""
        return self.result.compute_outcomes(self.budget)

    def compute_returns(self, measure: ReturnMeasure) -> np.ndarray:
        """Return (seeds,): `measure` at the task's common budget."""
        if measure == "mean_return":
            return self.result.compute_mean_returns(self.budget)
        return self.compute_outcomes()[:, 1]


def build_comparisons(conditions: Sequence[Condition]) -> list[Comparison]:
    """Return one `Comparison` per condition, in order. Tuning runs are compared only with each other.

    A task's budget is in environment steps if any of its runs has an `env_steps` budget.
    """
    tasks = [(condition.get_task_key(), "tuning" in condition.settings) for condition in conditions]
    step_tasks = {task for condition, task in zip(conditions, tasks, strict=True) if condition.step_budgets}
    entries = [
        (condition, ConditionResult.from_condition(condition, counts_steps=task in step_tasks), task)
        for condition, task in zip(conditions, tasks, strict=True)
    ]
    numbers = {task: number for number, task in enumerate(dict.fromkeys(tasks), start=1)}
    budgets = {task: _find_common_budget([result for _, result, key in entries if key == task]) for task in numbers}
    return [Comparison(condition, result, numbers[task], budgets[task]) for condition, result, task in entries]


def _compute_costs(curve: "pd.DataFrame", counts_steps: bool, step_budget: int | None) -> np.ndarray:
    """Return `SeedResult.costs`. The steps by which the last update exceeds `step_budget` are not counted."""
    if not counts_steps:
        return np.arange(1, len(curve) + 1)
    costs = curve["env_steps"].to_numpy()
    if step_budget and np.searchsorted(costs, step_budget) == len(costs) - 1:
        return costs.clip(max=step_budget)
    return costs


def _find_common_budget(results: Sequence[ConditionResult]) -> int:
    """Return the smallest final budget. Unfinished runs determine it only where no condition's budget is final."""
    candidates = [result for result in results if result.is_final] or [result for result in results if result.seeds]
    longest_run = max((seed.costs[-1] for result in candidates for seed in result.seeds), default=0)
    return int(min([longest_run, *(result.budget for result in candidates)]))
