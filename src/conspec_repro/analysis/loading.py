"""Reading run directories into conditions. A run that cannot be read is listed, and the others are kept."""

import json
import os
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from conspec_repro.analysis.conditions import (
    COLUMNS,
    SOURCE_SEEDS,
    TUNING_DIRECTORY,
    Condition,
    fill_missing_success,
    find_solved_seeds,
    find_varying_keys,
    format_settings,
    get_sort_key,
    select_defining_settings,
)
from conspec_repro.errors import UserError
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.files import is_archive_intact
from conspec_repro.runs.keys import flatten_settings
from conspec_repro.runs.metrics import FIRST_COLUMNS

RUN_FILES = {"config.yaml", "metrics.csv", "checkpoint.pt"}  # two of them identify a run that has lost its run.json
MAXIMUM_THREADS = 8


class UnreadableEntry(NamedTuple):
    path: Path
    reason: str
    is_omitted: bool = True  # False if its curves were readable, and are reported

    def format_message(self) -> str:
        consequence = "omitted" if self.is_omitted else "its curves are included"
        return f"Unreadable ({consequence}): {self.path}: {self.reason}"


class _StoredRun(NamedTuple):
    directory: RunDirectory
    seed: int
    settings: dict[str, Any]
    source_seeds: dict[str, int]
    metadata: dict[str, Any]
    curve: pd.DataFrame
    stop_when_solved: bool
    checkpoint_error: str
    step_budget: int | None


def load_runs(
    root: Path, columns: Collection[str] | None = COLUMNS, verify_checksums: bool = False
) -> tuple[list[Condition], list[UnreadableEntry]]:
    """Return the conditions of all runs under `root`, labelled by the settings that vary, and the unreadable runs.

    `columns` are the metrics to read (None: all). Each checkpoint's zip directory is checked; with
    `verify_checksums`, so is its content.
    """
    paths, unreadable = _find_run_directories(root)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAXIMUM_THREADS)) as pool:  # pandas parses without the GIL
        futures = {path: pool.submit(_load_run, RunDirectory(path), columns, verify_checksums) for path in paths}
    runs = []
    for path, future in futures.items():
        try:
            runs.append(future.result())
        except UserError as error:
            unreadable.append(UnreadableEntry(path, str(error)))
    unreadable += [
        UnreadableEntry(run.directory.path, run.checkpoint_error, False) for run in runs if run.checkpoint_error
    ]
    return _group_runs(runs), sorted(unreadable)


def check_metric_columns(curve: pd.DataFrame, path: Path) -> None:
    """Raise `UserError` unless `curve`, read from `path`, has the standard columns and a return in every row."""
    if missing := [name for name in FIRST_COLUMNS if name not in curve]:
        raise UserError(f"{path} is missing the column {missing[0]!r}.")
    if np.isnan(curve["return"].to_numpy()).any():
        raise UserError(f"{path} has a row without a return.")


def _find_run_directories(root: Path) -> tuple[list[Path], list[UnreadableEntry]]:
    """Return the run directories under `root`, and the directories that cannot be listed."""
    if not root.is_dir():
        raise UserError(f"{root} is not a directory.")
    errors: list[OSError] = []
    tree = root.walk(on_error=errors.append)
    paths = sorted(path for path, _, names in tree if "run.json" in names or len(RUN_FILES & set(names)) > 1)
    return paths, [UnreadableEntry(Path(error.filename), f"{error.strerror}.") for error in errors]


def _load_run(directory: RunDirectory, columns: Collection[str] | None, verify_checksums: bool) -> _StoredRun:
    if not (metadata := directory.read_metadata()):
        raise UserError(f"{directory.path / 'run.json'} does not exist.")
    curve = directory.read_metrics(columns)
    config = directory.read_config()
    check_metric_columns(curve, directory.metrics_path)
    try:
        json.dumps(config, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"{directory.path / 'config.yaml'} has an invalid key or value: {error}") from error
    # Runs from before and after a fix have equal settings, and must not be pooled.
    versions = {f"results_version.{name}": number for name, number in metadata["results_versions"].items()}
    settings = select_defining_settings(config) | versions
    if directory.path.parent.name == TUNING_DIRECTORY:
        settings["tuning"] = True  # the seeds that chose a setting would bias its result upwards
    source_seeds = {key: value for key, value in flatten_settings(config).items() if key in SOURCE_SEEDS}
    checkpoint_error = _check_checkpoint(directory.checkpoint_path, verify_checksums)
    may_stop = bool(config.get("stop_when_solved"))
    step_budget = config["env_steps"] if isinstance(config.get("env_steps"), int) else None
    return _StoredRun(
        directory, config["seed"], settings, source_seeds, metadata, curve, may_stop, checkpoint_error, step_budget
    )


def _check_checkpoint(path: Path, verify_checksums: bool) -> str:
    """Return an error message, or "" if the checkpoint is intact or absent."""
    return "" if not path.exists() or is_archive_intact(path, verify_checksums) else f"{path} is damaged."


def _group_runs(runs: Sequence[_StoredRun]) -> list[Condition]:
    groups: dict[str, tuple[dict[str, Any], dict[int, _StoredRun]]] = {}

    def get_group(settings: dict[str, Any]) -> dict[int, _StoredRun]:
        return groups.setdefault(json.dumps(settings, sort_keys=True), (settings, {}))[1]

    for run in runs:
        group = get_group(run.settings)
        if run.seed in group and group[run.seed].source_seeds != run.source_seeds:
            group = get_group(run.settings | run.source_seeds)
        if run.seed not in group or len(group[run.seed].curve) < len(run.curve):  # of two copies, keep the longer
            group[run.seed] = run
    keys = find_varying_keys([settings for settings, _ in groups.values()])
    conditions = [
        Condition(
            label=format_settings(settings, keys) or format_settings(settings, ["env", "credit"]),
            settings=settings,
            curves={seed: group[seed].curve for seed in sorted(group)},
            commands=list(dict.fromkeys(run.metadata["command"] for run in group.values())),
            directories={seed: run.directory for seed, run in group.items()},
            unfinished_seeds={seed for seed, run in group.items() if run.metadata["status"] != "finished"},
            step_budgets={seed: run.step_budget for seed, run in group.items() if run.step_budget},
            stopped_seeds=find_solved_seeds({seed: run.curve for seed, run in group.items() if run.stop_when_solved}),
        )
        for settings, group in groups.values()
    ]
    fill_missing_success(conditions)
    return sorted(conditions, key=lambda condition: [get_sort_key(condition.settings.get(key)) for key in keys])
