"""The standalone `ConSpec` class, and its callback with Stable-Baselines3."""

import re
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from conspec_repro import ConSpec
from conspec_repro.config.compose import compose_run
from conspec_repro.credit.conspec.diagnosis import explain_missing_bonus
from conspec_repro.credit.conspec.rewards import PLATEAU_DAMPING
from conspec_repro.drop_in.sb3 import ConSpecCallback
from conspec_repro.runs.keys import flatten_settings

pytestmark = pytest.mark.filterwarnings("ignore:ConSpec added no bonus")

VECTORS = spaces.Box(-1, 1, (3,))
FAST_SETTINGS = {"buffer_size": 2, "prototypes": 3, "score_floor": 0, "seed": 0}


def make_batch(lengths, space=VECTORS, seed=0):
    """Return observations and rewards. Every second episode has a reward on its last step."""
    space.seed(seed)
    observations = [[space.sample() for _ in range(length)] for length in lengths]
    return observations, [np.eye(length)[-1] * (k % 2 == 0) for k, length in enumerate(lengths)]


@pytest.mark.parametrize("block", [0, 1])
def test_documented_examples_fill_the_success_buffer(block):
    page, namespace = (Path(__file__).parents[2] / "docs/drop-in.md").read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[block], namespace)
    assert namespace["conspec"].metrics["success_buffer_full"] == 1


def test_conspec_does_not_import_hydra():
    program = "from conspec_repro import ConSpec; import gymnasium, sys; ConSpec(gymnasium.spaces.Discrete(2))"
    subprocess.run(
        [sys.executable, "-c", f"{program}; assert not {{'hydra', 'omegaconf'}} & {{*sys.modules}}"], check=True
    )


def test_conspec_defaults_match_gymnasium_config():
    assert ConSpec(VECTORS).settings == compose_run(["env=gymnasium", "credit.success=goal"]).credit


def test_bonus_rewards_the_observation_common_to_successes():
    conspec, rng, key = ConSpec(spaces.Discrete(8), seed=0, prototypes=1), np.random.default_rng(0), 7
    for _ in range(60):
        observations, rewards = rng.integers(key, size=(8, 12)), np.zeros((8, 12))
        observations[range(4), rng.integers(12, size=4)], rewards[:4, -1] = key, 1
        bonuses = conspec(observations, rewards)
    assert ((bonuses > 0) == (observations == key)).all()
    assert conspec.scores(np.arange(8)).argmax() == key


@given(st.lists(st.integers(1, 9), min_size=3, max_size=6), st.sampled_from([2, 3]))
def test_lists_and_padded_tensors_get_equal_bonuses(lengths, equation):
    observations, rewards = make_batch(lengths)
    padded = torch.full((len(lengths), 11, 3), torch.nan), torch.full((len(lengths), 10), 5.0)
    for k, length in enumerate(lengths):
        padded[0][k, :length], padded[1][k, :length] = torch.tensor(np.array(observations[k])), torch.tensor(rewards[k])
    from_lists = ConSpec(VECTORS, equation=equation, **FAST_SETTINGS)(observations, rewards)
    with torch.inference_mode():
        from_tensors = ConSpec(VECTORS, equation=equation, **FAST_SETTINGS)(*padded, lengths=torch.tensor(lengths))
    assert from_tensors.tolist() == [np.pad(series, (0, 10 - len(series))).tolist() for series in from_lists]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (20, 24, 3), np.uint8),
        spaces.Box(0, 255, (3, 20, 24), np.uint8),
        spaces.Box(0, 255, (5, 5), np.uint8),
        spaces.Box(0, 1, (2, 2), np.float64),
        spaces.MultiDiscrete([3, 4]),
        spaces.Dict(position=spaces.Discrete(5), speed=VECTORS),
    ],
)
def test_restored_state_continues_exactly_on_any_space(space):
    first, second = (
        ConSpec(space, sample_size=1, **FAST_SETTINGS),
        ConSpec(space, sample_size=1, **FAST_SETTINGS | {"seed": 1}),
    )
    first(*make_batch([4, 6, 5, 3], space))
    torch.save(first.state_dict(), "conspec.pt")
    second.load_state_dict(torch.load("conspec.pt", weights_only=True))
    for seed in (1, 2):
        bonuses = [np.concatenate(conspec(*make_batch([7, 2, 5], space, seed))).tolist() for conspec in (first, second)]
        assert bonuses[0] == bonuses[1]
        assert first.metrics == second.metrics
        assert first.metrics["conspec_grad_norm"] > 0


