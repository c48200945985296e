import copy
import dataclasses
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from conspec_repro.analysis.probe import compute_errors_by_offset, compute_probe_errors
from conspec_repro.auxiliary.curl import augment_observations
from conspec_repro.auxiliary.objective import TransitionBatch
from conspec_repro.auxiliary.objective_settings import BUILT_IN_SETTINGS_TYPES
from conspec_repro.auxiliary.registry import load_objectives
from conspec_repro.config.compose import compose_run
from conspec_repro.config.options import list_options
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Representation
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint, save_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.evaluation import load_trainer
from conspec_repro.training.runner import train_run
from helpers import (
    TINY,
    assert_same,
    compose_tiny_run,
    create_countdown_envs,
    create_random_episodes,
    run_conspec,
    run_figure_command,
)

OBJECTIVES = list(BUILT_IN_SETTINGS_TYPES)
ALL_OBJECTIVES = f"auxiliary=[{','.join(OBJECTIVES)}]"


def build_trainer_with(name, *overrides):
    return build_trainer(compose_tiny_run("credit=none", f"auxiliary={name}", *overrides))


def test_each_objective_has_a_config_and_run_name_ignores_their_order():
    assert set(list_options("auxiliary")) == {*OBJECTIVES, "none", "unreal"}
    assert (
        compose_tiny_run("auxiliary=unreal").directory
        == compose_tiny_run("auxiliary=[value_replay,skewed_reward,pixel_control]").directory
    )
    assert (
        compose_tiny_run("auxiliary=none").directory
        == compose_tiny_run().directory
        != compose_tiny_run("auxiliary=reward").directory
    )


# One terminated episode of two steps. Every pixel is 0, 0.2 and 0.6 in turn, every feature 1, 2 and 4,
# and the rewards, once scaled, are 0 and 1. Every head outputs 0.5 for any input. γ is 0.5.
EXPECTED_LOSSES = {
    "input_reconstruction": (0.5**2 + 0.3**2) / 2,
    "delta_reconstruction": (0.3**2 + 0.1**2) / 2,
    "next_state": (1.5**2 + 3.5**2) / 2,
    "next_state_delta": (0.5**2 + 1.5**2) / 2,
    "reward": 0.25,
    "reward_with_action": 0.25,
    "deep_mdp": (1.5**2 + 3.5**2) / 4 + 0.25,
    "inverse_dynamics": math.log(4),
    "multi_step_inverse": math.log(4),
    "skewed_reward": math.log(3),
    "pixel_control": 25 * ((0.2 + 0.9 * 0.4 - 0.5) ** 2 + (0.4 - 0.5) ** 2) / 4,
    "value_replay": (0**2 + 0.5**2) / 4,  # the returns are 0.5 and 1
    "successor_features": (0.25**2 + 0.5**2) / 2 + (0.5**2 + 1**2) / 2,  # with f = 0 and v = 0
    "cumulant_values": (0.25**2 + 0.5**2) / 2,  # with C = 0
    "cumulant_policies": (0.25**2 + 0.5**2) / 2 + (0.25**2 + 0.5**2) / 2,
    "past_policies": (0.25**2 + 0.5**2) / 2,
    "curl": math.log(2),  # with W = 0
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_loss_matches_hand_computed_value(name):
    trainer = build_trainer_with(name, "backbone.discount=0.5")
    suite = trainer.auxiliary
    for key, tensor in [*suite.heads.state_dict().items(), *trainer.network.head.state_dict().items()]:
        if isinstance(tensor, torch.Tensor):
            tensor.fill_(0.5 * key.endswith("bias"))
    frames = torch.tensor([0, 51, 153], dtype=torch.uint8).view(3, 1, 1, 1, 1).repeat(1, 1, 5, 5, 3)
    episodes = Episodes(
        frames, torch.tensor([[0], [3]]), torch.tensor([[0.0], [10]]), torch.tensor([2]), torch.tensor([True]),
        recorded={"values": torch.zeros(3, 1)},
    )  # fmt: skip
    features = torch.tensor([1.0, 2, 4]).view(3, 1, 1).repeat(1, 1, 8)
    representation = Representation(features, features, torch.zeros(3, 1, 4), torch.zeros(3, 1))
    loss = suite.compute_loss(suite.prepare_targets(episodes, episodes.rewards / 10), representation)
    assert loss.item() == pytest.approx(suite.objectives[name].settings.weight * EXPECTED_LOSSES[name], rel=1e-5)


def test_skewed_reward_balances_rewarded_and_unrewarded_steps():
    trainer = build_trainer_with("skewed_reward", "auxiliary.skewed_reward.weight=1")
    classifier = trainer.auxiliary.objectives["skewed_reward"].classifier
    classifier.weight.data[:], classifier.bias.data[:] = 0, torch.tensor([0.1, 0.7, 0.2]).log()
    for rewarded, expected in [([0], -math.log(0.7 * 0.2) / 2), ([], -math.log(0.7))]:
        episodes = create_random_episodes(np.random.default_rng(0), [9, 4], rewarded)
        assert trainer.auxiliary.compute_loss(
            episodes, trainer.network.compute_representation(episodes)
        ).item() == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=3), st.integers(1, 10))
