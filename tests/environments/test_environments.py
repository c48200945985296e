"""Atari and Gymnasium environments, their encoders, and `init_from`."""

import copy
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from conspec_envs.adapter import AgentInterfaceWrapper
from conspec_repro.config.compose import compose_run
from conspec_repro.config.options import list_options
from conspec_repro.credit.normalisation.shaper import RewardNormaliser
from conspec_repro.errors import UserError
from conspec_repro.networks import pixels
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.runner import train_run
from helpers import (
    QUICK_CONSPEC,
    SMALL_BACKBONES,
    assert_same,
    compose_tiny_run,
    create_random_episodes,
    read_run_state,
    run_conspec,
)

MINIGRID = ["env.id=minigrid:MiniGrid-DoorKey-5x5-v0", "env.observation_key=image", "env.pixel_scale=25"]
OVERRIDES_BY_ENVIRONMENT = {
    "orange_tree": ["env=orange_tree", "env.size=16"],
    "atari": ["env=atari", "env.max_steps=12", "env.size=16"],
    "vector": ["env=gymnasium"],
    "discrete": ["env=gymnasium", "env.id=FrozenLake-v1"],
    "small_image": ["env=gymnasium", *MINIGRID, "env.max_steps=12"],
}


@pytest.mark.parametrize("environment", OVERRIDES_BY_ENVIRONMENT)
@pytest.mark.parametrize("backbone", list_options("backbone"))
def test_backbone_trains_on_each_environment_type(backbone, environment):
    dataset_overrides = ["backbone.episodes=2"] * (backbone == "decision_transformer")
    overrides = [
        *SMALL_BACKBONES[backbone],
        *dataset_overrides,
        "batch_size=1",
        "skip_silent_batches=false",
        "device=cpu",
    ]
    trainer = build_trainer(
        compose_run([*OVERRIDES_BY_ENVIRONMENT[environment], f"backbone={backbone}", "credit=none", *overrides])
    )
    assert trainer.update()["grad_norm"] > 0


def test_chunked_impala_gradients_match_unchunked(monkeypatch):
    encoder, frames = pixels.ImpalaEncoder((17, 20, 3), 2, 8), torch.randint(256, (7, 17, 20, 3), dtype=torch.uint8)
    expected = torch.autograd.grad(encoder(frames).square().sum(), list(encoder.parameters()))
    monkeypatch.setattr(pixels, "CPU_CHUNK_SIZE", 3)
    assert_close(torch.autograd.grad(encoder(frames).square().sum(), list(encoder.parameters())), expected)


def collect_atari_episodes(*overrides, seed=0):
    envs = compose_run(["env=atari", "env.max_steps=120", *overrides]).env.build_vector_env(2)
    rng = np.random.default_rng(0)
    return collect_episodes(envs, lambda *_: (rng.integers(9, size=2), {}), seed)


def test_atari_logs_raw_score_and_trains_on_clipped_or_delayed_rewards():
    immediate, delayed = collect_atari_episodes(), collect_atari_episodes("env.delay_rewards=true")
    assert immediate.observations.shape == (121, 2, 42, 42, 3)
    assert (immediate.success, immediate.terminated.tolist()) == (None, [False, False])
    assert immediate.rewards.equal(immediate.scores.sign())
    assert immediate.returns.tolist() == delayed.returns.tolist() == (10 * immediate.rewards.sum(0)).tolist()  # 10 each
    assert delayed.rewards[-1].tolist() == immediate.rewards.sum(0).tolist() != [0, 0]
    assert not delayed.rewards[:-1].any()
    assert delayed.terminated.all()


def test_atari_applies_frame_skip_once_and_accepts_maximum_seed():
    envs = compose_run(["env=montezuma", "env.no_ops=0"]).env.build_vector_env(1)
    envs.reset(seed=2**31 - 1)
    assert envs.step(np.zeros(1, int))[4]["episode_frame_number"].tolist() == [4]


