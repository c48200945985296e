"""Episode collection and the training loop."""

from pathlib import Path

import numpy as np
import pytest
import torch

from conspec_repro.config.compose import compose_run
from conspec_repro.config.options import list_options
from conspec_repro.errors import UserError
from conspec_repro.runs.solved import find_solved_update
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import save_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.evaluation import load_trainer
from helpers import assert_same, compose_tiny_run, create_countdown_envs


def test_variable_length_episodes_keep_final_observation_and_zero_padding():
    episodes = collect_episodes(
        create_countdown_envs(), lambda frames, _: (np.ones(3, int), {"step": frames[:, 0, 0, 0]}), seed=0
    )
    expected = [[1, 2, 0, 0, 0], [1, 2, 3, 4, 5], [1, 2, 3, 0, 0]]
    assert episodes.observations[..., 0, 0, 0].T.tolist() == expected
    assert episodes.recorded["step"].T.tolist() == expected
    assert episodes.returns.tolist() == episodes.lengths.tolist() == [1, 4, 2]
    assert episodes.terminated.tolist() == episodes.success.tolist() == [True, True, False]


def test_actor_receives_previous_reward():
    episodes = collect_episodes(
        create_countdown_envs(), lambda _, rewards: (np.ones(3, int), {"rewards": rewards}), seed=0
    )
    assert episodes.recorded["rewards"][:, 1].tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    "override", [f"{group}={name}" for group in ("backbone", "credit") for name in list_options(group)]
)
def test_component_trains_on_variable_length_episodes(override):
    trainer = build_trainer(compose_tiny_run(override))
    trainer.envs, trainer.dataset = create_countdown_envs(), None
    metrics = [trainer.update() for _ in range(3)][-1]
    assert (metrics["env_steps"], metrics["policy_held"]) == (21, 0)
    assert metrics["return"] == pytest.approx(7 / 3)


@pytest.mark.parametrize("skip", [True, False])
def test_skip_silent_batches_skips_policy_update_on_zero_reward(skip):
    trainer = build_trainer(
        compose_tiny_run("credit=none", "env.keys=8", "batch_size=2", f"skip_silent_batches={skip}")
    )
    initial_weight = trainer.backbone.network.head.weight.clone()
    assert trainer.update()["return"] == 0
    assert torch.equal(trainer.backbone.network.head.weight, initial_weight) == skip


def test_batch_size_one_trains():
    trainer = build_trainer(compose_tiny_run("batch_size=1"))
    rows = [trainer.update() for _ in range(40)]
    assert not rows[-1]["policy_held"]


def test_nan_metric_raises_error_with_its_name():
    trainer = build_trainer(compose_tiny_run("credit=none", "skip_silent_batches=false"))
    trainer.backbone.network.head.bias.data[-1] = torch.nan
    with pytest.raises(UserError, match=r"update 1: .*value_loss"):
        trainer.update()


def test_random_streams_differ_within_and_across_seeds():
    states = [
        rng.bit_generator.state["state"]["inc"]
        for seed in (0, 1)
        for rng in build_trainer(compose_tiny_run(f"seed={seed}")).rngs.values()
    ]
    assert len(set(states)) == len(states)


def test_initial_agent_is_independent_of_credit_method():
    baseline, shaped = (build_trainer(compose_tiny_run(f"credit={credit}")) for credit in ("none", "conspec_released"))
    assert_same(baseline.backbone.state_dict(), shaped.backbone.state_dict())


@pytest.mark.parametrize("credit", list_options("credit"))
@pytest.mark.parametrize("backbone", list_options("backbone"))
def test_backbone_and_credit_method_resume_exactly(backbone, credit):
    overrides = [] if credit == "none" else ["credit.threshold=0", "credit.sample_size=1"]
    if credit == "conspec_early":  # imitation is then active on some updates only
        overrides += ["batch_size=4", "credit.imitation.patience=1"]
        overrides += ["credit.imitation=null"] * (backbone == "decision_transformer")
    settings = compose_tiny_run(f"backbone={backbone}", f"credit={credit}", *overrides)
    uninterrupted = build_trainer(settings)
    for _ in range(8):
        uninterrupted.update()
    save_checkpoint(Path("saved.pt"), uninterrupted.state_dict())
    restored = load_trainer(settings, Path("saved.pt"))
    rows = [uninterrupted.update() for _ in range(5)]
    assert [restored.update() for _ in range(5)] == rows
    assert set(uninterrupted.metric_names) <= {name for row in rows for name in row}  # every component was trained
    assert_same(restored.state_dict(), uninterrupted.state_dict())


def is_solved_within(overrides, update_count):
    trainer, success = build_trainer(compose_run([*overrides, "device=cpu", "seed=1000"])), []
    while len(success) < update_count and np.isinf(find_solved_update(success)):
        success.append(trainer.update()["success"])
    return np.isfinite(find_solved_update(success))


def test_ppo_solves_one_key_without_delay():
    assert is_solved_within(["credit=none", "env.keys=1", "env.wait=1"], 120)


def test_conspec_solves_delayed_task_that_ppo_does_not():
    low_discount = ["env.keys=1", "env.wait=20", "backbone.discount=0.7"]
    assert is_solved_within([*low_discount, "credit=conspec_eq2"], 150)
    assert not is_solved_within([*low_discount, "credit=none"], 150)
