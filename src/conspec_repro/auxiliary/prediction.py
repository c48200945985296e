"""Objectives that predict a transition's observation, next state, reward or action."""

import math

import torch
from torch import Tensor

from conspec_repro.auxiliary.objective import (
    Objective,
    TransitionBatch,
    compute_cross_entropy,
    convert_to_float,
)
from conspec_repro.auxiliary.objective_settings import InverseSettings, ObjectiveSettings

MAX_DECODED_VALUES = 200_000  # per gradient step; a larger batch is subsampled


class InputReconstruction(Objective[ObjectiveSettings], names=["input_reconstruction"]):
    """(D(φ_t) - o_t)²"""

    frame_count = 1

    def build(self) -> None:
        self.observation_size = math.prod(self.context.observation_shape)
        self.decoder = self.build_mlp(self.frame_count * self.width, self.observation_size)

    def forward(self, batch: TransitionBatch) -> Tensor:
        times, episodes = batch.sample_indices(max(MAX_DECODED_VALUES // self.observation_size, 16), self.context.rng)
        indices = [(times + offset, episodes) for offset in range(self.frame_count)]
        decoded = self.decoder(torch.cat([self.get_features(batch)[index] for index in indices], 1))
        first, *later = (convert_to_float(batch.episodes.observations[index], decoded.device) for index in indices)
        return (decoded - (later[0] - first if later else first).flatten(1)).square().mean()


class DeltaReconstruction(InputReconstruction, names=["delta_reconstruction"]):
    """(D(φ_t, φ_{t+1}) - (o_{t+1} - o_t))²"""

    frame_count = 2


class NextState(Objective[ObjectiveSettings], names=["next_state"]):
    """(F(φ_t, a_t) - sg(φ_{t+1}))²"""

    def build(self) -> None:
        self.model = self.build_mlp(self.width + self.context.action_width, self.width)

    def compute_target(self, features: Tensor) -> Tensor:
        return features[1:]

    def forward(self, batch: TransitionBatch) -> Tensor:
        predictions = self.model(self.concatenate_actions(batch))
        return batch.compute_mean((predictions - self.compute_target(self.get_features(batch).detach())).square())


class NextStateDelta(NextState, names=["next_state_delta"]):
    """(F(φ_t, a_t) - sg(φ_{t+1} - φ_t))²"""

    def compute_target(self, features: Tensor) -> Tensor:
        return features.diff(dim=0)


class Reward(Objective[ObjectiveSettings], names=["reward"]):
    """(R(φ_t) - r_t)²"""

    uses_action = False

    def build(self) -> None:
        self.model = self.build_mlp(self.width + self.uses_action * self.context.action_width, 1)

    def forward(self, batch: TransitionBatch) -> Tensor:
        inputs = self.concatenate_actions(batch) if self.uses_action else self.get_features(batch)[:-1]
        return batch.compute_mean((self.model(inputs)[..., 0] - batch.rewards).square())


class RewardWithAction(Reward, names=["reward_with_action"]):
    """(R(φ_t, a_t) - r_t)²"""

    uses_action = True


class DeepMDP(Objective[ObjectiveSettings], names=["deep_mdp"]):
    """½ (F(φ_t, a_t) - sg(φ_{t+1}))² + (R(φ_t, a_t) - r_t)², the deterministic form."""

    def build(self) -> None:
        self.transition = NextState(self.settings, self.context)
        self.reward = RewardWithAction(self.settings, self.context)

    def forward(self, batch: TransitionBatch) -> Tensor:
        return 0.5 * self.transition(batch) + self.reward(batch)


class InverseDynamics(Objective[InverseSettings], names=["inverse_dynamics", "multi_step_inverse"]):
    """-log P(a_t | φ_t, φ_{t+k}, k), with k uniform from 1 to the horizon, but within the episode."""

    def build(self) -> None:
        self.model = self.build_mlp(2 * self.width + self.settings.horizon, self.context.action_count)

    def forward(self, batch: TransitionBatch) -> Tensor:
        features, horizon = self.get_features(batch), self.settings.horizon
        times, batch_size = torch.arange(len(batch.actions))[:, None], len(batch.episodes)
        max_offsets = (batch.episodes.lengths - times).clamp(1, horizon)
        offsets = torch.from_numpy(self.context.rng.integers(max_offsets.numpy()))
        rows = ((times + 1 + offsets) * batch_size + torch.arange(batch_size)).flatten().to(features.device)
        later = features.flatten(0, 1).index_select(0, rows).view_as(features[:-1])
        inputs = torch.cat([features[:-1], later, torch.eye(horizon)[offsets].to(features.device)], 2)
        return batch.compute_mean(compute_cross_entropy(self.model(inputs), batch.actions))
