"""Curves, a heat map and tables for the runs under a directory. This module imports no torch."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from conspec_repro.analysis import plots
from conspec_repro.analysis.conditions import COLUMNS, Condition
from conspec_repro.analysis.measures import count_exploration_updates
from conspec_repro.analysis.naming import apply_style, read_style
from conspec_repro.analysis.overview import build_overview
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.analysis.publishing import write_panel_tables
from conspec_repro.analysis.quartiles import Axis
from conspec_repro.analysis.results import load_conditions
from conspec_repro.analysis.tables import write_tables
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.validation import validate_settings


@dataclass(frozen=True)
class PlotOutput:
    """The files that `plot_runs` wrote, and the text of its tables."""

    directory: Path
    image_paths: dict[str, Path]  # the PNG files by title; each has a PDF beside it
    table: pd.DataFrame  # the text of `table.md`, without the IQM columns
    aggregate_tables: list[pd.DataFrame]  # with `aggregate`, the text of `aggregate.md` and `improvement.md`
    aggregate_note: str  # how the scores were normalised


def plot_runs(
    directory: str | os.PathLike[str],
    x: Axis = "update",
    y: str = "return",
    output_directory: str | os.PathLike[str] | None = None,
    style: str | Path | None = None,
    aggregate: bool = False,
    on_warning: Callable[[str], None] = warnings.warn,
) -> PlotOutput:
    """Write the plots and tables of `conspec plot`.

    Args:
        directory: A directory of runs, or a figure's results directory.
        x: `update`, `env_steps`, `wall_s` or `after_exploration`.
        y: A column of `metrics.csv`.
        output_directory: The default is `plots` under `directory`.
        style: A style file, which selects, orders and labels methods and tasks, and sets colours and the size.
        aggregate: Whether to add the statistics across tasks.
        on_warning: Receives a message for each unreadable run.
    """
    root = Path(directory)
    output_path = Path(output_directory or root / "plots")
    style_file = read_style(style)
    panel = validate_settings(CurvesPanel, {"x": x, "y": y} | style_file.model_dump(include={"x_label", "y_label"}))
    conditions, unreadable = load_conditions(root, {*COLUMNS, y})
    for entry in unreadable:
        on_warning(entry.format_message())
    conditions = apply_style(conditions, style_file)
    _check_axes(conditions, root, x, y)
    overview = build_overview(conditions, style_file) if aggregate else None
    has_named_tasks = aggregate or all(condition.task for condition in conditions)
    render_curves = plots.render_task_curves if has_named_tasks else plots.render_curves
    metric_name = re.sub(r"[^\w .-]", "_", y)  # it may contain a path separator
    images = [
        ("Curves", f"{metric_name}-by-{x}", render_curves(conditions, panel, style_file)),
        ("Heat map", "heat-map", None if has_named_tasks else plots.render_heat_map(conditions)),
        ("Across tasks", "aggregate", overview and overview.image),
    ]
    table = write_tables(conditions, output_path)
    image_paths = {title: plots.save_figure(image, output_path / stem) for title, stem, image in images if image}
    if not overview:
        return PlotOutput(output_path, image_paths, table, [], "")
    write_panel_tables(overview.panels, overview.conditions, output_path)
    return PlotOutput(output_path, image_paths, table, overview.tables, overview.note)


def _check_axes(conditions: Sequence[Condition], root: Path, x: Axis, y: str) -> None:
    """Raise `UserError` if `y` is not a metric, or if `x` or `y` has no value in any run."""
    curves = [curve for condition in conditions for curve in condition.curves.values()]
    if not any(y in curve for curve in curves):
        conditions, _ = load_conditions(root, None)  # with all columns
        columns = (str(name) for condition in conditions for curve in condition.curves.values() for name in curve)
        names = dict.fromkeys(columns)
        raise UserError(f"--y {y}: must be one of {', '.join(names)}.{format_suggestion(y, names)}")
    if not any(map(len, curves)):
        return  # no run has logged an update, which the table shows
    if not any(y in curve and curve[y].notna().any() for curve in curves):
        cause = ": the environment has no success signal" if y == "success" else ""
        raise UserError(f"--y {y}: this metric is empty in every run under {root}{cause}.")
    if x == "after_exploration" and all(np.isinf(count_exploration_updates(curve)) for curve in curves):
        raise UserError(f"--x after_exploration: no run under {root} has filled ConSpec's success buffer.")
