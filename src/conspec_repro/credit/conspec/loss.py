"""Equation 1, on the scores s_ikt of H prototypes for K episodes. All tensors are on the CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel

# Smaller softmax weights are below float32's precision, and would produce denormal numbers, which are slow on CPUs.
MIN_LOGIT = -30


class EpisodeScores(NamedTuple):
    """Scores that are stored once per unique observation: s_ikt is `values[rows[offsets[k] + t], i]`."""

    values: Tensor  # (N, H)
    rows: np.ndarray  # (total steps,)
    offsets: np.ndarray  # (K + 1,)

    def pad_episodes(self, count: int) -> Tensor:
        """Return the scores (count, H, T) of the first `count` episodes, without gradients. Padding is arbitrary."""
        steps = self.offsets[:count, None] + np.arange(np.diff(self.offsets[: count + 1]).max())
        rows = self.rows.take(steps, mode="clip")
        return torch.from_numpy(self.values.detach().numpy().take(rows, 0)).mT.contiguous()


def compute_peak_scores(scores: EpisodeScores, top_k: int) -> Tensor:
    """Return max_t s_ikt, or the mean of the `top_k` highest scores (appendix A.3): (K, H)."""
    lengths = np.diff(scores.offsets)
    rows = _find_top_rows(scores.values.detach().numpy(), scores.rows, scores.offsets, min(top_k, lengths.max()))
    is_valid = torch.from_numpy(np.arange(rows.shape[1])[:, None] < lengths[:, None, None])
    top_scores = scores.values.gather(0, torch.from_numpy(rows).flatten(0, 1)).view(rows.shape)
    return (top_scores * is_valid).sum(1) / is_valid.sum(1)


def compute_overlaps(scores: EpisodeScores, episodes: np.ndarray, softmax_scale: float) -> Tensor:
    """Return Σ_{i≠j} |cos(s_ik, s_jk)|, after a softmax of each s_ik over time, for each k in `episodes`."""
    # The cosine is invariant to the softmax's denominator, and is non-negative for positive vectors.
    products = _SoftmaxProducts.apply(*scores, episodes, softmax_scale)
    norms = products.diagonal(dim1=1, dim2=2).sqrt()
    return 2 * (products / (norms[:, :, None] * norms[:, None])).triu(1).sum((1, 2))


def compute_buffer_means(values: Tensor, membership: Tensor) -> Tensor:
    """Return each prototype's mean (H,) of `values` (K, H) where `membership` (K, H) is true, or 0 if it never is."""
    return (values * membership).sum(0) / membership.sum(0).clamp(min=1)


def compute_contrast(peaks: Tensor, successes: Tensor, failures: Tensor) -> Tensor:
    """Return the first two terms. `successes` and `failures` (K, H) are the membership masks of the buffers."""
    return (compute_buffer_means((1 - peaks).abs(), successes) + compute_buffer_means(peaks.abs(), failures)).sum()


def compute_orthogonality(scores: EpisodeScores, successes: Tensor, softmax_scale: float) -> Tensor:
    """Return the third term without α, averaged over the prototypes' success buffers."""
    fractions = successes.to(scores.values.dtype).mean(1)
    episodes = fractions.nonzero()[:, 0]
    return fractions[episodes] @ compute_overlaps(scores, episodes.numpy(), softmax_scale) / successes.shape[1]


class _SoftmaxProducts(torch.autograd.Function):
    """Computes Σ_t w_ikt w_jkt (K, H, H) for the unnormalised softmax w_ikt = exp(scale (s_ikt - max_t s_ikt)).

    The maximum is treated as a constant, because the cosine does not depend on it.
    """

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, index: np.ndarray, offsets: np.ndarray, episodes: np.ndarray, scale: float
    ) -> Tensor:
        weights = torch.from_numpy(_gather_logits(values.numpy(), index, offsets, episodes, scale)).exp_()
        ctx.save_for_backward(weights)
        ctx.arguments = len(values), index, offsets, episodes, scale
        return weights.mT @ weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        (weights,) = ctx.saved_tensors
        grad_weights = weights @ (grad + grad.mT)
        grad_values = _scatter_gradients(grad_weights.numpy(), weights.numpy(), *ctx.arguments)
        return torch.from_numpy(grad_values), None, None, None, None


