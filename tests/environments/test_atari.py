"""Atari's time limit, no-op starts, seeding and ROM check."""

import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv

from conspec_envs.atari import AtariWrapper
from conspec_envs.atari_emulators import SequentialAtariVectorEnv
from conspec_repro.config.compose import compose_run
from conspec_repro.errors import UserError
from conspec_repro.training.preflight import validate_run


def build_atari(*overrides, batch_size=1, thread_count=1):
    return compose_run(["env=atari", "env.game=pong", *overrides]).env.build_vector_env(batch_size, thread_count)


def step_repeatedly(envs: AtariWrapper, step_count: int):
    envs.reset(seed=0)
    return [envs.step(np.zeros(envs.num_envs, int)) for _ in range(step_count)]


def test_truncation_returns_the_true_frame_and_resets_on_the_next_step():
    limited = step_repeatedly(build_atari("env.max_steps=25", "env.no_ops=0"), 51)
    unlimited = step_repeatedly(build_atari("env.max_steps=26", "env.no_ops=0"), 25)
    assert [index for index, step in enumerate(limited) if step[3][0]] == [24, 50]
    assert not np.array_equal(unlimited[24][0], unlimited[23][0])
    assert np.array_equal(limited[24][0], unlimited[24][0])
    assert limited[25][4]["episode_frame_number"].tolist() == [0]


def test_no_op_count_includes_both_bounds():
    envs = build_atari("env.no_ops=2")
    envs.reset(seed=0)
    assert {envs.reset()[1]["episode_frame_number"].item() for _ in range(12)} == {0, 1, 2}


@pytest.mark.parametrize(
    ("overrides", "is_terminated"),
    [
        ("env.game=breakout env.size=42 env.max_steps=100 env.frame_skip=9", True),
        ("env.game=ms_pacman env.size=84 env.max_steps=40", False),
        ("env.game=seaquest env.size=159 env.max_steps=40 env.frame_skip=1", False),
    ],
)
def test_sequential_emulators_match_native_vector_env(overrides, is_terminated):
    envs, reference = (build_atari(*overrides.split(), batch_size=2, thread_count=count) for count in (1, 2))
    assert isinstance(envs.env, SequentialAtariVectorEnv)
    assert isinstance(reference.env, AtariVectorEnv)
    rng = np.random.default_rng(0)
    for seed in range(2):
        assert np.array_equal(envs.reset(seed=seed)[0], reference.reset(seed=seed)[0])
        terminations = []
        for actions in rng.integers(envs.single_action_space.n, size=(105, 2)):
            actual = envs.step(actions)
            np.testing.assert_equal(actual[:4], reference.step(actions)[:4])
            terminations.append(actual[2])
        assert np.any(terminations) == is_terminated


@pytest.mark.parametrize("override", ["env.sticky_actions=0.25", "env.size=161"])
def test_sticky_actions_and_upscaling_use_native_vector_env(override):
    assert isinstance(build_atari(override).env, AtariVectorEnv)


@pytest.mark.parametrize("action", [-1, 6])
def test_step_rejects_invalid_action(action):
    envs = build_atari()
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="actions must be in"):
        envs.step(np.array([action]))


@pytest.mark.parametrize("game", ["combat", "joust", "maze_craze", "warlords"])
def test_validation_rejects_unsupported_rom(game):
    with pytest.raises(UserError, match=f"env.game={game}: .* no single-player support"):
        validate_run(compose_run(["env=atari", f"env.game={game}"]))
