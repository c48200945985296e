"""Synthetic Returns (Raposo et al. 2021): a state's bonus is its contribution to predicting later rewards."""

import torch
from torch import Tensor, nn

from conspec_repro.credit.synthetic_returns.settings import SyntheticReturnsSettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import BuildContext, Metrics
from conspec_repro.networks.deduplication import deduplicate_rows
from conspec_repro.networks.linear import Linear
from conspec_repro.networks.optimiser import Adam, NetworkCheckpointMixin


def compute_gates(logits: Tensor, mask: Tensor, kind: str) -> Tensor:
    """Return the gates g (T, B) from `logits` (T, B). `kind="softmax"` normalises over an episode's valid steps."""
    return logits.sigmoid() if kind == "sigmoid" else logits.masked_fill(~mask, -torch.inf).softmax(0)


def compute_prediction_loss(
    contributions: Tensor, gates: Tensor, biases: Tensor, rewards: Tensor, mask: Tensor, two_stage: bool
) -> Tensor:
    """Return Σ ½ (g_t Σ_{k<t} c_k + b_t - r_t)² over the valid steps. All tensors are (T, B).

    With `two_stage`, b alone is regressed on the reward, and the gated sum on the residual.
    """
    gated = gates * nn.functional.pad(contributions[:-1].cumsum(0), (0, 0, 1, 0))
    if two_stage:
        squared_errors = (biases - rewards).square() + (gated + biases.detach() - rewards).square()
    else:
        squared_errors = (gated + biases - rewards).square()
    return 0.5 * (squared_errors * mask).sum()


class StateAssociation(nn.Module):
    """A separate encoder, and the MLPs for the contribution c, the gate g and the bias b."""

    def __init__(self, context: BuildContext, settings: SyntheticReturnsSettings) -> None:
        super().__init__()
        width, self.settings = settings.width, settings
        self.encoder = context.make_encoder()
        self.contribution, self.gate, self.bias = (
            nn.Sequential(
                Linear(context.encoder_width, width), nn.ReLU(), Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
            )
            for _ in range(3)
        )
        # With random initial c, the episode sum has so large an error that the gate saturates at 0 and c never trains.
        for mlp in (self.contribution, self.bias):
            for parameter in mlp[-1].parameters():
                nn.init.zeros_(parameter)
        nn.init.constant_(self.gate.get_parameter("4.bias"), settings.gate_start)

    def forward(self, observations: Tensor) -> Tensor:
        """Map a batch's unique `observations` (N, ...) to (N, 3): c, the gate's logit, and b."""
        states = self.encoder(observations)
        if self.settings.standardise_states:
            variance, mean = torch.var_mean(states, 0, correction=0)
            states = (states - mean) * (variance + 1e-3).rsqrt()
        contribution_inputs = states.detach() if self.settings.detach_past else states
        return torch.cat([self.contribution(contribution_inputs), self.gate(states), self.bias(states)], 1)


class SyntheticReturns(NetworkCheckpointMixin):
    metric_names: tuple[str, ...] = ("synthetic_return", "prediction_loss")
    holds_policy = False

    def __init__(self, settings: SyntheticReturnsSettings, context: BuildContext) -> None:
        self.settings, self.device = settings, context.device
        self.network = StateAssociation(context, settings).to(self.device)
        self.optimiser = Adam(self.network.parameters(), settings.lr, eps=settings.adam_eps)

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        """Take one gradient step, and return α c(s_t) + β r_t (T, B), with c evaluated before that step."""
        settings, mask = self.settings, episodes.mask.to(self.device)
        unique_observations, index = deduplicate_rows(episodes.observations[:-1][episodes.mask])
        rows = index.new_zeros(mask.shape).masked_scatter_(episodes.mask, index).flatten()
        outputs = self.network(unique_observations.to(self.device)).index_select(0, rows.to(self.device))
        contributions, gate_logits, biases = outputs.T.reshape(3, *mask.shape)
        gates = compute_gates(gate_logits, mask, settings.gate)
        loss = compute_prediction_loss(contributions, gates, biases, rewards.to(self.device), mask, settings.two_stage)
        self.optimiser.zero_grad()
        (settings.loss_weight * loss).backward()
        self.optimiser.step()
        bonus = settings.alpha * (contributions.detach() * mask).cpu()
        metrics = {"synthetic_return": bonus.sum(0).mean().item(), "prediction_loss": loss.item() / len(episodes)}
        return bonus + settings.beta * rewards, metrics
