"""Generalised advantage estimation (Schulman et al. 2016) over whole episodes."""

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel
from conspec_repro.episodes import compute_step_mask


def compute_gae(
    rewards: Tensor, values: Tensor, lengths: Tensor, terminated: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return A_t = Σ_n (γλ)^n δ_{t+n}, where δ_t = r_t + γ V_{t+1} - V_t: (T, B), zero on padding.

    `rewards` is (T, B), `values` (T+1, B), and `lengths` and `terminated` (B,), all on the CPU. Only a truncated
    episode bootstraps from the value of its final observation.
    """
    step_count = len(rewards)
    bootstrap_mask = compute_step_mask(lengths - terminated.long(), step_count)
    td_errors = rewards + discount * torch.where(bootstrap_mask, values[1:], 0) - values[:-1]
    td_errors = torch.where(compute_step_mask(lengths, step_count), td_errors, 0)
    return torch.from_numpy(_compute_discounted_sums(td_errors.numpy(), discount * gae_lambda))


@compile_kernel()
def _compute_discounted_sums(terms: np.ndarray, factor: float) -> np.ndarray:
    sums = terms.copy()
    for t in range(len(sums) - 2, -1, -1):
        for episode in range(sums.shape[1]):
            sums[t, episode] += factor * sums[t + 1, episode]
    return sums
