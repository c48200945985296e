"""The batch of episodes that components exchange."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Episodes:
    """A batch of B complete episodes: time-major, on the CPU, and zero-padded to the maximum length T.

    At step t the agent observes `observations[t]`, takes `actions[t]` and receives `rewards[t]`.

    Attributes:
        observations: (T+1, B, ...). The final observation of episode b is at index `lengths[b]`.
        actions: (T, B), int64, for `Discrete`. (T, B, D), int64, for `MultiDiscrete` and `MultiBinary`.
            (T, B, D), float32, for `Box`: the agent's samples, before they are scaled and clipped to the bounds.
        rewards: (T, B), float32. The environment's rewards, before scaling and shaping.
        lengths: (B,), int64. The number of steps in each episode.
        terminated: (B,), bool. False if the episode was truncated, so that its return must be bootstrapped.
        success: (B,), bool. None if the environment does not report `info["is_success"]`.
        recorded: The actor's additional outputs by name, such as values, each (T+1, B, ...).
        scores: (T, B). The raw rewards, `info["score"]`, if `rewards` may be clipped or delayed. Otherwise None.
    """

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    lengths: Tensor
    terminated: Tensor
    success: Tensor | None = None
    recorded: dict[str, Tensor] = field(default_factory=dict)
    scores: Tensor | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def mask(self) -> Tensor:
        """(T, B), bool: True on valid steps, False on padding."""
        return compute_step_mask(self.lengths, len(self.actions))

    @property
    def unclipped_rewards(self) -> Tensor:
        """(T, B): `scores` if present, otherwise `rewards`."""
        return self.rewards if self.scores is None else self.scores

    @property
    def returns(self) -> Tensor:
        """(B,): the undiscounted sum of `unclipped_rewards`."""
        return self.unclipped_rewards.sum(0)

    def split_observations(self) -> list[Tensor]:
        """Return each episode's observations (length, ...), without padding or the final observation."""
        return [self.observations[:length, index] for index, length in enumerate(self.lengths.tolist())]

    def select(self, indices: Tensor) -> "Episodes":
        """Return the episodes at `indices` (N,), padded to their maximum length."""
        step_count = int(self.lengths[indices].max())
        return Episodes(
            observations=self.observations[: step_count + 1].index_select(1, indices),
            actions=self.actions[:step_count].index_select(1, indices),
            rewards=self.rewards[:step_count].index_select(1, indices),
            lengths=self.lengths[indices],
            terminated=self.terminated[indices],
            success=None if self.success is None else self.success[indices],
            scores=None if self.scores is None else self.scores[:step_count].index_select(1, indices),
            recorded={
                name: tensor[: step_count + 1].index_select(1, indices) for name, tensor in self.recorded.items()
            },
        )

    @classmethod
    def concatenate(cls, batches: Sequence["Episodes"]) -> "Episodes":
        """Concatenate `batches` along the batch dimension. The result's `recorded` is empty."""

        def pad_field(name: str) -> Tensor:
            return pad_sequence([episode for batch in batches for episode in getattr(batch, name).unbind(1)])

        flags = [batch.success for batch in batches if batch.success is not None]
        return cls(
            observations=pad_field("observations"),
            actions=pad_field("actions"),
            rewards=pad_field("rewards"),
            lengths=torch.cat([batch.lengths for batch in batches]),
            terminated=torch.cat([batch.terminated for batch in batches]),
            success=torch.cat(flags) if len(flags) == len(batches) else None,
            scores=None if batches[0].scores is None else pad_field("scores"),
        )


def compute_step_mask(lengths: Tensor, step_count: int) -> Tensor:
    """Return a boolean mask (step_count, B) that is True where t < `lengths[b]`."""
    return torch.arange(step_count, device=lengths.device)[:, None] < lengths
