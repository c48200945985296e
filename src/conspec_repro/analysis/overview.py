"""The panels and tables across tasks that `conspec plot` and `conspec report` show."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.naming import StyleFile, name_reported_conditions
from conspec_repro.analysis.panels.across_tasks import AggregatePanel, ImprovementPanel, ProfilePanel
from conspec_repro.analysis.panels.base import Panel
from conspec_repro.analysis.plots import RenderedFigure, render_panels


class Overview(NamedTuple):
    panels: list[Panel]
    conditions: dict[str, Condition]
    image: RenderedFigure
    tables: list[pd.DataFrame]  # of text
    note: str


def build_overview(conditions: Sequence[Condition], style: StyleFile) -> Overview:
    """Render the statistics of `conditions` across tasks, or raise `UserError` if their scores are incomplete."""
    reported = name_reported_conditions(conditions)
    panels: list[Panel] = [AggregatePanel(measure=style.measure), ProfilePanel(measure=style.measure)]
    if len({condition.method for condition in reported}) > 1:
        panels.append(ImprovementPanel(measure=style.measure))
    note = panels[0].get_caption_note(reported)
    tables = [table for panel in panels for table in panel.format_tables(reported).values()]
    indexed = {str(index): condition for index, condition in enumerate(reported)}
    return Overview(panels, indexed, render_panels(panels, indexed, "", "", style), tables, note)
