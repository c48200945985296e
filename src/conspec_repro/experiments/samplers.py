"""Samplers choose the overrides of each trial of a search. They are deterministic, given the trials' results."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from conspec_repro.analysis.tuning import SearchOptions
from conspec_repro.config.overrides import expand_sweep
from conspec_repro.config.search_space import Choices, Dimensions, Interval, parse_search_space
from conspec_repro.errors import UserError
from conspec_repro.runs.keys import flatten_settings
from conspec_repro.training.settings import RunSettings

if TYPE_CHECKING:
    import optuna

STARTUP_TRIAL_COUNT = 8  # trials that are sampled at random and never pruned
PRUNING_FRACTIONS = (0.25, 0.5)  # of the budget

type Composer = Callable[[Sequence[list[str]]], list[RunSettings]]  # maps the overrides of trials to their settings


class Sampler(Protocol):
    """Trials are numbered in the order of `sample_point`. Lower losses are better."""

    trial_count: int
    batch_size: int  # the number of trials that can be sampled before a result is needed
    budget_fractions: Sequence[float]  # at which each stage of a trial ends; the last is 1

    def validate_space(self, compose: Composer) -> RunSettings:
        """Raise `UserError` if a key or a value is invalid, and return the settings of one point."""

    def sample_point(self, number: int) -> list[str]:
        """Return the overrides of the trial `number`."""

    def can_prune(self) -> bool:
        """Return whether `should_prune` may be true for the trials that are sampled next."""

    def should_prune(self, number: int, stage: int, loss: float) -> bool:
        """Record the intermediate `loss` of a trial after `stage`, and return whether to end the trial."""

    def finish_trial(self, number: int, loss: float | None) -> None:
        """Record a trial's final `loss`, which is None if the trial was pruned and infinite if it failed."""


class GridSampler:
    """Trains each of `points` to the full budget."""

    def __init__(self, points: Sequence[Sequence[str]]) -> None:
        self.points = [list(point) for point in points]
        self.trial_count = self.batch_size = len(points)
        self.budget_fractions: Sequence[float] = [1]

    def validate_space(self, compose: Composer) -> RunSettings:
        return compose(self.points)[0]

    def sample_point(self, number: int) -> list[str]:
        return self.points[number]

    def can_prune(self) -> bool:
        return False

    def should_prune(self, number: int, stage: int, loss: float) -> bool:
        return False

    def finish_trial(self, number: int, loss: float | None) -> None:
        pass


class OptunaSampler:
    """Optuna's tree-structured Parzen estimator (TPE) and median pruner, through its ask-and-tell interface."""

    def __init__(self, dimensions: Dimensions, options: SearchOptions) -> None:
        import optuna

        self.dimensions = dimensions
        self.trial_count = options.trials
        self.batch_size = options.parallel_trials
        self.budget_fractions: Sequence[float] = [*PRUNING_FRACTIONS, 1] if options.pruning else [1]
        self.trials: dict[int, optuna.Trial] = {}
        self.finished_count = 0
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # `create_study` logs the study's name
        self.study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIAL_COUNT, seed=0),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=0),
        )
        optuna.logging.set_verbosity(verbosity)

    def validate_space(self, compose: Composer) -> RunSettings:
        """Compose the extreme values of each dimension, with the defaults of the others."""
        for key, dimension in self.dimensions.items():
            run = compose([[f"{key}={value}"] for value in dimension.list_extreme_values()])[0]
            is_integer_setting = type(flatten_settings(run.model_dump()).get(key)) is int
            if is_integer_setting and isinstance(dimension, Interval) and not dimension.is_integer:
                raise UserError(f"{key} is an integer. Write int(interval({dimension.low:g},{dimension.high:g})).")
        return run

    def sample_point(self, number: int) -> list[str]:
        trial = self.trials[number] = self.study.ask()
        return [f"{key}={_suggest_value(trial, key, dimension)}" for key, dimension in self.dimensions.items()]

    def can_prune(self) -> bool:
        return self.finished_count >= STARTUP_TRIAL_COUNT

    def should_prune(self, number: int, stage: int, loss: float) -> bool:
        self.trials[number].report(loss, stage)
        return self.trials[number].should_prune()

    def finish_trial(self, number: int, loss: float | None) -> None:
        from optuna.trial import TrialState

        self.finished_count += 1
        self.study.tell(self.trials.pop(number), loss, TrialState.PRUNED if loss is None else TrialState.COMPLETE)


def create_sampler(search_space: Sequence[str], options: SearchOptions) -> Sampler:
    """Return a sampler for the overrides `search_space`. A space with at most `options.trials` points is a grid."""
    dimensions = parse_search_space(search_space)
    sizes = (len(entry.values) if isinstance(entry, Choices) else math.inf for entry in dimensions.values())
    if math.prod(sizes) <= options.trials:
        return GridSampler(expand_sweep(search_space))
    return OptunaSampler(dimensions, options)


def _suggest_value(trial: "optuna.Trial", key: str, dimension: Interval | Choices) -> str:
    if isinstance(dimension, Choices):
        if dimension.is_ordered:
            return dimension.values[trial.suggest_int(key, 0, len(dimension.values) - 1)]
        return trial.suggest_categorical(key, dimension.values)
    low, high, is_logarithmic = dimension
    if dimension.is_integer:
        return dimension.format_value(trial.suggest_int(key, int(low), int(high), log=is_logarithmic))
    return dimension.format_value(trial.suggest_float(key, low, high, log=is_logarithmic))
