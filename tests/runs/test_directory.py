"""Run directories: resuming, extending, and recovery from failures."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from conspec_repro.analysis import load_table
from conspec_repro.config.compose import compose_run
from conspec_repro.errors import UserError
from conspec_repro.experiments.inspection import load_prototype_view
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.runs.metrics import read_last_rows
from conspec_repro.runs.solved import find_solved_update
from conspec_repro.training import runner
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import save_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.references import read_stored_settings
from conspec_repro.training.runner import train_run
from conspec_repro.training.trainer import Trainer
from helpers import assert_same, compose_tiny_run, read_run_state


def train_uninterrupted(update_count):
    return read_run_state(train_run(compose_tiny_run(f"updates={update_count}", "out=uninterrupted")))


def interrupt_at(monkeypatch, update, error):
    def update_or_fail(trainer, original=Trainer.update):
        if trainer.counters.update == update:
            raise error
        return original(trainer)

    monkeypatch.setattr(Trainer, "update", update_or_fail)


def test_solved_update_is_first_with_window_mean_at_threshold():
    assert find_solved_update([0] * 30 + [1] * 30) == 48
    assert find_solved_update([1] * 20) == 20
    assert (
        find_solved_update([1] * 19)
        == find_solved_update([0.89] * 99)
        == find_solved_update([float("nan")] * 30)
        == float("inf")
    )


def test_run_directory_contains_documented_files():
    directory = train_run(compose_tiny_run("updates=4", "keep_every=2"), "conspec train")
    names = {path.name for path in directory.path.glob("[!.]*")}
    kept_names = {"checkpoint-00000002.pt", "checkpoint-00000004.pt"}
    assert names == {"config.yaml", "metrics.csv", "run.json", "checkpoint.pt"} | kept_names
    assert directory.metrics_path.read_text().startswith("update,env_steps,return,success,wall_s,")
    assert directory.read_metrics()["env_steps"].tolist() == [352, 704, 1056, 1408]
    assert [row["update"] for row in read_last_rows(directory.metrics_path, 3)] == [2, 3, 4]
    metadata = directory.read_metadata()
    assert (metadata["format"], metadata["status"], metadata["command"]) == (1, "finished", "conspec train")
    assert torch.__version__.startswith(metadata["versions"]["torch"])  # the metadata may omit the suffix "+cu132"


def test_higher_updates_extends_run_and_lower_updates_keeps_it():
    train_run(compose_tiny_run("updates=10"))
    assert_same(read_run_state(train_run(compose_tiny_run("updates=20"))), train_uninterrupted(20))
    assert len(train_run(compose_tiny_run("updates=5")).read_metrics()) == 20


def test_resume_replaces_unsaved_rows_and_partial_files(monkeypatch):
    directory = train_run(compose_tiny_run("updates=5"))
    with monkeypatch.context() as patch:
        interrupt_at(patch, 10, KeyboardInterrupt)
        with pytest.raises(KeyboardInterrupt):
            train_run(compose_tiny_run("updates=20"))
    with directory.metrics_path.open("a") as log:
        log.write("11,38")
    (directory.path / ".checkpoint.pt.partial").write_bytes(b"PK")
    assert len(directory.read_metrics()) == 10
    assert_same(read_run_state(train_run(compose_tiny_run("updates=20"))), train_uninterrupted(20))


def test_full_disk_error_names_file_and_preserves_checkpoint(monkeypatch):
    directory = train_run(compose_tiny_run("updates=5"))
    checkpoint_bytes = directory.checkpoint_path.read_bytes()

    def fail_checkpoint_fsync(descriptor):
        if (directory.path / ".checkpoint.pt.partial").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_checkpoint_fsync)
        with pytest.raises(UserError, match=r"checkpoint\.pt: No space left"):
            train_run(compose_tiny_run("updates=10"))
    assert directory.checkpoint_path.read_bytes() == checkpoint_bytes
    assert_same(read_run_state(train_run(compose_tiny_run("updates=10"))), train_uninterrupted(10))


def test_divergence_fails_run_and_preserves_checkpoint(monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    settings = compose_tiny_run("credit=none", "backbone.lr=1e30", "backbone.minibatches=1", "updates=20")
    with pytest.raises(UserError, match=r"diverged.*(entropy|loss)"):
        train_run(settings)
    weights = read_run_state(settings.directory)["checkpoint"]["learners"]["backbone"]["network"]
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert settings.directory.read_metadata()["status"] == "failed"
    assert "diverged" in settings.directory.error_log_path.read_text()


def test_damaged_checkpoint_raises_error_and_preserves_metrics():
    directory = train_run(compose_tiny_run("updates=3"))
    directory.checkpoint_path.write_bytes(directory.checkpoint_path.read_bytes()[:100])
    with pytest.raises(UserError, match=r"checkpoint\.pt: it is damaged"):
        train_run(compose_tiny_run("updates=6"))
    assert len(directory.read_metrics()) == 3


def test_lock_rejects_second_trainer_and_stale_lock_file_is_ignored():
    settings = compose_tiny_run("updates=2")
    with settings.directory.lock(), pytest.raises(UserError, match="Another process is training"):
        train_run(settings)
    (settings.directory.path / ".lock").touch()
    assert len(train_run(settings).read_metrics()) == 2


def test_run_stops_when_solved_and_can_be_extended(monkeypatch):
    monkeypatch.setattr("conspec_repro.runs.solved.SUCCESS_THRESHOLD", 0.01)
    assert len(train_run(compose_tiny_run("updates=50", "stop_when_solved=true")).read_metrics()) == 20
    assert compose_tiny_run("updates=60", "stop_when_solved=true").is_complete
    assert len(train_run(compose_tiny_run("updates=25")).read_metrics()) == 25


def test_laptop_checkpoint_with_all_prototypes_frozen_is_under_5_mb():
    trainer = build_trainer(compose_run(["skip_silent_batches=false", "credit.hold_policy_until_full=false"]))
    memory = trainer.shapers["credit"].episode_buffer
    for prototype in range(len(memory.frozen)):
        frames = collect_episodes(trainer.envs, trainer.backbone.actor(16), prototype).observations[:-1].unbind(1)
        memory.add([*frames, *frames], list(range(16)), list(range(16, 32)))
        memory.freeze(prototype)
    trainer.update()
    save_checkpoint(Path("checkpoint.pt"), trainer.state_dict())
    assert Path("checkpoint.pt").stat().st_size < 5e6


def test_run_resumes_from_files_with_bom_crlf_and_blank_lines():
    directory = train_run(compose_tiny_run("updates=5"))
    for name in ("metrics.csv", "config.yaml", "run.json"):
        path = directory.path / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert load_table("runs")["seeds"].tolist() == [1]
    assert_same(read_run_state(train_run(compose_tiny_run("updates=10"))), train_uninterrupted(10))


def test_newer_format_is_rejected():
    directory = train_run(compose_tiny_run("updates=1"))
    (directory.path / "run.json").write_text(json.dumps(directory.read_metadata() | {"format": 99}))
    with pytest.raises(UserError, match="needs a newer conspec-repro"):
        train_run(compose_tiny_run("updates=2"))


@pytest.mark.parametrize(
    "fixture_path", sorted(Path(__file__).parents[1].glob("formats/*/*")), ids=lambda path: path.parent.name
)
def test_released_format_loads_and_extends(fixture_path):
    directory = RunDirectory(Path(shutil.copytree(fixture_path, Path("runs") / fixture_path.name)))
    rows = directory.read_metrics()
    assert load_table("runs")["seeds"].tolist() == [1]
    assert load_prototype_view(directory, directory.checkpoint_path).frozen.any()
    extended = train_run(read_stored_settings(directory).copy_with(out=Path("runs"), updates=len(rows) + 2))
    assert extended.path.name == fixture_path.name
    assert extended.read_metrics()[: len(rows)].equals(rows)
