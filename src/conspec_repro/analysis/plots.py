"""Layout, rendering and saving of figures."""

from __future__ import annotations

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from conspec_repro.analysis.conditions import Condition, find_varying_keys, format_settings
from conspec_repro.analysis.naming import group_by_task, name_conditions
from conspec_repro.analysis.panels.base import Cell, Panel, Size
from conspec_repro.analysis.panels.curves import CurvesPanel, share_y_axis
from conspec_repro.analysis.panels.heat_map import HeatMapPanel
from conspec_repro.analysis.panels.probe import draw_error_matrix
from conspec_repro.analysis.panels.prototypes import draw_prototypes, get_view_size
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.analysis.style import DEFAULT_FONT_SIZE, Layout
from conspec_repro.errors import UserError
from conspec_repro.runs.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.lines import Line2D

    from conspec_repro.analysis.results import Results

STYLE: Any = {
    "text.parse_math": False,  # a label's dollar signs are text
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "legend.fontsize": "small",
    "legend.handlelength": 2.5,  # long enough to show a dash pattern and a marker
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
}
METADATA_BY_SUFFIX: dict[str, Any] = {"png": {}, "pdf": {"CreationDate": None}}  # undated, so a redraw is identical
DEFAULT_LAYOUT = Layout()
MIN_GRID_WIDTH, LEGEND_HANDLE_WIDTH, LEGEND_CHARACTER_WIDTH = 6.4, 0.6, 0.065  # inches
MAX_FACET_CURVES = 10
MIN_DPI, MIN_PIXEL_WIDTH = 150, 960
ENVIRONMENT_KEYS = ("env", "env.id", "env.game", "env.path")  # their returns have unrelated scales


@dataclass(frozen=True)
class RenderedFigure:
    """A figure with its final layout."""

    figure: Figure
    font_size: float

    def encode(self, suffix: str) -> bytes:
        """Return the content of a file whose format is `suffix`, a key of `METADATA_BY_SUFFIX`."""
        with _apply_style(self.font_size):
            self.figure.savefig(content := io.BytesIO(), format=suffix, metadata=METADATA_BY_SUFFIX[suffix])
        return content.getvalue()


class _Grid(NamedTuple):
    size: Size
    cells: list[Cell]


class _Facet(NamedTuple):
    title: str
    scale_key: str  # facets with equal keys share their y axis
    conditions: Sequence[Condition]


def save_figure(rendered: RenderedFigure, stem: Path) -> Path:
    """Write each format to `stem` plus its suffix, and return the path of the PNG."""
    for suffix in METADATA_BY_SUFFIX:
        write_atomically(stem.with_name(f"{stem.name}.{suffix}"), rendered.encode(suffix))
    return stem.with_name(f"{stem.name}.png")


def render_results(results: Results) -> RenderedFigure:
    figure = results.figure
    return render_panels(figure.panels, results.conditions, figure.title, results.caption, figure)


def render_panels(
    panels: Sequence[Panel], conditions: Mapping[str, Condition], title: str, caption: str, layout: Layout
) -> RenderedFigure:
    """Render `panels`, arranged by `Panel.layout`, under `title`, `caption` and the panels' caption notes."""

    def select_conditions(panel: Panel) -> list[Condition]:
        return _shorten_labels(panel.select_conditions(conditions))

    sections: list[list[Panel]] = [[panel] for panel in panels if panel.layout == "full_width"]
    sections += filter(None, ([panel for panel in panels if panel.layout == kind] for kind in ("list", "grid")))
    grids = []
    for section in sections:
        sizes = [panel.get_size(select_conditions(panel)) for panel in section]
        grids.append(_build_grid(sizes, layout.columns, MIN_GRID_WIDTH if section[0].layout == "grid" else 0))
    widths, heights = zip(*(grid.size for grid in grids), strict=True)

    def draw_sections(figure: Figure) -> None:
        subfigures = figure.subfigures(len(sections), squeeze=False, height_ratios=heights)[:, 0]
        for subfigure, section, grid in zip(subfigures, sections, grids, strict=True):
            for panel, cell in zip(section, grid.cells, strict=True):
                panel.add_to_figure(subfigure, cell, select_conditions(panel))

    notes = dict.fromkeys(panel.get_caption_note(select_conditions(panel)) for panel in panels)
    caption = "; ".join(filter(None, [caption, *notes]))
    return _render_figure(draw_sections, f"{title}\n{caption}", (max(widths), sum(heights)), layout)


