"""The imitation and head-start extensions of `credit=conspec_early`."""

import math

import numpy as np
import pytest
import torch

from conspec_repro.config.compose import compose_run
from conspec_repro.credit.conspec.imitation import compute_imitation_loss
from conspec_repro.networks.distributions import Categorical
from conspec_repro.training.builder import build_trainer
from helpers import assert_same, compose_tiny_run, create_random_episodes


def build_early_trainer(*overrides):
    return build_trainer(compose_tiny_run("credit=conspec_early", *overrides))


def test_imitation_loss_matches_hand_computed_value():
    logits = torch.tensor([[0.25, 0.75], [0.5, 0.5]]).log()
    cross_entropy, entropies = math.log(4 / 3) + math.log(2), 0.25 * math.log(4) + 0.75 * math.log(4 / 3) + math.log(2)
    assert compute_imitation_loss(
        Categorical(logits.shape[1]), logits, torch.tensor([1, 0]), 0.3
    ).item() == pytest.approx((cross_entropy - 0.3 * entropies) / 2)


def test_imitation_runs_until_buffer_is_full_and_after_success_timeout():
    imitation, rng, log = (
        build_early_trainer("credit.imitation.patience=2").shapers["imitation"],
        np.random.default_rng(0),
        "",
    )
    for rewarded in [(), (0,), (), (1,), (), (), (), (0,)]:
        episodes = create_random_episodes(rng, [4, 6], rewarded)
        rewards, metrics = imitation.shape(episodes, episodes.rewards)
        assert rewards is episodes.rewards
        log += "i" if metrics else "h" if imitation.holds_policy else "."  # imitating, holds_policy, or inactive
    assert log == "hii..ii."


def test_imitation_clones_only_valid_steps_of_successes():
    trainer = build_early_trainer("credit.imitation.steps=60", "credit.imitation.lr=0.05")
    episodes = create_random_episodes(np.random.default_rng(0), [3, 30], rewarded=[0])
    episodes.actions[:3, 0], episodes.actions[:, 1] = 2, 1  # the padding action is 0
    trainer.shapers["imitation"].shape(episodes, episodes.rewards)
    assert (trainer.network.compute_representation(episodes).logits[:3, 0].softmax(1)[:, 2] > 0.9).all()


def test_head_start_adds_gradient_steps_only_in_initial_updates():
    conspec = build_early_trainer("credit.head_start.updates=2", "credit.head_start.steps=3").shapers["credit"]
    episodes, step_counts = create_random_episodes(np.random.default_rng(0), [5, 4, 3], rewarded=[0, 1]), []
    for _ in range(4):
        conspec.shape(episodes, episodes.rewards)
        step_counts.append(int(conspec.optimiser.state[conspec.prototypes.vectors]["step"]))
    assert step_counts == [3, 6, 7, 8]


def test_conspec_early_without_extensions_equals_conspec_eq2():
    baseline = build_trainer(compose_tiny_run("credit.hold_policy_until_full=false"))
    without_extensions = build_early_trainer("credit.imitation=null", "credit.head_start=null", "backbone.lr=7e-4")
    assert [without_extensions.update() for _ in range(6)] == [baseline.update() for _ in range(6)]


def test_hold_backbone_disables_imitation():
    trainer = build_early_trainer("hold_backbone=true", "credit.buffer_size=99")
    before = {name: weights.clone() for name, weights in trainer.network.state_dict().items()}
    assert sum(trainer.update()["success"] for _ in range(3))
    assert_same(trainer.network.state_dict(), before)


def test_imitation_fills_success_buffer_faster():
    def count_updates_until_full(credit):
        trainer = build_trainer(
            compose_run([f"credit={credit}", "env.keys=3", "env.wait=3", "seed=1000", "device=cpu"])
        )
        return next(update for update in range(1000) if trainer.update()["success_buffer_full"])

    assert 2 * count_updates_until_full("conspec_early") < count_updates_until_full("conspec_eq2")
