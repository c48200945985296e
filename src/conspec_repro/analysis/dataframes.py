"""The data of `conspec plot`, as DataFrames."""

import warnings
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from conspec_repro.analysis.comparison import ReturnMeasure
from conspec_repro.analysis.conditions import COLUMNS, Condition, find_varying_keys
from conspec_repro.analysis.naming import StyleFile, apply_style, read_style
from conspec_repro.analysis.results import load_conditions
from conspec_repro.analysis.scores import Aggregates, compute_all_aggregates, compute_scores
from conspec_repro.analysis.summary import summarise_conditions
from conspec_repro.runs.keys import format_value
from conspec_repro.validation import validate_settings


def load_curves(directory: str | Path) -> pd.DataFrame:
    """Return one row per run and update under `directory`: `condition`, the varying settings, `seed` and all metrics.

    A list-valued setting is given as text. A metric with the name of a leading column is renamed `metrics.NAME`.
    """
    conditions = _load_and_warn(Path(directory), columns=None)
    keys = find_varying_keys([condition.settings for condition in conditions])
    leading_columns = ["condition", *keys, "seed"]
    metric_aliases = {name: f"metrics.{name}" for name in leading_columns}
    frames = []
    for condition in conditions:
        settings = {key: condition.settings.get(key) for key in keys}
        settings |= {key: format_value(value) for key, value in settings.items() if isinstance(value, list)}
        for seed, curve in condition.curves.items():
            metrics = curve.rename(columns=metric_aliases)
            frames.append(metrics.assign(condition=condition.label, seed=seed, **settings))
    curves = pd.concat(frames, ignore_index=True)
    return curves[list(dict.fromkeys([*leading_columns, *curves.columns]))]


def load_table(directory: str | Path) -> pd.DataFrame:
    """Return the summary statistics of the runs or results in `directory`, with one row per condition."""
    return summarise_conditions(_load_and_warn(Path(directory), COLUMNS))


def load_aggregates(
    directory: str | Path, style: str | Path | None = None, measure: ReturnMeasure | None = None
) -> Aggregates:
    """Return the normalised scores of the runs or results in `directory`, and their statistics across tasks.

    Args:
        directory: A directory of runs, or a figure's results directory.
        style: A style file, which selects and labels methods and tasks, and gives the tasks' references.
        measure: `final_return` or `mean_return`. The default is the style file's, or else `final_return`.
    """
    style_file = read_style(style)
    if measure is not None:
        style_file = validate_settings(StyleFile, style_file.model_dump() | {"measure": measure})
    conditions = apply_style(_load_and_warn(Path(directory), COLUMNS), style_file)
    return compute_all_aggregates(compute_scores(conditions, style_file.measure))


def _load_and_warn(directory: Path, columns: Collection[str] | None) -> list[Condition]:
    conditions, unreadable = load_conditions(directory, columns)
    for entry in unreadable:
        warnings.warn(entry.format_message(), stacklevel=3)
    return conditions