def test_conspec_on_atari_resumes_exactly():
    overrides = [*QUICK_CONSPEC, "credit.sample_size=1", "credit.buffer_size=1", "batch_size=2", "backbone.epochs=1"]
    settings = compose_run(["env=atari", "env.max_steps=100", "env.sticky_actions=0.25", *overrides, "device=cpu"])
    uninterrupted, restored = build_trainer(settings), build_trainer(settings)
    for _ in range(2):
        uninterrupted.update()
    restored.load_state_dict(copy.deepcopy(uninterrupted.state_dict()))
    row = uninterrupted.update()
    assert restored.update() == row
    assert "contrast_loss" in row
    assert "success" not in row


class RandomObservationEnv(gym.Env):
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), action, action == 5, action == 6, {"is_success": action == 6}


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Box(0, 255, (3, 20, 30), np.uint8), (20, 30, 3)),
        (spaces.Box(0, 255, (4, 4, 3), np.uint8), (4, 4, 3)),
        (spaces.Box(0, 255, (20, 30), np.uint8), (20, 30, 1)),
        (spaces.Box(-1, 1, (2, 3), np.float64), (6,)),
        (spaces.Tuple([spaces.Discrete(3, start=7), spaces.MultiDiscrete([2, 4])]), (9,)),
    ],
)
def test_adapter_converts_observations_to_images_or_vectors(space, shape):
    env = AgentInterfaceWrapper(RandomObservationEnv(space), None, 1, "flag", 0)
    assert env.observation_space.shape == shape
    assert env.reset()[0] in env.observation_space


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("flag", [False, True]),
        ("return", [False, True]),
        ("terminated", [True, False]),
        ("truncated", [False, True]),
        ("none", [None, None]),
    ],
)
def test_success_rule_determines_is_success(rule, expected):
    env = AgentInterfaceWrapper(RandomObservationEnv(spaces.Discrete(2)), None, 1, rule, 6)
    assert [(env.reset(), env.step(action))[1][4].get("is_success") for action in (0, 1)] == expected


def test_normaliser_divides_by_maximum_discounted_return():
    normaliser, episodes = RewardNormaliser(0.5), create_random_episodes(np.random.default_rng(0), [2])
    batches = [[0.0, 0], [-2.0, -4], [1.0, 0]]
    shaped = [normaliser.shape(episodes, torch.tensor(rewards)[:, None])[0][:, 0].tolist() for rewards in batches]
    assert shaped == [[0, 0], [-0.5, -1], [0.25, 0]]


def test_normaliser_clips_bootstrap_value_of_truncated_episode():
    episodes = create_random_episodes(np.random.default_rng(0), [2, 1, 2, 2], terminated=[False, False, False, True])
    episodes.recorded["values"] = torch.tensor([[9, 9, 9, 9], [9, -2, 9, 9], [1.5, 0, 0.5, 9]])
    assert RewardNormaliser(0.5).shape(episodes, episodes.rewards)[0].tolist() == [[0, 0.5, 0, 0], [-0.25, 0, 0, 0]]


def test_ppo_learns_cart_pole_with_the_defaults():
    trainer = build_trainer(compose_run(["env=gymnasium", "credit=none", "device=cpu", "seed=1000"]))
    assert any(trainer.update()["return"] > 100 for _ in range(25))


def test_conspec_bonus_does_not_delay_terminal_success():
    """With credit.pay_once=false, this seed solves FrozenLake, but no longer reaches the goal by update 100."""
    overrides = ["env.id=FrozenLake-v1", "env.kwargs.is_slippery=false", "env.success=return", "env.max_steps=40"]
    trainer = build_trainer(compose_run(["env=gymnasium", *overrides, "device=cpu", "seed=1001"]))
    last_rows = [trainer.update() for _ in range(110)][100:]
    assert np.mean([row["success"] for row in last_rows]) > 0.8
    assert min(row["bonus"] for row in last_rows) > 0


