"""Building figures: the tuning runs, then the reported runs, then the results directory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.figure_tasks import expand_tasks
from conspec_repro.config.options import find_file
from conspec_repro.config.overrides import check_unique_keys, extract_override, get_override_key
from conspec_repro.errors import UserError
from conspec_repro.experiments.estimates import WorkEstimate, estimate_work
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.planning import FigurePlan, Runs
from conspec_repro.experiments.scheduling import find_pending_runs
from conspec_repro.experiments.trials import Search, run_searches
from conspec_repro.runs.files import read_yaml
from conspec_repro.training.settings import RunSettings
from conspec_repro.validation import validate_settings

if TYPE_CHECKING:
    from conspec_repro.analysis.publishing import FigureOutput


def estimate_figures(names: Sequence[str], arguments: Sequence[str]) -> WorkEstimate:
    """Return the training that the figures `names` still need under the overrides `arguments`."""
    plans = _load_checked_plans(names, extract_override(arguments, "to")[1])
    known_runs, provisional_runs = zip(*map(_partition_runs, plans), strict=True)
    return estimate_work(list(chain(*known_runs)), list(chain(*provisional_runs)))


def build_figures(names: Sequence[str], arguments: Sequence[str], launcher: Launcher) -> list[FigureOutput]:
    """Tune, train and publish the figures `names` under the overrides `arguments`."""
    from conspec_repro.analysis.publishing import publish_results  # a dry run needs no Matplotlib

    output_root, overrides = extract_override(arguments, "to")
    plans = _load_checked_plans(names, overrides)
    outputs = []
    searches = [plan.create_searches() for plan in plans]
    run_searches([search for group in searches for search in group.values()], launcher)
    tuned_plans = list(zip(plans, map(_build_tuning_rows, searches), strict=True))
    for _ in range(2):  # if one figure extends a run past the checkpoint that another needs, pass 2 trains a copy
        launcher.train_runs(_flatten_runs(plan.compose_initial_runs(tuning)[0] for plan, tuning in tuned_plans))
    launcher.train_runs(_flatten_runs(plan.compose_reported_runs(tuning) for plan, tuning in tuned_plans))
    root = Path(output_root).expanduser() if output_root else plans[0].out / "figures"
    for plan, tuning in tuned_plans:
        results = plan.load_results(tuning)
        directory = root / Path(plan.name).stem / plan.preset
        results.save(directory)
        outputs.append(publish_results(results, directory))
    return outputs


def load_plan(name: str, overrides: Sequence[str]) -> FigurePlan:
    """Return the plan of the figure `name` (built-in, or a YAML path) under the command line's `overrides`."""
    preset, overrides = extract_override(overrides, "preset")
    seeds, overrides = extract_override(overrides, "seeds")
    if "seed" in map(get_override_key, overrides):
        raise UserError("A figure does not accept seed. Use seeds=N, which trains seeds 0 to N-1.")
    path = find_file("figure", name)
    if not isinstance(values := read_yaml(path), dict):
        raise UserError(f"{path} is not a figure: it needs title, seeds, conditions and panels.")
    try:
        figure = validate_settings(FigureSpec, values)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    for section in filter(None, [figure, figure.tuning, *figure.tasks.values(), *figure.conditions.values()]):
        for lines in (section.overrides, *section.presets.values()):
            check_unique_keys(lines, path)
    if seeds is not None:
        seeds = validate_settings(FigureSpec, values | {"seeds": seeds}).seeds
    preset = preset or "laptop"
    return FigurePlan(expand_tasks(figure.select_preset(preset)), name, preset, seeds or figure.seeds, overrides)


def _load_checked_plans(names: Sequence[str], overrides: Sequence[str]) -> list[FigurePlan]:
    """Validate every setting and panel before anything is trained."""
    plans = [load_plan(name, overrides) for name in names]
    for plan in plans:
        independent_runs, dependent_runs = plan.compose_initial_runs([])
        plan.validate_runs(independent_runs | dependent_runs)
    return plans


def _partition_runs(plan: FigurePlan) -> tuple[list[RunSettings], list[RunSettings]]:
    """Return the runs whose settings are known, and placeholders for those that depend on pending runs."""
    searches = plan.create_searches()
    next_runs = [run for search in searches.values() for run in search.advance()]
    tuning_runs = [run for search in searches.values() for run in search.list_finished_runs()]
    if next_runs:
        placeholders = [run for search in searches.values() for run in search.list_placeholder_runs()]
        return tuning_runs + next_runs, placeholders + _flatten_runs(plan.compose_initial_runs([]))
    tuning = _build_tuning_rows(searches)
    independent_runs, dependent_runs = (_flatten_runs([runs]) for runs in plan.compose_initial_runs(tuning))
    if find_pending_runs(independent_runs):
        return tuning_runs + independent_runs, dependent_runs
    return tuning_runs + _flatten_runs([plan.compose_reported_runs(tuning)]), []


def _build_tuning_rows(searches: Mapping[str, Search]) -> list[dict[str, Any]]:
    """Return the rows of `tuning.csv` for the finished `searches`, which are keyed by condition."""
    return [{"condition": name} | row for name, search in searches.items() for row in search.build_rows()]


def _flatten_runs(groups: Iterable[Runs]) -> list[RunSettings]:
    return [run for group in groups for runs in group.values() for run in runs]
