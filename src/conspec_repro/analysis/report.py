"""A self-contained HTML report, without scripts."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

from conspec_repro.analysis import plots
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.loading import UnreadableEntry
from conspec_repro.analysis.naming import StyleFile, group_by_task, name_conditions, name_reported_conditions
from conspec_repro.analysis.overview import build_overview
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.analysis.results import Results
from conspec_repro.analysis.summary import summarise_conditions
from conspec_repro.analysis.tables import format_legend, format_summary
from conspec_repro.errors import UserError
from conspec_repro.runs.keys import format_value

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 3rem; border-top: 1px solid #ccc; padding-top: 1rem }
img { max-width: 100%; max-height: 52rem; display: block; margin: 1rem 0 }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #ddd }
pre { background: #f4f4f4; padding: .6rem; white-space: pre-wrap; overflow-wrap: anywhere }
.note { color: #555; font-size: .9rem }
"""
PRESET_NOTE = (
    "Compared with preset=paper. That preset itself damps plateaus in equation 2, as the authors' code does; "
    "docs/departures.md lists its readings of the paper."
)


def render_page(
    title: str,
    figures: Sequence[Results],
    runs: Sequence[Condition],
    unreadable: Sequence[UnreadableEntry],
    style: StyleFile,
) -> str:
    sections = [("Unreadable", _render_unreadable(unreadable))] if unreadable else []
    for results in figures:
        sections.append((f"{results.figure.title} ({results.caption})", _render_figure_section(results)))
    sections += [("All runs", _render_runs_section(runs, style))] if runs else []
    contents = body = ""
    for index, (heading, html) in enumerate(sections):
        contents += f'<li><a href="#s{index}">{escape(heading)}</a></li>'
        body += f'<h2 id="s{index}">{escape(heading)}</h2>\n{html}'
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{STYLE}</style>\n"
        f"<h1>{escape(title)}</h1>\n{f'<ul>{contents}</ul>' if len(sections) > 1 else ''}\n{body}</html>\n"
    )


def _render_unreadable(unreadable: Sequence[UnreadableEntry]) -> str:
    items = "".join(f"<li>{escape(entry.format_message())}</li>" for entry in unreadable)
    return f"<ul>{items}</ul>\n"


def _render_claims(results: Results) -> str:
    try:
        verdicts = results.compute_verdicts()
    except UserError as error:
        return f"<p>{escape(str(error))}</p>\n"
    claims = pd.DataFrame(verdicts)[["claim", "verdict", "scope", "seeds", "measured"]]
    return _render_table(claims.rename(columns=str.capitalize))


def _render_figure_section(results: Results) -> str:
    html = _render_image(plots.render_results(results), results.figure.title) + _render_commands([results.command])
    if results.figure.claims:
        html += "<h3>Claims</h3>" + _render_claims(results)
    if results.tuning:
        html += "<h3>Tuning</h3>" + _render_table(pd.DataFrame(results.tuning))
    return html + _render_details(list(results.conditions.values()))


def _render_overview(conditions: Sequence[Condition], style: StyleFile) -> str:
    """Return the statistics across tasks, or the reason why there are none. A single task has no such section."""
    if len(group_by_task(name_reported_conditions(conditions))) < 2:
        return ""
    try:
        overview = build_overview(conditions, style)
    except UserError as error:
        return f"<h3>Across tasks</h3><p>{escape(str(error))}</p>\n"
    image = _render_image(overview.image, "Normalised scores across tasks")
    return f"<h3>Across tasks</h3>{image}{''.join(map(_render_table, overview.tables))}"


def _render_runs_section(conditions: Sequence[Condition], style: StyleFile) -> str:
    html = ""
    for task, group in group_by_task(name_conditions(conditions)).items():
        panel = CurvesPanel(y_label=style.y_label)
        html += _render_image(plots.render_task_curves(group, panel, style), f"Learning curves: {task}")
    if heat_map := plots.render_heat_map(conditions):
        html += _render_image(heat_map, "Updates to solve")
    html += _render_overview(conditions, style) + _render_details(conditions)
    if any(condition.views for condition in conditions):
        html += "<h3>Prototypes</h3>"
    for condition in conditions:
        for seed, view in condition.views.items():
            title = f"{condition.label}, seed {seed}"
            html += _render_image(plots.render_prototypes(view, title), title)
    return html


def _render_details(conditions: Sequence[Condition]) -> str:
    departures: dict[tuple[str, ...], list[str]] = {}
    for condition in conditions:
        for key, values in condition.departures.items():
            departures.setdefault((key, *map(format_value, values)), []).append(condition.label)
    rows = [
        (*row, "all" if len(labels) == len(conditions) else "; ".join(labels)) for row, labels in departures.items()
    ]
    differences = pd.DataFrame(sorted(rows), columns=["Setting", "Here", "Paper", "Conditions"])
    commands = dict.fromkeys(command for condition in conditions for command in condition.commands)
    summary = format_summary(summarise_conditions(conditions))
    return (
        f'<h3>Numbers</h3>{_render_table(summary)}<p class="note">{escape(format_legend(summary))}</p>\n'
        f"<h3>Settings that differ from the paper</h3>{_render_table(differences) if departures else '<p>None.</p>'}"
        f'<p class="note">{escape(PRESET_NOTE)}</p>\n<h3>Commands for the runs</h3>{_render_commands(commands)}'
    )


def _render_image(rendered: plots.RenderedFigure, description: str) -> str:
    content = b64encode(rendered.encode("png")).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{content}">\n'


def _render_table(table: pd.DataFrame) -> str:
    return f'<div class="table">{table.to_html(index=False, border=0, justify="left")}</div>\n'


def _render_commands(commands: Iterable[str]) -> str:
    return "<pre>" + escape("\n".join(commands)) + "</pre>\n"
