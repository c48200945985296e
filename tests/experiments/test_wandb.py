"""`logger=wandb`, with the real client in offline mode or with a fake server."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb

from conspec_repro import train
from helpers import QUICK_CONSPEC, TINY, compose_tiny_run, run_conspec

TRAIN = ["train", "-m", *TINY, *QUICK_CONSPEC, "updates=6", "hydra/launcher=basic"]
TRAIN_PPO = ["train", *TINY, "credit=none", "updates=6"]


@pytest.fixture(autouse=True)
def _set_offline_mode(monkeypatch, tmp_path):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "home"))
    wandb.setup(wandb.Settings(x_disable_stats=True, x_disable_meta=True))
    yield
    wandb.teardown()


@pytest.fixture
def logged_runs(monkeypatch):
    """Record each wandb run's group, config and rows, and forward the rows to the real client."""
    runs = {}
    original_log = wandb.Run.log

    def record_row(run, data, step):
        entry = runs.setdefault(run.id, {"group": run.group, "config": run.config.as_dict(), "rows": []})
        entry["rows"].append((step, dict(data)))
        original_log(run, data, step=step)

    monkeypatch.setattr(wandb.Run, "log", record_row)
    return runs


def test_each_seed_logs_its_group_config_metrics_and_prototypes(logged_runs):
    assert run_conspec(*TRAIN, "seed=0,1", "credit.lam=0.1,0.2", "logger=wandb") == 0
    groups = {(run["group"], run["config"]["credit"]["lam"]) for run in logged_runs.values()}
    assert (len(logged_runs), len(groups), len(dict(groups))) == (4, 2, 2)
    directory = compose_tiny_run("credit.lam=0.1").directory
    *rows, (_, last_row) = logged_runs[directory.path.name[-12:]]["rows"]
    assert [(step, row["return"]) for step, row in rows] == list(enumerate(directory.read_metrics()["return"], 1))
    assert list(last_row) == ["prototypes"]
    assert len(list(directory.path.glob("wandb/offline-run-*/*.wandb"))) == 1
    assert len(list(directory.path.glob("wandb/offline-run-*/files/media/images/*.png"))) == 1


def test_logging_is_opt_in_and_a_finished_run_is_sent_once(logged_runs):
    assert run_conspec(*TRAIN) == 0
    assert not list(Path().rglob("offline-run-*"))
    for _ in range(2):
        assert run_conspec(*TRAIN, "logger=wandb") == 0
    assert [len(run["rows"]) for run in logged_runs.values()] == [7]


def test_extending_an_offline_run_logs_each_step_once(logged_runs):
    for update_count in (3, 6):
        assert run_conspec(*TRAIN_PPO, f"updates={update_count}", "logger=wandb") == 0
    (run,) = logged_runs.values()
    assert [step for step, _ in run["rows"]] == [1, 2, 3, 4, 5, 6]


class FakeServer:
    """Replaces `wandb.init` with the documented online and disabled behaviour."""

    def __init__(self):
        self.steps_by_id = {}
        self.deleted_ids = set()

    def init(self, id, **_):
        if id in self.deleted_ids:
            raise wandb.errors.CommError(f"run {id} was previously created and deleted")
        is_disabled = os.environ["WANDB_MODE"] == "disabled"
        steps = [] if is_disabled else self.steps_by_id.setdefault(id, [])
        return SimpleNamespace(
            id=id,
            offline=False,
            disabled=is_disabled,
            step=steps[-1] + 1 if steps else 0,
            log=lambda data, step: steps.append(step),
            finish=lambda exit_code: None,
        )


@pytest.fixture
def server(monkeypatch):
    server = FakeServer()
    monkeypatch.setattr(wandb, "init", server.init)
    return server


def test_a_run_trained_while_disabled_is_sent_once_online(server, monkeypatch):
    for mode in ("disabled", "online", "online"):
        monkeypatch.setenv("WANDB_MODE", mode)
        assert run_conspec(*TRAIN_PPO, "logger=wandb") == 0
    assert list(server.steps_by_id.values()) == [[1, 2, 3, 4, 5, 6]]


def test_a_run_deleted_on_the_server_is_resent_under_a_new_id(server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    assert run_conspec(*TRAIN_PPO, "logger=wandb", "updates=2") == 0
    server.deleted_ids.add(server.steps_by_id.popitem()[0])
    for update_count in (4, 5):
        assert run_conspec(*TRAIN_PPO, "logger=wandb", f"updates={update_count}") == 0
    assert list(server.steps_by_id.values()) == [[1, 2, 3, 4, 5]]


def test_training_restores_the_environment_variables(server, monkeypatch):
    monkeypatch.delenv("WANDB_SILENT")
    train(compose_tiny_run("credit=none", "updates=1", "logger=wandb"))
    assert list(server.steps_by_id.values()) == [[1]]
    assert "WANDB_SILENT" not in os.environ


def test_when_wandb_fails_the_local_log_is_complete(monkeypatch, caplog):
    monkeypatch.setattr(wandb, "init", lambda **_: json.loads("down"))
    assert run_conspec(*TRAIN, "logger=wandb") == 0
    assert "wandb failed" in caplog.text
    assert len(compose_tiny_run().directory.read_metrics()) == 6
