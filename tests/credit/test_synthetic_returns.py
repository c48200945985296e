import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from conspec_repro.credit.synthetic_returns.shaper import compute_gates, compute_prediction_loss
from helpers import compose_tiny_run, create_context, create_random_episodes


def make_column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def build_shaper(*overrides):
    settings = compose_tiny_run("backbone=synthrs", *(f"backbone.shaper.{override}" for override in overrides))
    return settings.backbone.shaper.build_shaper(create_context(settings), 0.99)


class FixedNetwork(torch.nn.Module):
    """c is the frame's first pixel, g is 0.5 and b is 0."""

    def forward(self, frames):
        return (frames[:, 0, 0, :1] * torch.tensor([1.0, 0, 0])).requires_grad_()


@pytest.mark.parametrize(("beta", "expected"), [(1, [0.01, 0.02, 1.03]), (0, [0.01, 0.02, 0.03])])
def test_loss_and_rewards_match_hand_computed_values(beta, expected):
    shaper, episodes = build_shaper("alpha=0.01", f"beta={beta}"), create_random_episodes(np.random.default_rng(0), [3])
    shaper.network, episodes.observations[:3, 0, 0, 0, 0] = FixedNetwork(), torch.tensor([1, 2, 3])
    rewards, metrics = shaper.shape(episodes, make_column(0, 0, 1))
    assert rewards[:, 0].tolist() == pytest.approx(expected)
    assert metrics["prediction_loss"] == 0.25  # the predictions are 0, 0.5 and 1.5


def test_two_stage_bias_gradient_depends_only_on_reward():
    biases, mask = make_column(0, 0, 0.5).requires_grad_(), torch.ones(3, 1, dtype=torch.bool)
    loss = compute_prediction_loss(
        make_column(1, 2, 3), make_column(0.5, 0.5, 0.5), biases, make_column(0, 0, 1), mask, two_stage=True
    )
    loss.backward()
    assert loss.item() == 0.5 * (0.5**2 + 0.5**2 + 1)
    assert biases.grad[:, 0].tolist() == [0, 0, -0.5]


def test_softmax_gate_normalises_over_valid_steps():
    mask = torch.tensor([[True, True], [True, False]])
    assert compute_gates(torch.zeros(2, 2), mask, "softmax").tolist() == [[0.5, 1], [0.5, 0]]


@pytest.mark.parametrize("gate", ["sigmoid", "softmax"])
def test_shaped_rewards_ignore_padding(gate):
    episodes = create_random_episodes(np.random.default_rng(0), [9, 3, 6], [0, 1])
    noisy = episodes.observations.clone()
    noisy[4:, 1] = 77
    results = []
    for batch in (episodes, dataclasses.replace(episodes, observations=noisy)):
        torch.manual_seed(0)
        shaper = build_shaper(f"gate={gate}")
        results.append([shaper.shape(batch, batch.rewards) for _ in range(3)][-1])
    assert_close(*results, rtol=0, atol=0)
    assert (results[0][0] != 0).equal(episodes.mask)


@pytest.mark.parametrize("detach", [True, False])
def test_contribution_trains_encoder_unless_detached(detach):
    network = build_shaper(f"detach_past={detach}").network
    torch.nn.init.normal_(network.contribution[-1].weight)
    network(torch.randint(256, (6, 5, 5, 3), dtype=torch.uint8))[:, 0].square().sum().backward()
    assert network.encoder.linear.weight.grad.any() != detach


def test_bonus_peaks_at_state_that_predicts_later_reward():
    rng, shaper = np.random.default_rng(0), build_shaper("alpha=1", "beta=0", "lr=3e-3")
    key, door = torch.randint(256, (2, 5, 5, 3), dtype=torch.uint8)
    for _ in range(250):
        episodes = create_random_episodes(rng, [12] * 8, rewarded=range(4))
        episodes.observations[2, :4], episodes.observations[11] = key, door
        bonus, _ = shaper.shape(episodes, episodes.rewards / 10)
    assert bonus[2, 0] > 5 * bonus[3:11].abs().max()
