"""One HTML page for all the runs and figures under a directory."""

from collections.abc import Sequence
from pathlib import Path

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.loading import UnreadableEntry, load_runs
from conspec_repro.analysis.naming import apply_style, read_style
from conspec_repro.analysis.report import render_page
from conspec_repro.analysis.results import load_all_results
from conspec_repro.errors import UserError
from conspec_repro.runs.files import write_atomically

MAX_PROTOTYPE_FIGURE_COUNT = 6  # each takes seconds to render


def write_report(root: Path, output_directory: Path, style: Path | None = None) -> tuple[Path, list[UnreadableEntry]]:
    """Write `report.html` for everything under `root`, and return its path and the unreadable entries.

    The style file at `style` applies to the runs. A figure keeps its own style.
    """
    style_file = read_style(style)
    conditions, unreadable = load_runs(root, verify_checksums=True)
    figures, unreadable_figures = load_all_results(root)
    if conditions:  # results directories already store their departures and prototypes
        conditions = apply_style(conditions, style_file)
        unreadable += _add_departures(conditions)
        unreadable += _add_prototype_views(conditions, unreadable)
    unreadable += unreadable_figures
    if not (conditions or figures):
        summary = f"There are no {'readable ' if unreadable else ''}runs or figures under {root}."
        raise UserError("\n".join([summary, *(entry.format_message() for entry in unreadable)]))
    html = render_page(f"ConSpec: {root.resolve().name}", figures, conditions, unreadable, style_file)
    write_atomically(path := output_directory / "report.html", html.encode())
    return path, unreadable


def _add_departures(conditions: Sequence[Condition]) -> list[UnreadableEntry]:
    """Set each condition's departures from the paper, and return the runs whose settings are invalid."""
    from conspec_repro.experiments.departures import add_departures  # imports Hydra

    try:
        add_departures(conditions)
    except UserError as error:
        if len(conditions) > 1:
            return [entry for condition in conditions for entry in _add_departures([condition])]
        return [UnreadableEntry(directory.path, str(error), False) for directory in conditions[0].directories.values()]
    return []


def _add_prototype_views(conditions: Sequence[Condition], skipped: Sequence[UnreadableEntry]) -> list[UnreadableEntry]:
    """Add the prototypes of the first conditions' lowest seeds that are not in `skipped`, and return the failures."""
    from conspec_repro.experiments.inspection import load_prototype_view  # imports torch

    skipped_paths = {entry.path for entry in skipped}
    unreadable = []
    candidates = [condition for condition in conditions if "credit.prototypes" in condition.settings]
    for condition in candidates[:MAX_PROTOTYPE_FIGURE_COUNT]:
        for seed, directory in sorted(condition.directories.items()):
            if directory.path in skipped_paths or not directory.checkpoint_path.exists():
                continue
            try:
                view = load_prototype_view(directory, directory.checkpoint_path)
            except UserError as error:
                unreadable.append(UnreadableEntry(directory.path, str(error), False))
                continue
            if view:
                condition.views[seed] = view
            break
    return unreadable
