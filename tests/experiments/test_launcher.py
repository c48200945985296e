"""Launchers, job failures and signals, through the command line."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import joblib
import psutil
import pytest
from joblib.externals.loky.process_executor import TerminatedWorkerError

from conspec_repro.cli.progress import format_status
from conspec_repro.config.compose import compose_run
from conspec_repro.experiments.job import Job
from conspec_repro.experiments.scheduling import count_workers
from conspec_repro.training.runner import train_run
from helpers import (
    QUICK_CONSPEC,
    TINY,
    assert_same,
    compose_tiny_run,
    read_run_state,
    run_conspec,
    start_conspec,
    wait_until,
)

SWEEP = ["train", "-m", *TINY, *QUICK_CONSPEC]


def assert_matches_single_run(run):
    """Assert that the launched `run` has the metrics and the checkpoint of one uninterrupted run in this process."""
    assert_same(read_run_state(run.directory), read_run_state(train_run(run.copy_with(out=Path("single")))))


def write_corrupt_checkpoint(run):
    run.directory.path.mkdir(parents=True)
    run.directory.checkpoint_path.write_text("no checkpoint")


def test_a_repeated_sweep_trains_only_the_failed_runs(capsys):
    runs = [compose_tiny_run(f"seed={seed}", "updates=6") for seed in range(3)]
    for run in runs[::2]:
        write_corrupt_checkpoint(run)
    arguments = [*SWEEP, "seed=range(3)", "updates=6", "hydra/launcher=basic"]

    assert run_conspec(*arguments) == 1
    report = capsys.readouterr().err
    assert [f"{run.directory.checkpoint_path}: it is damaged" in report for run in runs] == [True, False, True]
    assert [run.is_complete for run in runs] == [False, True, False]

    finished_at = runs[1].directory.checkpoint_path.stat().st_mtime_ns
    for run in runs[::2]:
        run.directory.checkpoint_path.unlink()
    assert run_conspec(*arguments) == 0
    assert "Training 2 of 3 runs" in capsys.readouterr().out
    assert runs[1].directory.checkpoint_path.stat().st_mtime_ns == finished_at
    for run in runs:
        assert_matches_single_run(run)


def test_a_run_that_succeeds_after_a_relaunch_is_not_reported_as_failed(monkeypatch):
    def fail_once(job, config):
        with monkeypatch.context() as patch:
            patch.setattr("conspec_repro.experiments.job.execute_run", Mock(side_effect=RuntimeError("locked")))
            call_job(job, config)
        monkeypatch.setattr(Job, "__call__", call_job)
        raise TerminatedWorkerError

    call_job = Job.__call__
    monkeypatch.setattr(Job, "__call__", fail_once)
    assert run_conspec(*SWEEP, "updates=1", "hydra/launcher=basic") == 0
    assert compose_tiny_run("updates=1").is_complete


FAILING_SHAPER = """
import os

