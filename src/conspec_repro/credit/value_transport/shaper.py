"""Temporal Value Transport (Hung et al. 2019): a strong memory read transports value to the steps that it reads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from conspec_envs.compilation import compile_kernel
from conspec_repro.credit.value_transport.settings import ValueTransportSettings
from conspec_repro.episodes import Episodes
from conspec_repro.interfaces import Metrics

UNDISCOUNTED_SPAN = 25


def compute_exclusion_span(discount: float) -> int:
    """Return the discount horizon N. No value is transported over N steps or fewer."""
    return UNDISCOUNTED_SPAN if discount == 1 else int(1 / (1 - discount))


@compile_kernel()
def compute_transported_values(
    rows: np.ndarray,
    weights: np.ndarray,
    strengths: np.ndarray,
    values: np.ndarray,
    lengths: np.ndarray,
    span: int,
    threshold: float,
) -> tuple[np.ndarray, int]:
    """Return the bonus (T, B) before α, and the number of splices.

    `rows` and `weights` are (T, B, heads, k), `strengths` (T, B, heads) and `values` (T, B). A read is eligible if its
    strength exceeds `threshold` and its highest-weight row is over `span` steps old. The strongest of consecutive
    eligible reads adds, to each row that old, its weight times the value at the time of the read.
    """
    bonus, splice_count = np.zeros(values.shape, np.float32), 0
    for b, length in enumerate(lengths):
        for head in range(strengths.shape[2]):
            peak = -1
            for t in range(length + 1):
                is_strong = t < length and strengths[t, b, head] > threshold
                if is_strong and t - rows[t, b, head, weights[t, b, head].argmax()] > span:
                    if peak < 0 or strengths[t, b, head] > strengths[peak, b, head]:
                        peak = t
                elif peak >= 0:
                    for k, row in enumerate(rows[peak, b, head]):
                        if peak - row > span:
                            bonus[row, b] += weights[peak, b, head, k] * values[peak, b]
                    peak, splice_count = -1, splice_count + 1
    return bonus, splice_count


class ValueTransport:
    """A shaper without parameters. It uses the reads and values that the backbone records during the rollout."""

    metric_names: tuple[str, ...] = ("transported_value", "splices")
    holds_policy = False

    def __init__(self, settings: ValueTransportSettings, discount: float) -> None:
        self.settings, self.span = settings, compute_exclusion_span(discount)

    def shape(self, episodes: Episodes, rewards: Tensor) -> tuple[Tensor, Metrics]:
        names = "read_rows", "read_weights", "read_strengths", "values"
        recorded = (episodes.recorded[name][:-1].numpy() for name in names)
        lengths, threshold = episodes.lengths.numpy(), self.settings.strength_threshold
        transported, splice_count = compute_transported_values(*recorded, lengths, self.span, threshold)
        bonus = self.settings.alpha * torch.from_numpy(transported)
        metrics = {"transported_value": bonus.sum(0).mean().item(), "splices": splice_count / len(episodes)}
        return rewards + bonus, metrics

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
