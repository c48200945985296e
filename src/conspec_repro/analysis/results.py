"""A figure's results directory, which is sufficient to redraw the figure without its runs."""

import gzip
import io
import zlib
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conspec_repro.analysis.conditions import (
    COLUMNS,
    NON_DEFINING_KEYS,
    Condition,
    fill_missing_success,
    find_solved_seeds,
)
from conspec_repro.analysis.figure_spec import INDEX_FILE, FigureSpec
from conspec_repro.analysis.figure_tasks import style_conditions
from conspec_repro.analysis.loading import UnreadableEntry, check_metric_columns, load_runs
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.analysis.tables import FORMULA_PREFIXES
from conspec_repro.errors import UserError
from conspec_repro.runs.directory import FORMAT_VERSION, check_format
from conspec_repro.runs.files import convert_read_errors, read_json, write_atomically, write_json

CURVES_FILE = "curves.csv.gz"
INDEX_COLUMNS = ("condition", "seed")


@dataclass
class Results:
    figure: FigureSpec
    preset: str
    changes: list[str]  # overrides from the command line that changed the figure's runs
    command: str
    conditions: dict[str, Condition]
    tuning: list[dict[str, Any]]  # a row for each tuned condition and setting

    def __post_init__(self) -> None:
        self.conditions = style_conditions(self.figure, self.conditions)

    @property
    def caption(self) -> str:
        counts = [len(condition.curves) for condition in self.conditions.values()]
        seeds = " to ".join(map(str, sorted({min(counts), max(counts)})))
        return ", ".join([f"{self.preset} preset", f"{seeds} seed{'s' * (max(counts) != 1)}", *self.changes])

    def compute_verdicts(self) -> list[dict[str, Any]]:
        return [claim.compute_verdict(self.conditions, bool(self.changes)) for claim in self.figure.claims]

    def save(self, directory: Path) -> None:
        curves: dict[tuple[int, int], pd.DataFrame] = {}
        views: dict[str, Any] = {}
        for index, condition in enumerate(self.conditions.values()):
            for seed, curve in condition.curves.items():
                curves[index, seed] = curve.rename(columns=_escape_metric_name)
            for seed, view in condition.views.items():
                views |= {f"{index}/{seed}/{name}": array for name, array in asdict(view).items()}
        table = pd.concat(curves, names=[*INDEX_COLUMNS, None]).droplevel(-1)
        text = table.to_csv(float_format="%.12g", lineterminator="\n")
        write_atomically(directory / CURVES_FILE, gzip.compress(text.encode(), mtime=0))
        if views:
            np.savez_compressed(archive := io.BytesIO(), **views)
            write_atomically(directory / "prototypes.npz", archive.getvalue())
        conditions = {name: _serialise_condition(condition) for name, condition in self.conditions.items()}
        figure = self.figure.model_dump(mode="json", exclude_unset=True)
        write_json(
            directory / INDEX_FILE,
            {"format": FORMAT_VERSION} | vars(self) | {"figure": figure, "conditions": conditions},
        )

    @classmethod
    def load(cls, directory: Path) -> "Results":
        """Read a results directory. Raise `UserError` if any of its files is damaged."""
        index = read_json(directory / INDEX_FILE)
        try:
            check_format(index.pop("format"), directory)
            conditions = _load_stored_conditions(directory, index["conditions"])
            figure = FigureSpec.model_validate(index["figure"])
            results = cls(**index | {"figure": figure, "conditions": conditions})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"the key {error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise UserError(f"Cannot read {directory / INDEX_FILE}: {reason}.") from error
        referenced = {name for entry in figure.panels_and_claims for name in entry.conditions}
        if missing := sorted(referenced - conditions.keys()):
            raise UserError(f"Cannot read {directory / INDEX_FILE}: the condition {missing[0]!r} is missing.")
        return results


