"""The YAML keys that set a plot's labels, colours and size, and the default line styles."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from conspec_repro.schema import Schema

type LineStyle = dict[str, Any]  # keyword arguments of `Axes.plot`

# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
DASH_PATTERNS = ("solid", "dashed", "dashdot")  # a dotted curve means that some seeds have no data
MARKERS = ("none", "o", "s", "^", "D", "v", "P", "*")
DEFAULT_FONT_SIZE = 10
Inches = Annotated[float, Field(ge=1, le=50)]


class Layout(Schema):
    """The keys that apply to an entire image."""

    size: Annotated[list[Inches], Field(min_length=2, max_length=2)] | None = None  # width and height
    font_size: Annotated[float, Field(ge=4, le=40)] = DEFAULT_FONT_SIZE  # in points
    columns: Annotated[int, Field(ge=1, le=20)] = 4  # the maximum number of panels in a row
    show_title: bool = True
    shared_legend: bool = False


class MethodStyle(Schema):
    label: str | None = None
    colour: str = ""
    line: Literal["solid", "dashed", "dashdot"] | None = None

    @field_validator("colour", mode="before")
    @classmethod
    def _validate_colour(cls, value: Any) -> Any:
        if value == "":
            return value
        from matplotlib.colors import is_color_like

        if not (isinstance(value, str) and is_color_like(value)):
            raise ValueError(f'colour={value}: must be a Matplotlib colour name, or a quoted code such as "#0072B2"')
        return value

    def get_line_style(self) -> LineStyle:
        return {key: value for key, value in {"color": self.colour, "linestyle": self.line}.items() if value}


class TaskStyle(Schema):
    label: str | None = None
    reference: list[float] | None = None  # the returns whose normalised scores are 0 and 1

    @field_validator("reference")
    @classmethod
    def _validate_reference(cls, value: list[float] | None) -> list[float] | None:
        if value is not None and not (len(value) == 2 and value[0] < value[1]):
            raise ValueError(f"reference={value}: must be [low, high] with low < high, the returns that score 0 and 1")
        return value


def complete_line_styles(styles: Sequence[LineStyle]) -> list[LineStyle]:
    """Give each of `styles` that has no colour the next default style, skipping the colours that the others set."""
    used_colours = {style["color"].upper().replace("BLACK", "#000000") for style in styles if "color" in style}
    defaults = (
        style for style in _generate_line_styles() if style["marker"] != "none" or style["color"] not in used_colours
    )
    return [style if "color" in style else next(defaults) | style for style in styles]


def _generate_line_styles() -> Iterator[LineStyle]:
    """Yield solid lines in each colour, then the colours again with other dashes and markers: 168 distinct styles."""
    for dashes, marker in zip(itertools.cycle(DASH_PATTERNS), itertools.cycle(MARKERS)):
        for colour in COLOURS:
            yield {"color": colour, "linestyle": dashes, "marker": marker, "markersize": 4, "markevery": 0.15}
