"""Reward normalisation to the scale that the value clipping range and λ are tuned for."""

from typing import Any

import torch
from torch import Tensor

from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Metrics
from conspec_repro.returns import compute_gae


class RewardNormaliser:
    """Divides rewards by the largest absolute discounted return so far, so that values lie in [-1, 1]."""

    metric_names: tuple[str, ...] = ("reward_divisor",)
    holds_policy = False

    def __init__(self, discount: float) -> None:
        self.discount, self.max_return = discount, 0.0

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        zero_values = torch.zeros(len(rewards) + 1, len(episodes))
        returns = compute_gae(rewards, zero_values, episodes.lengths, episodes.terminated, self.discount, 1)
        self.max_return = max(self.max_return, returns.abs().max().item())
        divisor = self.max_return or 1.0
        return rewards / divisor - self._compute_bootstrap_excess(episodes), {"reward_divisor": divisor}

    def _compute_bootstrap_excess(self, episodes: Episodes) -> Tensor:
        """Return (T, B): at each truncated episode's last step, the discounted bootstrap value in excess of [-1, 1].

        The critic is never trained on final observations. If its value there drifts above 1, reaching the time limit
        has a higher return than succeeding, and the policy collapses.
        """
        excess, truncated = torch.zeros_like(episodes.rewards), (~episodes.terminated).nonzero()[:, 0]
        if "values" in episodes.recorded:
            values = episodes.recorded["values"][episodes.lengths[truncated], truncated]
            excess[episodes.lengths[truncated] - 1, truncated] = self.discount * (values - values.clamp(-1, 1))
        return excess

    def state_dict(self) -> dict[str, Any]:
        return {"largest": self.max_return}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.max_return = state["largest"]