def render_task_curves(
    conditions: Sequence[Condition], panel: CurvesPanel, layout: Layout = DEFAULT_LAYOUT
) -> RenderedFigure:
    """Render a copy of `panel` for each task, with all of that task's conditions."""
    groups = group_by_task(name_conditions(conditions))
    facets = [_Facet(task, task, _shorten_labels(group)) for task, group in groups.items()]
    return _render_facets(facets, panel, layout)


def render_curves(conditions: Sequence[Condition], panel: CurvesPanel, layout: Layout) -> RenderedFigure:
    """Render a copy of `panel` for each environment, with its own y scale.

    More than six conditions are also split into facets by every varying setting except the last.
    """
    keys = find_varying_keys([condition.settings for condition in conditions])
    facet_keys = keys[:-1] if len(conditions) > 6 else []
    environment_keys = find_varying_keys([_select_environment(condition) for condition in conditions])
    title_keys = list(dict.fromkeys([*environment_keys, *facet_keys]))
    groups: dict[str, list[Condition]] = {}
    for condition in conditions:
        if facet_keys:
            condition = replace(condition, label=format_settings(condition.settings, keys[-1:]) or condition.label)
        groups.setdefault(format_settings(condition.settings, title_keys), []).append(condition)
    facets = [
        _Facet(title, format_settings(group[0].settings, environment_keys), batch)
        for title, group in groups.items()
        for batch in itertools.batched(group, MAX_FACET_CURVES)
    ]
    return _render_facets(facets, panel, layout)


def render_heat_map(conditions: Sequence[Condition]) -> RenderedFigure | None:
    """Render a heat map of updates to solve, or return None unless exactly two settings vary."""
    keys = find_varying_keys([condition.settings for condition in conditions])
    if len(keys) != 2 or not all(key in condition.settings for key in keys for condition in conditions):
        return None
    panel = HeatMapPanel(rows=keys[1], columns=keys[0])
    title = "" if "preset" in keys else format_settings(conditions[0].settings, ["preset"])
    return _render_figure(lambda figure: panel.draw(figure.subplots(), conditions), title, (6.4, 4.2))


def render_prototypes(view: PrototypeView, title: str) -> RenderedFigure:
    size = get_view_size(view)
    return _render_figure(lambda figure: draw_prototypes(figure.subfigures(squeeze=False)[0, 0], view), title, size)


def render_probe(updates: Sequence[int], errors: np.ndarray, title: str) -> RenderedFigure:
    """Render `errors` (M, M), from `compute_probe_errors`, between the M checkpoints saved at `updates`."""

    def draw_errors(figure: Figure) -> None:
        axes = figure.add_subplot(xlabel="Values at update", ylabel="Features at update")
        draw_error_matrix(axes, errors, updates, updates)

    return _render_figure(draw_errors, title, (6.4, 4.8))


def _render_facets(facets: Sequence[_Facet], panel: CurvesPanel, layout: Layout) -> RenderedFigure:
    panel = panel.model_copy(update={"own_scale": True})
    grid = _build_grid([panel.get_size(facet.conditions) for facet in facets], layout.columns, MIN_GRID_WIDTH)

    def draw_facets(figure: Figure) -> None:
        for cell, facet in zip(grid.cells, facets, strict=True):
            axes = figure.add_subplot(*cell, title=textwrap.fill(facet.title, 45))
            share_y_axis(axes, facet.scale_key)
            panel.draw(axes, facet.conditions)
            panel.set_axis_labels(axes)

    presets = dict.fromkeys(condition.settings["preset"] for facet in facets for condition in facet.conditions)
    return _render_figure(draw_facets, f"{' and '.join(presets)} preset; {panel.caption_note}", grid.size, layout)