def test_user_defined_environment_works_with_every_command(capsys, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    Path("my_task.py").write_text(
        "import gymnasium as gym\n"
        "class Echo(gym.Env):\n"
        "    def __init__(self, signs):\n"
        "        self.observation_space = self.action_space = gym.spaces.Discrete(signs)\n"
        "    def reset(self, *, seed=None, options=None):\n"
        "        super().reset(seed=seed)\n"
        "        self.sign = int(self.np_random.integers(self.action_space.n))\n"
        "        return self.sign, {}\n"
        "    def step(self, action):\n"
        "        return self.sign, float(action == self.sign), True, False, {}\n"
        "gym.register('mine/Echo-v0', Echo)\n"
    )
    overrides = [
        "env=gymnasium",
        "env.id=my_task:mine/Echo-v0",
        "env.kwargs.signs=3",
        "env.success=return",
        "device=cpu",
    ]
    assert run_conspec("train", *overrides, "updates=90", "stop_when_solved=true") == 0
    assert "solved at update" in capsys.readouterr().out
    (run,) = Path("runs").glob("mine_Echo_v0-ppo-*")
    assert run_conspec("plot", "runs") == run_conspec("report", "runs") == run_conspec("inspect", run) == 0
    assert run_conspec("evaluate", run, "episodes=20") == 0
    assert "20 episodes" in capsys.readouterr().out
    assert run_conspec("evaluate", run, "env.kwargs.signs=4") == 1
    assert "different observation or action spaces" in capsys.readouterr().err


def test_init_from_loads_weights_and_fixed_components_do_not_change():
    source = train_run(compose_tiny_run("updates=6", "credit.threshold=0"))
    source_states = load_checkpoint(source.checkpoint_path)["learners"]

    def train_from_source(*overrides):
        directory = train_run(compose_tiny_run(f"init_from={source.path}", "env.wait=3", "updates=4", *overrides))
        return directory.read_metrics(), load_checkpoint(directory.checkpoint_path)["learners"]

    rows, states = train_from_source("hold_backbone=true", "credit.held_fixed=true")
    assert_same(states["backbone"], source_states["backbone"])
    assert_same(states["credit"]["prototypes"], source_states["credit"]["prototypes"])
    assert rows["update"].tolist() == [1, 2, 3, 4]
    assert rows["separation"].notna().any()
    assert {packed["shape"][0] for packed in states["credit"]["memory"]["observations"].values()} == {23}

    rows, states = train_from_source("credit.held_fixed=true", "backbone.lr=0.01")
    assert (rows["bonus"] > 0).all()
    assert not states["backbone"]["network"]["head.weight"].equal(source_states["backbone"]["network"]["head.weight"])
    default_lr_states = train_from_source("credit.held_fixed=true")[1]
    source_weight = source_states["backbone"]["network"]["head.weight"]
    changes = [state["backbone"]["network"]["head.weight"] - source_weight for state in (states, default_lr_states)]
    assert changes[0].norm() > 5 * changes[1].norm()
    assert list(train_from_source("credit=none")[1]) == ["backbone"]


def test_warm_started_run_resumes_without_source_checkpoint():
    source = train_run(compose_tiny_run("updates=3"))
    settings = compose_tiny_run(f"init_from={source.path}", "updates=4")
    uninterrupted = read_run_state(train_run(settings.copy_with(out=Path("uninterrupted"))))
    train_run(settings.copy_with(updates=2))
    source.checkpoint_path.unlink()
    assert_same(read_run_state(train_run(settings)), uninterrupted)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["backbone.width=9"], "parameter names or shapes differ"),
        (["backbone=rma"], "parameter names or shapes differ"),
        (["credit.held_fixed=true"], "needs init_from"),
    ],
)
def test_incompatible_source_run_is_rejected(overrides, message):
    source = train_run(compose_tiny_run("credit=none", "updates=1"))
    with pytest.raises(UserError, match=message):
        train_run(compose_tiny_run(f"init_from={source.path}", "updates=1", *overrides))
