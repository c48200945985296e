"""Writing a figure's image, tables and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.base import Panel
from conspec_repro.analysis.plots import render_results, save_figure
from conspec_repro.analysis.results import Results
from conspec_repro.analysis.tables import to_csv, to_latex, to_markdown, write_tables
from conspec_repro.runs.files import write_atomically, write_json

TEXT_FORMATS = {".md": to_markdown, ".tex": to_latex}


@dataclass(frozen=True)
class FigureOutput:
    """A figure's results, and the files written for them."""

    results: Results
    directory: Path
    image_path: Path
    table: pd.DataFrame  # the text of `table.md`
    verdicts: list[dict[str, Any]]  # the entries of `claims.json`


def publish_results(results: Results, directory: Path) -> FigureOutput:
    """Write the image, tables and verdicts of `results` into `directory`."""
    write_json(directory / "claims.json", [])  # after an error, no earlier verdict may remain beside the new curves
    image_path = save_figure(render_results(results), directory / "figure")
    if results.tuning:
        write_atomically(directory / "tuning.csv", to_csv(pd.DataFrame(results.tuning)).encode())
    write_panel_tables(results.figure.panels, results.conditions, directory)
    table = write_tables(list(results.conditions.values()), directory)
    verdicts = results.compute_verdicts()
    write_json(directory / "claims.json", verdicts)
    return FigureOutput(results, directory, image_path, table, verdicts)


def write_panel_tables(panels: Sequence[Panel], conditions: Mapping[str, Condition], directory: Path) -> None:
    """Write the tables of `panels`. Different tables of the same name are concatenated."""
    tables_by_name: dict[str, list[tuple[str, pd.DataFrame]]] = {}
    for number, panel in enumerate(panels, start=1):
        selected = panel.select_conditions(conditions)
        formatted = panel.format_tables(selected)
        tables = panel.build_tables(selected)
        tables |= {f"{stem}{suffix}": table for stem, table in formatted.items() for suffix in TEXT_FORMATS}
        for name, table in tables.items():
            parts = tables_by_name.setdefault(name, [])
            if not any(table.equals(part) for _, part in parts):
                parts.append((panel.title or str(number), table))
    for name, parts in tables_by_name.items():
        convert = TEXT_FORMATS.get(Path(name).suffix, to_csv)
        needs_titles = len(parts) > 1 and convert is not to_csv  # a panel's CSV table has its own identifying columns
        table = pd.concat(part.assign(Panel=title) if needs_titles else part for title, part in parts)
        write_atomically(directory / name, convert(table).encode())
