import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from conspec_envs.key_to_door.routes import compute_route_actions
from conspec_repro.backbones.decision_transformer.agent import compute_returns_to_go, sample_windows
from conspec_repro.errors import UserError
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.runner import train_run
from helpers import assert_same, compose_tiny_run, create_random_episodes, read_run_state, run_conspec


def compose_offline(*overrides):
    return compose_tiny_run("backbone=decision_transformer", "credit=none", *overrides)


def compute_reference_logits(network, returns, frames, actions, steps):
    """Compute the logits of one window, token by token."""
    tokens = []
    for value, frame, action, step in zip(returns, frames, actions, steps, strict=True):
        state = network.states(network.encoder(frame[None])[0])
        tokens += [
            tensor + network.steps(step) for tensor in (network.returns(value[None]), state, network.actions(action))
        ]
    tokens = network.norm(torch.stack(tokens))
    for block in network.blocks:
        results = []
        for position, token in enumerate(tokens):
            prefix = tokens[: position + 1]
            head_inputs = (
                tensor.chunk(block.heads, -1)
                for tensor in (block.queries(token), block.keys(prefix), block.values(prefix))
            )
            heads = [
                (keys @ query / len(query) ** 0.5).softmax(0) @ values
                for query, keys, values in zip(*head_inputs, strict=True)
            ]
            hidden = block.norms[0](token + block.output(torch.cat(heads)))
            results.append(block.norms[1](hidden + block.mlp(hidden)))
        tokens = torch.stack(results)
    return network.head(tokens[1::3])


def test_inference_and_training_match_reference_transformer():
    trainer = build_trainer(
        compose_offline(
            "backbone.heads=2", "backbone.blocks=2", "backbone.target_return=7", "env.apple_reward=1", "env.wait=9"
        )
    )
    agent, episodes = trainer.backbone, collect_episodes(trainer.envs, trainer.backbone.actor(16), 0)
    k = int(episodes.rewards[:20].sum(0).argmax())
    rewards, frames, actions = episodes.rewards[:, k], episodes.observations[:, k], episodes.actions[:, k]
    remaining_return = 0.3 * (7 - rewards.cumsum(0) + rewards)
    for t in (0, 3, 20):
        steps = torch.arange(max(t - 4, 0), t + 1)
        expected = compute_reference_logits(
            agent.network, remaining_return[steps], frames[steps], actions[steps], steps
        )
        assert_close(episodes.recorded["logits"][t, k], expected[-1])
        window = (
            tensor[None]
            for tensor in (remaining_return[steps], agent.network.encoder(frames[steps]), actions[steps], steps)
        )
        assert_close(agent.network(*window, last_only=False)[0], expected)


def test_returns_to_go_sum_the_remaining_rewards():
    assert compute_returns_to_go(torch.tensor([1, 0, 2, 3])).tolist() == [6, 5, 5, 3]


@given(st.integers(1, 9), st.integers(1, 6), st.booleans())
def test_windows_contain_consecutive_valid_steps(length, context, overhanging):
    steps, mask = sample_windows(np.full(4000, length), context, overhanging, np.random.default_rng(0))
    assert mask[:, 0].all()
    assert (steps.diff() == 1)[mask[:, 1:]].all()
    counts = steps[mask].bincount()
    assert len(counts) == length
    if overhanging:
        assert counts.min() > 0.75 * counts.max()
    else:
        assert (mask.sum(1) == min(length, context)).all()


def test_target_is_best_return_and_its_mean_bonus():
    agent, episodes = (
        build_trainer(compose_offline()).backbone,
        create_random_episodes(np.random.default_rng(0), [3, 3, 3], [0, 2]),
    )
    bonus = torch.tensor([[1.0, 9, 3], [0, 9, 1], [0, 9, 0]])
    agent.update(episodes, agent.scale_rewards(episodes.rewards) + bonus, hold_policy=True)
    assert (agent.best_return, agent.bonus_to_go.tolist()) == (10, [2.5, 0.5, 0])


def test_training_ignores_rollouts_and_env_steps_include_dataset():
    first, second = build_trainer(compose_offline()), build_trainer(compose_offline("backbone.target_return=-50"))
    rows = [[trainer.update() for _ in range(2)] for trainer in (first, second)]
    assert_same(first.backbone.network.state_dict(), second.backbone.network.state_dict())
    assert [row["env_steps"] for row in rows[0]] == [22 * (40 + 16), 22 * (40 + 32)]


