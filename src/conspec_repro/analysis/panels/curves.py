"""Learning curves: the median and quartiles of a metric across seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.base import (
    LINE_HEIGHT,
    PANEL_HEIGHT,
    PANEL_WIDTH,
    Panel,
    PlannedRun,
    Size,
    add_legend,
)
from conspec_repro.analysis.quartiles import Axis, compute_quartiles
from conspec_repro.analysis.style import complete_line_styles
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.runs.metrics import FIRST_COLUMNS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

X_LABELS = {
    "update": "Updates",
    "env_steps": "Environment steps",
    "wall_s": "Wall time (s)",
    "after_exploration": "Updates since the success buffer filled",
}
STOP_MARKER: Any = {"linestyle": "none", "marker": "x", "markersize": 4, "markeredgewidth": 0.9}
STOP_LEGEND = "a seed solved and stopped; its last value is kept"


class CurvesPanel(Panel):
    """The median is dotted where some seeds have no data. A marker shows where a seed stopped."""

    caption_note = "median and quartiles across seeds, each averaged over 20 updates"

    kind: Literal["curves"] = "curves"
    x: Axis | None = None  # None is the unit of the budget
    y: str = "return"
    own_scale: bool = False  # if False, panels with the same `y` share their y axis

    def validate_runs(self, runs: Sequence[PlannedRun]) -> None:
        if self.y == "success" and not any(run.may_have_success_signal for run in runs):
            raise UserError("y: success has no values, because these runs' environment has no success signal.")
        if self.y in FIRST_COLUMNS or any(run.may_log_undeclared_metrics for run in runs):
            return
        metric_names = {name for run in runs for name in run.list_metric_names()}
        if self.y not in metric_names:
            raise UserError(f"y: {self.y} is not a metric of these runs.{format_suggestion(self.y, metric_names)}")

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        return PANEL_WIDTH, PANEL_HEIGHT + LINE_HEIGHT * len(conditions)

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        from matplotlib.lines import Line2D

        if not self.own_scale:
            share_y_axis(axes, self.y)
        x_name = self.x or ("env_steps" if any(condition.step_budgets for condition in conditions) else "update")
        lines, labels, has_stopped_seeds = [], [], False
        opacity = min(0.2, 0.7 / len(conditions))
        styles = complete_line_styles([condition.line_style for condition in conditions])
        for condition, style in zip(conditions, styles, strict=True):
            colour = style["color"]
            x, low, median, high, seed_counts, stop_points = compute_quartiles(condition, x_name, self.y)
            max_count = seed_counts.max(initial=0)
            axes.fill_between(x, low, high, color=colour, alpha=opacity, linewidth=0)
            if is_partial := (seed_counts < max_count).any():
                axes.plot(x, median, ":", color=colour)
            lines += axes.plot(x, np.where(seed_counts == max_count, median, np.nan), **style)
            count = max_count if max_count == len(condition.curves) else f"{max_count} of {len(condition.curves)}"
            note = f"n={count}{', dotted: fewer' if is_partial else ''}" if max_count else "no values"
            labels.append(f"{condition.label} ({note})")
            if len(stop_points):
                axes.plot(*stop_points.T, color=colour, **STOP_MARKER)
                has_stopped_seeds = True
        if has_stopped_seeds:
            lines.append(Line2D([], [], color="black", **STOP_MARKER))
            labels.append(STOP_LEGEND)
        add_legend(axes, lines, labels)
        axes.set(xlabel=X_LABELS[x_name], ylabel=self.y.capitalize().replace("_", " "))
        axes.set_xlim(left=0)


def share_y_axis(axes: Axes, key: str) -> None:
    """Share the y axis among all axes of a figure for which this function receives the same `key`."""
    axes.set_label(key)
    axes.sharey(next(other for other in axes.figure.axes if other.get_label() == key))