def test_n_step_returns_match_reference(episode_ends, span):
    lengths, terminated = map(list, zip(*episode_ends, strict=True))
    episodes = create_random_episodes(np.random.default_rng(0), lengths, terminated=terminated)
    cumulants, values = torch.randn(2, max(lengths), len(episode_ends), 1)
    batch = TransitionBatch.from_episodes(episodes, Representation(*[values] * 4), 1)
    returns = batch.compute_n_step_returns(span, cumulants, values, 0.7)
    for k, (length, is_terminated) in enumerate(episode_ends):
        for t in range(length):
            last = min((t // span + 1) * span, length) - 1
            expected = sum(0.7 ** (u - t) * cumulants[u, k] for u in range(t, last + 1))
            expected += 0 if is_terminated and last == length - 1 else 0.7 ** (last + 1 - t) * values[last, k]
            assert_close(returns[t, k], expected)


def compute_loss(trainer, episodes):
    suite = copy.deepcopy(trainer.auxiliary)
    prepared = suite.prepare_targets(episodes, episodes.rewards)
    return suite, suite.compute_loss(prepared, suite.context.network.compute_representation(episodes))


@pytest.mark.parametrize("name", OBJECTIVES)
def test_loss_ignores_padding(name):
    trainer = build_trainer_with(name)
    episodes = collect_episodes(create_countdown_envs(), trainer.backbone.actor(3), 0)
    noisy = dataclasses.replace(episodes, observations=episodes.observations.clone(), actions=episodes.actions.clone())
    noisy.observations[2:, 0], noisy.observations[3:, 2], noisy.actions[~episodes.mask] = 200, 99, 3
    assert_close(compute_loss(trainer, noisy)[1], compute_loss(trainer, episodes)[1])


@pytest.mark.parametrize(
    ("name", "attach"),
    [
        (name, attach)
        for name in OBJECTIVES
        for attach in ("encoder", "recurrent")
        if (name, attach) not in {("curl", "recurrent"), ("value_replay", "encoder")}
    ],
)
def test_gradients_reach_only_attached_modules_and_trainable_heads(name, attach):
    trainer = build_trainer_with(name, f"auxiliary.{name}.attach={attach}")
    suite, loss = compute_loss(trainer, collect_episodes(trainer.envs, trainer.backbone.actor(16), 0))
    loss.backward()
    modules_with_gradient = {
        key.partition(".")[0]
        for key, p in suite.context.network.named_parameters()
        if p.grad is not None and p.grad.any()
    }
    assert modules_with_gradient == {
        "encoder",
        *["core"] * (attach == "recurrent"),
        *["head"] * (name == "value_replay"),
    }
    for key, parameter in suite.heads.named_parameters():
        assert (parameter.grad is None) == (key.split(".")[1] in ("random", "snapshots", "key_encoder"))


@pytest.mark.parametrize("name", [name for name in OBJECTIVES if name not in ("curl", "value_replay")])
def test_next_state_gets_gradient_only_as_model_input(name):
    trainer = build_trainer_with(name)
    episodes = collect_episodes(create_countdown_envs(), trainer.backbone.actor(3), 0)
    episodes = episodes.select(torch.tensor([2]))  # truncated, so it bootstraps
    features, logits = torch.randn(3, 1, 8, requires_grad=True), torch.zeros(3, 1, 4, requires_grad=True)
    representation = Representation(features, features, logits, torch.zeros(3, 1))
    trainer.auxiliary.compute_loss(
        trainer.auxiliary.prepare_targets(episodes, episodes.rewards), representation
    ).backward()
    assert features.grad[-1].any() == (name in ("delta_reconstruction", "inverse_dynamics", "multi_step_inverse"))
    assert logits.grad is None


@pytest.mark.parametrize("name", OBJECTIVES)
def test_loss_decreases_while_policy_update_is_skipped(name):
    trainer = build_trainer_with(
        name, "backbone.lr=0.01", "backbone.discount=0.5", "backbone.minibatches=1", "encoder.width=24"
    )
    episodes, head = collect_episodes(trainer.envs, trainer.backbone.actor(16), 0), trainer.network.head.weight.clone()
    rewards = episodes.mask.float()
    rows = [trainer.backbone.update(episodes, rewards, hold_policy=True) for _ in range(40)]
    assert rows[-1][f"{name}_auxiliary_loss"] < 0.95 * rows[0][f"{name}_auxiliary_loss"]
    assert trainer.network.head.weight[:-1].equal(head[:-1])


@pytest.mark.parametrize("backbone", ["ppo", "tvt"])
def test_all_objectives_with_conspec_resume_exactly(backbone):
    settings = compose_tiny_run(
        f"backbone={backbone}", ALL_OBJECTIVES, "auxiliary.past_policies.interval=2", "auxiliary.past_policies.heads=2"
    )
    uninterrupted = build_trainer(settings)
    for _ in range(3):
        uninterrupted.update()
    save_checkpoint(Path("saved.pt"), uninterrupted.state_dict())
    restored = load_trainer(settings, Path("saved.pt"))
    assert [restored.update() for _ in range(2)] == [uninterrupted.update() for _ in range(2)]
    assert_same(restored.state_dict(), uninterrupted.state_dict())


@pytest.mark.parametrize("env", [["env=orange_tree", "env.size=20"], ["env=gymnasium"]])
@pytest.mark.parametrize("backbone", ["ppo", "rma"])
def test_all_objectives_train_on_images_and_vectors(backbone, env):
    trainer = build_trainer(compose_run([*env, f"backbone={backbone}", ALL_OBJECTIVES, "batch_size=2", "device=cpu"]))
    assert set(trainer.auxiliary.metric_names) <= set(trainer.update())


def test_past_policies_snapshot_equals_earlier_network():
    trainer = build_trainer_with("past_policies", "auxiliary.past_policies.interval=2", "skip_silent_batches=false")
    for _ in range(2):
        trainer.update()
    expected_state = copy.deepcopy(trainer.network.state_dict())
    for _ in range(2):
        trainer.update()
    assert_same(trainer.auxiliary.objectives["past_policies"].snapshots[1].state_dict(), expected_state)


def test_augmentation_shifts_large_images_and_adds_noise_to_small_ones():
    images, rng = np.zeros((500, 20, 20, 1), np.uint8), np.random.default_rng(0)
    images[:, 2, 2] = 255
    positions = {divmod(int(image.argmax()), 20) for image in augment_observations(images, 0.05, 0.03, rng)}
    assert positions == {(row, column) for row in (1, 2, 3) for column in (1, 2, 3)}
    small_images = augment_observations(images[:, :5, :5], 0.05, 0.03, rng)
    assert (small_images.reshape(500, 25).argmax(1) == 12).all()
    assert small_images[:, 0].any()


def test_probe_error_is_zero_for_values_linear_in_the_features():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 4000, 3))
    values = np.array([first @ [1, 2, 3] + 7, first[:, 0] + second[:, 0], np.ones(4000)])
    errors = compute_probe_errors([first, second, 0 * first], values, np.arange(4000) % 2 == 1)
    assert errors[:, :2] == pytest.approx(np.array([[0, 0.5], [1, 0.5], [1, 1]]), abs=0.04)
    assert np.isnan(errors[:, 2]).all()
    assert compute_errors_by_offset([errors]) == pytest.approx({-2: 1, -1: 1, 0: 0.25, 1: 0.5}, abs=0.04)