def test_custom_encoder_and_success_function_leave_weights_and_global_rng_unchanged():
    encoder, calls = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Dropout()), []
    weights, rng_state = encoder[0].weight.clone(), torch.get_rng_state()
    conspec = ConSpec(
        VECTORS,
        encoder=encoder,
        success=lambda observations, rewards: calls.append(rewards) or len(observations) > 4,
        **FAST_SETTINGS,
    )
    conspec(*make_batch([2, 5, 3, 6]))
    assert [len(rewards) for rewards in calls] == [2, 5, 3, 6]
    state = conspec.state_dict()
    assert state["memory"]["live"] == ((1, 3), (0, 2))
    assert not torch.equal(state["prototypes"]["encoder.0.weight"], weights)
    assert torch.equal(encoder[0].weight, weights)
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ConSpec(VECTORS, lamb=1), "Did you mean lam?"),
        (lambda: ConSpec(VECTORS, threshold=2), "at most 1"),
        (lambda: ConSpec(VECTORS, hold_policy_until_full=True), "conspec train"),
        (lambda: ConSpec(VECTORS, success="goal"), "a function"),
        (lambda: ConSpec(spaces.Sequence(spaces.Discrete(2))), "is a Sequence, which is no image"),
        (lambda: ConSpec(VECTORS)([], []), "at least one episode"),
        (lambda: ConSpec(VECTORS)(np.zeros((6, 2, 3)), np.zeros((5, 2))), "episodes as the first dimension"),
        (lambda: ConSpec(VECTORS)([np.zeros((9, 3))], [np.zeros(4)]), "9 observations"),
        (lambda: ConSpec(VECTORS)([np.zeros((4, 2))], [np.zeros(4)]), r"shape \(4, 2\)"),
        (lambda: ConSpec(VECTORS)([np.zeros((4, 3))], [np.full(4, np.nan)]), "NaN"),
        (lambda: ConSpec(spaces.Box(0, 255, (5, 5), np.uint8))([np.zeros((4, 5, 5))], [np.zeros(4)]), "uint8"),
        (lambda: ConSpec(spaces.Discrete(3))([np.full(4, 0.5)], [np.zeros(4)]), "not representable"),
        (lambda: ConSpec(spaces.Box(0, 255, (8, 8, 8), np.uint8)), "set image_layout"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_rewarded_rule_warns_on_dense_rewards():
    with pytest.warns(UserWarning, match="nothing to contrast"):
        ConSpec(VECTORS, success="rewarded", **FAST_SETTINGS)(np.zeros((2, 4, 3)), np.ones((2, 4)))


class RecordingConSpec(ConSpec):
    def __call__(self, observations, rewards, **options):
        self.received_episodes += zip(observations, rewards, options["terminated"], strict=True)
        return super().__call__(observations, rewards, **options)


@pytest.mark.parametrize("algorithm", [PPO, A2C])
def test_callback_joins_episodes_across_rollouts_and_learn_calls(algorithm):
    envs = make_vec_env("CartPole-v1", 2, seed=0, env_kwargs={"max_episode_steps": 18})
    conspec = RecordingConSpec(envs.observation_space, success="top")
    conspec.received_episodes, callback = [], ConSpecCallback(conspec)
    model = algorithm("MlpPolicy", envs, n_steps=8, seed=0, **{"batch_size": 16} if algorithm is PPO else {})
    model.learn(160, callback).learn(160, callback, reset_num_timesteps=False)
    lengths = [episode["l"] for episode in model.ep_info_buffer]
    assert [len(observations) for observations, _, _ in conspec.received_episodes] == lengths
    assert all((rewards == 1).all() for _, rewards, _ in conspec.received_episodes)  # no bootstrapped value
    assert {terminated for _, _, terminated in conspec.received_episodes} == {True, False}
    assert all(abs(observations[0]).max() <= 0.05 for observations, _, _ in conspec.received_episodes)


@pytest.mark.parametrize("equation", [2, 3])
def test_callback_advantages_match_sb3_gae_on_full_episode_bonuses(equation):
    """Both equations are causal by default, so with fixed prototypes, rollout boundaries must not affect the bonus."""
    envs = make_vec_env("conspec_envs:KeyToDoor-v0", 3, seed=0, env_kwargs={"keys": 1, "wait": 2})
    conspec, rollouts = ConSpec(envs.observation_space, equation=equation, held_fixed=True, score_floor=0, seed=0), []

    class CheckingCallback(ConSpecCallback):
        def _on_rollout_end(self):
            buffer = self.model.rollout_buffer
            before = buffer.rewards.copy()
            super()._on_rollout_end()
            rollouts.append((np.moveaxis(buffer.observations, 2, -1).copy(), buffer.rewards - before))
            actual = buffer.advantages.copy(), buffer.returns.copy()
            with torch.no_grad():
                last_values = self.model.policy.predict_values(obs_as_tensor(self.locals["new_obs"], "cpu"))
            buffer.compute_returns_and_advantage(last_values, self.locals["dones"])
            np.testing.assert_allclose(actual, (buffer.advantages, buffer.returns), atol=1e-5)

    PPO("MlpPolicy", envs, n_steps=3, batch_size=9, n_epochs=1, device="cpu").learn(3 * 48, CheckingCallback(conspec))
    frames, bonuses = (np.concatenate(arrays)[:44].swapaxes(0, 1) for arrays in zip(*rollouts, strict=True))
    expected = conspec.bonuses(frames.reshape(6, 22, 5, 5, 3), np.zeros((6, 22)))
    assert abs(expected).max() > 0.01
    np.testing.assert_allclose(bonuses.reshape(6, 22), expected, atol=1e-5)


class CountingEncoder(torch.nn.Linear):
    observation_counts: ClassVar[Counter] = Counter()  # shared with the copy that ConSpec makes

    def forward(self, observations):
        self.observation_counts.update(map(tuple, observations.tolist()))
        return super().forward(observations)


@pytest.mark.parametrize("held_fixed", [True, False])  # without it, the buffers are empty and there is no bonus
def test_callback_scores_each_new_step_once(held_fixed):
    envs = make_vec_env("MountainCar-v0", 3, seed=0)  # no episode ends before step 200
    conspec = ConSpec(envs.observation_space, encoder=CountingEncoder(2, 8), held_fixed=held_fixed, score_floor=0)
    model, callback = A2C("MlpPolicy", envs, n_steps=60, seed=0, device="cpu"), ConSpecCallback(conspec)
    max_context_size = conspec.settings.prototypes + conspec.settings.peak_radius + len(PLATEAU_DAMPING) + 1
    for rollout in range(3):
        CountingEncoder.observation_counts.clear()
        with warnings.catch_warnings(action="ignore"):  # about the missing bonus
            model.learn(180, callback, reset_num_timesteps=False)
        counts = CountingEncoder.observation_counts
        assert {counts[tuple(row)] for row in model.rollout_buffer.observations.reshape(-1, 2).tolist()} == {1}
        assert counts.total() <= 3 * (60 + max_context_size * (rollout > 0))


@pytest.mark.parametrize("options", [{}, {"pay_once": False}, {"equation": 3}])
@pytest.mark.parametrize("lengths", [[5, 7, 6], [3, 400, 1, 9, 2, 12]])
def test_bonuses_and_scores_match_separate_calls_for_each_episode(lengths, options):
    conspec = ConSpec(VECTORS, held_fixed=True, score_floor=0, seed=0, **options)
    observations, rewards = make_batch(lengths)
    bonuses, scores = conspec.bonuses_and_scores(observations, rewards)
    for frames, series, bonus, episode_scores in zip(observations, rewards, bonuses, scores, strict=True):
        np.testing.assert_allclose(bonus, conspec.bonuses([frames], [series])[0], atol=1e-6)
        np.testing.assert_allclose(episode_scores, conspec.scores(frames[: len(series)]), atol=1e-6)


def test_callback_rejects_off_policy_algorithm_and_mismatched_space():
    env = gym.make("CartPole-v1")
    with pytest.raises(TypeError, match="on-policy"):
        DQN("MlpPolicy", env, buffer_size=10).learn(1, ConSpecCallback(ConSpec(env.observation_space)))
    with pytest.raises(ValueError, match="same space"):
        PPO("MlpPolicy", env).learn(1, ConSpecCallback(ConSpec(VECTORS)))


@pytest.mark.parametrize(
    ("step_reward", "goal_reward", "noise"),
    [(-1, 0.5, 0), (-1e-9, 1e-9, 0), (1e6, 1e6, 0), (-0.01, 1, 0), (0, 20, 1), (-5, 2, 0.05)],
)
def test_default_rule_finds_the_successes_for_any_reward_sign_and_scale(step_reward, goal_reward, noise):
    conspec = ConSpec(spaces.Discrete(8), seed=0, prototypes=1)
    rng = np.random.default_rng(0)
    for _ in range(20):
        observations = rng.integers(8, size=(8, 12))
        rewards = rng.normal(step_reward, noise, (8, 12))
        rewards[:2, -1] += goal_reward
        conspec(observations, rewards)
    successes, _ = conspec.state_dict()["memory"]["live"]
    assert len(successes) == 16
    assert {index % 8 for index in successes} == {0, 1}


def get_stored_successes(reward_series, **options):
    """Give ConSpec one episode per call, and return the indices of the stored successes."""
    conspec = ConSpec(spaces.Discrete(2), seed=0, **options)
    for rewards in reward_series:
        conspec([np.zeros(len(rewards), int)], [np.array(rewards, float)])
    return conspec.state_dict()["memory"]["live"][0]


def test_default_rule_equals_rewarded_on_sparse_non_negative_rewards():
    series = [[0, 0, 0, reward] for reward in [5, 0.1, 0, 0, 3, 0, *[1, 2] * 6]]
    assert get_stored_successes(series) == get_stored_successes(series, success="rewarded") == (0, 1, 4, *range(6, 18))


def test_default_rule_ranks_single_episodes_and_takes_no_tie_as_a_success():
    assert get_stored_successes([[-1] * length for length in (9, 9, 9, 4, 9, 9)]) == (3,)


def test_first_goal_reward_discards_ranked_successes():
    series = [[-0.1] * length for length in (9, 5, 3)]
    assert get_stored_successes(series) == (1, 2)
    assert get_stored_successes([*series, [-0.1, 1], [-0.1]]) == (3,)


def test_missing_bonus_warns_once_with_its_cause():
    conspec = ConSpec(spaces.Discrete(2), seed=0)
    with pytest.warns(UserWarning, match="no bonus in 50 updates: it needs 16 stored successes") as records:
        [conspec(np.zeros((2, 3), int), -np.ones((2, 3))) for _ in range(110)]
    assert len(records) == 1


@pytest.mark.parametrize(
    ("columns", "overrides", "expected"),
    [
        ({"bonus": 0.1}, {}, None),
        ({}, {}, "16 stored successes and has fewer, where a success has one of its batch's highest returns"),
        ({"success": 0}, {}, "the environment reports"),
        ({"bonus": 0, "separation": 1e-9}, {}, "score successes and failures alike"),
        ({"bonus": 0, "separation": 0.3}, {}, "above score_floor=0.6"),
        ({"bonus": 0, "separation": 0.3}, {"credit.paying": "frozen"}, "no prototype has frozen"),
        ({"bonus": 0}, {"credit.lam": 0}, "lam is 0"),
    ],
)
def test_explain_missing_bonus_names_the_cause(columns, overrides, expected):
    settings = (
        flatten_settings({"credit": ConSpec(VECTORS).settings.model_dump() | {"success": "goal_or_top"}}) | overrides
    )
    metrics = pd.DataFrame({"success_buffer_full": "bonus" in columns, **columns}, index=range(20))
    message = explain_missing_bonus(metrics, settings)
    assert message is None if expected is None else expected in message


class ReusedImageEnv(gym.Env):
    """Fills one buffer with the step count. Episodes last 3 steps, each with a reward of -7."""

    observation_space, action_space = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.image = np.full((8, 8, 3), 100, np.uint8)
        return self.image, {}

    def step(self, action):
        self.image += 1
        return self.image, -7.0, bool(self.image.max() == 103), False, {}


def test_documented_loop_copies_reused_observation_buffer(monkeypatch):
    monkeypatch.setattr(gym, "make", lambda *_, **__: ReusedImageEnv())
    page, namespace = (Path(__file__).parents[2] / "docs/drop-in.md").read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], namespace)
    assert namespace["observations"][0][:, 0, 0, 0].tolist() == [100, 101, 102, 103]