def test_generated_datasets_match_their_definitions():
    def build_with_data(name):
        return build_trainer(
            compose_offline(f"backbone.data={name}", "backbone.episodes=999", "backbone.episodes_per_update=999")
        )

    random, successes, constrained = (
        build_with_data(name).dataset.sample_episodes() for name in ("random", "successes", "constrained")
    )
    assert (len(random), len(successes)) == (999, random.success.sum())
    assert successes.success.all()
    assert random.success.float().mean() == pytest.approx(0.162, abs=0.04)
    up, down, left, right = range(4)
    used_actions = [
        set(constrained.actions[steps].flatten().tolist()) for steps in (slice(10), slice(10, 12), slice(12, 22))
    ]
    assert used_actions == [{up}, {up, down, left, right}, {down, left}]
    assert compute_route_actions(2, 1)[11].tolist() == [True, True, True, False]  # the second key may lie up or down
    with pytest.raises(UserError, match=r"Increase backbone\.episodes"):
        build_trainer(compose_offline("backbone.data=successes", "env.keys=8")).update()


def test_expert_dataset_outperforms_random_dataset():
    expert = train_run(
        compose_tiny_run(
            "credit=none",
            "backbone.width=32",
            "encoder.width=32",
            "backbone.epochs=4",
            "backbone.lr=3e-3",
            "updates=80",
        )
    )
    assert expert.read_metrics()["success"][-5:].mean() > 0.9
    success_rates = []
    for data in (expert.path, "random"):
        overrides = ["backbone.episodes=160", "backbone.windows=32", "backbone.gradient_steps=30", "backbone.width=32"]
        trainer = build_trainer(compose_offline(f"backbone.data={data}", *overrides, "backbone.dropout=0"))
        success_rates.append(np.mean([trainer.update()["success"] for _ in range(12)][-4:]))
    assert success_rates[0] > 0.8 > 0.5 > success_rates[1]


def test_source_run_is_identified_by_settings_and_update_not_path():
    source_path = train_run(compose_tiny_run("credit=none", "updates=1")).path
    before = compose_offline(f"backbone.data={source_path}", "updates=2", "out=a")
    train_run(before.copy_with(updates=1))
    assert_same(read_run_state(train_run(before)), read_run_state(train_run(before.copy_with(out=Path("b")))))
    moved = source_path.rename("é, a")
    assert compose_offline(f"backbone.data='{moved}'").directory.path.name == before.directory.path.name
    moved.rename(source_path)
    train_run(compose_tiny_run("credit=none", "updates=2"))
    assert compose_offline(f"backbone.data={source_path}").directory.path.name != before.directory.path.name
    with pytest.raises(UserError, match="has changed"):
        build_trainer(before).update()
    assert (
        run_conspec("evaluate", before.directory.path, "episodes=2", "backbone.greedy=true") == 0
    )  # evaluation needs no dataset


def save_dataset(**changes):
    episodes = create_random_episodes(np.random.default_rng(0), [5, 2, 4], [1])
    names = "observations", "actions", "rewards"
    arrays = {name: getattr(episodes, name).numpy().swapaxes(0, 1) for name in names} | {"lengths": [5, 2, 4]}
    np.savez("my dáta.npz", **{name: array for name, array in (arrays | changes).items() if array is not None})
    return episodes, compose_offline("backbone.data=my dáta.npz")


def test_npz_dataset_ignores_padding_and_determines_run_name():
    episodes, settings = save_dataset()
    assert_same(dataclasses.asdict(build_trainer(settings).dataset.episodes), dataclasses.asdict(episodes))
    _, padded = save_dataset(actions=torch.where(episodes.mask, episodes.actions, -1).T.double().numpy())
    assert build_trainer(padded).dataset.episodes.actions.equal(episodes.actions)
    assert padded.directory != settings.directory
    assert build_trainer(padded).update()["env_steps"] == 11 + 16 * 22


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": None}, "rewards is missing"),
        ({"length": [1]}, "Did you mean lengths?"),
        ({"observations": np.zeros((3, 5, 5, 5, 3))}, "must be uint8"),
        ({"observations": np.zeros((3, 5, 3, 5, 5), np.uint8)}, r"must be \(3, 5, 5, 5, 3\)"),
        ({"actions": np.full((3, 5), 4)}, "integers below 4"),
        ({"rewards": np.full((3, 5), np.nan)}, "finite"),
        ({"lengths": [5, 0, 1]}, "from 1 to 5"),
        ({"rewards": np.array([{}])}, "Cannot read"),
    ],
)
def test_invalid_npz_file_is_rejected_with_its_cause(changes, message):
    with pytest.raises(UserError, match=message):
        build_trainer(save_dataset(**changes)[1]).update()
