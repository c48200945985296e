"""The trials of a hyperparameter search, for `conspec search` and for a figure's tuning.

A search stores no state other than its runs. Its sampler is seeded, and receives results in a fixed order, so
repeating a search replays the finished trials from their metrics and continues with the same next trial.
"""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from conspec_repro.analysis.conditions import TUNING_DIRECTORY
from conspec_repro.analysis.formatting import NOT_APPLICABLE
from conspec_repro.analysis.tuning import FIRST_TUNING_SEED, RETURN_MEASURES, SearchOptions, TrialScore, score_trial
from conspec_repro.errors import UserError
from conspec_repro.experiments.conditions import load_condition
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.samplers import Composer, Sampler
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.user_code import load_verified_code


@dataclass
class Trial:
    number: int
    overrides: list[str]
    may_be_pruned: bool
    runs: list[RunSettings] = field(default_factory=list)  # one per tuning seed, with the full budget
    stage: int = 0  # an index into the sampler's `budget_fractions`
    state: Literal["running", "complete", "pruned", "diverged", "invalid"] = "running"
    score: TrialScore | None = None  # at `stage`


class Search:
    """Trains the trials of `sampler` in rounds. Each round advances every running trial by one stage."""

    def __init__(self, sampler: Sampler, compose: Composer, options: SearchOptions) -> None:
        self.sampler = sampler
        self.compose = compose
        self.options = options
        self.trials: list[Trial] = []
        self.running_trials: list[Trial] = []
        self.has_success_signal = options.target_return is not None
        self.on_finish: Callable[[Trial], None] = lambda trial: None
        self.example_run = sampler.validate_space(compose)
        self.measure = options.measure or ("env_steps_to_solve" if self.example_run.env_steps else "updates_to_solve")
        self._validate_measure()

    def advance(self) -> list[RunSettings]:
        """Score every round whose runs are finished, and return the runs of the next round, or [] after the last."""
        while self._start_trials():
            runs_by_trial = [self._select_runs(trial) for trial in self.running_trials]
            runs = [run for group in runs_by_trial if not any(map(_has_diverged, group)) for run in group]
            if not all(run.is_complete for run in runs):
                return runs
            for trial in self.running_trials:
                self._score_stage(trial)
            self.running_trials = [trial for trial in self.running_trials if trial.state == "running"]
        return []

    def list_finished_runs(self) -> list[RunSettings]:
        return [
            run for trial in self.trials if trial.state in ("complete", "pruned") for run in self._select_runs(trial)
        ]

    def list_placeholder_runs(self) -> list[RunSettings]:
        """Return runs that cost as much as the rounds after the next would without pruning."""
        runs = self._create_seed_runs(self.example_run) * (self.sampler.trial_count - len(self.trials))
        for trial in self.running_trials:
            if trial.may_be_pruned and (remaining := 1 - self.sampler.budget_fractions[trial.stage]):
                runs += [_scale_budget(run, remaining) for run in trial.runs]
        return runs

    def find_best_trial(self) -> Trial:
        scores = {trial.number: trial.score for trial in self.trials if trial.score and trial.state == "complete"}
        if not scores:
            states = " or ".join(sorted({trial.state for trial in self.trials}))
            raise UserError(f"All {len(self.trials)} trials failed ({states}). Narrow the search space.")
        return self.trials[min(scores, key=lambda number: scores[number].sort_key)]

    def build_rows(self) -> list[dict[str, Any]]:
        """Return a table row for each trial of the finished search. `chosen` marks the best."""
        best_trial = self.find_best_trial()
        return [self.build_row(trial) | {"chosen": trial is best_trial} for trial in self.trials]

    def build_row(self, trial: Trial) -> dict[str, Any]:
        """Return the overrides, the scores and the state of the finished `trial`. A time to solve is given per seed."""
        row: dict[str, Any] = {"setting": shlex.join(trial.overrides), self.measure: None, "final_return": None}
        if score := trial.score:
            if self.measure in RETURN_MEASURES:
                row[self.measure] = float(f"{score.values.mean():.6g}")
            else:
                times = " ".join(f"{value:.0f}" for value in score.values)
                row[self.measure] = times if self.has_success_signal else NOT_APPLICABLE
            row["final_return"] = float(f"{score.final_return:.6g}")
        return row | {"state": trial.state}

    def _validate_measure(self) -> None:
        options = self.options
        if self.measure in RETURN_MEASURES:
            if options.target_return is not None:
                raise UserError(f"target_return defines solving, and so does not apply to measure={self.measure}.")
        elif options.measure and options.target_return is None and not self.example_run.env.may_report_success:
            raise UserError(
                f"measure={self.measure} requires a success criterion, which env={self.example_run.env.label} does not "
                "have. Set target_return, or use measure=final_return."
            )

    def _start_trials(self) -> bool:
        """Sample trials until the batch is full, and return whether any trial is running."""
        while len(self.running_trials) < self.sampler.batch_size and len(self.trials) < self.sampler.trial_count:
            number = len(self.trials)
            trial = Trial(number, self.sampler.sample_point(number), self.sampler.can_prune())
            self.trials.append(trial)
            try:
                trial.runs = self._create_seed_runs(self.compose([trial.overrides])[0])
            except UserError:  # each value is valid alone, and their combination is not
                trial.state = "invalid"
                self._finish_trial(trial, math.inf)
            else:
                self.running_trials.append(trial)
        return bool(self.running_trials)

    def _create_seed_runs(self, run: RunSettings) -> list[RunSettings]:
        seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + self.options.seeds)
        return [run.copy_with(seed=seed, out=run.out / TUNING_DIRECTORY) for seed in seeds]

    def _select_runs(self, trial: Trial) -> list[RunSettings]:
        """Return the runs that the current stage of `trial` requires. Without pruning, they train in one launch."""
        return self._scale_to_stage(trial) if trial.may_be_pruned else trial.runs

    def _scale_to_stage(self, trial: Trial) -> list[RunSettings]:
        fraction = self.sampler.budget_fractions[trial.stage]
        return trial.runs if fraction == 1 else [_scale_budget(run, fraction) for run in trial.runs]

    def _score_stage(self, trial: Trial) -> None:
        if any(map(_has_diverged, self._select_runs(trial))):
            trial.state, trial.score = "diverged", None
            self._finish_trial(trial, math.inf)
            return
        runs = self._scale_to_stage(trial)
        condition = load_condition("", runs)
        self.has_success_signal |= condition.has_success_signal()
        budget = runs[0].env_steps or runs[0].budget.updates
        score = trial.score = score_trial(condition, self.measure, budget, self.options.target_return)
        if trial.stage == len(self.sampler.budget_fractions) - 1:
            trial.state = "complete"
            self._finish_trial(trial, score.loss)
            return
        # Most times to solve are still infinite at an early stage, so pruning compares the returns.
        is_below_median = self.sampler.should_prune(trial.number, trial.stage, -score.final_return)
        if is_below_median and trial.may_be_pruned and not score.has_solved_seed:
            trial.state = "pruned"
            self._finish_trial(trial, None)
        else:
            trial.stage += 1

    def _finish_trial(self, trial: Trial, loss: float | None) -> None:
        self.sampler.finish_trial(trial.number, loss)
        self.on_finish(trial)


def run_searches(searches: Sequence[Search], launcher: Launcher) -> None:
    """Finish `searches`, whose rounds share launches. A run that diverges fails its trial, and other errors raise."""
    while runs := [run for search in searches for run in search.advance()]:
        try:
            launcher.train_runs(runs)
        except UserError:
            if not all(run.is_complete or _has_diverged(run) for run in runs):
                raise
        for search in searches:  # later trials must not use another version of the user's code
            load_verified_code(search.example_run)
    launcher.train_runs([run for search in searches for run in search.list_finished_runs()])  # for a changed `logger`


def _scale_budget(run: RunSettings, fraction: float) -> RunSettings:
    updates, env_steps = (count and math.ceil(count * fraction) for count in (run.updates, run.env_steps))
    return run.copy_with(updates=updates, env_steps=env_steps)


def _has_diverged(run: RunSettings) -> bool:
    return bool(run.directory.read_metadata().get("diverged")) and not run.is_complete
