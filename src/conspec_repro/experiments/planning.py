"""Planning the runs that a figure requires, and collecting their results."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conspec_repro.analysis.conditions import (
    Condition,
    fill_missing_success,
    find_varying_keys,
    format_settings,
    select_defining_settings,
)
from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.figure_tasks import name_planned_runs
from conspec_repro.analysis.panels.base import PlannedRun
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.options import read_sweep
from conspec_repro.config.overrides import deduplicate_overrides, expand_sweep, get_override_key, quote_text
from conspec_repro.errors import UserError
from conspec_repro.experiments.conditions import load_condition
from conspec_repro.experiments.departures import add_departures
from conspec_repro.experiments.samplers import GridSampler, create_sampler
from conspec_repro.experiments.trials import Search
from conspec_repro.runs.budget import BUDGET_KEYS
from conspec_repro.runs.directory import OPERATIONAL_SETTINGS
from conspec_repro.training.settings import RunSettings

if TYPE_CHECKING:
    from conspec_repro.analysis.results import Results

Runs = dict[Any, list[RunSettings]]  # one run per seed, by condition
RESULT_NEUTRAL_KEYS = OPERATIONAL_SETTINGS - {*BUDGET_KEYS, "stop_when_solved"} | {"keep_every"}


@dataclass(frozen=True)
class FigurePlan:
    figure: FigureSpec
    name: str  # as given on the command line
    preset: str
    seeds: int
    overrides: Sequence[str]  # from the command line; they take precedence over the figure file's

    @property
    def out(self) -> Path:
        return self._compose_settings(list(self._build_overrides([]).values())[:1])[0].out

    def create_searches(self) -> dict[str, Search]:
        """Return the validated search of each tuned condition. They share the tuning section's options."""
        if not (tuning := self.figure.tuning):
            return {}
        searches = {}
        for name in self.figure.tuned_conditions:
            section = self.figure.get_search_section(name)
            sampler = GridSampler(section.grid) if section.grid else create_sampler(section.space or [], tuning)
            overrides = [*self._get_condition_overrides(name), *tuning.get_overrides(self.preset)]
            task = self.figure.tasks.get(self.figure.conditions[name].task or "")
            task_options = task.model_dump(include={"target_return"}, exclude_none=True) if task else {}
            options = tuning.model_copy(update=task_options)
            searches[name] = Search(sampler, partial(self._compose_trials, overrides), options)
        return searches

    def compose_initial_runs(self, tuning: Sequence[Mapping[str, Any]]) -> tuple[Runs, Runs]:
        """Return the reported runs without dependencies, and placeholders for those with `takes`."""
        runs = self._compose_seeds(self._build_overrides(tuning), range(self.seeds))
        runs = {name: seed_runs[: self._count_seeds(name)] for name, seed_runs in runs.items()}
        for name in self.figure.inspected_conditions | self.figure.source_conditions:
            if not self.figure.conditions[name].takes:
                runs[name] = [_ensure_final_checkpoint(run) for run in runs[name]]
        dependent_runs = {name: runs.pop(name) for name, entry in self.figure.conditions.items() if entry.takes}
        return runs, dependent_runs

    def compose_reported_runs(self, tuning: Sequence[Mapping[str, Any]]) -> Runs:
        """Return all reported runs. The independent runs of `first_runs` must have finished."""
        (runs, dependent_runs), overrides = self.compose_initial_runs(tuning), self._build_overrides(tuning)
        for name in dependent_runs:
            takes = self.figure.conditions[name].takes
            runs[name] = self._compose_settings(
                [*overrides[name], f"seed={seed}"]
                + [f"{key}={quote_text(str(runs[source][seed].directory.path))}" for key, source in takes.items()]
                for seed in range(self._count_seeds(name))
            )
            if name in self.figure.inspected_conditions:
                runs[name] = [_ensure_final_checkpoint(run) for run in runs[name]]
        return {name: runs[name] for name in overrides}

    def validate_runs(self, runs: Runs) -> None:
        """Raise `UserError`, before any training, if `runs` cannot provide what a claim or a panel requires."""
        planned_runs = {name: _describe_run(seed_runs[0]) for name, seed_runs in runs.items()}
        planned_runs = name_planned_runs(self.figure, planned_runs)
        for claim in self.figure.claims:
            for name in claim.conditions:
                claim.require_success_signal(name, planned_runs[name].may_have_success_signal)
        for panel in self.figure.panels:
            panel.validate_runs(panel.select_conditions(planned_runs))

    def load_results(self, tuning: list[dict[str, Any]]) -> Results:
        """Load the finished reported runs, with the prototypes and probes that the figure requires."""
        from conspec_repro.analysis.results import Results

        overrides, runs = self._build_overrides(tuning), self.compose_reported_runs(tuning)
        conditions = {name: load_condition(name, seed_runs) for name, seed_runs in runs.items()}
        fill_missing_success(conditions.values())
        keys = find_varying_keys([condition.settings for condition in conditions.values()])
        changes = [override for override in self.overrides if get_override_key(override) not in RESULT_NEUTRAL_KEYS]
        for name, condition in conditions.items():
            entry = self.figure.conditions.get(name)
            condition.label = (entry.label or name) if entry else format_settings(condition.settings, keys)
            known_keys = {*condition.settings, *OPERATIONAL_SETTINGS}
            applicable = [override for override in changes if get_override_key(override) in known_keys]
            condition.commands = self._format_commands(name, [*overrides[name], *applicable], runs)
            if name in self.figure.inspected_conditions | self.figure.probed_conditions:
                self._inspect_checkpoints(name, condition, runs[name])
        add_departures(list(conditions.values()))
        command = shlex.join(["conspec", "figure", self.name, f"preset={self.preset}", f"seeds={self.seeds}", *changes])
        return Results(self.figure, self.preset, changes, command, conditions, tuning)

    def _inspect_checkpoints(self, name: str, condition: Condition, runs: Sequence[RunSettings]) -> None:
        """Set the prototype views and the probes of `condition`, where a panel or a claim reads them."""
        from conspec_repro.experiments.inspection import load_prototype_view, probe_run  # imports torch

        for run in runs if name in self.figure.inspected_conditions else []:
            if view := load_prototype_view(run.directory, run.directory.checkpoint_path):
                condition.views[run.seed] = view
        if name in self.figure.probed_conditions:
            condition.probes = [probe_run(run.directory, len(condition.curves[run.seed]))[1].round(5) for run in runs]

    def _format_commands(self, name: str, overrides: list[str], runs: Runs) -> list[str]:
        """Return the shell commands that train the runs of the condition `name`."""
        arguments = [f"preset={self.preset}", *deduplicate_overrides(overrides)]
        entry = self.figure.conditions.get(name)
        if not (entry and entry.takes):
            return [shlex.join(["conspec", "train", "-m", *arguments, f"seed=range({len(runs[name])})"])]
        commands = []
        for seed in range(len(runs[name])):
            sources = [f"{key}=runs/{runs[source][seed].directory.path.name}" for key, source in entry.takes.items()]
            commands.append(shlex.join(["conspec", "train", *arguments, f"seed={seed}", *sources]))
        return commands

    def _count_seeds(self, name: str) -> int:
        if not (entry := self.figure.conditions.get(name)):
            return self.seeds
        return min(self.seeds, entry.seeds or self.seeds, *map(self._count_seeds, entry.takes.values()))

    def _get_condition_overrides(self, name: str) -> list[str]:
        return self.figure.get_overrides(self.preset) + self.figure.conditions[name].get_overrides(self.preset)

    def _build_overrides(self, tuning: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
        if self.figure.sweep:
            axes = [line for line in read_sweep(self.figure.sweep) if get_override_key(line) != "seed"]
            combinations = expand_sweep([*axes, *self.figure.get_overrides(self.preset)])
            return {shlex.join(combination): combination for combination in combinations}
        chosen = {row["condition"]: shlex.split(row["setting"]) for row in tuning if row["chosen"]}
        return {
            name: self._get_condition_overrides(name) + chosen.get(entry.tuned_on, [])
            for name, entry in self.figure.conditions.items()
        }

    def _compose_seeds(self, conditions: Mapping[Any, list[str]], seeds: range) -> Runs:
        runs = self._compose_settings(conditions.values())
        return {name: [run.copy_with(seed=seed) for seed in seeds] for name, run in zip(conditions, runs, strict=True)}

    def _compose_settings(self, override_lists: Iterable[list[str]]) -> list[RunSettings]:
        return compose_runs([[f"preset={self.preset}", *overrides, *self.overrides] for overrides in override_lists])

    def _compose_trials(self, overrides: list[str], points: Sequence[list[str]]) -> list[RunSettings]:
        """A key on the command line or in a shared space may belong to only some of the conditions."""
        override_lists = [[f"preset={self.preset}", *overrides, *point, *self.overrides] for point in points]
        with suppress(UserError):  # composing the other conditions is slow, and rarely necessary
            return compose_runs(override_lists)
        related_lists = [[f"preset={self.preset}", *lines] for lines in self._build_overrides([]).values()]
        return compose_runs(override_lists, related_lists)


def _describe_run(run: RunSettings) -> PlannedRun:
    return PlannedRun(
        settings=select_defining_settings(run.model_dump()),
        updates=run.updates or run.budget.env_steps // run.batch_size + 1,  # an episode has at least one step
        keep_every=run.keep_every,
        may_have_success_signal=run.env.may_report_success,
        may_log_undeclared_metrics=run.has_external_learners,
        list_metric_names=lambda: _list_metric_names(run),
    )


def _list_metric_names(run: RunSettings) -> list[str]:
    from conspec_repro.training.builder import build_trainer  # imports torch

    return build_trainer(run.copy_with(device="cpu")).metric_names


def _ensure_final_checkpoint(run: RunSettings) -> RunSettings:
    """Return `run`, or a copy under `until-N` if its checkpoint is past the last requested update."""
    if not run.is_complete:
        return run
    curve = run.directory.read_metrics(["env_steps", "success"])
    last_update = run.budget.find_last_update(curve)
    return run.copy_with(out=run.out / f"until-{last_update}") if len(curve) > last_update else run
