"""`conspec search`: one method's hyperparameter search, and the files that store its result."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from conspec_repro.analysis.tuning import SearchOptions
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.options import read_sweep
from conspec_repro.config.overrides import extract_override, get_override_key
from conspec_repro.config.search_space import split_search_space
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.experiments.estimates import WorkEstimate, estimate_work
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.samplers import create_sampler
from conspec_repro.experiments.trials import Search, run_searches
from conspec_repro.runs.files import write_atomically
from conspec_repro.training.settings import RunSettings
from conspec_repro.validation import validate_settings

if TYPE_CHECKING:
    import pandas as pd

BEST_FILE = "best.yaml"
TRIALS_FILE = "trials.csv"


@dataclass(frozen=True)
class SearchResult:
    """The result of a hyperparameter search.

    Args:
        overrides: The fixed overrides and those of the best trial, for `compose_settings` or `train_sweep`.
        best_overrides: Only those of the best trial.
        trials: The table in `trials.csv`, with one row per trial.
        directory: The directory of `trials.csv` and of `best.yaml`, which lists `overrides`.
    """

    overrides: list[str]
    best_overrides: list[str]
    trials: "pd.DataFrame"
    directory: Path


def estimate_search(arguments: Sequence[str]) -> WorkEstimate:
    """Return the training that the search `arguments` still needs if no trial is pruned."""
    search, _, _ = _load_search(arguments)
    next_runs = search.advance()
    return estimate_work(search.list_finished_runs() + next_runs, search.list_placeholder_runs())


def run_search(
    arguments: Sequence[str], launcher: Launcher, on_trial: Callable[[str, dict[str, Any]], None] | None = None
) -> SearchResult:
    """Finish the search `arguments` and write its result. `on_trial` receives each finished trial's title and row."""
    import pandas as pd

    from conspec_repro.analysis.tables import to_csv

    search, fixed_overrides, directory = _load_search(arguments)
    if on_trial:
        trial_count = search.sampler.trial_count
        search.on_finish = lambda trial: on_trial(f"Trial {trial.number + 1} of {trial_count}", search.build_row(trial))
    run_searches([search], launcher)
    best_overrides = search.find_best_trial().overrides
    result = SearchResult(
        [*fixed_overrides, *best_overrides], best_overrides, pd.DataFrame(search.build_rows()), directory
    )
    write_atomically(directory / TRIALS_FILE, to_csv(result.trials).encode())
    write_atomically(directory / BEST_FILE, yaml.safe_dump(result.overrides, allow_unicode=True).encode())
    return result


def _load_search(arguments: Sequence[str]) -> tuple[Search, list[str], Path]:
    """Return the validated search, the overrides that all its trials share, and its output directory."""
    sweep_name, arguments = extract_override(arguments, "sweep")
    if sweep_name is not None:
        arguments = [*(line for line in read_sweep(sweep_name) if get_override_key(line) != "seed"), *arguments]
    if "seed" in map(get_override_key, arguments):
        raise UserError("A search does not accept seed. Use seeds=N, which trains seeds 1000 to 999+N.")
    values = {}
    for key in (*SearchOptions.model_fields, "to"):
        values[key], arguments = extract_override(arguments, key)
    output_directory = values.pop("to")
    options = validate_settings(SearchOptions, {key: value for key, value in values.items() if value is not None})
    _check_option_names(arguments)
    search_space, fixed_overrides = split_search_space(arguments)
    sampler = create_sampler(search_space, options)
    search = Search(sampler, lambda points: compose_runs([[*fixed_overrides, *point] for point in points]), options)
    if output_directory:
        return search, fixed_overrides, Path(output_directory).expanduser().absolute()
    run = search.example_run
    identity = json.dumps([run.group, run.budget, search_space, options.model_dump(exclude={"trials"})])
    name = f"{run.group.rpartition('-')[0]}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    return search, fixed_overrides, run.out / "searches" / name


def _check_option_names(arguments: Sequence[str]) -> None:
    """Suggest the search option for a misspelt key, for which composition would suggest a run's setting."""
    for argument in arguments:
        key = get_override_key(argument)
        suggestion = format_suggestion(key, [*SearchOptions.model_fields, *RunSettings.model_fields])
        if "." not in key and suggestion and suggestion == format_suggestion(key, SearchOptions.model_fields):
            raise UserError(f"{argument}: there is no such option.{suggestion}")