@compile_kernel()
def _find_top_rows(values: np.ndarray, index: np.ndarray, offsets: np.ndarray, top_k: int) -> np.ndarray:
    """Return the rows (K, top_k, H) of `values` with each episode's highest scores. Missing steps get row 0."""
    rows = np.zeros((len(offsets) - 1, top_k, values.shape[1]), np.int64)
    top_scores = np.empty(rows.shape[1:], values.dtype)
    for episode in range(len(rows)):
        top_scores[:] = -np.inf
        for step in range(offsets[episode], offsets[episode + 1]):
            row, has_higher_score = np.uint64(index[step]), False
            for prototype in range(values.shape[1]):
                has_higher_score |= values[row, prototype] > top_scores[top_k - 1, prototype]
            for prototype in range(values.shape[1] if has_higher_score else 0):
                rank = top_k  # an insertion sort
                while rank and values[row, prototype] > top_scores[rank - 1, prototype]:
                    rank -= 1
                    if rank + 1 < top_k:
                        top_scores[rank + 1, prototype] = top_scores[rank, prototype]
                        rows[episode, rank + 1, prototype] = rows[episode, rank, prototype]
                if rank < top_k:
                    top_scores[rank, prototype], rows[episode, rank, prototype] = values[row, prototype], row
    return rows


@compile_kernel()
def _gather_logits(
    values: np.ndarray, index: np.ndarray, offsets: np.ndarray, episodes: np.ndarray, scale: float
) -> np.ndarray:
    """Return max(scale (s_ikt - max_t s_ikt), MIN_LOGIT) as (K, T, H), padded with `MIN_LOGIT`."""
    step_count = 0
    for episode in episodes:
        step_count = max(step_count, offsets[episode + 1] - offsets[episode])
    logits = np.empty((len(episodes), step_count, values.shape[1]), np.float32)
    maxima = np.empty(values.shape[1], np.float32)
    for position, episode in enumerate(episodes):
        start, length = offsets[episode], offsets[episode + 1] - offsets[episode]
        maxima[:] = -np.inf
        for t in range(length):
            row = np.uint64(index[start + t])
            for prototype in range(len(maxima)):
                maxima[prototype] = max(maxima[prototype], values[row, prototype])
        for t in range(length):
            row = np.uint64(index[start + t])
            for prototype in range(len(maxima)):
                logit = np.float32(scale) * (values[row, prototype] - maxima[prototype])
                logits[position, t, prototype] = np.float32(MIN_LOGIT) if logit < MIN_LOGIT else logit
        logits[position, length:] = MIN_LOGIT
    return logits


@compile_kernel()
def _scatter_gradients(
    grad_weights: np.ndarray,
    weights: np.ndarray,
    row_count: int,
    index: np.ndarray,
    offsets: np.ndarray,
    episodes: np.ndarray,
    scale: float,
) -> np.ndarray:
    """Backpropagate `grad_weights` (K, T, H) through the exponential and `_gather_logits`, to (row_count, H)."""
    grad_values = np.zeros((row_count, weights.shape[2]), np.float32)
    clamped_weight = np.float32(np.exp(MIN_LOGIT + 0.001))
    for position, episode in enumerate(episodes):
        for t in range(offsets[episode + 1] - offsets[episode]):
            row = np.uint64(index[offsets[episode] + t])
            for prototype in range(weights.shape[2]):
                weight = weights[position, t, prototype]
                derivative = np.float32(scale) * weight if weight > clamped_weight else np.float32(0)
                grad_values[row, prototype] += derivative * grad_weights[position, t, prototype]
    return grad_values
