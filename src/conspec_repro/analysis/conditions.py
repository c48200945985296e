"""Runs, grouped into conditions: the same settings under several seeds."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from conspec_repro.analysis.measures import count_updates_to_solve, has_success_signal
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.runs.directory import OPERATIONAL_SETTINGS, RunDirectory
from conspec_repro.runs.keys import REFERENCE_KEYS, flatten_settings, format_value
from conspec_repro.runs.metrics import FIRST_COLUMNS

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (*FIRST_COLUMNS, "success_buffer_full")  # the metrics that figures, tables and claims read
TUNING_DIRECTORY = "tuning"  # under `out`, for a figure's hyperparameter tuning runs
SOURCE_SEEDS, SOURCE_LOCATIONS = (
    [f"{group}.{key}.{attribute}".lstrip(".") for group, key in REFERENCE_KEYS] for attribute in ("seed", "location")
)
NON_DEFINING_KEYS = {*OPERATIONAL_SETTINGS, "keep_every", "env.timeout", "seed", *SOURCE_SEEDS, *SOURCE_LOCATIONS}
TASK_KEYS = ("env", "fingerprints.env", "results_version.env")  # with every key below `env`


@dataclass
class Condition:
    label: str
    settings: dict[str, Any]  # under dotted keys; only those that affect results, and not the seed
    curves: dict[int, pd.DataFrame] = field(default_factory=dict)  # each seed's metrics
    commands: list[str] = field(default_factory=list)
    departures: dict[str, list[Any]] = field(default_factory=dict)  # key: [value, the paper's value]
    views: dict[int, PrototypeView] = field(default_factory=dict)  # by seed; loaded on request
    probes: list[np.ndarray] = field(default_factory=list)  # each seed's probe errors; computed on request
    directories: dict[int, RunDirectory] = field(default_factory=dict)  # by seed; empty for a results directory
    unfinished_seeds: set[int] = field(default_factory=set)  # still running, interrupted or failed
    stopped_seeds: set[int] = field(default_factory=set)  # ended by `stop_when_solved`
    task: str = ""  # `naming` sets the task's and the method's labels
    method: str = ""
    reference: list[float] | None = None  # the task's returns whose normalised scores are 0 and 1
    line_style: dict[str, Any] = field(default_factory=dict)  # a plot completes it with a default
    step_budgets: dict[int, int] = field(default_factory=dict)  # `env_steps`, for the seeds with that budget

    def get_task_key(self) -> str:
        """Return a string that is equal for conditions with the same environment: its settings, code and version."""
        task = {key: value for key, value in self.settings.items() if key.startswith("env.") or key in TASK_KEYS}
        return json.dumps(task, sort_keys=True)

    def has_success_signal(self) -> bool:
        """Return whether any seed has logged a success value. Otherwise solving is not applicable."""
        return any(map(has_success_signal, self.curves.values()))


def select_defining_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flattened settings that affect results, without the seed: each seed may depend on another run."""
    items = flatten_settings(config).items()
    return {key: value for key, value in items if key not in NON_DEFINING_KEYS and not key.endswith(".code.location")}


def fill_missing_success(conditions: Collection[Condition]) -> None:
    """Replace empty `success` cells by 0, in place, in every task for which some run has a success value.

    An environment may set its flag only on success, so that a batch or an entire run of failures has no value.
    """
    tasks_with_signal = {condition.get_task_key() for condition in conditions if condition.has_success_signal()}
    for condition in conditions:
        if condition.get_task_key() not in tasks_with_signal:
            continue
        for seed, curve in condition.curves.items():
            if np.isnan(curve["success"].to_numpy()).any():
                condition.curves[seed] = curve.fillna({"success": 0})


def find_solved_seeds(curves: Mapping[int, pd.DataFrame]) -> set[int]:
    """Return the keys of the `curves` that solve the task."""
    return {seed for seed, curve in curves.items() if np.isfinite(count_updates_to_solve(curve))}


def find_varying_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return keys that distinguish the entries of `settings`, omitting keys that earlier ones determine."""
    all_keys = dict.fromkeys(key for entry in settings for key in entry)
    varying_keys: list[str] = []
    identities: list[tuple[str | None, ...]] = [()] * len(settings)
    for key in sorted(all_keys, key=lambda key: "." in key):  # config groups first: they set many values
        values = [format_value(entry[key]) if key in entry else None for entry in settings]  # absent is not null
        refined = [(*identity, value) for identity, value in zip(identities, values, strict=True)]
        if len(set(refined)) > len(set(identities)):
            varying_keys, identities = [*varying_keys, key], refined
    return varying_keys


def format_settings(settings: Mapping[str, Any], keys: Sequence[str]) -> str:
    return " ".join(f"{key}={format_value(settings[key])}" for key in keys if key in settings)


def get_sort_key(value: Any) -> tuple[int, Any]:
    """Order control values (null, "none", []) first, as the table's baseline; then numbers; then text."""
    if value in (None, "none", []):
        return 0, ""
    return (1, value) if isinstance(value, Real) else (2, format_value(value))
