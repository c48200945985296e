"""The Python API. Each function returns data, prints nothing, and restores the process state that it changes."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import joblib  # noqa: F401 (its import sets environment variables, which the functions below must leave unchanged)
import pandas as pd
import torch

from conspec_repro.config.compose import compose_run
from conspec_repro.config.overrides import check_single_budget, extract_hydra_overrides
from conspec_repro.config.search_space import format_search_space
from conspec_repro.errors import UserError
from conspec_repro.experiments.evaluation import Evaluation, evaluate_checkpoint, load_checkpoint_trainer
from conspec_repro.experiments.execution import execute_run
from conspec_repro.experiments.launcher import Launcher
from conspec_repro.experiments.search import SearchResult, run_search
from conspec_repro.experiments.sweeps import compose_sweep
from conspec_repro.interfaces import Backbone, Metrics
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.training.references import read_stored_settings
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.user_code import unload_code

if TYPE_CHECKING:
    from conspec_repro.analysis.publishing import FigureOutput


@contextmanager
def _restore_process_state() -> Iterator[None]:
    """Restore the import system and torch's seed, threads and TF32 flag. The launcher restores `sys.argv` and Hydra."""
    import_paths = sys.path.copy()
    thread_count = torch.get_num_threads()
    allow_tf32 = torch.backends.cudnn.allow_tf32
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            yield
    finally:
        unload_code()
        sys.path[:] = import_paths
        torch.set_num_threads(thread_count)
        torch.backends.cudnn.allow_tf32 = allow_tf32


@dataclass(frozen=True)
class Run:
    """A run directory.

    Args:
        path: The directory.
        trust_code: Whether to run code that its settings name, even if this user did not train it.
    """

    path: Path
    trust_code: bool = False

    @cached_property
    def settings(self) -> RunSettings:
        """The settings that the run was trained with."""
        return read_stored_settings(RunDirectory(self.path), device=None)

    def read_metrics(self) -> pd.DataFrame:
        """Return `metrics.csv`, with one row per update."""
        return RunDirectory(self.path).read_metrics()

    @_restore_process_state()
    def load_agent(self) -> Backbone:
        """Return the backbone in the latest checkpoint, on the CPU. Its `actor(batch_size)` is the policy."""
        return load_checkpoint_trainer(self.path, [], self.trust_code)[0].backbone


@_restore_process_state()
def compose_settings(overrides: Sequence[str] = ()) -> RunSettings:
    """Return the validated settings of one run.

    Args:
        overrides: Arguments as for `conspec train`, such as `["env.keys=2", "credit.lam=0.1"]`.
    """
    return compose_run(_check_overrides(overrides))


@_restore_process_state()
def train(settings: RunSettings, callbacks: Sequence[Callable[[Metrics], object]] = ()) -> Run:
    """Train one run in this process. An interrupted run resumes, and a finished run is returned immediately.

    Args:
        settings: The result of `compose_settings`.
        callbacks: Functions that are called with each update's row of `metrics.csv`.
    """
    launcher = Launcher("conspec_repro.train")
    if launcher.prepare_runs([settings]):
        execute_run(settings, launcher.command, callbacks)
    return Run(settings.directory.path)


@_restore_process_state()
def train_sweep(overrides: Sequence[str], worker_count: int | None = None) -> list[Run]:
    """Train every combination of the listed values in worker processes, and return the runs in that order.

    If some runs fail, the others finish before `UserError` is raised.

    Args:
        overrides: Arguments as for `conspec train -m`, such as `["credit.lam=0.1,0.2", "seed=range(5)"]`.
        worker_count: The number of concurrent runs. The default is the maximum that the cores and the memory allow.
    """
    hydra_overrides, runs = compose_sweep(_check_overrides(overrides))
    Launcher(shlex.join(["conspec", "train", "-m", *overrides]), hydra_overrides, worker_count).train_runs(runs)
    return [Run(settings.directory.path) for settings in runs]


@_restore_process_state()
def search_hyperparameters(
    overrides: Sequence[str], search_space: Mapping[str, str | Sequence[object]], trial_count: int = 50
) -> SearchResult:
    """Search for the best values of some settings on the tuning seeds. Repeating the call resumes the search.

    Args:
        overrides: The settings of every trial, and the options of `conspec search`, such as
            `["env.keys=2", "updates=400", "seeds=3", "measure=env_steps_to_solve"]`.
        search_space: For each setting's key, a list of values or a distribution in override syntax, such as
            `{"credit.lam": [0.1, 0.2], "backbone.lr": "tag(log,interval(1e-4,1e-2))"}`.
        trial_count: The number of trials. A search space with at most this many points is trained exhaustively.
    """
    arguments = [f"trials={trial_count}", *_check_overrides(overrides), *format_search_space(search_space)]
    hydra_overrides, search_arguments = extract_hydra_overrides(arguments)
    return run_search(search_arguments, Launcher(shlex.join(["conspec", "search", *arguments]), hydra_overrides))


def load_run(path: str | os.PathLike[str], trust_code: bool = False) -> Run:
    """Open a run directory. This executes none of the code that the run names.

    Args:
        path: The directory.
        trust_code: Whether `load_agent` and `evaluate_run` may run code that this user did not train with.
    """
    return Run(RunDirectory.open_existing(Path(path).absolute()).path, trust_code)


@_restore_process_state()
def evaluate_run(run: Run, episode_count: int = 256, seed: int = 0, overrides: Sequence[str] = ()) -> Evaluation:
    """Evaluate the run's latest checkpoint on new episodes, and save the scores and a GIF under `evaluations/`.

    Args:
        run: The result of `train`, `train_sweep` or `load_run`.
        episode_count: The number of episodes, up to 10,000.
        seed: The seed of the episodes and the actions.
        overrides: Changes as for `conspec evaluate`, such as `["env.wait=135"]`.
    """
    arguments = [*_check_overrides(overrides), f"episodes={episode_count}", f"seed={seed}"]
    return evaluate_checkpoint(run.path, arguments + ["trust_code=true"] * run.trust_code)


@_restore_process_state()
def build_figure(name: str | os.PathLike[str], overrides: Sequence[str] = ()) -> "FigureOutput":
    """Train a figure's pending runs, write its results directory, and return its verdicts, table and paths.

    Args:
        name: A figure's name, such as `"2c"`, or the path of its YAML file.
        overrides: Arguments as for `conspec figure`, such as `["seeds=3"]`.
    """
    from conspec_repro.experiments.figures import build_figures  # imports Matplotlib

    hydra_overrides, arguments = extract_hydra_overrides(_check_overrides(overrides))
    launcher = Launcher(shlex.join(["conspec", "figure", os.fspath(name), *overrides]), hydra_overrides)
    return build_figures([os.fspath(name)], arguments, launcher)[0]


def _check_overrides(overrides: Sequence[str]) -> Sequence[str]:
    if isinstance(overrides, str) or not all(isinstance(override, str) for override in overrides):
        raise UserError(f'overrides={overrides!r}: must be a list of strings, such as ["env.keys=2"].')
    check_single_budget(overrides)
    return overrides
