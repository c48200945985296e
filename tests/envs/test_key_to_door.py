import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from conspec_envs.key_to_door import rooms
from conspec_envs.key_to_door.game import Game

ENV_ID = "conspec_envs:KeyToDoor-v0"
UP, DOWN, LEFT, RIGHT = range(4)
ROUTES = {
    "key 1": [UP, UP],
    "key 2": [LEFT, LEFT, LEFT, UP, DOWN, DOWN],
    "exit": [DOWN, LEFT],
    "exit of two": [DOWN, DOWN, LEFT],
}


def pad_route(route, steps):
    return route + [UP] * (steps - len(route))


def find_cells_by_colour(frame, colour):
    return np.flatnonzero((frame == colour).all(-1)).tolist()


def run_episode(env, actions):
    env.reset(seed=0)
    return [env.step(action) for action in actions]


def compute_key_probability(room, steps):
    """Return the exact probability that a uniform random walk reaches the key, from the room's Markov chain."""
    walls, transitions = set(room.find_cells("#")), np.zeros((25, 25))
    for cell in range(25):
        for down, right in [(-1, 0), (1, 0), (0, -1), (0, 1)]:
            row, column = cell // 5 + down, cell % 5 + right
            free = 0 <= row < 5 and 0 <= column < 5 and row * 5 + column not in walls
            transitions[cell, row * 5 + column if free else cell] += 0.25
    probabilities = []
    for key in room.find_cells("k"):
        absorbing = transitions.copy()
        absorbing[key] = np.eye(25)[key]
        probabilities.append(np.linalg.matrix_power(absorbing, steps)[room.find_cells("A")[0], key])
    return np.mean(probabilities)


@pytest.mark.parametrize("keys", [2, 3, 4])
def test_game_matches_reference_traces(keys):
    if "CONSPEC_TRACES" not in os.environ:
        pytest.skip("CONSPEC_TRACES does not name a directory of episodes from the authors' environment")
    trace = np.load(Path(os.environ["CONSPEC_TRACES"]) / f"keys{keys}.npz")
    frames, actions, rewards = trace["frames"], trace["actions"], trace["rewards"]
    placements, start = [], 0
    for room, steps in rooms.list_stages(keys, 45):
        colour = rooms.APPLE if room is rooms.WAITING_ROOM else room.key_colour
        placements.append(np.array([find_cells_by_colour(frame, colour)[:6] for frame in frames[:, start]]))
        start += steps
    game = Game(len(frames), keys, 45, 0)
    np.testing.assert_array_equal(game.reset(None, placements), frames[:, 0])
    for t in range(actions.shape[1]):
        actual_frames, actual_rewards = game.step(actions[:, t])
        np.testing.assert_array_equal(actual_frames, frames[:, t + 1], f"step {t}")
        np.testing.assert_array_equal(actual_rewards, rewards[:, t])
    assert game.is_done


