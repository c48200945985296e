import shlex
from argparse import Namespace
from typing import Any

from conspec_repro.cli.output import print_line
from conspec_repro.cli.progress import print_estimate, show_progress
from conspec_repro.config.overrides import extract_hydra_overrides
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.search import BEST_FILE, TRIALS_FILE, estimate_search, run_search


def run_command(options: Namespace) -> None:
    hydra_overrides, overrides = extract_hydra_overrides(options.overrides)
    if options.dry_run:
        print_estimate(estimate_search(overrides))
        return
    result = run_search(overrides, Launcher(options.command, hydra_overrides, monitor=show_progress), _print_trial)
    best_row = result.trials[result.trials["chosen"]].iloc[0]
    print_line(f"\nBest of {len(result.trials)} trials: {best_row['setting']}", "bold")
    print_line(f"  {_format_scores(dict(best_row))}")
    print_line(f"All trials: {result.directory / TRIALS_FILE}")
    command = shlex.join(["conspec", "train", "-m", f"sweep={result.directory / BEST_FILE}", "seed=range(5)"])
    print_line(f"To train the best settings on new seeds: {command}")


def _print_trial(title: str, row: dict[str, Any]) -> None:
    print_line(f"{title}, {row['state']}: {row['setting']}  {_format_scores(row)}".rstrip())


def _format_scores(row: dict[str, Any]) -> str:
    scores = {key: value for key, value in row.items() if key not in ("setting", "state", "chosen")}
    return ", ".join(f"{key} {value}" for key, value in scores.items() if value is not None)
