"""Objectives that fit action values, linear in φ, to one-step TD targets.

They are successor features and the three objectives of the value-improvement path (Dabney et al. 2021).
"""

import copy
import math

import torch
from torch import Tensor, nn

from conspec_repro.auxiliary.objective import Objective, TransitionBatch, convert_to_float
from conspec_repro.auxiliary.objective_settings import HeadsSettings, PastPoliciesSettings, SuccessorSettings
from conspec_repro.episodes import Episodes
from conspec_repro.networks.deduplication import encode_deduplicated
from conspec_repro.networks.linear import Linear
from conspec_repro.returns import compute_gae


class _ActionValueObjective[Settings: HeadsSettings](Objective[Settings]):
    def build_q_head(self) -> nn.Module:
        """Return a linear head from φ (..., width) to Q (..., A, heads)."""
        shape = self.context.action_count, self.settings.heads
        return nn.Sequential(Linear(self.width, math.prod(shape)), nn.Unflatten(-1, shape))

    def compute_td_loss(self, batch: TransitionBatch, values: Tensor, cumulants: Tensor, policies: Tensor) -> Tensor:
        """Mean of (Q(φ_t, a_t) - sg(C_t + γ E_π Q(φ_{t+1}, ·)))². `values` and `policies` are (T+1, B, A, heads)."""
        expected = (values.detach() * policies)[1:].sum(2)
        targets = batch.compute_n_step_returns(1, cumulants, expected, self.context.discount)
        return batch.compute_mean((batch.gather_actions(values[:-1]) - targets).square())


def compute_greedy_policies(values: Tensor) -> Tensor:
    """Return each head's greedy policy for `values` (..., A, heads), uniform over tied actions."""
    is_best = values == values.amax(-2, keepdim=True)
    return is_best / is_best.sum(-2, keepdim=True)


class SuccessorFeatures(_ActionValueObjective[SuccessorSettings], names=["successor_features"]):
    """ψ sums (1 - γ) f under the agent's policy, where f = tanh(W sg(φ)) is fixed and random. ψ·v fits the return."""

    def build(self) -> None:
        self.successors, self.link = self.build_q_head(), nn.Linear(self.settings.heads, 1, bias=False)
        self.projection = nn.Buffer(torch.randn(self.width, self.settings.heads) / self.width**0.5)

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        values, rewards = episodes.recorded["values"], episodes.rewards * self.context.reward_scale
        advantages = compute_gae(rewards, values, episodes.lengths, episodes.terminated, self.context.discount, 1)
        return {"returns": values + nn.functional.pad(advantages, (0, 0, 0, 1))}

    def forward(self, batch: TransitionBatch) -> Tensor:
        features = self.get_features(batch)
        successors = self.successors(features)
        policy = batch.representation.logits.detach().softmax(2)[..., None]
        cumulants = (1 - self.context.discount) * (features[:-1].detach() @ self.projection).tanh()
        link_errors = self.link(batch.gather_actions(successors[:-1]))[..., 0] - batch.get_recorded("returns")[:-1]
        td_loss = self.compute_td_loss(batch, successors, cumulants, policy)
        return td_loss + self.settings.link_weight * batch.compute_mean(link_errors.square())


class CumulantValues(_ActionValueObjective[HeadsSettings], names=["cumulant_values"]):
    """Q-learning of C = tanh(κ (f(o_{t+1}) - f(o_t))). f is a frozen random network, and κ scales to unit RMS."""

    def build(self) -> None:
        self.values = self.build_q_head()
        self.random = self.build_mlp(math.prod(self.context.observation_shape), self.settings.heads)
        self.random.requires_grad_(False)
        self.gain = nn.Buffer(torch.zeros(self.settings.heads))  # κ, set by the first batch in which f changes
        self.recorded_key = type(self).__name__

    def _compute_random_features(self, observations: Tensor) -> Tensor:
        return self.random(convert_to_float(observations, self.gain.device).flatten(1))

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        device = self.gain.device
        changes = encode_deduplicated(self._compute_random_features, episodes.observations, device).diff(dim=0)
        rms = changes[episodes.mask.to(device)].square().mean(0).sqrt()
        self.gain.copy_(torch.where((self.gain == 0) & (rms > 0), 1 / rms, self.gain))
        return {self.recorded_key: nn.functional.pad((self.gain * changes).tanh(), (0, 0, 0, 0, 0, 1)).cpu()}

    def forward(self, batch: TransitionBatch) -> Tensor:
        values = self.values(self.get_features(batch))
        cumulants = batch.get_recorded(self.recorded_key)[:-1]
        return self.compute_td_loss(batch, values, cumulants, compute_greedy_policies(values))


class CumulantPolicies(CumulantValues, names=["cumulant_policies"]):
    """Fits the cumulants' values on sg(φ), and trains φ on the task's values under their greedy policies."""

    def build(self) -> None:
        super().build()
        self.task_values = self.build_q_head()

    def forward(self, batch: TransitionBatch) -> Tensor:
        features = self.get_features(batch)
        values = self.values(features.detach())
        policies = compute_greedy_policies(values)
        cumulant_loss = self.compute_td_loss(batch, values, batch.get_recorded(self.recorded_key)[:-1], policies)
        task_loss = self.compute_td_loss(batch, self.task_values(features), batch.rewards[..., None], policies)
        return cumulant_loss + task_loss


class PastPolicies(_ActionValueObjective[PastPoliciesSettings], names=["past_policies"]):
    """Trains φ on the task's values under snapshots of the agent. The oldest is replaced every `interval` updates."""

    def build(self) -> None:
        self.values, self.updates = self.build_q_head(), nn.Buffer(torch.tensor(0))
        self.snapshots = nn.ModuleList(copy.deepcopy(self.context.network) for _ in range(self.settings.heads))
        self.snapshots.requires_grad_(False)

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        snapshot_count, remainder = divmod(int(self.updates), self.settings.interval)
        if not remainder:
            self.snapshots[snapshot_count % len(self.snapshots)].load_state_dict(self.context.network.state_dict())
        self.updates.add_(1)
        logits = torch.stack([snapshot.compute_representation(episodes).logits for snapshot in self.snapshots], 3)  # type: ignore[operator]
        return {"past_policies": logits.softmax(2).cpu()}

    def forward(self, batch: TransitionBatch) -> Tensor:
        values = self.values(self.get_features(batch))
        return self.compute_td_loss(batch, values, batch.rewards[..., None], batch.get_recorded("past_policies"))
