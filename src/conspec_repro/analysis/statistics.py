"""Statistics across seeds, and their 95% confidence intervals. Values may be infinite.

The intervals are built from order statistics, because outcomes across seeds are often skewed, bimodal or censored.
The percentile bootstrap and Tukey and McLaughlin's interval both undercover on such samples.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

type Interval = tuple[float, float]

NO_INTERVAL = (math.nan, math.nan)
TAIL_PROBABILITY = 0.025
MINIMUM_MEDIAN_SEEDS = 5  # the range of 5 values contains the median with probability 93.75%; of 4, 87.5%
MINIMUM_IQM_SEEDS = 10  # 9 values miss an entire quarter of the distribution with probability 0.75^9 = 7.5%
IQM_QUANTILES = np.linspace(0.25, 0.75, 101)


def compute_iqm(values: ArrayLike) -> np.ndarray:
    """Return the interquartile mean along the last axis, trimming a quarter (rounded down) at each end."""
    ordered = np.sort(values)
    trim_count = ordered.shape[-1] // 4
    return ordered[..., trim_count : ordered.shape[-1] - trim_count].mean(-1)


def compute_median_interval(values: ArrayLike) -> Interval:
    """Return the sign-test interval for the median of `values` (seeds,), or NaNs with fewer than 5 seeds."""
    ordered = np.sort(values)
    if len(ordered) < MINIMUM_MEDIAN_SEEDS:
        return NO_INTERVAL
    index = _find_lower_index(len(ordered), 0.5)
    return float(ordered[index]), float(ordered[-1 - index])


def compute_iqm_interval(values: ArrayLike) -> Interval:
    """Return an interval for the interquartile mean of `values` (seeds,), or NaNs with fewer than 10 seeds.

    The IQM is the mean of the quantiles from 0.25 to 0.75. Each limit is the mean of their sign-test limits.
    """
    ordered = np.sort(values)
    if len(ordered) < MINIMUM_IQM_SEEDS:
        return NO_INTERVAL
    indices = np.array([_find_lower_index(len(ordered), quantile) for quantile in IQM_QUANTILES])
    low, high = (limits.mean().clip(limits.min(), limits.max()) for limits in (ordered[indices], ordered[-1 - indices]))
    return float(low), float(high)  # clipped, so that rounding cannot exclude the value of a constant sample


def compute_censored_median_interval(bounds: np.ndarray) -> Interval:
    """Return a median interval that holds for any values within `bounds` (seeds, 2): each seed's lower and upper."""
    low, _ = compute_median_interval(bounds[:, 0])
    _, high = compute_median_interval(bounds[:, 1])
    return low, high


def compute_ratio_interval(numerator: np.ndarray, denominator: np.ndarray) -> Interval:
    """Return an interval for the ratio of two medians, or NaNs if either sample has fewer than 5 seeds.

    Each argument is (seeds, 2): every seed's finite lower bound, and its upper bound, which may be infinite.
    The interval contains every quotient of the two median intervals. Narrower combinations (MOVER) undercover
    on bimodal samples. It is unbounded if the denominator's median may be negative.
    """
    numerator_low, numerator_high = compute_censored_median_interval(numerator)
    denominator_low, denominator_high = compute_censored_median_interval(denominator)
    if math.isnan(numerator_low) or math.isnan(denominator_low):
        return NO_INTERVAL
    return divide_intervals((numerator_low, numerator_high), (denominator_low, denominator_high))


def divide_intervals(numerator: Interval, denominator: Interval) -> Interval:
    """Return the range of the quotient. Lower limits must be finite; upper limits may be infinite."""
    numerator_low, numerator_high = numerator
    denominator_low, denominator_high = denominator
    if denominator_low < 0 or denominator_high == 0:
        return -math.inf, math.inf
    largest_reciprocal = 1 / denominator_low if denominator_low else math.inf
    low = numerator_low / denominator_high if numerator_low >= 0 else numerator_low * largest_reciprocal
    if numerator_high < 0:
        return low, numerator_high / denominator_high
    return low, numerator_high / denominator_low if denominator_low else math.inf


def compute_gain_interval(first: np.ndarray, second: np.ndarray, initial_returns: np.ndarray) -> Interval:
    """Return an interval for (median of `first` - initial) / (median of `second` - initial).

    `first` and `second` are (seeds, 2), as in `compute_ratio_interval`. The initial return is the mean of
    `initial_returns` (runs,). The interval covers every initial return within two standard errors of that mean.
    """
    seed_count = min(len(first), len(second))  # runs with the same seed may have the same initial return
    if seed_count < MINIMUM_MEDIAN_SEEDS:
        return NO_INTERVAL
    margin = 2 * initial_returns.std(ddof=1) / math.sqrt(seed_count)
    offsets = initial_returns.mean() + np.array([-margin, margin])
    intervals = np.array([compute_ratio_interval(first - offset, second - offset) for offset in offsets])
    return float(intervals.min()), float(intervals.max())


def compute_probability_of_improvement(first: np.ndarray, second: np.ndarray) -> float:
    """Return the probability that a seed of `first` outperforms a seed of `second`. A tie counts as 0.5.

    Each is (seeds, 2): updates to solve, and final return. Fewer updates rank higher; between unsolved seeds, the
    higher return does.
    """
    if not (len(first) and len(second)):
        return np.nan
    (updates, returns), (other_updates, other_returns) = first.T[:, :, None], second.T
    comparisons = np.where(
        np.isinf(updates) & np.isinf(other_updates),
        np.sign(np.nan_to_num(returns - other_returns)),
        (updates < other_updates).astype(int) - (updates > other_updates),
    )
    return float((comparisons.mean() + 1) / 2)


@functools.cache
def _find_lower_index(count: int, quantile: float) -> int:
    """Return the largest index whose order statistic exceeds `quantile` with probability 2.5% or less; at least 0."""
    successes = np.arange(count)
    log_ratios = np.log((count - successes) / (successes + 1) * quantile / (1 - quantile))
    log_binomial_pmf = count * math.log1p(-quantile) + np.append(0, log_ratios.cumsum())
    binomial_cdf = np.exp(log_binomial_pmf).cumsum()
    return max(int((binomial_cdf <= TAIL_PROBABILITY).sum()) - 1, 0)
