"""Statistics across tasks, as defined by Agarwal et al. (2021) and their library rliable.

Each statistic is a function of the runs' weights, so the same code gives the estimate and its stratified bootstrap
replicates. Every task has the same total weight, whatever its seed count.
"""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from conspec_repro.analysis.statistics import TAIL_PROBABILITY

type TaskScores = Sequence[np.ndarray]  # one method's scores: a (seeds,) array per task
Statistic = Literal["iqm", "median", "mean", "optimality_gap"]

REPLICATE_COUNT = 2000
MINIMUM_BOOTSTRAP_SEEDS = 3  # on every task


class Estimate(NamedTuple):
    """A statistic and its 95% percentile interval, which is NaN if some task has too few seeds."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def compute_aggregates(scores: TaskScores) -> dict[Statistic, Estimate]:
    """Return the IQM of all runs, the median and mean of the task means, and the mean shortfall from a score of 1."""
    task_weights = _sample_weights(scores, seed=0)
    task_means = np.array([weights @ values for weights, values in zip(task_weights, scores, strict=True)])
    pooled_scores = np.concatenate(scores)
    pooled_weights = np.hstack(task_weights) / len(scores)
    replicates: dict[Statistic, np.ndarray] = {
        "iqm": _compute_weighted_iqm(pooled_scores, pooled_weights),
        "median": np.median(task_means, axis=0),
        "mean": task_means.mean(0),
        "optimality_gap": pooled_weights @ np.maximum(1 - pooled_scores, 0),
    }
    return {name: _summarise_replicates(values, scores) for name, values in replicates.items()}


def compute_profile(scores: TaskScores, thresholds: np.ndarray) -> Estimate:
    """Return, for each of `thresholds` (K,), the fraction of runs that score above it, averaged over the tasks."""
    weights = np.hstack(_sample_weights(scores, seed=0)) / len(scores)
    is_above = np.concatenate(scores)[:, None] > thresholds
    return _summarise_replicates(weights @ is_above.astype(float), scores)


def compute_improvement(first: TaskScores, second: TaskScores) -> Estimate:
    """Return the probability that a run of `first` scores above one of `second` on a random task. A tie counts 0.5."""
    first_weights = _sample_weights(first, seed=0)
    second_weights = _sample_weights(second, seed=1)
    probabilities = []
    for task in range(len(first)):
        outcomes = (np.sign(first[task][:, None] - second[task]) + 1) / 2
        probabilities.append((first_weights[task] @ outcomes * second_weights[task]).sum(1))
    return _summarise_replicates(np.mean(probabilities, axis=0), [*first, *second])


def _sample_weights(scores: TaskScores, seed: int) -> list[np.ndarray]:
    """Return (1 + replicates, seeds) per task: equal weights, then the frequencies in each resample of its seeds."""
    return _sample_weights_by_count(tuple(map(len, scores)), seed)


@functools.lru_cache(maxsize=8)  # every pair of methods needs the same weights
def _sample_weights_by_count(seed_counts: tuple[int, ...], seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    task_weights = []
    for seed_count in seed_counts:
        uniform = np.full(seed_count, 1 / seed_count)
        frequencies = rng.multinomial(seed_count, uniform, REPLICATE_COUNT) / seed_count
        task_weights.append(np.vstack([uniform, frequencies]))
    return task_weights


def _compute_weighted_iqm(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (R,): the mean of `scores` (N,) under `weights` (R, N), without a weight of ⌊N/4⌋/N at each end."""
    order = np.argsort(scores)
    trimmed_weight = len(scores) // 4 / len(scores)
    cumulative = weights[:, order].cumsum(1).clip(trimmed_weight, 1 - trimmed_weight)
    kept_weights = np.diff(cumulative, prepend=trimmed_weight)
    return kept_weights @ scores[order] / (1 - 2 * trimmed_weight)


def _summarise_replicates(values: np.ndarray, samples: TaskScores) -> Estimate:
    """Summarise `values` (1 + replicates, ...), whose first row is the estimate from `samples`."""
    limits = np.quantile(values[1:], [TAIL_PROBABILITY, 1 - TAIL_PROBABILITY], axis=0)
    if min(map(len, samples)) < MINIMUM_BOOTSTRAP_SEEDS:
        limits[:] = np.nan
    return Estimate(values[0], *limits)
