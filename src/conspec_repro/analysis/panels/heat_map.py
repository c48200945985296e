"""A heat map of updates to solve over the values of two settings."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from conspec_repro.analysis.comparison import Comparison, build_comparisons
from conspec_repro.analysis.conditions import Condition, get_sort_key
from conspec_repro.analysis.formatting import NOT_APPLICABLE, format_fixed, format_number
from conspec_repro.analysis.panels.base import MISSING_COLOUR, Panel, PlannedRun
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.runs.keys import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HeatMapPanel(Panel):
    """A cell shows the median updates to solve and the number of solved seeds, at its task's common budget."""

    kind: Literal["heat_map"] = "heat_map"
    rows: str
    columns: str

    def validate_runs(self, runs: Sequence[PlannedRun]) -> None:
        keys = {key for run in runs for key in run.settings}
        if unknown := sorted({self.rows, self.columns} - keys):
            raise UserError(f"The heat map's runs have no setting {unknown[0]}.{format_suggestion(unknown[0], keys)}")
        cells = {tuple(format_value(run.settings.get(key)) for key in (self.rows, self.columns)) for run in runs}
        if len(cells) < len(runs):
            raise UserError(f"The heat map's conditions differ in more than {self.rows} and {self.columns}.")

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        from matplotlib import colormaps

        rows, columns = (_list_setting_values(conditions, key) for key in (self.rows, self.columns))
        medians = np.full((len(rows), len(columns)), np.nan)
        comparisons = build_comparisons(conditions)
        for comparison in comparisons:
            row = rows.index(format_value(comparison.condition.settings.get(self.rows)))
            column = columns.index(format_value(comparison.condition.settings.get(self.columns)))
            medians[row, column], text = _describe_cell(comparison)
            axes.text(column, row, text, ha="center", va="center", fontsize=min(10, 50 / max(medians.shape)))
        colormap = colormaps["summer"].with_extremes(bad=MISSING_COLOUR)
        image = axes.imshow(np.ma.masked_invalid(medians), cmap=colormap, origin="lower", aspect="auto", alpha=0.6)
        if np.isfinite(medians).any():
            axes.figure.colorbar(image, ax=axes, label="Median updates to solve")
        row_labels, column_labels = ([textwrap.fill(value, 20) for value in values] for values in (rows, columns))
        axes.set_xticks(range(len(columns)), column_labels, rotation=45 * (len(columns) > 6))
        axes.set_yticks(range(len(rows)), row_labels)
        budgets = {comparison.budget for comparison in comparisons}
        budget = f"{budgets.pop()} {comparisons[0].budget_unit}" if len(budgets) == 1 else "each task's budget"
        note = f"cells: median updates to solve; seeds solved within {budget}"
        if not any(condition.has_success_signal() for condition in conditions):
            note = f"no success signal; cells: median final return after {budget}"
        axes.set(xlabel=f"{self.columns}\n({note})", ylabel=self.rows)
        axes.grid(False)


def _list_setting_values(conditions: Sequence[Condition], key: str) -> list[str]:
    values = sorted((condition.settings.get(key) for condition in conditions), key=get_sort_key)
    return list(dict.fromkeys(map(format_value, values)))


def _describe_cell(comparison: Comparison) -> tuple[float, str]:
    """Return a heat map cell's median updates to solve (NaN if undefined), and its text."""
    updates, returns = comparison.compute_outcomes().T
    if not len(updates):
        return np.nan, "unfinished"
    if not comparison.condition.has_success_signal():
        return np.nan, f"{NOT_APPLICABLE}\nreturn {format_number(np.median(returns))}"
    median = float(np.median(updates))
    return median, f"{format_fixed(median)}\n{np.isfinite(updates).sum()}/{len(updates)}"
