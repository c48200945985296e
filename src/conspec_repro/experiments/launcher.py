"""Training runs in parallel, locally or on a cluster, through Hydra's launchers."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from conspec_repro.errors import UserError, format_suggestion, require_extra
from conspec_repro.experiments import scheduling
from conspec_repro.experiments.execution import execute_run
from conspec_repro.runs.files import convert_write_errors
from conspec_repro.training.preflight import validate_run
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.user_code import trust_working_code

LAUNCHERS = ("joblib", "basic", "submitit_local", "submitit_slurm")

type Monitor = Callable[[Sequence[RunSettings], str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Launcher:
    """Trains runs through one of Hydra's launchers."""

    command: str  # stored in each run's run.json
    overrides: Sequence[str] = ()  # the user's `hydra...` arguments
    worker_count: int | None = None  # None means `count_workers`
    monitor: Monitor = lambda runs, heading: nullcontext()  # entered around the training of the pending runs
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)  # lets its launches share worker processes

    @property
    def name(self) -> str:
        return dict(override.partition("=")[::2] for override in self.overrides).get("hydra/launcher", "joblib")

    def prepare_runs(self, runs: Sequence[RunSettings]) -> list[RunSettings]:
        """Return the unfinished `runs`, after validating them and the launcher."""
        for run in scheduling.select_run_per_group(runs):
            trust_working_code(run)
        if pending := scheduling.find_pending_runs(runs):
            self._validate_launch(pending)
        return pending

    def train_runs(self, runs: Sequence[RunSettings]) -> None:
        """Train the unfinished `runs`. If some fail, the others finish before `UserError` is raised."""
        if not (pending := self.prepare_runs(runs)):
            return
        run_count = len(scheduling.deduplicate_runs(runs))
        if run_count == 1 and not self.overrides:
            with self.monitor(pending, ""):
                execute_run(pending[0], self.command)
            return
        self._train_as_jobs(pending, run_count)

    def _train_as_jobs(self, pending: list[RunSettings], run_count: int) -> None:
        from conspec_repro.experiments.hydra_launch import HydraLaunch  # imports joblib

        worker_count = self.worker_count or scheduling.count_workers(pending)
        launch = HydraLaunch(self.name, self.command, self.identifier, self.overrides, worker_count)
        suffix = f" through {self.name}" if self.overrides else f", {worker_count} at a time"
        pending.sort(key=_estimate_relative_cost, reverse=True)  # longest first, which minimises idle cores at the end
        with convert_write_errors(launch_root := pending[0].out / ".launches"):
            launch_root.mkdir(parents=True, exist_ok=True)
            directory = Path(tempfile.mkdtemp(dir=launch_root))
        try:
            with self.monitor(pending, f"Training {len(pending)} of {run_count} runs{suffix}."):
                launch.launch_with_retries(pending, directory)
            _raise_job_failures(pending, directory)
        finally:
            if not self.name.startswith("submitit"):  # submitit's jobs outlive this command, and log to `directory`
                shutil.rmtree(directory, ignore_errors=True)

    def _validate_launch(self, runs: Sequence[RunSettings]) -> None:
        if self.name not in LAUNCHERS:
            suggestion = format_suggestion(self.name, LAUNCHERS)
            raise UserError(f"hydra/launcher={self.name}: must be one of {', '.join(LAUNCHERS)}.{suggestion}")
        if self.worker_count is not None and self.worker_count < 1:
            raise UserError(f"worker_count={self.worker_count}: must be at least 1.")
        if self.name.startswith("submitit"):
            require_extra("submitit", "slurm", f"hydra/launcher={self.name}")
        for logger in {run.logger for run in runs} - {"local"}:
            require_extra(logger, logger, f"logger={logger}")
        if self.name == "submitit_slurm" and not shutil.which("sbatch"):
            raise UserError("hydra/launcher=submitit_slurm: sbatch is not on PATH. Run this on a Slurm login node.")
        for run in scheduling.select_run_per_group(runs):
            if self.name != "submitit_slurm":  # cluster nodes have different devices and memory
                scheduling.check_local_resources(run)
            validate_run(run)


def _estimate_relative_cost(run: RunSettings) -> tuple[bool, int]:
    """A credit method with buffers trains at every update, and so outweighs any difference in the step count."""
    step_count = max(run.budget.updates * run.batch_size * run.env.step_limit, run.budget.env_steps)
    return run.credit.estimate_memory_bytes(run) > 0, step_count


def _raise_job_failures(runs: Sequence[RunSettings], directory: Path) -> None:
    failures = []
    for index, run in enumerate(runs):
        if (failure_path := directory / f"{index}.failed").exists():
            log_line = f"\n    log: {run.directory.error_log_path}" if run.directory.error_log_path.exists() else ""
            failures.append(f"  {run.directory.path.name}: {failure_path.read_text('utf-8')}{log_line}")
    if failures:
        summary = f"{len(failures)} of {len(runs)} runs failed. The same command retries only these."
        raise UserError("\n".join([summary, *failures]))
