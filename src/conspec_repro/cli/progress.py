"""The progress display. It polls each run's `metrics.csv`, so runs may train in any process or on any node."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from conspec_repro.cli.output import console, print_line
from conspec_repro.errors import UserError
from conspec_repro.experiments.estimates import WorkEstimate
from conspec_repro.runs.budget import Budget
from conspec_repro.runs.metrics import read_last_rows
from conspec_repro.runs.solved import SOLVED_WINDOW
from conspec_repro.training.settings import RunSettings

POLL_SECONDS = 1
PRINT_INTERVAL_SECONDS = 30  # between progress lines, if stdout is not a terminal
MAX_ROW_COUNT = 8


@contextmanager
def show_progress(runs: Sequence[RunSettings], heading: str) -> Iterator[None]:
    """Print any `heading`, and display the progress of `runs` while the block trains them."""
    if heading:
        print_line(heading)
    display = _ProgressDisplay(runs)
    stop_event = threading.Event()

    def poll_until_stopped() -> None:
        while not stop_event.wait(POLL_SECONDS):
            display.poll()

    thread = threading.Thread(target=poll_until_stopped, daemon=True)
    with display.progress:
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def print_estimate(estimate: WorkEstimate) -> None:
    for name, budget in estimate.remaining_budgets.items():
        print_line(f"{name}  {'finished' if budget is None else f'{_format_budget(budget)} remaining'}")
    pending_count = sum(budget is not None for budget in estimate.remaining_budgets.values())
    summary = f"{pending_count} of {len(estimate.remaining_budgets)} runs to train"
    if estimate.provisional_count:
        summary += f", and {estimate.provisional_count} more whose settings depend on those"
    print_line(f"{summary}.")
    if estimate.worker_count:
        minimum, maximum = map(_format_duration, (estimate.minimum_seconds, estimate.maximum_seconds))
        duration = (
            f"about {maximum}" if minimum == maximum else f"{minimum} to {maximum} (zero-reward batches are faster)"
        )
        early_stop = " Runs that stop once solved take less." * estimate.may_stop_early
        print_line(f"On this machine, {estimate.worker_count} at a time: {duration}.{early_stop}")


def _format_budget(budget: Budget) -> str:
    counts = [f"{budget.updates} updates"] * (budget.updates > 0 or not budget.env_steps)
    counts += [f"{budget.env_steps:,} environment steps"] * (budget.env_steps > 0)
    return " and ".join(counts)


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def format_status(rows: Sequence[dict[str, float]]) -> str:
    """Return the mean success or return over the metric `rows`, and the throughput."""
    first, last = rows[0], rows[-1]
    metric = "success" if "success" in last else "return"
    fields = [f"{metric} {sum(row.get(metric, 0) for row in rows) / len(rows):.2f}"]
    if "frozen_prototypes" in last:
        fields.append(f"frozen {last['frozen_prototypes']:.0f}")
    if seconds := last["wall_s"] - first["wall_s"]:
        fields.append(f"{(last['env_steps'] - first['env_steps']) / seconds:,.0f} steps/s")
    return "  ".join(fields)


class _ProgressDisplay:
    def __init__(self, runs: Sequence[RunSettings]) -> None:
        self.runs = runs
        self.pending_runs = dict(enumerate(runs))
        self.progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            MofNCompleteColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=1 / POLL_SECONDS,
            speed_estimate_period=600,  # updates on zero-reward batches are much faster than the others
            disable=not console.is_terminal,
        )
        # Progress is counted in environment steps only if every run has that budget.
        self.counts_steps = all(run.env_steps for run in runs)
        self.totals = [_compute_total(run, self.counts_steps) for run in runs]
        self.counts = [0] * len(runs)
        for index, run in enumerate(runs):
            with suppress(UserError):
                self._set_count(index, *run.directory.read_saved_counts())
        self.initial_mtimes = [_get_metrics_mtime(run) for run in runs]
        self.overall_task = self.progress.add_task(
            "all runs", total=sum(self.totals), completed=sum(self.counts), visible=len(runs) > 1, status=""
        )
        self.task_ids: dict[int, TaskID] = {}
        self.latest_status = ""
        self.printed_at = time.monotonic()

    def poll(self) -> None:
        for index, run in list(self.pending_runs.items()):
            with suppress(UserError):  # the run's job reports its unreadable files
                self._poll_run(index, run)
        summary = f"{len(self.runs) - len(self.pending_runs)} of {len(self.runs)} runs ended"
        self.progress.update(self.overall_task, completed=sum(self.counts), status=summary)
        if not console.is_terminal and time.monotonic() - self.printed_at > PRINT_INTERVAL_SECONDS:
            self.printed_at = time.monotonic()
            unit = "environment steps" if self.counts_steps else "updates"
            print_line(f"{summary}; {sum(self.counts):,} of {sum(self.totals):,} {unit}{self.latest_status}")

    def _set_count(self, index: int, update: float, env_steps: float) -> None:
        self.counts[index] = round(self.totals[index] * self.runs[index].budget.compute_progress(update, env_steps))

    def _poll_run(self, index: int, run: RunSettings) -> None:
        if _get_metrics_mtime(run) == self.initial_mtimes[index]:
            return  # the run has not started
        if run.directory.read_metadata().get("status") != "running":
            self.counts[index] = self.totals[index]
            del self.pending_runs[index]
            if index in self.task_ids:
                self.progress.remove_task(self.task_ids.pop(index))
        elif rows := read_last_rows(run.directory.metrics_path, SOLVED_WINDOW):
            self._set_count(index, rows[-1]["update"], rows[-1]["env_steps"])
            count = self.counts[index]
            name = f"{run.env.label} {run.credit.label} seed {run.seed}"
            self.latest_status = f"; {name}: {format_status(rows)}"
            if index not in self.task_ids and len(self.task_ids) < MAX_ROW_COUNT:
                self.task_ids[index] = self.progress.add_task(
                    name, total=self.totals[index], completed=count, status=""
                )
            if index in self.task_ids:
                self.progress.update(self.task_ids[index], completed=count, status=format_status(rows))


def _compute_total(run: RunSettings, counts_steps: bool) -> int:
    if counts_steps:
        return run.budget.env_steps
    return run.budget.estimate_update_count(run.batch_size * run.env.step_limit)


def _get_metrics_mtime(run: RunSettings) -> int | None:
    path = run.directory.metrics_path
    return path.stat().st_mtime_ns if path.exists() else None