@pytest.mark.parametrize("keys", [1, 4, 8])
def test_env_passes_gymnasium_checker(keys):
    check_env(gym.make(ENV_ID, keys=keys, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize(
    ("keys", "wait", "length"), [(1, None, 105), (2, None, 125), (3, None, 185), (4, None, 245), (4, 135, 605)]
)
def test_episode_lengths(keys, wait, length):
    steps = run_episode(gym.make(ENV_ID, keys=keys, wait=wait), [UP] * length)
    assert [terminated for _, _, terminated, _, _ in steps] == [False] * (length - 1) + [True]
    assert not any(truncated for _, _, _, truncated, _ in steps)


def test_exit_is_rewarded_once_and_requires_key():
    repeated_exit = [UP] * 85 + pad_route([*ROUTES["exit"], RIGHT, LEFT], 10)
    steps = run_episode(gym.make(ENV_ID, keys=1), pad_route(ROUTES["key 1"], 10) + repeated_exit)
    assert {t: step[1] for t, step in enumerate(steps) if step[1]} == {96: 10}
    assert steps[-1][4] == {"is_success": True}
    steps = run_episode(gym.make(ENV_ID, keys=1), [DOWN] * 10 + repeated_exit)
    assert sum(step[1] for step in steps) == 0
    assert steps[-1][4] == {"is_success": False}


@pytest.mark.parametrize(("first", "second", "expected_return"), [(1, 1, 10), (0, 1, 0), (1, 0, 0)])
def test_one_missed_key_gives_zero_return(first, second, expected_return):
    actions = pad_route(ROUTES["key 1"], 10) if first else [DOWN] * 10
    actions += [UP] * 45 + pad_route(ROUTES["key 2"] if second else [], 15)
    actions += [UP] * 45 + pad_route(ROUTES["exit of two"], 10)
    assert sum(step[1] for step in run_episode(gym.make(ENV_ID, keys=2), actions)) == expected_return


def test_apple_is_rewarded_and_respawns_after_twenty_steps():
    game = Game(1, keys=1, wait=45, apple_reward=0.5)
    game.reset(None, [np.array([[7]]), np.array([[19, 0, 1, 2, 3, 4]]), None])
    for _ in range(10):
        game.step(np.array([DOWN]))
    assert game.step(np.array([RIGHT]))[1] == [0.5]
    is_visible = [19 in find_cells_by_colour(game.step(np.array([DOWN]))[0][0], rooms.APPLE) for _ in range(21)]
    assert is_visible == [False] * 20 + [True]


@pytest.mark.parametrize("key_count", [5, 6, 7, 8])
def test_random_policy_reaches_each_additional_key_with_probability_30_to_45_percent(key_count):
    assert 0.3 <= compute_key_probability(rooms.KEY_ROOMS[key_count - 1], 15) <= 0.45


@pytest.mark.parametrize("room", rooms.KEY_ROOMS[1:])
def test_closed_door_makes_key_unreachable(room):
    assert compute_key_probability(rooms.Room(room.layout.replace("D", "#")), 100) == 0


def test_key_colours_are_unique():
    others = [rooms.FLOOR, rooms.WALL, rooms.AGENT, rooms.DOOR, rooms.APPLE]
    assert len({*(room.key_colour for room in rooms.KEY_ROOMS), *others}) == 8 + len(others)


@pytest.mark.parametrize(("keys", "probability"), [(1, 0.162), (2, 0.0127), (4, 0.0017)])
def test_random_policy_success_rate(keys, probability):
    envs, rng = gym.make_vec(ENV_ID, 40_000, keys=keys, wait=1), np.random.default_rng(0)
    envs.reset(seed=0)
    for _ in range(envs.game.length):
        *_, info = envs.step(rng.integers(4, size=40_000))
    assert info["is_success"].mean() == pytest.approx(probability, abs=4 * (probability / 40_000) ** 0.5)


def test_vector_env_matches_single_env_across_a_reset():
    native, wrapped = (gym.make_vec(ENV_ID, 1, mode, keys=2, wait=5) for mode in ["vector_entry_point", "sync"])
    np.testing.assert_array_equal(native.reset(seed=3)[0], wrapped.reset(seed=3)[0])
    for actions in np.random.default_rng(0).integers(4, size=(120, 1)):
        np.testing.assert_equal(native.step(actions), wrapped.step(actions))


@pytest.mark.parametrize("kwargs", [{"keys": 0}, {"keys": 9}, {"keys": 2.5}, {"wait": 0}, {"wait": 10**9}])
def test_out_of_range_arguments_are_rejected(kwargs):
    with pytest.raises(ValueError, match="an integer from 1 to"):
        gym.make(ENV_ID, **kwargs)


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0], [0.5, 1.0]])
def test_invalid_actions_are_rejected(actions):
    envs = gym.make_vec(ENV_ID, 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)


def test_env_imports_neither_torch_nor_hydra():
    code = f"import sys, gymnasium; gymnasium.make('{ENV_ID}').reset(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "hydra", "conspec_repro"} & set(modules)
