"""The interface of a panel kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from conspec_repro.analysis.conditions import Condition
from conspec_repro.schema import Schema

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

type Size = tuple[float, float]  # width and height in inches
type Cell = tuple[int, int, int]  # the row count, column count and 1-based index of a subplot

MISSING_COLOUR = "#e6e6e6"
PANEL_WIDTH, WIDE_PANEL_WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 4.0, 5.6, 3.1, 0.19  # inches


class PlannedRun(NamedTuple):
    """What is known about a condition's runs before training."""

    settings: dict[str, Any]  # as in `Condition`
    updates: int
    keep_every: int | None
    may_have_success_signal: bool
    may_log_undeclared_metrics: bool
    list_metric_names: Callable[[], Iterable[str]]  # slow: it builds the trainer
    task: str = ""  # as in `Condition`, if the figure has `tasks`
    method: str = ""


class Panel(Schema):
    """An entry of a figure's `panels`. A subclass declares a literal `kind`, and implements `draw`."""

    # From top to bottom: a row for each "full_width" panel, one row for all "list" panels, and the "grid".
    layout: ClassVar[Literal["full_width", "list", "grid"]] = "grid"
    caption_note: ClassVar[str] = ""
    spans_tasks: ClassVar[bool] = False  # if False, a figure with `tasks` has a copy of the panel per task
    requires_prototypes: ClassVar[bool] = False  # whether it reads `Condition.views`
    requires_probes: ClassVar[bool] = False  # whether it reads `Condition.probes`

    title: str = ""
    conditions: list[str] = Field(default_factory=list)  # empty selects all
    x_label: str | None = None  # None keeps the label that `draw` sets
    y_label: str | None = None

    def select_conditions[Value](self, values_by_name: Mapping[str, Value]) -> list[Value]:
        return [values_by_name[name] for name in self.conditions or values_by_name]

    def validate_runs(self, runs: Sequence[PlannedRun]) -> None:
        """Raise `UserError` if the panel could not be drawn from `runs`, which has one entry per condition."""

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        """Return the minimum size. A "list" panel has one line per condition."""
        return (5.5, 1.3 + LINE_HEIGHT * len(conditions)) if self.layout == "list" else (WIDE_PANEL_WIDTH, PANEL_HEIGHT)

    def add_to_figure(self, figure: SubFigure, cell: Cell, conditions: Sequence[Condition]) -> None:
        """Draw in `cell` of `figure`. A panel with several axes overrides this method instead of `draw`."""
        axes = figure.add_subplot(*cell, title=self.title)
        self.draw(axes, conditions)
        self.set_axis_labels(axes)

    def set_axis_labels(self, axes: Axes) -> None:
        if self.x_label is not None:
            axes.set_xlabel(self.x_label)
        if self.y_label is not None:
            axes.set_ylabel(self.y_label)

    def get_caption_note(self, conditions: Sequence[Condition]) -> str:
        return self.caption_note

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        raise NotImplementedError

    def build_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        """Return additional CSV outputs by file name. A figure concatenates its panels' tables of the same name."""
        return {}

    def format_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        """Return additional tables of text by file stem, which are written as Markdown and as LaTeX."""
        return {}


def add_legend(axes: Axes, lines: Sequence[Artist], labels: Sequence[str]) -> None:
    """Add a legend below the x label. The gap is in font sizes, so that it suits axes of any height."""
    axes.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.5)
