import copy
import dataclasses

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import oracles
from conspec_repro.credit.conspec.memory import EpisodeBuffer
from conspec_repro.credit.conspec.module import ConSpecShaper
from conspec_repro.credit.conspec.success import find_successes, select_episodes_to_store
from conspec_repro.errors import UserError
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from helpers import compose_tiny_run, create_context, create_random_episodes


def build_shaper(*overrides):
    settings = compose_tiny_run(*overrides)
    return ConSpecShaper(settings.credit, create_context(settings), discount=0.9)


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["credit=conspec_eq3"],
        ["credit=conspec_released", "credit.store_every=1"],
        ["credit.top_k=5", "credit.beta=0.5", "credit.damp_plateaus=false"],
        ["credit.sample_size=2"],
        ["credit.pay_once=true"],
    ],
    ids=" ".join,
)
def test_loss_gradients_and_bonus_match_oracle(overrides, monkeypatch):
    conspec = build_shaper(*overrides, "credit.buffer_size=3", "credit.freeze_after=99")
    settings, rng = conspec.settings, np.random.default_rng(0)
    for batch_index in range(4):
        episodes = create_random_episodes(rng, [9, 4, 12, 7, 1], (0, 1), [True, False, True, False, True], palette=40)
        if batch_index == 2:
            conspec.episode_buffer.freeze(1)  # from here on, the prototypes' buffers differ
        if batch_index < 3:
            conspec.shape(episodes, episodes.rewards)
    sampled, sample_buffers = [], conspec.episode_buffer.sample_buffers
    monkeypatch.setattr(
        conspec.episode_buffer,
        "sample_buffers",
        lambda *arguments: sampled.extend(sample_buffers(*arguments)) or sampled,
    )
    reference = copy.deepcopy(conspec.prototypes).double()
    reference.zero_grad()

    shaped, metrics = conspec.shape(episodes, episodes.rewards)

    assert sampled[0] != sampled[1]
    stored = {
        key: oracles.compute_scores(reference, conspec.episode_buffer.get_observations(key), settings)
        for key in conspec.episode_buffer.stored_ids
    }
    loss = oracles.compute_equation_1(stored, sampled, settings)
    (settings.beta * loss).backward()
    weight = settings.alpha * (settings.prototypes if settings.orthogonality == "whole" else 1)
    assert metrics["contrast_loss"] + weight * metrics["orthogonality_loss"] == pytest.approx(loss.item(), rel=1e-5)
    for parameter, reference_parameter in zip(conspec.prototypes.parameters(), reference.parameters(), strict=True):
        assert_close(
            parameter.grad.double(),
            reference_parameter.grad,
            rtol=0,
            atol=2e-4 * reference_parameter.grad.abs().max().item(),
        )

    expected = torch.zeros_like(shaped)
    for k, length in enumerate(episodes.lengths.tolist()):
        scores = [
            row.detach() for row in oracles.compute_scores(reference, episodes.observations[:length, k], settings)
        ]
        scores = scores[1:2] if settings.paying == "frozen" else scores
        if settings.pay_once:
            bonus = oracles.compute_equation_2_running_max(scores, settings.score_floor)
        elif settings.equation == 2:
            bonus = oracles.compute_equation_2(scores, settings.score_floor, 3, settings.damp_plateaus)
        else:
            bonus = oracles.compute_equation_3(scores, settings.score_floor, 0.9, episodes.terminated[k])
        expected[:length, k] = settings.lam * torch.tensor(bonus)
    assert expected.any()
    assert_close(shaped - episodes.rewards, expected)


def test_equation_3_discounted_sum_is_independent_of_actions():
    trainer = build_trainer(compose_tiny_run("credit=conspec_eq3"))
    for _ in range(8):
        trainer.update()
    episodes = collect_episodes(trainer.envs, trainer.backbone.actor(16), seed=0)
    bonus, _ = trainer.shapers["credit"].shape(episodes, torch.zeros_like(episodes.rewards))
    assert len(bonus.unique(dim=1).T) == 16  # different actions give different per-step bonuses
    assert (0.99 ** torch.arange(len(bonus)) @ bonus).abs().max() < 1e-5


def test_shaper_is_inactive_until_success_buffer_is_full():
    conspec, rng = build_shaper("credit.buffer_size=3"), np.random.default_rng(0)
    before = conspec.prototypes.vectors.clone()
    for is_full in (False, False, True):
        episodes = create_random_episodes(rng, [6] * 4, rewarded=[0])
        shaped, metrics = conspec.shape(episodes, episodes.rewards)
        assert metrics["success_buffer_full"] == is_full
        assert conspec.holds_policy != is_full
        assert torch.equal(shaped, episodes.rewards) != is_full
        assert torch.equal(conspec.prototypes.vectors, before) != is_full


