import copy
import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import oracles
from conspec_repro.backbones.ppo.agent import PPO
from conspec_repro.backbones.ppo.loss import Targets, compute_surrogate_loss
from conspec_repro.networks.deduplication import deduplicate_steps
from conspec_repro.networks.distributions import Categorical
from conspec_repro.returns import compute_gae
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from helpers import compose_tiny_run, create_context, create_random_episodes


def test_gae_bootstraps_only_truncated_episodes():
    rewards, values = torch.tensor([[0.0, 0], [1, 1]]), torch.tensor([[1.0, 1], [2, 2], [4, 4]])
    advantages = compute_gae(rewards, values, torch.tensor([2, 2]), torch.tensor([True, False]), 0.5, 1)
    assert advantages.T.tolist() == [[-0.5, -1], [0.5, 1]]


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=4), st.floats(0, 1), st.floats(0, 1))
def test_gae_matches_oracle_for_any_padding(episode_ends, discount, gae_lambda):
    lengths, terminated = map(torch.tensor, zip(*episode_ends, strict=True))
    rewards, values = torch.randn(9, len(episode_ends)), torch.randn(10, len(episode_ends))
    advantages = compute_gae(rewards, values, lengths, terminated, discount, gae_lambda)
    for k, (length, is_terminated) in enumerate(episode_ends):
        expected = oracles.compute_advantages(
            rewards[:length, k].tolist(), values[: length + 1, k].tolist(), is_terminated, discount, gae_lambda
        )
        assert advantages[:, k].tolist() == pytest.approx(expected + [0] * (9 - length), abs=1e-5)


def test_loss_and_gradients_match_oracle():
    settings = compose_tiny_run("backbone.minibatches=1", "backbone.max_grad_norm=1e9")
    ppo = PPO(settings.backbone, create_context(settings))
    torch.nn.init.normal_(ppo.network.head.weight)
    episodes = create_random_episodes(np.random.default_rng(0), [9, 4, 12, 1], [0, 2], [True, False, True, False])
    with torch.no_grad():  # an older policy, near enough that some ratios and values are clipped and some not
        old_outputs = ppo.network(*deduplicate_steps(episodes.observations)) + 0.3 * torch.randn(13, 4, 5)
    episodes = dataclasses.replace(episodes, recorded={"logits": old_outputs[..., :-1], "values": old_outputs[..., -1]})
    rewards, reference = ppo.scale_rewards(episodes.rewards), copy.deepcopy(ppo.network).double()

    metrics = ppo.update(episodes, rewards, hold_policy=False)

    without_entropy = settings.backbone.model_copy(update={"entropy_weight": 0})
    expected = oracles.compute_ppo_loss(reference, episodes, rewards, without_entropy).item()
    assert metrics["policy_loss"] + 0.5 * metrics["value_loss"] == pytest.approx(expected, rel=1e-5)
    oracles.compute_ppo_loss(reference, episodes, rewards, settings.backbone).backward()
    for parameter, reference_parameter in zip(ppo.network.parameters(), reference.parameters(), strict=True):
        assert_close(parameter.grad.double(), reference_parameter.grad, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("use_kernels", [True, False])
@pytest.mark.parametrize("recurrent", [True, False])
def test_inference_and_training_outputs_match(use_kernels, recurrent):
    trainer = build_trainer(compose_tiny_run("credit=none", f"backbone.recurrent={recurrent}"))
    if not use_kernels:  # a module without a step function uses torch, as on CUDA
        trainer.backbone.network.encoder = torch.nn.Sequential(trainer.backbone.network.encoder)
    torch.nn.init.normal_(trainer.backbone.network.head.weight)
    for seed in (0, 1):  # the hidden state must reset between batches
        episodes = collect_episodes(trainer.envs, trainer.backbone.actor(16), seed)
        outputs = trainer.backbone.network(*deduplicate_steps(episodes.observations))
        assert_close(outputs[..., :-1], episodes.recorded["logits"])
        assert_close(outputs[..., -1], episodes.recorded["values"])


def test_feed_forward_agent_has_no_memory_after_training_with_other_components():
    overrides = "backbone.recurrent=false", "credit=conspec_early", "auxiliary=[unreal,next_state,past_policies]"
    trainer = build_trainer(compose_tiny_run(*overrides))
    for _ in range(2):
        trainer.update()
    episodes = create_random_episodes(np.random.default_rng(0), [9, 9])
    reversed_episodes = dataclasses.replace(episodes, observations=episodes.observations.flip(0))
    features = trainer.network.compute_representation(episodes).recurrent
    assert features.std(0).max() > 0
    assert_close(trainer.network.compute_representation(reversed_episodes).recurrent.flip(0), features)


def test_sampled_actions_follow_softmax():
    settings = compose_tiny_run()
    ppo, probabilities = PPO(settings.backbone, create_context(settings)), torch.tensor([0.1, 0.2, 0.3, 0.4])
    with torch.no_grad():
        ppo.network.head.weight.zero_()
        ppo.network.head.bias[:4] = probabilities.log()
        actions, _ = ppo.actor(20_000)(np.zeros((20_000, 5, 5, 3), np.uint8), np.zeros(20_000))
    assert np.bincount(actions) / 20_000 == pytest.approx(probabilities.numpy(), abs=0.015)


@given(st.integers(1, 9), st.integers(1, 5), st.integers(1, 7), st.sampled_from([0.01, 1, 30]))
def test_loss_kernel_matches_torch(step_count, batch_size, action_count, scale):
    shape = step_count, batch_size
    outputs = scale * torch.randn(*shape, action_count + 1)
    actions = torch.randint(action_count, shape)
    log_probs = outputs[..., :-1].log_softmax(2).gather(2, actions[..., None])[..., 0] + 0.3 * torch.randn(shape)
    values = outputs[..., -1] + 0.3 * torch.randn(shape)
    mask = (torch.arange(step_count)[:, None] <= torch.randint(step_count, (batch_size,))).float()
    targets = Targets(actions, log_probs, values, torch.randn(shape), values + 0.3 * torch.randn(shape), mask)
    weights = torch.tensor([1, 0.5, -0.2])

    def compute_terms_and_gradient(dtype):
        leaf = outputs.to(dtype, copy=True).requires_grad_()
        terms, loss = compute_surrogate_loss(Categorical(action_count), leaf, targets, 0.2, weights.to(dtype))
        return terms, *torch.autograd.grad(loss, leaf)

    actual, expected = map(compute_terms_and_gradient, (torch.float32, torch.float64))
    assert_close(actual, expected, rtol=1e-4, atol=2e-5, check_dtype=False)
