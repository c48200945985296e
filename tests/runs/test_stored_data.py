"""Damaged or missing files stop a run without data loss, and user-defined metrics and state round-trip."""

import collections
import errno
import fcntl
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from conspec_repro.config.compose import compose_run
from conspec_repro.errors import UserError
from conspec_repro.runs import provenance
from conspec_repro.training.checkpoints import load_checkpoint, save_checkpoint
from conspec_repro.training.runner import train_run
from helpers import TINY, assert_same, read_run_state, run_conspec

PPO = [*TINY, "credit=none"]
SHAPER = """
import collections, numpy as np, torch

class Shaper:
    metric_names, holds_policy = ("policy loss",), False
    def __init__(self, context, discount, metrics, state="np.zeros(1)"):
        self.metrics, self.counts = metrics, eval(state)
    def shape(self, episodes, rewards):
        self.counts += 1
        return rewards, eval(self.metrics, globals(), {"n": int(self.counts[0])})
    def state_dict(self):
        return {"counts": self.counts}
    def load_state_dict(self, state):
        self.counts = state["counts"]
"""
BACKBONE = """
import numpy as np, torch

class Backbone:
    metric_names, discount = ("rate",), 1.0
    def __init__(self, context, lr):
        self.optimiser = torch.optim.Adam([torch.zeros(1, requires_grad=True)], lr)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimiser, lambda step: 1)
    def actor(self, batch_size):
        return lambda observations, rewards: (np.zeros(batch_size, int), {})
    def scale_rewards(self, rewards):
        return rewards
    def update(self, episodes, rewards, hold_policy):
        rate = self.optimiser.param_groups[0]["lr"]
        self.optimiser.step()
        self.scheduler.step()
        return {"rate": rate}
    def state_dict(self):
        return {"optimiser": self.optimiser.state_dict(), "scheduler": self.scheduler.state_dict()}
    def load_state_dict(self, state):
        self.optimiser.load_state_dict(state["optimiser"])
        self.scheduler.load_state_dict(state["scheduler"])
"""


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def write_shaper(**arguments):
    Path("shaper.py").write_text(SHAPER)
    Path("shaper.yaml").write_text(json.dumps({"code": "shaper.py:Shaper"} | arguments))
    return [*TINY, "credit=shaper.yaml"]


def zero_tensor_bytes(path):
    largest = max(zipfile.ZipFile(path).infolist(), key=lambda member: member.file_size * ("data/" in member.filename))
    content = bytearray(path.read_bytes())
    start = largest.header_offset + 256
    content[start : start + 512] = bytes(512)
    path.write_bytes(content)


def edit_text(function):
    return lambda path: path.write_text(function(path.read_text()))