@pytest.mark.parametrize("normalises_observations", [True, False])
def test_callback_passes_values_before_vec_normalize_and_warns_without_a_bonus(normalises_observations):
    envs = make_vec_env(ReusedImageEnv, 2)
    conspec = RecordingConSpec(envs.observation_space, seed=0)
    conspec.received_episodes = []
    model = A2C("MlpPolicy", VecNormalize(envs, norm_obs=normalises_observations), n_steps=4, device="cpu", seed=0)
    with pytest.warns(UserWarning, match="no bonus in 3 updates"):
        model.learn(24, ConSpecCallback(conspec))
    episodes = [
        (observations[:, 0, 0, 0].tolist(), rewards.tolist()) for observations, rewards, _ in conspec.received_episodes
    ]
    assert episodes == [([100, 101, 102], [-7, -7, -7])] * 8


def test_callback_rejects_images_that_are_stacked_after_vec_normalize():
    envs = VecFrameStack(VecNormalize(make_vec_env(ReusedImageEnv, 1)), 2)
    conspec = ConSpec(spaces.Box(0, 255, (8, 8, 6), np.uint8))
    with pytest.raises(ValueError, match="outermost wrapper"):
        A2C("MlpPolicy", envs, device="cpu").learn(1, ConSpecCallback(conspec))


def test_text_observations_are_accepted():
    bonuses = ConSpec(spaces.Text(5))([["left", "right", "up"], ["up"]], [[0, 0, 1], [0]])
    assert [list(bonus) for bonus in bonuses] == [[0, 0, 0], [0]]
