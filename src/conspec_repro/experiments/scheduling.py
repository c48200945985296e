"""Which runs are pending, and the resources that they require."""

from collections.abc import Sequence
from pathlib import Path

import psutil

from conspec_repro.errors import UserError
from conspec_repro.experiments.tensorboard_logger import has_all_events
from conspec_repro.experiments.wandb_logger import is_logged
from conspec_repro.training.settings import RunSettings

GIB = 2**30


def deduplicate_runs(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Merge the `runs` that share a directory into one run that reaches all their budgets."""
    merged: dict[Path, RunSettings] = {}
    for run in runs:
        if other := merged.get(run.directory.path):
            run = run.copy_with(
                updates=max(run.budget.updates, other.budget.updates) or None,
                env_steps=max(run.budget.env_steps, other.budget.env_steps) or None,
                stop_when_solved=run.stop_when_solved and other.stop_when_solved,
            )
        merged[run.directory.path] = run
    return list(merged.values())


def select_run_per_group(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Return one run per `RunSettings.group`. Runs that differ only in `seed` have equal resource requirements."""
    return list({run.group: run for run in runs}.values())


def find_pending_runs(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Return the deduplicated `runs` that are not completely trained and logged."""
    return deduplicate_runs([run for run in runs if not _is_finished(run)])


def count_workers(runs: Sequence[RunSettings]) -> int:
    """Return how many of `runs` can train concurrently within the cores, the free memory and the GPU memory."""
    import joblib

    group_runs = select_run_per_group(runs)
    core_limit = joblib.cpu_count() // max(run.threads for run in runs)  # respects affinity and container quotas
    limits = [len(runs), core_limit, psutil.virtual_memory().available // max(run.memory_bytes for run in group_runs)]
    if gpu_runs := [run for run in group_runs if run.may_use_gpu]:
        import torch

        if torch.cuda.is_available():
            limits.append(torch.cuda.get_device_properties().total_memory // max(run.gpu_bytes for run in gpu_runs))
    return max(1, min(limits))


def check_local_resources(run: RunSettings) -> None:
    """Raise `UserError` if this machine does not have the device or the memory that `run` requires."""
    if run.device == "cuda":
        from conspec_repro.training.builder import choose_device  # imports torch

        choose_device(run)
    if run.memory_bytes > (total_bytes := psutil.virtual_memory().total):
        raise UserError(
            f"This run requires about {run.memory_bytes / GIB:.0f} GB of memory, and this machine has "
            f"{total_bytes / GIB:.0f} GB. Reduce batch_size, the episode length or the network widths."
        )


def _is_finished(run: RunSettings) -> bool:
    try:
        return run.is_complete and (has_all_events(run.directory) if run.logger == "tensorboard" else is_logged(run))
    except UserError:
        return False  # the run's job reports the corrupt file, and the other runs continue
