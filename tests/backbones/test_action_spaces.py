"""`Box`, `MultiDiscrete` and `MultiBinary` actions: conversion, distributions, training and rejection."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO
from torch.testing import assert_close

from conspec_envs.actions import ActionFormat
from conspec_envs.errors import UnsupportedError
from conspec_repro import ConSpec
from conspec_repro.config.compose import compose_run
from conspec_repro.drop_in.sb3 import ConSpecCallback
from conspec_repro.networks.deduplication import deduplicate_steps
from conspec_repro.networks.distributions import DiagonalGaussian, MultiCategorical
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.runner import train_run
from helpers import assert_same, compose_tiny_run, read_run_state, run_conspec

# Each action space, with the action to take after each of two cues.
TASKS = {
    "box": (spaces.Box(np.float32([[1, -4]]), np.float32([[3, np.inf]])), [[[1.4, 1]], [[2.6, -1]]]),
    "multi_discrete": (spaces.MultiDiscrete([2, 3], start=[-1, 5]), [[-1, 7], [0, 5]]),
    "multi_binary": (spaces.MultiBinary([2, 1]), [[[0], [1]], [[1], [1]]]),
}
LARGEST_FLOAT = np.finfo(np.float32).max


class MatchCue(gym.Env):
    """Lasts 2 or 3 steps. The reward is 1 minus the distance between the action and the target of the cue."""

    def __init__(self, task):
        self.observation_space = spaces.Discrete(2)
        self.action_space, self.targets = TASKS[task]
        self.total_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.remaining_steps = 2 + self.cue
        return self.cue, {}

    def step(self, action):
        assert action.dtype == self.action_space.dtype
        assert self.action_space.contains(action)
        self.remaining_steps -= 1
        self.total_steps += 1
        reward = 1 - float(abs(action - self.targets[self.cue]).sum())
        return self.cue, reward, not self.remaining_steps, False, {"is_success": reward > -0.5}


@pytest.fixture(autouse=True)
def _register_environment(monkeypatch):
    spec = gym.envs.registration.EnvSpec("MatchCue-v0", MatchCue, disable_env_checker=True)
    monkeypatch.setitem(gym.registry, spec.id, spec)


def select_task(task):
    return ["env=gymnasium", "env.id=MatchCue-v0", f"env.kwargs.task={task}"]


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (spaces.Discrete(3, start=-1), 0, -1),
        (spaces.MultiDiscrete([[2, 3]], np.int8, start=[[-1, 5]]), [1, 2], [[0, 7]]),
        (spaces.MultiBinary([2, 1]), [1, 0], [[1], [0]]),
        (spaces.Box(1, 5, (2, 2)), [-1, 0, 0.5, 9], [[1, 3], [4, 5]]),
        (spaces.Box(5, np.inf, (2,), np.float64), [-1, 2], [5, 7]),
        (spaces.Box(-np.inf, 3, (2,)), [-9, 4], [-9, 3]),
        (spaces.Box(-LARGEST_FLOAT, LARGEST_FLOAT, (1,)), [2], [2]),
        (spaces.Box(0, 10, (3,), np.uint8), [-3, 0.15, 60], [0, 6, 10]),
        (spaces.Box(2, 2, ()), [0.7], 2),
    ],
)
def test_actions_convert_to_hand_worked_values(space, action, expected):
    converted = ActionFormat(space).convert(action)
    assert np.asarray(converted).tolist() == expected
    assert space.contains(converted)


@given(
    st.lists(st.floats(width=32), min_size=2, max_size=2, unique=True).filter(lambda pair: not np.isnan(pair).any()),
    st.floats(-1e6, 1e6, width=32),
)
def test_converted_box_action_is_within_bounds(bounds, action):
    space = spaces.Box(min(bounds), max(bounds), (1,))
    assert space.contains(ActionFormat(space).convert(np.float32([action])))


@pytest.mark.parametrize("space", [spaces.Tuple([spaces.Discrete(2)]), spaces.Box(0, 1, (0,)), spaces.Discrete(10**9)])
def test_unsupported_action_space_is_rejected(space):
    with pytest.raises(UnsupportedError, match="the action space"):
        ActionFormat(space)


def test_gaussian_matches_torch_and_its_samples():
    parameters, actions = torch.randn(5, 3, 4), torch.randn(5, 3, 2)
    reference = torch.distributions.Normal(parameters[..., 2:], parameters[..., :2].exp())
    expected = reference.log_prob(actions).sum(2), reference.entropy().sum(2)
    assert_close(DiagonalGaussian().evaluate_actions(parameters, actions), expected)
    samples = DiagonalGaussian().sample_actions(np.tile([np.log(2), -3], (20_000, 1)), np.random.default_rng(0))
    assert (samples.mean(), samples.std()) == pytest.approx((-3, 2), abs=0.05)


def test_multi_categorical_matches_hand_worked_values_and_its_samples():
    distribution, probabilities = MultiCategorical(np.array([2, 3])), torch.tensor([0.25, 0.75, 0.2, 0.3, 0.5])
    logits, action = (probabilities.log() + 1).requires_grad_(), torch.tensor([1, 2])
    log_prob, entropy = distribution.evaluate_actions(logits, action)
    assert (log_prob.exp().item(), entropy.item()) == pytest.approx((0.375, 0.56234 + 1.02965), abs=1e-4)
    assert torch.autograd.grad(entropy, logits)[0].isfinite().all()
    assert distribution.encode_actions(action).tolist() == [0, 1, 0, 0, 1]
    samples = distribution.sample_actions(np.tile(logits.detach().numpy(), (20_000, 1)), np.random.default_rng(0))
    frequencies = distribution.encode_actions(torch.from_numpy(samples)).float().mean(0)
    assert_close(frequencies, probabilities, rtol=0, atol=0.015)


def test_gaussian_inference_and_training_outputs_match():
    trainer = build_trainer(compose_tiny_run(*select_task("box"), "credit=none"))
    for parameter in trainer.network.head.parameters():
        torch.nn.init.normal_(parameter)
    episodes = collect_episodes(trainer.envs, trainer.backbone.actor(16), 0)
    outputs = trainer.network(*deduplicate_steps(episodes.observations))[:-1][episodes.mask]
    assert_close(outputs[:, :-1], episodes.recorded["logits"][:-1][episodes.mask])


@pytest.mark.parametrize(("task", "backbone"), [("box", "ppo"), *((task, "ppo_mlp") for task in TASKS)])
def test_ppo_learns_and_counts_every_step(task, backbone):
    overrides = [f"backbone={backbone}", "batch_size=16", "backbone.epochs=4", "backbone.lr=0.01", "seed=1000"]
    overrides += ["backbone.width=16", "encoder.width=16", "backbone.minibatches=1", "backbone.discount=0"]
    trainer = build_trainer(compose_run([*select_task(task), "credit=none", *overrides]))
    returns = [trainer.update()["return"] for _ in range(50)]
    assert returns[0] < 0.5
    assert np.mean(returns[-5:]) > (0.5 if task == "box" else 2)  # the optimum is 2.5
    assert trainer.counters.env_steps == sum(env.unwrapped.total_steps for env in trainer.envs.envs)


@pytest.mark.parametrize("task", TASKS)
def test_all_components_resume_exactly(task):
    overrides = ["backbone=synthrs", "credit=conspec_early", "auxiliary=[deep_mdp,value_replay]", "batch_size=4"]
    settings = compose_tiny_run(*select_task(task), *overrides, "credit.imitation.steps=2", "credit.buffer_size=8")
    expected = read_run_state(train_run(settings.copy_with(updates=6, out=Path("uninterrupted"))))
    train_run(settings.copy_with(updates=3))
    directory = train_run(settings.copy_with(updates=6))
    assert_same(read_run_state(directory), expected)
    assert directory.read_metrics()[["imitation_loss", "prediction_loss", "deep_mdp_auxiliary_loss"]].count().all()


def test_commands_and_warm_start_accept_continuous_actions():
    overrides = [*select_task("box"), "updates=4"]
    run = train_run(compose_tiny_run(*overrides, "keep_every=2")).path
    assert run_conspec("evaluate", run, "episodes=4") == run_conspec("inspect", run) == 0
    assert run_conspec("inspect", run, "--probe") == 0
    warm_run = train_run(compose_tiny_run(*overrides, f"init_from={run}", "hold_backbone=true"))
    source, copy = (torch.load(path / "checkpoint.pt")["learners"]["backbone"] for path in (run, warm_run.path))
    assert source["network"]["head.log_stds"].all()
    assert_same(copy["network"], source["network"])


@pytest.mark.parametrize(
    ("task", "override"),
    [
        ("box", "backbone=tvt"),
        ("multi_binary", "backbone=decision_transformer"),
        ("multi_discrete", "auxiliary=inverse_dynamics"),
        ("box", "auxiliary=successor_features"),
    ],
)
def test_discrete_component_is_rejected_before_any_file_is_written(task, override, capsys):
    assert run_conspec("train", *select_task(task), override) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{override}: a Discrete action space is required" in line
    assert not list(Path().iterdir())


@pytest.mark.filterwarnings("ignore:ConSpec added no bonus")
@pytest.mark.parametrize(
    "make_env", [lambda: gym.make("Pendulum-v1", max_episode_steps=4), lambda: MatchCue("multi_discrete")]
)
def test_sb3_callback_accepts_other_action_spaces(make_env):
    env = make_env()
    if isinstance(env, MatchCue):  # Stable-Baselines3 does not support `start`
        env = gym.wrappers.TransformAction(env, ActionFormat(env.action_space).convert, spaces.MultiDiscrete([2, 3]))
    conspec = ConSpec(env.observation_space, success="top", buffer_size=2, prototypes=3, score_floor=0, seed=0)
    PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(96, ConSpecCallback(conspec))
    assert conspec.metrics["success_buffer_full"] == 1
