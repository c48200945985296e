"""The base class of the auxiliary objectives, and their common functions."""

import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from conspec_repro.auxiliary.objective_settings import ObjectiveSettings
from conspec_repro.auxiliary.registry import REGISTRY
from conspec_repro.episodes import Episodes, compute_step_mask
from conspec_repro.interfaces import AgentNetwork, Representation, get_action_count
from conspec_repro.networks.distributions import create_distribution
from conspec_repro.networks.linear import Linear


@dataclass(frozen=True)
class ObjectiveContext:
    """The properties of the backbone and the environment that an objective is built from."""

    network: AgentNetwork
    discount: float
    reward_scale: float
    observation_shape: tuple[int, ...]
    action_space: Space
    head_width: int
    rng: np.random.Generator

    @property
    def action_count(self) -> int:
        """The number of `Discrete` actions. With any other `action_space`, reading it rejects the run."""
        return get_action_count(self.action_space)

    @property
    def action_width(self) -> int:
        """The size of an action in `Objective.concatenate_actions`."""
        return spaces.flatdim(self.action_space)


@dataclass(frozen=True)
class TransitionBatch:
    """Episodes and their representation, on the network's device. Step t is the transition from φ_t to φ_{t+1}."""

    episodes: Episodes  # on the CPU
    representation: Representation
    actions: Tensor  # (T, B, ...)
    rewards: Tensor  # (T, B): the environment's rewards, scaled but not shaped
    mask: Tensor  # (T, B): valid steps
    bootstrap_mask: Tensor  # (T, B): valid steps that do not terminate the episode

    @classmethod
    def from_episodes(cls, episodes: Episodes, representation: Representation, reward_scale: float) -> Self:
        bootstrap_mask = compute_step_mask(episodes.lengths - episodes.terminated.long(), len(episodes.actions))
        tensors = episodes.actions, episodes.rewards * reward_scale, episodes.mask, bootstrap_mask
        return cls(episodes, representation, *(tensor.to(representation.values.device) for tensor in tensors))

    def get_recorded(self, name: str) -> Tensor:
        return self.episodes.recorded[name].to(self.mask.device)

    def compute_mean(self, terms: Tensor) -> Tensor:
        """Return the mean of `terms` (T, B, ...) over the valid steps and all trailing dimensions."""
        return (terms.reshape(*self.mask.shape, -1).mean(2) * self.mask).sum() / self.mask.sum()

    def gather_actions(self, by_action: Tensor) -> Tensor:
        """Select from `by_action` (T, B, A, K) the entries (T, B, K) of the actions taken."""
        return by_action.take_along_dim(self.actions[..., None, None], 2)[:, :, 0]

    def sample_indices(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Sample up to `count` valid steps without replacement. Return their time and episode indices, on the CPU."""
        indices = self.episodes.mask.nonzero()
        times, episodes = indices[rng.permutation(len(indices))[:count]].T
        return times, episodes

    @torch.no_grad()
    def compute_n_step_returns(self, span: int, cumulants: Tensor, next_values: Tensor, discount: float) -> Tensor:
        """Return y_t = C_t + γ y_{t+1}, bootstrapped from `next_values` every `span` steps and on truncation.

        `cumulants`, `next_values` (of step t + 1) and the result are (T, B, K). `span=1` gives one-step TD targets.
        """
        discounts = discount * self.bootstrap_mask[..., None]
        returns = cumulants + discounts * next_values
        for offset in range(min(span, len(returns)) - 2, -1, -1):
            current, following = slice(offset, -1, span), slice(offset + 1, None, span)
            chained = cumulants[current] + discounts[current] * returns[following]
            returns[current] = torch.where(self.mask[following, :, None], chained, returns[current])
        return returns


class Objective[Settings: ObjectiveSettings](nn.Module):
    """An auxiliary loss. `class Name(Objective[Settings], names=["name"])` registers it as `auxiliary=name`."""

    settings_type: ClassVar[type[ObjectiveSettings]]

    def __init_subclass__(cls, names: Sequence[str] = (), **options: Any) -> None:
        super().__init_subclass__(**options)
        for base in types.get_original_bases(cls):
            for argument in get_args(base):
                if isinstance(argument, type):
                    cls.settings_type = argument
        REGISTRY.update(dict.fromkeys(names, cls))

    def __init__(self, settings: Settings, context: ObjectiveContext) -> None:
        super().__init__()
        self.settings, self.context = settings, context
        self.width = context.network.widths[settings.attach]
        self.build()

    def build(self) -> None:
        """Create the objective's modules."""

    def prepare_targets(self, episodes: Episodes, shaped_rewards: Tensor) -> dict[str, Tensor]:
        """Called once per update, without gradients. The returned tensors (T+1, B, ...) become `episodes.recorded`."""
        return {}

    def forward(self, batch: TransitionBatch) -> Tensor:
        """Return the unweighted scalar loss."""
        raise NotImplementedError

    def get_features(self, batch: TransitionBatch) -> Tensor:
        """Return the representation φ (T+1, B, width) that `settings.attach` selects."""
        return getattr(batch.representation, self.settings.attach)

    def build_mlp(self, input_width: int, output_width: int) -> nn.Module:
        width = self.context.head_width
        return nn.Sequential(Linear(input_width, width), nn.ReLU(inplace=True), Linear(width, output_width))

    def concatenate_actions(self, batch: TransitionBatch) -> Tensor:
        """Return [φ_t, a_t]: (T, B, width + action_width). Discrete choices are one-hot encoded."""
        actions = create_distribution(self.context.action_space).encode_actions(batch.actions)
        return torch.cat([self.get_features(batch)[:-1], actions], 2)


def convert_to_float(observations: Tensor, device: Any) -> Tensor:
    """Move `observations` to `device` as floats, with uint8 images scaled to [0, 1]."""
    return observations.to(device) / (255 if observations.dtype == torch.uint8 else 1)


def compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy (T, B) of `logits` (T, B, N) for `labels` (T, B)."""
    return -logits.movedim(-1, 0).contiguous().log_softmax(0).gather(0, labels[None])[0]
