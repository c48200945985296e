"""Submitting runs as jobs to one of Hydra's launchers."""

import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import hydra
from joblib.externals.loky.process_executor import TerminatedWorkerError

from conspec_repro.config.hydra_state import isolate_hydra
from conspec_repro.config.options import CONFIG_MODULE, REGISTRIES
from conspec_repro.config.overrides import get_override_key, quote_text
from conspec_repro.errors import UserError
from conspec_repro.experiments import scheduling
from conspec_repro.experiments.job import Job
from conspec_repro.runs.files import write_json
from conspec_repro.schema import list_external_modules
from conspec_repro.training.settings import RunSettings

MAX_REQUEUE_COUNT = 100  # after Slurm time limits; pre-emptions are not counted
MAX_RELAUNCH_COUNT = 2  # after a joblib worker is killed, which stops the other workers too
CUDA_HOST_BYTES = 2 * scheduling.GIB  # host memory that CUDA's libraries use in each process


@dataclass(frozen=True)
class HydraLaunch:
    name: str  # of Hydra's launcher
    command: str
    launcher_id: str
    overrides: Sequence[str]  # the user's `hydra...` arguments
    worker_count: int  # for the local launchers

    def launch_with_retries(self, runs: Sequence[RunSettings], directory: Path) -> None:
        for index, run in enumerate(runs):
            write_json(directory / f"{index}.json", run.model_dump(mode="json"))
        for attempt in range(MAX_RELAUNCH_COUNT + 1):
            try:
                self._launch_jobs(runs, directory)  # the jobs of finished runs return immediately
                return
            except Exception as error:
                if isinstance(error, TerminatedWorkerError) and attempt < MAX_RELAUNCH_COUNT:
                    continue
                message = f"The {self.name} launcher failed: {' '.join(str(error).split())}"
                paths = [run.directory.path for run in scheduling.find_pending_runs(runs)]
                if names := [path.name for path in paths if path.exists()]:
                    message += f"\n  Unfinished runs: {', '.join(names)}"
                raise UserError(message) from error

    def _launch_jobs(self, runs: Sequence[RunSettings], directory: Path) -> None:
        classes = [cls for registry in REGISTRIES.values() for cls in registry.values()]
        job = Job(
            directory,
            self.command,
            self.launcher_id,
            Path.cwd(),
            parent_pid=os.getpid() if self.name == "joblib" else None,
            is_isolated=self.name in ("joblib", "submitit_local"),
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
            component_modules=list_external_modules(classes),
            import_paths=sys.path,
        )
        arguments = [f"job=range({len(runs)})", f"hydra.sweep.dir={quote_text(str(directory))}"]
        # Hydra's only public entry point to a launcher is `main`, which reads sys.argv and would print errors itself.
        argv = ["conspec", "--multirun", *arguments, *self._build_default_overrides(runs), *self.overrides]
        with isolate_hydra(), mock.patch.object(sys, "argv", argv), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
            hydra.main(f"pkg://{CONFIG_MODULE}", "launch")(job.__call__)()

    def _build_default_overrides(self, runs: Sequence[RunSettings]) -> list[str]:
        if self.name == "joblib":
            return [f"hydra.launcher.n_jobs={self.worker_count}", "hydra.launcher.batch_size=1"]
        if self.name == "submitit_local":
            return [f"hydra.sweeper.max_batch_size={self.worker_count}", "hydra.launcher.timeout_min=525600"]
        return self._build_slurm_overrides(runs) if self.name == "submitit_slurm" else []

    def _build_slurm_overrides(self, runs: Sequence[RunSettings]) -> list[str]:
        overrides = [
            f"hydra.launcher.max_num_timeout={MAX_REQUEUE_COUNT}",
            f"hydra.launcher.cpus_per_task={max(run.threads for run in runs)}",
            "hydra.sweeper.max_batch_size=1000",  # Slurm's default limit on an array
        ]
        # Request memory and any GPU unless the user does: Slurm rejects two kinds of request for one resource.
        user_keys = {get_override_key(override).rpartition(".")[2] for override in self.overrides}
        if user_keys.isdisjoint({"mem", "mem_per_cpu", "mem_per_gpu"}):
            byte_count = max(run.memory_bytes + CUDA_HOST_BYTES * (run.device == "cuda") for run in runs)
            overrides.append(f"hydra.launcher.mem_gb={math.ceil(byte_count / scheduling.GIB) + 1}")
        if any(run.device == "cuda" for run in runs) and user_keys.isdisjoint({"gres", "gpus", "gpus_per_task"}):
            overrides.append("hydra.launcher.gpus_per_node=1")
        return overrides
