from argparse import Namespace

from conspec_repro.cli.output import print_line, print_warning
from conspec_repro.experiments.report import write_report


def run_command(options: Namespace) -> None:
    path, unreadable = write_report(options.directory, options.to or options.directory, options.style)
    for entry in unreadable:
        print_warning(entry.format_message())
    print_line(f"Report: {path}")
