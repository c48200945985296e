from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from conspec_repro.analysis.figure_spec import INDEX_FILE
from conspec_repro.cli.output import print_line, print_table
from conspec_repro.errors import UserError

if TYPE_CHECKING:
    from conspec_repro.analysis.publishing import FigureOutput

VERDICT_STYLES = {"reproduced": "bold green", "not reproduced": "bold red", "inconclusive": "bold yellow"}


def run_command(options: Namespace) -> None:
    if not ((directory := Path(options.name)) / INDEX_FILE).exists():
        _build_figures(options)
    elif options.overrides or options.dry_run:
        raise UserError(f"{directory} is a results directory: redrawing it accepts no other arguments.")
    else:
        _redraw_figure(directory)


def _redraw_figure(directory: Path) -> None:
    from conspec_repro.analysis.publishing import publish_results  # a dry run needs neither Matplotlib nor pandas
    from conspec_repro.analysis.results import Results

    _print_figure(publish_results(Results.load(directory), directory))


def _build_figures(options: Namespace) -> None:
    from conspec_repro.cli.progress import print_estimate, show_progress  # redrawing needs neither torch nor Hydra
    from conspec_repro.config.options import list_options
    from conspec_repro.config.overrides import extract_hydra_overrides
    from conspec_repro.experiments.figures import build_figures, estimate_figures
    from conspec_repro.experiments.launcher import Launcher

    names = list_options("figure") if options.name == "all" else [options.name]
    hydra_overrides, overrides = extract_hydra_overrides(options.overrides)
    if options.dry_run:
        print_estimate(estimate_figures(names, overrides))
        return
    for output in build_figures(names, overrides, Launcher(options.command, hydra_overrides, monitor=show_progress)):
        _print_figure(output)


def _print_figure(output: "FigureOutput") -> None:
    print_line(f"\n{output.results.figure.title} ({output.results.caption})", "bold")
    for row in output.results.tuning:
        if row["chosen"]:
            trial_count = sum(other["condition"] == row["condition"] for other in output.results.tuning)
            print_line(f"Tuning chose for {row['condition']}: {row['setting']} (best of {trial_count} trials)")
    print_table(output.table)
    for entry in output.verdicts:
        print_line(f"{entry['verdict']} ({entry['scope']}, n={entry['seeds']})", VERDICT_STYLES[entry["verdict"]])
        print_line(f"  {entry['claim']}\n  {entry['measured']}")
    print_line(f"Figure: {output.image_path}")
