"""Figure 2b: each prototype's best-matching frames, and its score over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.base import Cell, Panel, Size
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.analysis.style import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import SubFigure

ROW_INCHES = 0.5
ROW_PITCH = 2.7  # between the zero lines of adjacent rows, in units of the scores, which lie in [-1, 1]
MAX_STRIP_WIDTH, MAX_STRIP_HEIGHT, STRIP_MARGIN, LABEL_MARGIN = 260, 28, 30, 6  # points
STRIP_STYLE: Any = {"box_alignment": (1, 0.5), "frameon": False, "pad": 0}
LABEL_STYLE: Any = {"ha": "right", "va": "center", "fontsize": "small"}


class PrototypesPanel(Panel):
    """Shows the first seed that has trained prototypes."""

    layout = "full_width"
    requires_prototypes = True

    kind: Literal["prototypes"] = "prototypes"
    conditions: Annotated[list[str], Field(min_length=1, max_length=1)]

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        return next(map(get_view_size, conditions[0].views.values()), (8, 1))

    def add_to_figure(self, figure: SubFigure, cell: Cell, conditions: Sequence[Condition]) -> None:
        if not conditions[0].views:
            figure.suptitle("No seed has filled its success buffer, so the prototypes have not learned.")
            return
        seed, view = next(iter(conditions[0].views.items()))
        figure.suptitle(f"{self.title}, seed {seed}" if self.title else f"Seed {seed}", fontsize="medium")
        draw_prototypes(figure, view)


def get_view_size(view: PrototypeView) -> Size:
    return 11, 1.1 + ROW_INCHES * len(view.frozen)


def draw_prototypes(figure: SubFigure, view: PrototypeView) -> None:
    """Draw one row per prototype, ordered by the median step of its best match.

    The rows are offsets within one `Axes`, since Matplotlib takes about 30 ms to lay out and draw each `Axes`.
    """
    axes = figure.add_subplot(title="Mean score at each step", xlabel="Step")
    ranks = np.argsort(np.argsort(np.median(view.steps, 1), kind="stable"))
    offsets = -ROW_PITCH * ranks
    _draw_scores(axes, view, offsets)
    _draw_best_frames(axes, view, offsets)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower right", ncols=4)


def _draw_scores(axes: Axes, view: PrototypeView, offsets: np.ndarray) -> None:
    """Draw each prototype's scores, raised by its entry of `offsets` (H,)."""
    step_count = view.on_successes.shape[1]
    steps = np.tile(np.arange(step_count + 1), len(offsets))

    def join_rows(scores: np.ndarray) -> np.ndarray:
        return np.pad(scores + offsets[:, None], [(0, 0), (0, 1)], constant_values=np.nan).ravel()  # NaN ends a line

    axes.plot(steps, join_rows(view.on_failures), color="#999999", linewidth=1, label="failures")
    axes.plot(steps, join_rows(view.on_successes), color=COLOURS[0], linewidth=1.2, label="successes")
    peaks = view.peaks + offsets[:, None]
    axes.plot(view.steps.ravel(), peaks.ravel(), ".", color=COLOURS[1], markersize=3, label="best matches")
    floors = offsets + view.score_floor
    axes.hlines(floors, 0, step_count, color=COLOURS[3], linewidth=0.6, linestyle="--", label="rewarded above")
    axes.hlines(offsets - 1, 0, step_count, color="black", linewidth=0.8)
    axes.set_yticks([*offsets, *(offsets + 1)], ["0"] * len(offsets) + ["1"] * len(offsets))
    axes.set(xlim=(0, step_count), ylim=(offsets.min() - 1, 1.15))
    axes.grid(False, axis="y")


def _draw_best_frames(axes: Axes, view: PrototypeView, offsets: np.ndarray) -> None:
    """Draw each prototype's frames and label to the left of `axes`, at the height of its entry of `offsets` (H,)."""
    from matplotlib.offsetbox import AnnotationBbox, OffsetImage

    padded = np.pad(view.frames, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 0)], constant_values=255)
    strips = np.concatenate(list(padded.swapaxes(0, 1)), 2)  # (H, height, width of all examples, 3)
    zoom = min(MAX_STRIP_HEIGHT / strips.shape[1], MAX_STRIP_WIDTH / strips.shape[2])
    strip_width = zoom * strips.shape[2]
    label_shift = -(STRIP_MARGIN + strip_width + LABEL_MARGIN), 0
    coordinates = "axes fraction", "data"
    for prototype, offset in enumerate(offsets):
        image = OffsetImage(strips[prototype], zoom=zoom, interpolation="nearest")
        anchor = 0, offset
        axes.add_artist(AnnotationBbox(image, anchor, (-STRIP_MARGIN, 0), coordinates, "offset points", **STRIP_STYLE))
        label = _format_label(view, prototype)
        axes.annotate(label, anchor, label_shift, coordinates, "offset points", **LABEL_STYLE)
    title = f"Best match in {view.frames.shape[1]} successful episodes"
    title_shift = -(STRIP_MARGIN + strip_width / 2), LABEL_MARGIN
    axes.annotate(title, (0, 1), title_shift, "axes fraction", "offset points", ha="center")


def _format_label(view: PrototypeView, prototype: int) -> str:
    state = ", frozen" if view.frozen[prototype] else ""
    summary = f"step {np.median(view.steps[prototype]):.0f}, score {view.peaks[prototype].mean():.2f}"
    return f"Prototype {prototype}{state}\n{summary}"