@pytest.mark.parametrize("backbone", ["ppo", "rma"])
def test_frozen_representation_gets_new_heads_and_can_be_probed(backbone):
    common = f"backbone={backbone}", "credit=none", "skip_silent_batches=false"
    source = train_run(compose_tiny_run(*common, "auxiliary=reward", "updates=6", "keep_every=2"))
    settings = compose_tiny_run(
        *common, f"init_from={source.path}", "freeze_representation=true", "env.wait=3", "updates=2"
    )
    before, after = (
        load_checkpoint(run.checkpoint_path)["learners"]["backbone"] for run in (source, train_run(settings))
    )
    initial_network = build_trainer(settings).network
    for key, weights in after["network"].items():
        if key.partition(".")[0] in initial_network.head_names:
            assert 0 < (weights - initial_network.state_dict()[key]).abs().max() < 0.07
        else:
            assert weights.equal(before["network"][key])
    assert run_conspec("inspect", source.path, "--probe") == 0
    assert pd.read_csv(source.path / "probe.csv", index_col=0).shape == (3, 3)
    assert run_conspec("inspect", settings.directory.path, "--probe") == 1


def test_ranking_and_probe_figure_is_reproducible_from_its_directory():
    figure = {
        "title": "Objectives",
        "seeds": 2,
        "overrides": [*TINY, "credit=none", "updates=4", "keep_every=2"],
        "conditions": {"ppo": {}, "both": {"overrides": ["auxiliary=[reward,curl]"]}},
        "panels": [{"kind": "ranking"}, {"kind": "probe"}, {"kind": "curves"}],
    }
    assert run_figure_command(figure) == 0
    directory = Path("runs/figures/mine/laptop")
    assert sorted(pd.read_csv(directory / "ranking.csv")["condition"]) == ["both", "ppo"]
    image_bytes = (directory / "figure.png").read_bytes()
    assert run_conspec("figure", directory) == 0
    assert (directory / "figure.png").read_bytes() == image_bytes


def test_built_in_settings_types_match_the_objective_classes():
    objectives = load_objectives()
    assert {name: objectives[name].settings_type for name in BUILT_IN_SETTINGS_TYPES} == BUILT_IN_SETTINGS_TYPES
