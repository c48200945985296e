from argparse import Namespace

from conspec_repro.analysis.tables import format_legend
from conspec_repro.cli.output import print_line, print_table, print_warning
from conspec_repro.experiments.plotting import plot_runs


def run_command(options: Namespace) -> None:
    output = plot_runs(
        options.directory, options.x, options.y, options.to, options.style, options.aggregate, print_warning
    )
    print_table(output.table)
    print_line(format_legend(output.table), "dim")
    for table in output.aggregate_tables:
        print_table(table)
    if output.aggregate_note:
        print_line(f"Scores are the {output.aggregate_note}.", "dim")
    for title, path in output.image_paths.items():
        print_line(f"{title}: {path}")
    print_line(f"Tables: {output.directory / 'table.csv'}, with .md and .tex; pairwise comparisons are in beats.csv")
