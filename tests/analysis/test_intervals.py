"""The coverage of the 95% intervals, and the verdicts that depend on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from conspec_repro.analysis import statistics
from conspec_repro.analysis.claims import Claim
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.ranking import compute_ranking
from conspec_repro.analysis.summary import summarise_conditions
from helpers import curve

MINIMUM_COVERAGE = 0.93
QUANTILE_FUNCTIONS = {
    "logistic": lambda level: 20 + np.log(level / (1 - level)),
    "exponential": lambda level: -np.log(1 - level),
    "bimodal": lambda level: np.where(level < 0.3, 1, 9) + level,
    "unsolved": lambda level: np.where(level > 0.7, np.inf, 100 + 100 * level),
}


def sample_levels(seed_count, sample_count=1024, seed=0):
    """Return (samples, seeds) uniform levels. Counts above the median are stratified, to reduce simulation noise."""
    rng = np.random.default_rng(seed)
    is_upper = rng.random((sample_count, seed_count)) < 0.5
    is_upper[:, :5] = (rng.permutation(sample_count)[:, None] >> np.arange(5)) & 1
    return (is_upper + rng.random((sample_count, seed_count))) / 2


def compute_coverage(intervals, expected):
    low, high = np.transpose(intervals)
    return np.mean((low <= expected) & (expected <= high))


def build_bounds(values):
    """Return (seeds, 2) bounds, in which an infinite value is censored at 170."""
    return np.column_stack([np.where(np.isinf(values), 170, values), values])


def build_condition(curves, **fields):
    return Condition("label", {}, dict(enumerate(curves)), **fields)


def build_flat_condition(returns, initial_return=None):
    curves = [curve(final_return=float(value)) for value in returns]
    if initial_return is not None:
        for metrics in curves:
            metrics.loc[0, "return"] = initial_return
    return build_condition(curves)


def build_rising_condition(final_return, length=100):
    return build_condition([curve(length=length, final_return=np.linspace(0, final_return, length))] * 5)


def judge_claim(check, *conditions, **fields):
    named = dict(zip("ab", conditions, strict=False))
    claim = TypeAdapter(Claim).validate_python({"claim": "", "check": check, "conditions": list(named)} | fields)
    return claim.compute_verdict(named, False)


@pytest.mark.parametrize("distribution", QUANTILE_FUNCTIONS)
@pytest.mark.parametrize("seed_count", [5, 6, 9, 10, 17, 30])
def test_median_and_iqm_intervals_cover_93_percent(distribution, seed_count):
    quantile_function = QUANTILE_FUNCTIONS[distribution]
    samples = quantile_function(sample_levels(seed_count))
    median_intervals = [statistics.compute_median_interval(sample) for sample in samples]
    assert compute_coverage(median_intervals, quantile_function(0.5)) >= MINIMUM_COVERAGE
    if seed_count >= statistics.MINIMUM_IQM_SEEDS:
        iqm_intervals = [statistics.compute_iqm_interval(sample) for sample in samples[:400]]
        expected = quantile_function(np.linspace(0.25, 0.75, 10_001)).mean()
        assert compute_coverage(iqm_intervals, expected) >= MINIMUM_COVERAGE


@pytest.mark.parametrize(
    "distributions", [("exponential", "logistic"), ("bimodal", "bimodal"), ("unsolved", "bimodal")]
)
@pytest.mark.parametrize("seed_counts", [(5, 5), (20, 5)])
def test_ratio_and_gain_intervals_cover_93_percent(distributions, seed_counts):
    first, second = (QUANTILE_FUNCTIONS[name] for name in distributions)
    numerators = first(sample_levels(seed_counts[0], 512, seed=1))
    denominators = second(sample_levels(seed_counts[1], 512, seed=2))
    initial_returns = np.random.default_rng(3).normal(-1, 0.3, (512, sum(seed_counts)))
    ratios, gains = [], []
    for numerator, denominator, initial in zip(numerators, denominators, initial_returns, strict=True):
        bounds = build_bounds(numerator), build_bounds(denominator)
        ratios.append(statistics.compute_ratio_interval(*bounds))
        gains.append(statistics.compute_gain_interval(*bounds, initial))
    assert compute_coverage(ratios, first(0.5) / second(0.5)) >= MINIMUM_COVERAGE
    assert compute_coverage(gains, (first(0.5) + 1) / (second(0.5) + 1)) >= MINIMUM_COVERAGE


def test_median_interval_matches_sign_test_tables():
    intervals = [statistics.compute_median_interval(np.arange(1, count + 1)) for count in (5, 10, 20, 100)]
    assert intervals == [(1, 5), (2, 9), (6, 15), (40, 61)]


@given(st.lists(st.floats(-100, 100), min_size=10, max_size=30))
def test_iqm_interval_ignores_order_and_contains_estimate(values):
    low, high = statistics.compute_iqm_interval(values)
    assert (low, high) == statistics.compute_iqm_interval(values[::-1])
    assert low - 1e-9 <= statistics.compute_iqm(values) <= high + 1e-9


@pytest.mark.parametrize(
    ("numerator", "denominator", "expected"),
    [
        ((2, 8), (1, 2), (1, 8)),
        ((-2, 8), (1, 2), (-2, 8)),
        ((-8, -2), (1, 2), (-8, -1)),
        ((2, np.inf), (1, np.inf), (0, np.inf)),
        ((2, 8), (0, 2), (1, np.inf)),
        ((2, 8), (-1, 2), (-np.inf, np.inf)),
    ],
)
def test_interval_division(numerator, denominator, expected):
    assert statistics.divide_intervals(numerator, denominator) == expected


def test_table_has_no_interval_with_too_few_seeds():
    table = summarise_conditions([build_flat_condition(range(count)) for count in (2, 4, 5, 9, 10)])
    assert table["final_return_median_low"].notna().tolist() == [False, False, True, True, True]
    assert table["final_return_low"].notna().tolist() == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("repeats", "statistic", "expected"),
    [(2, "median", ["1 to 4"] * 4), (3, "median", ["1", "2 to 3", "2 to 3", "4"]), (5, "iqm", None)],
)
def test_ranks_are_shared_where_intervals_overlap_or_are_missing(repeats, statistic, expected):
    conditions = [build_flat_condition(scores * repeats) for scores in ([0, 1], [8, 9], [3, 5], [4, 6])]
    table = compute_ranking(conditions, "mean_return")
    assert table.index.tolist() == [1, 3, 2, 0]
    assert set(table["statistic"]) == {statistic}
    assert table["rank"].tolist() == (expected or ["1", "2 to 3", "2 to 3", "4"])


@pytest.mark.parametrize(
    ("seed_count", "at_least", "expected"),
    [(5, 1.05, "inconclusive"), (5, 0.8, "reproduced"), (5, 1.5, "not reproduced"), (4, 0.1, "inconclusive")],
)
def test_ratio_is_judged_on_its_interval(seed_count, at_least, expected):
    slow = build_condition(map(curve, [46, 58, 61, 63, 65][:seed_count]))
    fast = build_condition(map(curve, [48, 49, 50, 50, 51]))
    entry = judge_claim("ratio", slow, fast, measure="updates_to_solve", at_least=at_least)
    assert entry["verdict"] == expected
    assert ("ratio 1.22 (95% interval 0.902 to 1.35)" in entry["measured"]) == (seed_count == 5)


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([6, 7, 8, 9, 9], "reproduced"),
        ([4, 7, 8, 9, 9], "inconclusive"),
        ([1, 2, 3, 4, 4], "not reproduced"),
        ([9, 9, 9, 9], "inconclusive"),
    ],
)
def test_final_return_and_gain_are_judged_on_their_intervals(returns, expected):
    measured, control = build_flat_condition(returns, 0), build_flat_condition([10] * 5, 0)
    assert judge_claim("final_return", measured, at_least=5)["verdict"] == expected
    assert judge_claim("gain", measured, control, at_least=0.5)["verdict"] == expected


def test_rising_seeds_bound_a_gain_on_one_side_only():
    rising, flat = build_rising_condition(5), build_flat_condition([10] * 5, 0)
    assert judge_claim("gain", rising, flat, at_least=0.75)["verdict"] == "inconclusive"
    assert judge_claim("gain", rising, flat, at_least=0.25)["verdict"] == "reproduced"
    assert judge_claim("gain", flat, rising, at_least=1.5)["verdict"] == "inconclusive"
    assert judge_claim("gain", flat, rising, at_least=3)["verdict"] == "not reproduced"


@pytest.mark.parametrize("offset", [0, 1000, -1000])
def test_one_rising_seed_makes_final_return_inconclusive_at_any_offset(offset):
    noise = np.random.default_rng(0).normal(0, 0.01, (5, 100))
    curves = [curve(final_return=offset + values) for values in noise]
    assert judge_claim("final_return", build_condition(curves), at_most=offset + 5)["verdict"] == "reproduced"
    curves[0]["return"] += np.linspace(0, 2, 100)
    assert judge_claim("final_return", build_condition(curves), at_most=offset + 5)["verdict"] == "inconclusive"


def test_gain_is_measured_at_the_common_budget():
    entry = judge_claim("gain", build_rising_condition(199, 200), build_rising_condition(49, 50), at_least=2)
    assert entry["verdict"] == "inconclusive"
    assert "ratio 1.00" in entry["measured"]