class Shaper:
    metric_names, holds_policy = (), False
    def __init__(self, context, discount, mode):
        self.mode = mode
        self.update_count = 0
    def shape(self, episodes, rewards):
        self.update_count += 1
        if self.mode == "crash":
            os.kill(os.getpid(), 9)
        if self.mode == "kill_worker" and not os.path.exists("killed"):
            os.mkdir("killed")
            os.kill(os.getppid(), 9)
        if self.mode == "raise" and self.update_count == 3:
            raise RuntimeError("no reward")
        return rewards, {"visible_gpus": int(os.environ.get("CUDA_VISIBLE_DEVICES") or -1)}
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass
"""


# Each training process takes seconds to import torch, so one launch covers every kind of failure.
@pytest.mark.parametrize(
    ("launcher", "modes"), [("joblib", "kill_worker,corrupt,raise,crash"), ("submitit_local", "corrupt,raise,crash")]
)
def test_worker_failures_affect_only_their_runs_and_workers_inherit_visible_gpus(launcher, modes, capsys, monkeypatch):
    Path("shaper.py").write_text(FAILING_SHAPER)
    Path("shaper.yaml").write_text("code: shaper.py:Shaper\nmode: train")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    # With one worker, joblib would run the jobs in this process, and `kill_worker` would kill it.
    monkeypatch.setattr("conspec_repro.experiments.scheduling.count_workers", lambda runs: 2)
    overrides = [*TINY, "credit=shaper.yaml", "updates=6"]
    runs = {mode: compose_run([*overrides, f"credit.mode={mode}"]) for mode in modes.split(",")}
    write_corrupt_checkpoint(runs["corrupt"])

    sweep = ["credit=conspec_eq2,shaper.yaml", f"credit.mode={modes}", "updates=6"]
    assert run_conspec(*SWEEP, *sweep, f"hydra/launcher={launcher}") == 1
    report = capsys.readouterr().err
    assert f"3 of {len(runs) + 1} runs failed" in report
    assert [run.is_complete for run in runs.values()] == [mode == "kill_worker" for mode in runs]
    assert f"{runs.pop('corrupt').directory.checkpoint_path}: it is damaged" in report
    assert f"{runs.pop('crash').directory.path.name}: its process crashed" in report
    assert str(runs["raise"].directory.error_log_path) in report
    for mode, run in runs.items():
        assert run.directory.read_metrics()["visible_gpus"].tolist() == [3] * (2 if mode == "raise" else 6)
    assert_matches_single_run(compose_tiny_run("updates=6"))


@pytest.mark.parametrize(
    ("overrides", "expected", "unexpected"),
    [
        ("device=cuda", ["--gpus-per-node=1", "--mem=4GB"], []),
        ("device=cpu", ["--mem=2GB"], ["--gpus"]),
        ("device=cuda hydra.launcher.gres=gpu:a100:1 hydra.launcher.mem_per_cpu=9G", ["--gres"], ["--gpus", "--mem="]),
    ],
)
def test_slurm_jobs_request_memory_and_a_gpu(overrides, expected, unexpected, monkeypatch):
    Path("bin").mkdir()
    for program in (Path("bin/sbatch"), Path("bin/srun")):
        program.write_text('#!/bin/sh\ncp "$1" submitted.sh\nexit 1\n')
        program.chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)
    assert run_conspec(*SWEEP, "hydra/launcher=submitit_slurm", *overrides.split()) == 1
    script = Path("submitted.sh").read_text()
    assert [option for option in expected + unexpected if f"#SBATCH {option}" in script] == expected


@pytest.mark.parametrize(
    ("stop_signal", "run_count", "worker_count"),
    [(signal.SIGINT, 1, 1), (signal.SIGTERM, 1, 2), (signal.SIGKILL, 2, 2)],
    ids=["SIGINT", "SIGTERM", "SIGKILL"],
)
def test_a_signal_stops_every_worker_and_the_same_command_resumes(stop_signal, run_count, worker_count):
    directories = [train_run(compose_tiny_run(f"seed={seed}", "updates=10")) for seed in range(run_count)]
    arguments = [*SWEEP, f"seed=range({run_count})"]
    process = start_conspec(
        *arguments,
        "updates=1000000",
        f"hydra.launcher.n_jobs={worker_count}",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: len(directories[0].read_metrics()) > 12)
        workers = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(stop_signal)
    output = process.communicate(timeout=60)[0]  # the pipe closes only after the workers have exited too
    assert "Traceback" not in output
    assert process.returncode == (-stop_signal if stop_signal == signal.SIGKILL else 130)
    wait_until(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))
    assert run_conspec(*arguments, "updates=20", "hydra/launcher=basic") == 0
    for seed in range(run_count):
        assert_matches_single_run(compose_tiny_run(f"seed={seed}", "updates=20"))


@pytest.mark.parametrize(
    ("thread_count", "free_gb", "expected"), [(1, 64, 8), (3, 64, 2), (16, 64, 1), (1, 2, 3), (1, 0, 1)]
)
def test_worker_count_is_limited_by_cores_and_memory(monkeypatch, thread_count, free_gb, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gb * 2**30))
    assert count_workers([compose_tiny_run(f"threads={thread_count}")] * 20) == expected


def test_out_accepts_a_relative_path_with_spaces_commas_and_accents():
    assert run_conspec(*SWEEP, "seed=0,1", "updates=1", "out=mes essais, l'été", "hydra/launcher=basic") == 0
    assert [path.name for path in Path().iterdir()] == ["mes essais, l'été"]
    assert len(list(Path().glob("*/*/metrics.csv"))) == 2


def test_a_dry_run_lists_the_runs_and_trains_nothing(capsys):
    train_run(compose_tiny_run("updates=4"))
    assert run_conspec(*SWEEP, "seed=0,1", "updates=4", "--dry-run") == 0
    output = capsys.readouterr().out
    assert all(text in output for text in ("finished", "4 updates remaining", "1 of 2 runs to train", "at a time"))
    assert len(list(Path("runs").iterdir())) == 1


def test_status_shows_success_frozen_prototypes_and_throughput():
    rows = [{"success": s, "frozen_prototypes": 3, "wall_s": t, "env_steps": 4000 * t} for s, t in [(0, 1), (0.5, 2)]]
    assert format_status(rows) == "success 0.25  frozen 3  4,000 steps/s"


def test_help_imports_no_large_library():
    code = "import sys; from conspec_repro.cli.main import main; main(['--help']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "hydra", "numpy", "pandas"} & set(modules)


def test_plot_imports_no_torch():
    code = "import sys, conspec_repro.cli.commands.plot; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("module", "override"), [("wandb", "logger=wandb"), ("submitit", "hydra/launcher=submitit_local")]
)
def test_a_missing_extra_is_named_before_anything_is_written(module, override, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert run_conspec("train", override) == 1
    assert "pip install" in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.skipif("CONSPEC_SLURM" not in os.environ, reason="opt-in: scripts/with_slurm.sh")
def test_a_job_that_slurm_pre_empts_is_requeued_and_resumes():
    directory = compose_tiny_run().directory
    process = start_conspec(*SWEEP, "updates=4000", "hydra/launcher=submitit_slurm")
    wait_until(lambda: directory.read_metadata().get("saved_updates"))
    subprocess.run(["sbatch", "--partition=urgent", "--exclusive", "--wait", "--wrap=true"], check=True, timeout=120)
    assert directory.read_metadata()["saved_updates"] < 4000
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    assert_matches_single_run(compose_tiny_run("updates=4000"))
