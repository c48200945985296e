"""The Unity environment against a fake simulator process, over the real protocol."""

import shlex
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from conspec_envs.orange_tree.game import Game
from conspec_repro.config.compose import compose_run
from conspec_repro.training.collectors import collect_episodes
from helpers import run_conspec, seek_flat_object, wait_until

pytest.importorskip("mlagents_envs", reason="needs the unity extra")
UNITY = ["env=orange_tree_unity", "env.path=my playér/GridWorld.x86_64", "batch_size=2", "device=cpu"]


@pytest.fixture(autouse=True)
def _install_fake_simulator(monkeypatch):
    script = Path("my playér/GridWorld.x86_64")
    script.parent.mkdir()
    command = shlex.join([sys.executable, str(Path(__file__).parents[1] / "fake_player.py")])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    Path("notes").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    monkeypatch.setenv("PLAYER_PID_DIRECTORY", str(Path("notes").absolute()))


def list_simulators():
    """Return the process id and the port of each simulator that has started."""
    return [tuple(map(int, path.name.split("-"))) for path in Path("notes").iterdir()]


def list_listening_addresses():
    ports = {port for _, port in list_simulators()}
    sockets = psutil.Process().net_connections()
    return [
        connection.laddr
        for connection in sockets
        if connection.status == psutil.CONN_LISTEN and connection.laddr.port in ports
    ]


def assert_all_closed():
    assert not any(psutil.pid_exists(process_id) for process_id, _ in list_simulators())
    assert not list_listening_addresses()


def test_three_stages_form_one_episode_that_matches_reimplementation():
    games = [Game(1, "train", 84) for _ in range(2)]
    seeds = np.random.default_rng(5).integers(2**31, size=2)
    frames = [[game.reset(np.random.default_rng(seed))[0] for game, seed in zip(games, seeds, strict=True)]]

    def select_actions(observations, rewards):
        actions = np.array([seek_flat_object(games[0])[0], 2])  # the second only turns
        if not games[0].is_done:
            frames.append([game.step(actions[index, None])[0][0] for index, game in enumerate(games)])
        return actions, {}

    with closing(compose_run([*UNITY, "env.size=84"]).env.build_vector_env(2)) as envs:
        episodes = collect_episodes(envs, select_actions, seed=5)
        assert [address.ip.rpartition(":")[2] for address in list_listening_addresses()] == ["127.0.0.1"] * 2
    assert_all_closed()
    assert (episodes.returns.tolist(), episodes.success.tolist()) == ([10, 0], [True, False])
    assert episodes.terminated.tolist() == [True, False]  # the second is truncated
    time_scale_message = struct.pack("<if", 2, 20)  # EngineConfigurationChannel's TIME_SCALE, and its value
    assert time_scale_message.hex() in (envs.log_directory / "player-0.log").read_text()
    assert 55 < episodes.lengths[0] < episodes.lengths[1] == 65
    for index, length in enumerate(episodes.lengths.tolist()):
        assert np.array_equal(episodes.observations[: length + 1, index], np.array(frames)[: length + 1, index])


def test_training_works_with_wandb_logger(monkeypatch):
    pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    assert run_conspec("train", *UNITY, "updates=2", "logger=wandb") == 0
    assert len(list_simulators()) == 2
    assert_all_closed()


@pytest.mark.parametrize(
    ("failure_mode", "message", "launch_count"),
    [
        ("start", "return code 3", 3),
        ("crash", "return code 3", 1),
        ("hang", "no answer in 9 s", 1),
        ("actions", "4 actions", 1),
    ],
)
def test_simulator_failure_gives_one_line_error_and_closes_process(
    failure_mode, message, launch_count, monkeypatch, capsys
):
    monkeypatch.setenv("PLAYER_FAILURE_MODE", failure_mode)
    assert run_conspec("train", *UNITY, "batch_size=1", f"env.timeout={9 if failure_mode == 'hang' else 19}") == 1
    error_line = capsys.readouterr().err.splitlines()[-1]
    assert message in error_line
    (log_path,) = Path.cwd().glob("runs/*/players/player-0.log")
    assert str(log_path) in error_line
    assert log_path.read_text().count("engine started") == launch_count
    assert len(list_simulators()) == launch_count
    assert_all_closed()


@pytest.mark.parametrize("exit_statement", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_simulator_and_its_children_exit_with_parent(exit_statement):
    program = f"""
import os, pathlib, runpy, sys
start_player = runpy.run_path(sys.argv[1])["PlayerProcess"]
log_path = pathlib.Path("player.log")
player = start_player(["/bin/sh", "-c", "sleep 60 & echo $$ $!; wait"], log_path)
while not log_path.read_text():
    pass
{exit_statement}
"""
    module_path = Path(__file__).parents[2] / "envs/conspec_envs/unity/process.py"
    subprocess.run([sys.executable, "-c", program, module_path], check=False, timeout=30)
    process_ids = [int(word) for word in Path("player.log").read_text().split()]
    assert len(process_ids) == 2
    wait_until(lambda: not any(map(is_running, process_ids)), seconds=10)


def is_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