def _shorten_labels(conditions: Sequence[Condition]) -> list[Condition]:
    """Label `conditions` by their methods if they all have the same named task."""
    if len({condition.task for condition in conditions}) > 1:
        return list(conditions)
    return [replace(condition, label=condition.method or condition.label) for condition in conditions]


def _select_environment(condition: Condition) -> dict[str, Any]:
    return {key: condition.settings[key] for key in ENVIRONMENT_KEYS if key in condition.settings}


def _build_grid(sizes: Sequence[Size], max_columns: int, min_width: float) -> _Grid:
    """Return a grid of equal cells, each of which is as large as the largest of `sizes`."""
    widths, heights = zip(*sizes, strict=True)
    row_count, column_count = math.ceil(len(sizes) / max_columns), min(len(sizes), max_columns)
    size = max(max(widths) * column_count, min_width), max(heights) * row_count
    return _Grid(size, [(row_count, column_count, index + 1) for index in range(len(sizes))])


def _render_figure(
    draw: Callable[[Figure], None], title: str, size: Size, layout: Layout = DEFAULT_LAYOUT
) -> RenderedFigure:
    """`size` is the content's at the default font size, without the title. `layout.size` replaces the total."""
    scale = layout.font_size / DEFAULT_FONT_SIZE
    width = layout.size[0] if layout.size else scale * size[0]
    paragraphs = title.splitlines() if layout.show_title else []
    lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, int(12 * width / scale))]
    height = layout.size[1] if layout.size else scale * (size[1] + 0.22 * len(lines))
    with _apply_style(layout.font_size), warnings.catch_warnings():
        figure = Figure((width, height), dpi=max(MIN_DPI, MIN_PIXEL_WIDTH / max(width, height)))
        if lines:
            figure.suptitle("\n".join(lines), fontsize="medium")
        figure.set_layout_engine(engine := ConstrainedLayoutEngine())
        draw(figure)
        if layout.shared_legend:
            _merge_legends(figure, width / scale)
        if layout.size:
            warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            engine.execute(figure)
        except UserWarning as error:
            raise UserError(
                f"size={layout.size}: the labels leave no room for the axes. "
                "Increase size, or reduce font_size or the number of panels."
            ) from error
        figure.set_layout_engine(None)  # otherwise each format is laid out again and drawn twice
    return RenderedFigure(figure, layout.font_size)


def _merge_legends(figure: Figure, width: float) -> None:
    """Replace the axes' legends by one below the figure, whose `width` is in inches at the default font size.

    A label loses its seed count if that differs between the axes.
    """
    entries: dict[tuple[str, ...], tuple[Line2D, str]] = {}
    for legend in filter(None, [axes.get_legend() for axes in figure.axes]):
        for line, text in zip(legend.get_lines(), legend.get_texts(), strict=True):
            label = text.get_text()
            name = label.partition(" (n=")[0]
            key = name, str(line.get_color()), str(line.get_linestyle()), str(line.get_marker())
            _, previous_label = entries.get(key, (line, label))
            entries[key] = line, label if label == previous_label else name
        legend.remove()
    if entries:
        lines, labels = zip(*entries.values(), strict=True)
        entry_width = LEGEND_HANDLE_WIDTH + LEGEND_CHARACTER_WIDTH * max(map(len, labels))
        figure.legend(lines, labels, loc="outside lower center", ncols=max(int(width / entry_width), 1))


@contextmanager
def _apply_style(font_size: float) -> Iterator[None]:
    """Apply `STYLE`, with the widths of lines in proportion to `font_size`."""
    scale = font_size / DEFAULT_FONT_SIZE
    sizes = {"font.size": font_size, "lines.linewidth": 1.5 * scale, "lines.markersize": 6 * scale}
    fonts = {"font.family": [*matplotlib.rcParams["font.family"], "STIXGeneral"]}  # a fallback for symbols such as 𝒯
    with matplotlib.rc_context(STYLE | sizes | fonts), np.errstate(invalid="ignore"):
        yield
