"""Section 2.5: intrinsic rewards, before λ, from scores of shape (B episodes, H prototypes, T steps)."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

PLATEAU_DAMPING = (1, 0.5, 0.25)


def filter_scores(scores: Tensor, mask: Tensor, floor: float) -> Tensor:
    """Return ŝ: the `scores` above `floor` where `mask` (B, T) is true, and 0 elsewhere."""
    return torch.where((scores > floor) & mask[:, None], scores, 0)


def compute_peak_rewards(filtered: Tensor, radius: int, damp_plateaus: bool) -> Tensor:
    """Return equation 2 (B, T): ŝ_t wherever it is the maximum of ŝ_{t-radius..t+radius}.

    Tied scores are all maxima, so the equation rewards standing still. `damp_plateaus` subtracts the peaks of the three
    previous steps, which leaves only a plateau's first step.
    """
    peaks = torch.where(filtered == max_pool1d(filtered, 2 * radius + 1, 1, radius), filtered, 0)
    if damp_plateaus:
        recent = sum(weight * _delay_series(peaks, steps) for steps, weight in enumerate(PLATEAU_DAMPING, 1))
        peaks = (peaks - recent).clamp(min=0)
    return peaks.sum(1)


def compute_running_max_rewards(filtered: Tensor) -> Tensor:
    """Return the `pay_once` form of equation 2 (B, T): the increase in the running maximum of ŝ.

    Each prototype's rewards sum to max_t ŝ_t, so prolonging an episode to revisit a state adds no reward.
    """
    running_max = filtered.cummax(-1).values
    return (running_max - _delay_series(running_max, 1)).sum(1)


def compute_potential_rewards(filtered: Tensor, lengths: Tensor, terminated: Tensor, discount: float) -> Tensor:
    """Return equation 3 (B, T): γ ŝ_t - ŝ_{t-1}, zero on padding.

    ŝ is 0 before the first step and at the last step of a terminated episode, so the discounted sum is 0. A truncated
    episode keeps its last ŝ, which the bootstrapped value cancels.
    """
    steps = torch.arange(filtered.shape[-1], device=filtered.device)
    potential = filtered.sum(1) * (steps < (lengths - terminated.long())[:, None])
    return (discount * potential - _delay_series(potential, 1)) * (steps < lengths[:, None])


def _delay_series(series: Tensor, steps: int) -> Tensor:
    return pad(series, (steps, 0))[..., :-steps]