def test_without_failures_losses_are_finite_and_nothing_freezes():
    conspec, rng = build_shaper("credit.threshold=0"), np.random.default_rng(0)
    for _ in range(10):
        episodes = create_random_episodes(rng, [5, 5], rewarded=[0, 1])
        _, metrics = conspec.shape(episodes, episodes.rewards)
    assert np.isfinite(list(metrics.values())).all()
    assert metrics["separation"] > 0
    assert not conspec.frozen.any()


def test_prototype_detects_success_frame_and_freezes_on_schedule():
    conspec = build_shaper(
        "credit.buffer_size=8", "credit.score_floor=0.6", "credit.freeze_after=25", "credit.prototypes=1"
    )
    rng, key = np.random.default_rng(0), torch.full((5, 5, 3), 255, dtype=torch.uint8)
    separations = []
    while not conspec.frozen.any() and len(separations) < 200:
        episodes = create_random_episodes(rng, [10] * 8, rewarded=[0, 1])
        episodes.observations[[2, 6], [0, 1]] = key
        shaped, metrics = conspec.shape(episodes, torch.zeros(10, 8))
        separations.append(metrics.get("separation", 0))
    assert conspec.frozen.all()
    assert min(separations[-25:]) > 0.6 >= separations[-26]
    assert shaped.nonzero().tolist() == [[2, 0], [6, 1]]


def test_buffers_are_fifo_and_frozen_buffers_keep_their_episodes():
    memory = EpisodeBuffer(prototypes=2, buffer_size=2)
    batch = [torch.zeros(3)] * 4
    memory.add(batch, [0, 1], [2, 3])
    memory.freeze(0)
    memory.add(batch, [0], [1, 2, 3])
    memory.freeze(0)
    assert memory.sample_buffers(None, None) == [((0, 1), (2, 3)), ((1, 4), (6, 7))]
    assert memory.stored_ids == [0, 1, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("value_count", [3, 10_000])
def test_buffer_keeps_observations_through_compaction_and_reload_in_bounded_memory(value_count):
    memory, episodes = EpisodeBuffer(prototypes=2, buffer_size=3), []
    for update in range(200):
        batch = [torch.randint(value_count, (length, 2)).float() for length in torch.randint(1, 9, (4,)).tolist()]
        episodes += batch
        batch_ids = memory.add(batch, [0], [1, 2])
        if update == 20:
            memory.freeze(0)
        episode_ids = [*batch_ids, *memory.stored_ids]
        observations, index, _ = memory.gather_episodes(episode_ids)
        assert observations[index].equal(torch.cat([episodes[key] for key in episode_ids]))
        assert len(observations) == len(observations.unique(dim=0))
    assert memory._observations.capacity < 200
    reloaded = EpisodeBuffer(prototypes=2, buffer_size=3)
    reloaded.load_state_dict(memory.state_dict())
    assert_close(reloaded.gather_episodes(memory.stored_ids), memory.gather_episodes(memory.stored_ids))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], [1, 1, 1, 0]),
        (["credit.ordinary_reward=1"], [0, 1, 1, 0]),
        (["credit.success=top", "credit.top_episodes=2"], [1, 0, 1, 0]),
        (["credit.success=goal"], [0, 0, 0, 1]),
    ],
)
def test_find_successes_applies_each_rule(overrides, expected):
    episodes = dataclasses.replace(
        create_random_episodes(np.random.default_rng(0), [3] * 4),
        rewards=torch.tensor([[1.0, 2, 0, 0], [1, 0, 9, 0], [1, 0, 0, 0]]),
        success=torch.tensor([False, False, False, True]),
    )
    assert find_successes(episodes, compose_tiny_run(*overrides).credit).tolist() == expected


def test_top_rule_excludes_ties_and_goal_rule_requires_flag():
    episodes = create_random_episodes(np.random.default_rng(0), [3] * 4)
    assert not find_successes(episodes, compose_tiny_run("credit.success=top").credit).any()
    with pytest.raises(UserError, match="is_success"):
        find_successes(episodes, compose_tiny_run("credit.success=goal").credit)


@pytest.mark.parametrize(
    ("credit", "expected"), [("conspec_eq2", ([0, 1], [3, 4, 6])), ("conspec_released", ([0, 2], [3, 6]))]
)
def test_storage_selection_follows_settings(credit, expected):
    is_success = np.array([1, 1, 1, 0, 0, 1, 0], bool)
    assert select_episodes_to_store(is_success, compose_tiny_run(f"credit={credit}").credit, None) == expected


@pytest.mark.parametrize("credit", ["conspec_eq2", "conspec_released"])
def test_scores_from_kernels_match_forward_pass(credit, monkeypatch):
    monkeypatch.setattr("conspec_repro.credit.conspec.prototypes.prefers_cpu_kernels", lambda _: True)
    prototypes = build_shaper(f"credit={credit}").prototypes
    frames = torch.randint(256, (1500, 5, 5, 3), dtype=torch.uint8)
    scores = prototypes.score(frames)
    assert_close(scores, prototypes.double()(frames).float(), rtol=0, atol=1e-4)
