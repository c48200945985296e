"""The policy's distribution for each type of action space."""

import math
from typing import Protocol

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn


class ActionDistribution(Protocol):
    """Functions of a policy's parameters (..., P). An action is a scalar for `Discrete`, and otherwise a vector."""

    def sample_actions(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Sample actions (B, ...) for `parameters` (B, P)."""

    def evaluate_actions(self, parameters: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities (...) of `actions` and the entropies (...) in nats."""

    def encode_actions(self, actions: Tensor) -> Tensor:
        """Return `actions` as network inputs (..., `spaces.flatdim` of the action space)."""


class Categorical:
    """The parameters are the logits of `action_count` actions."""

    def __init__(self, action_count: int) -> None:
        self.action_count = action_count

    def sample_actions(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return sample_actions(parameters, rng)

    def evaluate_actions(self, parameters: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        # With the action axis first, the softmax and the sums vectorise along the steps.
        log_probs = parameters.movedim(-1, 0).contiguous().log_softmax(0)
        return log_probs.gather(0, actions[None])[0], compute_entropy(log_probs)

    def encode_actions(self, actions: Tensor) -> Tensor:
        return nn.functional.one_hot(actions, self.action_count)


class MultiCategorical:
    """Independent choices among `action_counts` (D,) options. The parameters are their concatenated logits."""

    PADDING_LOGIT = -1e30  # has probability 0; unlike -inf, it adds no NaN to the entropy

    def __init__(self, action_counts: np.ndarray) -> None:
        options = np.arange(action_counts.max())[:, None]
        self._is_valid = options < action_counts  # (largest count, D)
        self._starts = action_counts.cumsum() - action_counts
        self._columns = np.where(self._is_valid, self._starts + options, 0)
        self._logit_count = int(action_counts.sum())

    def sample_actions(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return sample_actions(np.where(self._is_valid, parameters[:, self._columns], self.PADDING_LOGIT), rng)

    def evaluate_actions(self, parameters: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        is_valid = torch.as_tensor(self._is_valid, device=parameters.device)
        logits = torch.where(is_valid, parameters[..., self._columns], self.PADDING_LOGIT)
        log_probs, entropies = Categorical(len(is_valid)).evaluate_actions(logits.transpose(-1, -2), actions)
        return log_probs.sum(-1), entropies.sum(-1)

    def encode_actions(self, actions: Tensor) -> Tensor:
        one_hot = actions.new_zeros(*actions.shape[:-1], self._logit_count)
        return one_hot.scatter_(-1, actions + torch.as_tensor(self._starts, device=actions.device), 1)


class DiagonalGaussian:
    """The parameters are D logarithms of standard deviations, then D means. The environment clips the samples."""

    def sample_actions(self, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = parameters.shape[1] // 2
        log_stds, means = parameters[:, :size], parameters[:, size:]
        return means + np.exp(log_stds) * rng.standard_normal(means.shape, np.float32)

    def evaluate_actions(self, parameters: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_stds, means = parameters.chunk(2, -1)
        size = means.shape[-1]
        squared_distances = ((actions - means) / log_stds.exp()).square().sum(-1)
        log_normalisers = log_stds.sum(-1) + size * math.log(math.tau) / 2
        return -squared_distances / 2 - log_normalisers, log_normalisers + size / 2

    def encode_actions(self, actions: Tensor) -> Tensor:
        return actions


def create_distribution(action_space: Space | None) -> ActionDistribution:
    """Return the distribution for `action_space`, which is the `space` of an `ActionFormat`."""
    if isinstance(action_space, spaces.Discrete):
        return Categorical(int(action_space.n))
    if isinstance(action_space, spaces.MultiDiscrete):
        return MultiCategorical(action_space.nvec)
    assert isinstance(action_space, spaces.Box)
    return DiagonalGaussian()


def sample_actions(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample actions (B, ...) from the softmax of `logits` (B, A, ...)."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)


def compute_entropy(log_probs: Tensor) -> Tensor:
    """Return the entropy (...) in nats of `log_probs` (A, ...)."""
    return -(log_probs.exp() * log_probs).sum(0)