@pytest.mark.parametrize(
    ("name", "damage", "update_count", "message"),
    [
        ("checkpoint.pt", Path.unlink, 9, "is missing, so the run cannot continue from update 5"),
        ("checkpoint.pt", zero_tensor_bytes, 9, "is damaged"),
        ("checkpoint.pt", lambda path: torch.save([1], path), 9, "is not a checkpoint"),
        ("metrics.csv", Path.unlink, 5, "is missing, but the run has saved 5 updates. Restore"),
        ("metrics.csv", Path.unlink, 9, "is missing, but the run has saved 5 updates. Restore"),
        ("metrics.csv", edit_text(lambda text: text[:-20]), 5, "has 4 complete rows"),
        ("metrics.csv", edit_text(lambda text: text.replace(",", ";")), 9, "must be comma-separated"),
        ("metrics.csv", edit_text(lambda text: text.replace("\n2,", "\n7,")), 9, "are not updates 1, 2, 3"),
        ("run.json", edit_text(lambda text: "[" * 100_000), 9, "Cannot read"),
        ("run.json", edit_text(lambda text: '{"format": 1}'), 9, "status is missing"),
    ],
)
def test_damaged_file_is_reported_and_no_file_changes(name, damage, update_count, message, capsys):
    directory = train_run(compose_run([*PPO, "updates=5"])).path
    damage(directory / name)
    expected = read_files(directory)
    assert run_conspec("train", *PPO, f"updates={update_count}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(directory / name) in line
    assert message in line
    assert read_files(directory) == expected


def test_metrics_without_metadata_or_checkpoint_are_not_overwritten():
    directory = train_run(compose_run([*PPO, "updates=5"]))
    directory.checkpoint_path.unlink()
    (directory.path / "run.json").unlink()
    with pytest.raises(UserError, match="cannot continue from update 5"):
        train_run(compose_run([*PPO, "updates=2"]))


def test_kept_checkpoint_replaces_deleted_checkpoint():
    overrides = [*PPO, "keep_every=3"]
    directory = train_run(compose_run([*overrides, "updates=5"]))
    directory.checkpoint_path.unlink()
    with pytest.raises(UserError, match=r"resume from checkpoint-00000003\.pt"):
        train_run(compose_run([*overrides, "updates=7"]))
    shutil.copy(directory.get_kept_checkpoint_path(3), directory.checkpoint_path)
    actual, expected = (
        train_run(compose_run([*overrides, "updates=7", f"out={out}"])) for out in ("runs", "uninterrupted")
    )
    assert_same(read_run_state(actual), read_run_state(expected))


@pytest.mark.parametrize("command", ["evaluate", "inspect"])
def test_empty_config_gives_one_line_error(command, capsys):
    directory = train_run(compose_run([*PPO, "updates=1"])).path
    (directory / "config.yaml").write_text("")
    assert run_conspec(command, directory) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "config.yaml is damaged" in line


def test_every_segment_keeps_its_provenance(monkeypatch):
    first = train_run(compose_run([*PPO, "updates=2"]), "first").read_metadata()
    monkeypatch.setattr(provenance, "version", lambda name: "99")
    segments = train_run(compose_run([*PPO, "updates=4"]), "second").read_metadata()["segments"]
    actual = [(segment["first_update"], segment["command"], segment["versions"]["torch"]) for segment in segments]
    assert actual == [(1, "first", first["versions"]["torch"]), (3, "second", "99")]


def test_file_system_without_flock_is_rejected(monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    with pytest.raises(UserError, match="does not support flock"):
        train_run(compose_run([*PPO, "updates=1"]))


def test_custom_metrics_and_numpy_state_round_trip_through_a_resume():
    metrics = "{'policy loss': torch.tensor(n / 2), 'a,\"b\"': n > 2, '=1+1': np.float32(n)} | {f'late{n // 3}': n}"
    overrides = write_shaper(metrics=metrics)
    train_run(compose_run([*overrides, "updates=2"]))
    directory = train_run(compose_run([*overrides, "updates=4"]))
    actual = directory.read_metrics(["policy loss", 'a,"b"', "=1+1", "late1"]).fillna(0).to_dict("list")
    assert actual == {
        "policy loss": [0.5, 1, 1.5, 2],
        'a,"b"': [0, 0, 1, 1],
        "=1+1": [1, 2, 3, 4],
        "late1": [0, 0, 3, 4],
    }
    assert ",'=1+1" in directory.metrics_path.read_text()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("{'return': 1}", "'return' is already logged by another component or the training loop"),
        ("{'entropy': 1}", "'entropy' is already logged by another component or the training loop"),
        ("{'x': torch.zeros(2)}", "'x' must be a scalar"),
        ("{'a\\nb': 1}", "must be one line of text"),
    ],
)
def test_invalid_metric_is_rejected(metrics, message):
    with pytest.raises(UserError, match=message):
        train_run(compose_run([*write_shaper(metrics=metrics), "updates=1"]))


def test_numpy_values_keep_their_types_in_a_checkpoint():
    state = {"array": np.arange(6, dtype=np.uint16).reshape(2, 3), (np.int64(1), 2): [np.float32(0.1), {np.True_}]}
    save_checkpoint(Path("state.pt"), {"totals": {}, "rngs": {}, "learners": collections.OrderedDict(state)})
    assert repr(dict(load_checkpoint(Path("state.pt"))["learners"])) == repr(state)
    assert torch.load("state.pt", weights_only=True)["format"] == 1


def test_unserialisable_state_is_rejected_before_any_file_is_written(capsys):
    assert run_conspec("train", *write_shaper(metrics="{}", state="[collections.defaultdict(int)]")) == 1
    assert "['credit']['counts'][0]: checkpoints do not support the type defaultdict" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_warm_start_keeps_configured_learning_rate():
    Path("backbone.py").write_text(BACKBONE)
    Path("backbone.yaml").write_text("code: backbone.py:Backbone\nlr: 0.5")
    overrides = ["backbone=backbone.yaml", "credit=none", "env.keys=1", "updates=2", "device=cpu"]
    source = train_run(compose_run(overrides))
    directory = train_run(compose_run([*overrides, f"init_from={source.path}", "backbone.lr=0.25"]))
    assert directory.read_metrics()["rate"].tolist() == [0.25, 0.25]


@pytest.mark.parametrize(("shape", "message"), [((10**7, 10**7), "limit is half the memory"), ((9,), "Cannot read")])
def test_invalid_npz_is_rejected_before_any_file_is_written(shape, message, capsys):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile("data.npz", "w") as archive:
        archive.writestr("actions.npy", header.getvalue())
    assert run_conspec("train", "backbone=decision_transformer", "backbone.data=data.npz") == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_mismatched_source_run_is_rejected_before_any_file_is_written(capsys):
    source = train_run(compose_run([*PPO, "updates=1", "out=source"]))
    assert run_conspec("train", *PPO, "backbone.width=9", f"init_from={source.path}") == 1
    assert "parameter names or shapes differ" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_evaluation_recomputes_default_wait_and_keeps_explicit_wait():
    for overrides, expected_wait in ((["env.wait=null"], 45), ([], 2)):
        directory = train_run(compose_run([*PPO, "updates=1", *overrides])).path
        assert run_conspec("evaluate", directory, "env.keys=2", "episodes=1") == 0
        (path,) = directory.glob("evaluations/*.json")
        assert json.loads(path.read_text())["env"]["wait"] == expected_wait
