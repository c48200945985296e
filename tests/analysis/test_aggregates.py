"""Statistics across tasks, against hand-worked values, rliable and a literal bootstrap."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from conspec_repro.analysis.aggregates import compute_aggregates, compute_improvement, compute_profile

SCORES = st.integers(-4, 8).map(lambda value: value / 4)  # few distinct values, so that ties are common


def compute_values(scores):
    return {name: estimate.value for name, estimate in compute_aggregates(scores).items()}


def test_estimates_match_manual_calculation():
    scores = np.array([[0, 0.2, 0.4, 3], [0.1, 0.5, 0.9, 0.9]])
    expected = {"iqm": (0.2 + 0.4 + 0.5 + 0.9) / 4, "median": 0.75, "mean": 0.75, "optimality_gap": 4 / 8}
    assert compute_values(scores) == pytest.approx(expected)
    assert compute_profile(scores, np.array([-1, 0, 0.5, 0.9, 3])).value == pytest.approx([1, 7 / 8, 3 / 8, 1 / 8, 0])
    baseline = np.array([[0.2, 0.3], [0.9, 1]])
    assert compute_improvement(scores, baseline).value == pytest.approx((4.5 / 8 + 1 / 8) / 2)


def test_tasks_have_equal_weight_with_unequal_seed_counts():
    scores = [np.array([0, 0.4]), np.array([0.6, 0.6, 0.9, 1, 1, 1])]
    # The middle half has 0.4 with weight 1/4, and 0.6, 0.6 and 0.9 with 1/12 each.
    expected = {"iqm": 0.55, "median": 0.525, "mean": 0.525, "optimality_gap": 0.475}
    assert compute_values(scores) == pytest.approx(expected)
    assert compute_profile(scores, np.array([0.5])).value == pytest.approx([0.5])
    assert compute_improvement(scores, [np.array([0.5]), np.array([0.5])]).value == pytest.approx(0.5)


@pytest.fixture(scope="module")
def rliable_metrics():
    return pytest.importorskip("rliable.metrics", reason="`make test` installs rliable")


@given(data=st.data(), task_count=st.integers(1, 5))
def test_estimates_match_rliable(rliable_metrics, data, task_count):
    first, second = (
        data.draw(arrays(float, (data.draw(st.integers(1, 9)), task_count), elements=SCORES)) for _ in "ab"
    )
    for name, value in compute_values(first.T).items():
        assert value == pytest.approx(getattr(rliable_metrics, f"aggregate_{name}")(first))
    expected = rliable_metrics.probability_of_improvement(first, second)
    assert compute_improvement(first.T, second.T).value == pytest.approx(expected)


def test_intervals_match_a_literal_stratified_bootstrap():
    rng = np.random.default_rng(0)
    first, second = rng.normal([[0], [1], [5]], 0.5, (2, 3, 8))
    first_samples, second_samples = (
        np.stack([rng.choice(task, (5000, 8)) for task in scores], axis=1) for scores in (first, second)
    )
    iqms = np.sort(first_samples.reshape(5000, 24))[:, 6:18].mean(1)
    wins = (first_samples[..., None] > second_samples[..., None, :]).mean((1, 2, 3))
    assert compute_aggregates(first)["iqm"][1:] == pytest.approx(np.quantile(iqms, [0.025, 0.975]), abs=0.02)
    assert compute_improvement(first, second)[1:] == pytest.approx(np.quantile(wins, [0.025, 0.975]), abs=0.02)
    assert compute_aggregates(first) == compute_aggregates(first)


def test_bootstrap_does_not_resample_tasks_and_needs_three_seeds_on_each():
    assert compute_aggregates([np.zeros(3), np.ones(5)])["iqm"] == pytest.approx((0.5, 0.5, 0.5))
    assert compute_aggregates([np.zeros(2), np.ones(5)])["mean"] == pytest.approx((0.5, np.nan, np.nan), nan_ok=True)
