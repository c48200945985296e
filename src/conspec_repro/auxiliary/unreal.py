"""UNREAL's three tasks (Jaderberg et al. 2017), trained on the current batch instead of a replay buffer."""

from typing import Any

import torch
from torch import Tensor, nn

from conspec_repro.auxiliary.objective import (
    Objective,
    TransitionBatch,
    compute_cross_entropy,
    convert_to_float,
)
from conspec_repro.auxiliary.objective_settings import PixelControlSettings, SkewedRewardSettings, ValueReplaySettings
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.networks.linear import Linear


class PixelControl(Objective[PixelControlSettings], names=["pixel_control"]):
    """Duelling Q-learning of how much each cell of the frame will change."""

    def build(self) -> None:
        cell_count = self.compute_changes(torch.zeros(2, 1, *self.context.observation_shape)).shape[2]
        self.head = Linear(self.width, (1 + self.context.action_count) * cell_count)

    def compute_changes(self, observations: Tensor) -> Tensor:
        """Return each cell's mean of |o_{t+1} - o_t|: (T, B, cells). A vector's cells are its elements."""
        before, after = observations[:-1], observations[1:]
        change = convert_to_float(torch.maximum(before, after) - torch.minimum(before, after), "cpu")
        if change.dim() == 3:
            return change
        rows, columns = (min(side, self.settings.cells) for side in change.shape[2:4])
        grey = change @ change.new_full(change.shape[-1:], 1 / change.shape[-1])
        return nn.functional.adaptive_avg_pool2d(grey, (rows, columns)).flatten(2)

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        return {"pixel_changes": nn.functional.pad(self.compute_changes(episodes.observations), (0, 0, 0, 0, 0, 1))}

    def forward(self, batch: TransitionBatch) -> Tensor:
        outputs = self.head(self.get_features(batch)).unflatten(2, (1 + self.context.action_count, -1))
        advantages = outputs[:, :, 1:]
        baseline = outputs[:, :, 0] - advantages.mean(2)
        next_values = baseline[1:].detach() + advantages[1:].detach().amax(2)
        changes = batch.get_recorded("pixel_changes")[:-1]
        targets = batch.compute_n_step_returns(self.settings.span, changes, next_values, self.settings.discount)
        errors = baseline[:-1] + batch.gather_actions(advantages[:-1]) - targets
        return 0.5 * batch.compute_mean(errors.square()) * changes.shape[2]


class SkewedReward(Objective[SkewedRewardSettings], names=["skewed_reward"]):
    """Classifies the sign of r_t from the last `frames` φ. Zero and non-zero rewards have equal total weight."""

    def build(self) -> None:
        self.classifier = Linear(self.settings.frames * self.width, 3)

    def forward(self, batch: TransitionBatch) -> Tensor:
        frame_count, length = self.settings.frames, len(batch.actions)
        padded = nn.functional.pad(self.get_features(batch), (0, 0, 0, 0, frame_count - 1, 0))
        recent = torch.cat([padded[start : start + length] for start in range(frame_count)], 2)
        losses = compute_cross_entropy(self.classifier(recent), batch.rewards.sign().long() + 1)
        class_masks = torch.stack([batch.rewards == 0, batch.rewards != 0]) & batch.mask
        class_sizes = class_masks.sum((1, 2))
        return ((losses * class_masks).sum((1, 2)) / class_sizes.clamp(min=1)).sum() / class_sizes.count_nonzero()


class ValueReplay(Objective[ValueReplaySettings], names=["value_replay"]):
    """½ (G_t - V_t)² for the backbone's critic, on short sequences from recent batches, each from a zero state."""

    def build(self) -> None:
        self.sequences: dict[str, Tensor] = {}  # each (N, span + 1, ...) or (N,), oldest first

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        span, lengths = self.settings.span, episodes.lengths
        starts = torch.from_numpy(self.context.rng.integers((lengths - span).clamp(min=0).numpy() + 1))
        series = {"observations": episodes.observations, "rewards": shaped_rewards}
        series |= {name: episodes.recorded[name] for name in self.context.network.recorded_inputs}
        times, columns = starts[:, None] + torch.arange(span + 1), torch.arange(len(episodes))[:, None]
        new_sequences = {name: values[times.clamp(max=len(values) - 1), columns] for name, values in series.items()}
        new_sequences["lengths"] = lengths.clamp(max=span)
        new_sequences["terminated"] = episodes.terminated & (starts + span >= lengths)
        self.sequences = {
            name: torch.cat([self.sequences.get(name, values[:0]), values])[-self.settings.capacity :]
            for name, values in new_sequences.items()
        }
        return {}

    def forward(self, batch: TransitionBatch) -> Tensor:
        span = self.settings.span
        indices = self.context.rng.permutation(len(self.sequences["lengths"]))[: self.settings.sample_size]
        sample = {name: values[indices] for name, values in self.sequences.items()}
        lengths, terminated = sample.pop("lengths"), sample.pop("terminated")
        sample = {name: values.transpose(0, 1).contiguous() for name, values in sample.items()}
        observations = sample.pop("observations")
        rewards = sample.pop("rewards")[:-1] * compute_step_mask(lengths, span)
        actions = torch.zeros_like(rewards).long()
        episodes = Episodes(observations, actions, rewards, lengths, terminated, recorded=sample)
        representation = self.context.network.compute_representation(episodes)
        replayed = TransitionBatch.from_episodes(episodes, representation, reward_scale=1)
        values = representation.values[..., None]
        targets = replayed.compute_n_step_returns(span, replayed.rewards[..., None], values[1:], self.context.discount)
        return 0.5 * replayed.compute_mean((values[:-1] - targets).square())

    def get_extra_state(self) -> Any:
        return self.sequences

    def set_extra_state(self, state: Any) -> None:
        self.sequences = state
