"""One run as a job, in a worker or on a cluster node.

A launcher's workers import this module, so it imports torch only in the process that trains.
"""

import functools
import importlib
import os
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig

from conspec_repro.errors import UserError
from conspec_repro.experiments.execution import execute_run
from conspec_repro.garbage_collection import defer_collection
from conspec_repro.runs.files import read_json, write_atomically


@dataclass(frozen=True)
class Job:
    """The task function of Hydra's launcher. Job N reads `N.json`, and writes any error message to `N.failed`."""

    directory: Path
    command: str
    launcher_id: str  # equal for all launches of one command or API call
    working_directory: Path
    parent_pid: int | None  # a local worker exits when this process does
    is_isolated: bool  # trains in a child process, whose crash fails one run and does not abort the launcher
    visible_gpus: str | None  # the command's CUDA_VISIBLE_DEVICES
    component_modules: list[str]  # those that registered components from outside this package
    import_paths: list[str]  # the command's sys.path

    def __call__(self, config: DictConfig) -> None:
        if self.parent_pid not in (None, os.getpid()):
            _exit_with_parent(self.parent_pid)
        (self.directory / f"{config.job}.failed").unlink(missing_ok=True)  # from before a relaunch
        if not self.is_isolated:
            self._train(config.job)
            return
        executor = _get_child_executor(self.launcher_id)
        try:
            executor.submit(self._train_in_child, config.job, os.getpid()).result()
        except BaseException as error:
            executor.shutdown(kill_workers=True)
            _get_child_executor.cache_clear()
            if not isinstance(error, TerminatedWorkerError):
                raise
            self._record_failure(config.job, "its process crashed or was killed, possibly for lack of memory.")

    def _train_in_child(self, index: int, parent_pid: int) -> None:
        _exit_with_parent(parent_pid)
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # submitit's local executor hides every GPU
        if self.visible_gpus is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.visible_gpus
        os.chdir(self.working_directory)
        with defer_collection() if "torch" not in sys.modules else nullcontext():  # only in the child's first job
            self._train(index)

    def _train(self, index: int) -> None:
        from conspec_repro.training.settings import RunSettings

        try:
            sys.path += [path for path in self.import_paths if path not in sys.path]
            for module in self.component_modules:
                importlib.import_module(module)
            execute_run(RunSettings.model_validate(read_json(self.directory / f"{index}.json")), self.command)
        except (Exception, SystemExit) as error:  # the other jobs continue
            if isinstance(error, SystemExit) and not self.is_isolated:
                raise  # submitit exits this way to requeue
            reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            self._record_failure(index, reason)

    def _record_failure(self, index: int, reason: str) -> None:
        write_atomically(self.directory / f"{index}.failed", reason.encode())


@functools.lru_cache(maxsize=1)
def _get_child_executor(launcher_id: str) -> ProcessPoolExecutor:
    """One child serves all of a worker's jobs from one launcher, since importing torch takes seconds."""
    return ProcessPoolExecutor(1, timeout=10)


@functools.cache
def _exit_with_parent(parent_pid: int) -> None:
    """Exit when `parent_pid` does. After SIGKILL, an orphaned worker would keep training and keep its run's lock."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