def load_conditions(
    directory: Path, columns: Collection[str] | None = COLUMNS
) -> tuple[list[Condition], list[UnreadableEntry]]:
    """Return the conditions of a results directory, or of all runs under `directory`, and the unreadable runs.

    `columns` are the metrics to read from runs (None: all). Raise `UserError` if nothing is readable.
    """
    if (directory / INDEX_FILE).exists():
        return list(Results.load(directory).conditions.values()), []
    conditions, unreadable = load_runs(directory, columns)
    if conditions:
        return conditions, unreadable
    if unreadable:
        raise UserError(f"No run under {directory} is readable ({len(unreadable)} found). {unreadable[0].reason}")
    figures = "".join(
        f" {index.parent} contains a figure's results." for index in sorted(directory.rglob(INDEX_FILE))[:1]
    )
    raise UserError(f"There are no runs under {directory}.{figures}")


def load_all_results(root: Path) -> tuple[list[Results], list[UnreadableEntry]]:
    """Return the results directories under `root` that are readable, and those that are not."""
    directories = {path.parent for name in (INDEX_FILE, "claims.json") for path in root.rglob(name)}
    results, unreadable = [], []
    for directory in sorted(directories):
        try:
            results.append(Results.load(directory))
        except UserError as error:
            unreadable.append(UnreadableEntry(directory, str(error)))
    return results, unreadable


def _serialise_condition(condition: Condition) -> dict[str, Any]:
    entry = {key: getattr(condition, key) for key in ("label", "settings", "commands", "departures")}
    entry |= {"inspected_seeds": list(condition.views), "stopped_seeds": sorted(condition.stopped_seeds)}
    if condition.step_budgets:
        entry["step_budgets"] = list(condition.step_budgets.items())
    if condition.probes:
        entry["probes"] = [np.ma.masked_where(np.isnan(errors), errors).tolist() for errors in condition.probes]
    return entry


def _load_stored_conditions(directory: Path, entries: dict[str, Any]) -> dict[str, Condition]:
    curves = _read_curves(directory / CURVES_FILE)
    conditions = {}
    for index, (name, entry) in enumerate(entries.items()):
        rows = curves[curves["condition"] == index]
        if rows.empty:
            raise UserError(f"{directory / CURVES_FILE} has no rows for the condition {name!r}.")
        metrics = rows.drop(columns=list(INDEX_COLUMNS)).rename(columns=lambda name: name.removeprefix("'"))
        by_seed = {int(seed): metrics[rows["seed"] == seed].reset_index(drop=True) for seed in rows["seed"].unique()}
        stopped_seeds = set(entry.get("stopped_seeds", []))
        if "stopped_seeds" not in entry and "stop_when_solved=true" in " ".join(entry["commands"]):  # an older release
            stopped_seeds = find_solved_seeds(by_seed)
        conditions[name] = Condition(
            label=entry["label"],
            settings={key: value for key, value in entry["settings"].items() if key not in NON_DEFINING_KEYS},
            curves=by_seed,
            stopped_seeds=stopped_seeds,
            step_budgets={int(seed): int(budget) for seed, budget in entry.get("step_budgets", [])},
            commands=list(entry["commands"]),
            departures=dict(entry["departures"]),
            views={seed: _load_view(directory, f"{index}/{seed}") for seed in entry["inspected_seeds"]},
            probes=[np.array(errors, float) for errors in entry.get("probes", [])],
        )
    if not conditions:
        raise UserError(f"{directory / INDEX_FILE} has no conditions.")
    fill_missing_success(conditions.values())
    return conditions


def _read_curves(path: Path) -> pd.DataFrame:
    try:
        with convert_read_errors(path):
            curves = pd.read_csv(path, dtype=float, encoding="utf-8-sig")
    except zlib.error as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    if tuple(curves.columns[:2]) != INDEX_COLUMNS:
        raise UserError(f"{path} must start with the columns {' and '.join(INDEX_COLUMNS)}.")
    check_metric_columns(curves, path)
    return curves


def _escape_metric_name(name: str) -> str:
    """Prefix an apostrophe, reversibly, to a name that is an index column's or starts like a formula."""
    return f"'{name}" if name in INDEX_COLUMNS or name.startswith(("'", *FORMULA_PREFIXES)) else name


def _load_view(directory: Path, prefix: str) -> PrototypeView:
    path = directory / "prototypes.npz"
    try:
        with convert_read_errors(path), path.open("rb") as file, np.load(file) as arrays:
            return PrototypeView(**{field.name: arrays[f"{prefix}/{field.name}"] for field in fields(PrototypeView)})
    except (KeyError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
