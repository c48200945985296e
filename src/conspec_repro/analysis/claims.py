"""Checks of a figure's claims against its runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from conspec_repro.analysis import measures, statistics
from conspec_repro.analysis.comparison import ConditionResult
from conspec_repro.analysis.conditions import Condition, find_solved_seeds
from conspec_repro.analysis.formatting import format_number
from conspec_repro.analysis.registry import select_subclass_by
from conspec_repro.analysis.statistics import Interval
from conspec_repro.errors import UserError
from conspec_repro.schema import Fraction, Schema

MINIMUM_VERDICT_SEEDS = 3  # for any verdict but "inconclusive"


class Check(Schema):
    """An entry of a figure's `claims`. Every subclass is registered under its literal `check`."""

    requires_success_signal: ClassVar[bool] = False
    requires_prototypes: ClassVar[bool] = False  # whether it reads `Condition.views`

    claim: str
    conditions: Annotated[list[str], Field(min_length=1)]
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _require_bound(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError(f"The claim {self.claim!r} needs at_least or at_most")
        return self

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        """Return the interval of each quantity that must lie within the limits (NaNs if none), and a description."""
        raise NotImplementedError

    def require_success_signal(self, label: str, has_success_signal: bool) -> None:
        """Raise `UserError` if this claim is about solving, and the condition `label` has no success signal."""
        if self.requires_success_signal and not has_success_signal:
            raise UserError(
                f"The claim {self.claim!r} is about solving, but the condition {label!r} has no success signal. "
                "Define one with env.success (env=gymnasium), or use check: final_return or gain."
            )

    def compute_verdict(self, conditions: Mapping[str, Condition], has_overrides: bool) -> dict[str, Any]:
        """Return an entry of `claims.json`. `has_overrides` is whether the command line changed the runs."""
        selected = [conditions[name] for name in self.conditions]
        for condition in selected:
            self.require_success_signal(condition.label, condition.has_success_signal())
        quantities, measured = self.evaluate(selected)
        minimum = -np.inf if self.at_least is None else self.at_least
        maximum = np.inf if self.at_most is None else self.at_most
        seed_count = min(len(condition.curves) for condition in selected)
        verdict = "inconclusive"
        if seed_count >= MINIMUM_VERDICT_SEEDS and all(minimum <= low and high <= maximum for low, high in quantities):
            verdict = "reproduced"
        elif seed_count >= MINIMUM_VERDICT_SEEDS and any(high < minimum or maximum < low for low, high in quantities):
            verdict = "not reproduced"
        is_reduced = has_overrides or any(condition.departures for condition in selected)
        scope = "reduced" if is_reduced else "paper settings"
        if any(condition.settings.get("env") == "orange_tree" for condition in selected):
            scope = "re-creation"
        return {"claim": self.claim, "measured": measured, "verdict": verdict, "scope": scope, "seeds": seed_count}


class SolvesCheck(Check):
    """The fraction of solved seeds in each condition. The upper bound includes seeds that are still improving."""

    requires_success_signal = True

    check: Literal["solves"]

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        fractions, descriptions = [], []
        for condition in conditions:
            seed_count = len(condition.curves)
            solved_seeds = find_solved_seeds(condition.curves)
            unsolved = [curve for seed, curve in condition.curves.items() if seed not in solved_seeds]
            solved_count = seed_count - len(unsolved)
            is_improving = measures.is_group_improving(unsolved)
            rising_count = sum(is_improving or measures.is_success_rising(curve) for curve in unsolved)
            fractions.append((solved_count / seed_count, (solved_count + rising_count) / seed_count))
            description = f"{condition.label}: {solved_count}/{seed_count} solved"
            if solved_count > seed_count / 2:
                description += f", median {_format_median_updates(_compute_update_bounds(condition))}"
            descriptions.append(f"{description}, {rising_count} still rising" if rising_count else description)
        return fractions, "; ".join(descriptions)


class RatioCheck(Check):
    """The ratio of the first condition's median `measure` to the second's."""

    requires_success_signal = True

    check: Literal["ratio"]
    measure: Literal["updates_to_solve", "env_steps_to_solve", "updates_after_exploration"]
    conditions: Annotated[list[str], Field(min_length=2, max_length=2)]

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        unit = "environment steps" if self.measure == "env_steps_to_solve" else "updates"
        first, second = (_compute_update_bounds(condition, self.measure) for condition in conditions)
        low, high = statistics.divide_intervals(_compute_median_bounds(first), _compute_median_bounds(second))
        if low == high:
            ratio = format_number(low)
        elif np.isfinite(high):
            ratio = f"between {format_number(low)} and {format_number(high)}"
        else:
            ratio = f"at least {format_number(low)}" if low > 0 else "unknown"
        interval = statistics.compute_ratio_interval(first, second)
        return [interval], (
            f"{conditions[0].label}: {_format_median_updates(first, unit)}; "
            f"{conditions[1].label}: {_format_median_updates(second, unit)}; "
            f"ratio {ratio} ({_format_interval(interval)})"
        )


class FinalReturnCheck(Check):
    """The median final return in each condition. An improving seed's final return is only a lower bound."""

    check: Literal["final_return"]

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        intervals, descriptions = [], []
        for condition in conditions:
            bounds = _compute_return_bounds(condition)
            interval = statistics.compute_censored_median_interval(bounds)
            intervals.append(interval)
            descriptions.append(f"{condition.label}: {_format_median_return(bounds)} ({_format_interval(interval)})")
        return intervals, "; ".join(descriptions)


class GainCheck(Check):
    """The ratio of the first condition's gain to the second's, at their common budget.

    A gain is the median final return minus the mean return of the first update.
    """

    check: Literal["gain"]
    conditions: Annotated[list[str], Field(min_length=2, max_length=2)]

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        budget = min(ConditionResult.from_condition(condition).budget for condition in conditions)
        end = int(budget) if np.isfinite(budget) else None
        truncated = [
            replace(condition, curves={seed: curve.iloc[:end] for seed, curve in condition.curves.items()})
            for condition in conditions
        ]
        curves = [curve for condition in conditions for curve in condition.curves.values()]
        initial_returns = np.array([curve["return"].iloc[0] for curve in curves])
        initial = initial_returns.mean()
        first, second = map(_compute_return_bounds, truncated)
        first_gain, second_gain = (np.median(bounds[:, 0]) - initial for bounds in (first, second))
        interval = statistics.compute_gain_interval(first, second, initial_returns)
        description = (
            f"from {format_number(initial)} to {_format_median_return(first)} ({conditions[0].label}) "
            f"and {_format_median_return(second)} ({conditions[1].label})"
        )
        if second_gain <= 0:
            return [interval], f"{description}; the second gained nothing"
        ratio = format_number(first_gain / second_gain)
        return [interval], f"{description}; ratio {ratio} ({_format_interval(interval)})"


class PrototypesCoverCheck(Check):
    """The median across seeds of the number of `stages` that contain some prototype's best match.

    The count is only a lower bound for a seed that is still improving, or whose prototypes are untrained.
    """

    requires_prototypes = True

    check: Literal["prototypes_cover"]
    conditions: Annotated[list[str], Field(min_length=1, max_length=1)]
    stages: list[tuple[int, int]]
    share: Fraction

    def evaluate(self, conditions: Sequence[Condition]) -> tuple[list[Interval], str]:
        (condition,) = conditions
        views = [condition.views.get(seed) for seed in condition.curves]
        counts = [sum(view.covers_stage(*stage, self.share) for stage in self.stages) if view else 0 for view in views]
        is_censored = _find_rising_seeds(condition) | [view is None for view in views]
        upper_bounds = np.where(is_censored, len(self.stages), counts)
        interval = statistics.compute_censored_median_interval(np.column_stack([counts, upper_bounds]))
        return [interval], (
            f"median {np.median(counts):g} of {len(self.stages)} ({_format_interval(interval, '{:g}'.format)}); "
            f"by seed: {', '.join(map(str, counts))}"
        )


Claim = Annotated[Check, select_subclass_by("check")]


def _compute_update_bounds(condition: Condition, measure: str = "updates_to_solve") -> np.ndarray:
    """Return (seeds, 2): the lower and upper bound on each seed's time to solve."""
    bounds = [measures.compute_solving_bounds(curve, measure) for curve in condition.curves.values()]
    return np.array(bounds, float)


def _compute_return_bounds(condition: Condition) -> np.ndarray:
    """Return (seeds, 2): each seed's final return, and its upper bound, which is infinite while it is rising."""
    returns = np.array([measures.compute_final_return(curve) for curve in condition.curves.values()])
    return np.column_stack([returns, np.where(_find_rising_seeds(condition), np.inf, returns)])


def _find_rising_seeds(condition: Condition) -> np.ndarray:
    """Return (seeds,): whether further updates may raise each seed's return."""
    is_rising_alone = [
        seed in condition.stopped_seeds or measures.is_return_rising(curve) for seed, curve in condition.curves.items()
    ]
    return np.array(is_rising_alone) | measures.is_group_improving(list(condition.curves.values()), "return")


def _compute_median_bounds(bounds: np.ndarray) -> Interval:
    low, high = np.median(bounds, axis=0).tolist()
    return low, high


def _format_median_updates(bounds: np.ndarray, unit: str = "updates") -> str:
    low, high = _compute_median_bounds(bounds)
    if low == high:
        return f"{low:.12g} {unit}"
    return f"{low:.12g} to {high:.12g} {unit}" if np.isfinite(high) else f"over {low:.12g} {unit}"


def _format_median_return(bounds: np.ndarray) -> str:
    median = format_number(np.median(bounds[:, 0]))
    rising_count = np.isinf(bounds[:, 1]).sum()
    return f"{median}, {rising_count} still rising" if rising_count else median


def _format_interval(interval: Interval, format_limit: Callable[[float], str] = format_number) -> str:
    low, high = interval
    if np.isnan(low):
        return f"no interval with fewer than {statistics.MINIMUM_MEDIAN_SEEDS} seeds"
    return f"95% interval {format_limit(low)} to {format_limit(high)}"
