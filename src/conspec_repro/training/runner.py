"""Training one run in its directory, resuming from the latest checkpoint."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from conspec_repro.errors import DivergenceError, UserError
from conspec_repro.garbage_collection import resume_collection
from conspec_repro.interfaces import Metrics
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.files import write_atomically
from conspec_repro.runs.metrics import MetricsLog, read_metrics
from conspec_repro.runs.provenance import add_segment
from conspec_repro.runs.solved import SOLVED_WINDOW, find_solved_update
from conspec_repro.training.builder import build_trainer, choose_device
from conspec_repro.training.checkpoints import load_checkpoint, save_checkpoint
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.trainer import Trainer
from conspec_repro.training.user_code import load_verified_code, save_code
from conspec_repro.training.warm_start import warm_start

CHECKPOINT_SECONDS = 15  # the maximum training time lost to an interruption, plus one update


def train_run(
    settings: RunSettings,
    command: str = "",
    callbacks: Sequence[Callable[[Metrics], object]] = (),
    on_save: Callable[[], None] = lambda: None,
) -> RunDirectory:
    """Train until `settings.budget`, record the command line `command` in `run.json`, and return the run directory.

    Each of `callbacks` is called with every update's metrics, and `on_save` after every checkpoint.
    """
    directory = settings.directory
    if settings.is_complete:
        return directory
    sources_by_group = load_verified_code(settings)
    with closing((trainer := build_trainer(settings)).envs), directory.lock():
        if settings.is_complete:  # another process finished it meanwhile
            return directory
        wall_s, log = _restore_state(trainer, settings)
        save_code(settings, sources_by_group)
        directory.write_config(settings.model_dump(mode="json"))
        on_gpu = choose_device(settings).type == "cuda"
        segment = add_segment(directory.read_metadata(), trainer.counters.update + 1, command, on_gpu)
        directory.update_metadata(
            status="running", diverged=False, results_versions=settings.results_versions, **segment
        )
        directory.error_log_path.unlink(missing_ok=True)
        try:
            settings.env.set_log_directory(trainer.envs, directory.path)
            resume_collection()
            _run_updates(trainer, settings, log, wall_s, callbacks, on_save)
        except Exception as error:
            with suppress(Exception):  # on a full disk, the first error is the one to report
                directory.update_metadata(status="failed", diverged=isinstance(error, DivergenceError))
                write_atomically(directory.error_log_path, traceback.format_exc().encode())
            raise
    return directory


def _restore_state(trainer: Trainer, settings: RunSettings) -> tuple[float, MetricsLog]:
    """Load the checkpoint, and return its wall time and the log up to it. A damaged run raises before any write."""
    directory, wall_s = settings.directory, 0.0
    directory.check_resumable()
    if directory.checkpoint_path.exists():
        checkpoint = load_checkpoint(directory.checkpoint_path)
        try:
            trainer.load_state_dict(checkpoint)
        except (RuntimeError, KeyError) as error:
            raise UserError(f"{directory.checkpoint_path} does not match the settings of this run.") from error
        wall_s = checkpoint["wall_s"]
    else:
        warm_start(trainer, settings)
    update = trainer.counters.update
    read_metrics(directory.metrics_path, ["update"], saved_row_count=update)  # raises if the log is damaged
    if directory.read_metadata().get("saved_updates", 0) > update:  # an earlier checkpoint was copied over the latest
        directory.update_metadata(saved_updates=update, tensorboard_updates=0)
    return wall_s, MetricsLog(directory.metrics_path, trainer.metric_names, kept_row_count=update)


def _run_updates(
    trainer: Trainer,
    settings: RunSettings,
    log: MetricsLog,
    wall_s: float,
    callbacks: Sequence[Callable[[Metrics], object]],
    on_save: Callable[[], None],
) -> None:
    directory = settings.directory
    earlier_success = directory.read_metrics(["success"])["success"]
    recent_success = deque(earlier_success, SOLVED_WINDOW)
    is_solved = find_solved_update(earlier_success) <= len(earlier_success)
    saved_at = time.perf_counter()
    started_at = saved_at - wall_s

    def save_progress(status: str) -> None:
        log.sync()
        save_checkpoint(directory.checkpoint_path, trainer.state_dict() | {"wall_s": wall_s})
        directory.update_metadata(status=status, saved_updates=trainer.counters.update)
        on_save()

    budget, counters = settings.budget, trainer.counters
    while not (budget.is_reached(counters.update, counters.env_steps) or (budget.stop_when_solved and is_solved)):
        metrics = trainer.update()
        wall_s = time.perf_counter() - started_at
        metrics["wall_s"] = round(wall_s, 3)
        log.append(metrics)
        for callback in callbacks:
            callback(metrics.copy())
        recent_success.append(metrics.get("success", 0))
        is_solved |= find_solved_update(recent_success) == SOLVED_WINDOW
        if settings.keep_every and trainer.counters.update % settings.keep_every == 0:
            kept_path = directory.get_kept_checkpoint_path(trainer.counters.update)
            save_checkpoint(kept_path, trainer.state_dict() | {"wall_s": wall_s})
        if time.perf_counter() - saved_at > CHECKPOINT_SECONDS:
            save_progress("running")
            saved_at = time.perf_counter()
    save_progress("finished")
