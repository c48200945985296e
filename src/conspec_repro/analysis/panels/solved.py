"""A strip plot of each seed's time to solve, in the unit of the budget."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.formatting import NOT_APPLICABLE
from conspec_repro.analysis.measures import compute_solving_bounds
from conspec_repro.analysis.panels.base import LINE_HEIGHT, PANEL_HEIGHT, WIDE_PANEL_WIDTH, Panel, Size
from conspec_repro.analysis.style import complete_line_styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SolvedPanel(Panel):
    """A solved seed is a dot. An unsolved seed is an arrow at its last update."""

    kind: Literal["solved"] = "solved"

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        extra_line_count = 3 * max(len(conditions) - 4, 0)  # four strips fit, and a label has up to three lines
        return WIDE_PANEL_WIDTH, PANEL_HEIGHT + LINE_HEIGHT * extra_line_count

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        labels = []
        counts_steps = any(condition.step_budgets for condition in conditions)
        measure, unit = ("env_steps_to_solve", "Environment steps") if counts_steps else ("updates_to_solve", "Updates")
        styles = complete_line_styles([condition.line_style for condition in conditions])
        for row, condition in enumerate(conditions):
            label = textwrap.fill(condition.label, 24)
            if not condition.has_success_signal():
                labels.append(f"{label}\n{NOT_APPLICABLE}")
                axes.text(0.5, row, "no success signal", transform=axes.get_yaxis_transform(), ha="center", va="center")
                continue
            curves, colour = condition.curves.values(), styles[row]["color"]
            lengths, times = np.array([compute_solving_bounds(curve, measure) for curve in curves]).T
            is_solved = np.isfinite(times)
            heights = row + np.linspace(-0.2, 0.2, len(curves) + 2)[1:-1]
            axes.scatter(times[is_solved], heights[is_solved], color=colour)
            axes.scatter(lengths[~is_solved], heights[~is_solved], edgecolors=colour, facecolors="none", marker=">")
            if np.isfinite(median := np.median(times)):
                axes.vlines(median, row - 0.3, row + 0.3, color="black")
                axes.text(median, row - 0.33, f"{median:.12g}", ha="center", va="bottom", fontsize="small")
            labels.append(f"{label}\n{is_solved.sum()}/{len(curves)} solved")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"{unit} to solve (bar: median; arrow: unsolved)", ylim=(len(labels) - 0.5, -0.7))
        axes.set_xlim(left=0)
