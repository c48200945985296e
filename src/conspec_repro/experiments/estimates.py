"""`--dry-run`: which runs are pending, and how long they would take on this machine."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from conspec_repro.analysis.conditions import select_defining_settings
from conspec_repro.experiments.scheduling import (
    count_workers,
    deduplicate_runs,
    find_pending_runs,
    select_run_per_group,
)
from conspec_repro.runs.budget import Budget
from conspec_repro.training.preflight import validate_run
from conspec_repro.training.settings import RunSettings


@dataclass(frozen=True)
class WorkEstimate:
    remaining_budgets: dict[str, Budget | None]  # by run name; None for a finished run
    provisional_count: int  # further runs, whose settings depend on those
    worker_count: int = 0
    minimum_seconds: float = 0  # if every zero-reward batch skips the policy update
    maximum_seconds: float = 0
    may_stop_early: bool = False


def estimate_work(runs: Sequence[RunSettings], provisional: Sequence[RunSettings] = ()) -> WorkEstimate:
    """Validate `runs` and time one update of each size. `provisional` runs depend on tuning or on a source run."""
    pending = find_pending_runs(runs)
    for run in select_run_per_group([*pending, *provisional]):
        validate_run(run)
    work = [(run, run.budget.subtract(*run.directory.read_saved_counts())) for run in pending]
    remaining: dict[str, Budget | None] = {run.directory.path.name: None for run in deduplicate_runs(runs)}
    remaining |= {run.directory.path.name: budget for run, budget in work}
    work += [(run, run.budget) for run in provisional]
    if not work:
        return WorkEstimate(remaining, 0)
    minima, maxima = _estimate_durations(work)
    worker_count = count_workers([run for run, _ in work])
    minimum, maximum = (max(sum(durations) / worker_count, *durations) for durations in (minima, maxima))
    may_stop_early = any(run.stop_when_solved for run, _ in work)
    return WorkEstimate(remaining, len(provisional), worker_count, minimum, maximum, may_stop_early)


def _estimate_durations(work: Sequence[tuple[RunSettings, Budget]]) -> tuple[list[float], list[float]]:
    """Return the minimum and the maximum seconds for each (run, remaining budget) of `work`."""
    import torch

    from conspec_repro.training.timing import UpdateSeconds, time_update

    seconds_by_size: dict[str, UpdateSeconds] = {}
    steps_by_size: dict[str, int] = {}
    minima, maxima = [], []
    for run, budget in work:
        # Rates, weights and thresholds (the floats) do not affect the duration of an update.
        settings = select_defining_settings(run.model_dump())
        size = str([item for item in settings.items() if not isinstance(item[1], float)])
        if size not in seconds_by_size:
            seconds_by_size[size] = time_update(run if torch.cuda.is_available() else run.copy_with(device="cpu"), 1)
        if budget.env_steps and size not in steps_by_size:
            steps_by_size[size] = _count_steps_per_update(run)
        update_count = budget.estimate_update_count(steps_by_size.get(size, 1))
        seconds = seconds_by_size[size]
        minima.append(update_count * (seconds.collection if run.skip_silent_batches else seconds.total))
        maxima.append(update_count * seconds.total)
    return minima, maxima


def _count_steps_per_update(run: RunSettings) -> int:
    """Return the environment steps in one batch of the untrained policy's episodes."""
    from conspec_repro.training.builder import build_trainer

    trainer = build_trainer(run.copy_with(device="cpu", hold_backbone=True))
    trainer.dataset = None
    trainer.shapers = {}
    with closing(trainer.envs):
        return int(trainer.update()["env_steps"])
