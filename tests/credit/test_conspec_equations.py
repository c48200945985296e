import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import oracles
from conspec_repro.credit.conspec import loss, rewards
from conspec_repro.episodes import compute_step_mask
from conspec_repro.returns import compute_gae

# Few values, so that ties and scores equal to the floor occur.
SCORE = st.sampled_from([-0.5, 0.2, 0.6, 0.7, 0.8, 1.0])
EPISODES = st.lists(st.lists(st.tuples(SCORE, SCORE), min_size=1, max_size=12), min_size=1, max_size=4)


def pad_scores(episodes):
    """Return scores (B, H, T) and lengths. The padding is 1, so it is rewarded unless it is masked."""
    tensors = [torch.tensor(episode, dtype=torch.float64) for episode in episodes]
    scores = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=1).mT
    return scores, torch.tensor([len(episode) for episode in episodes])


def pad_and_filter(episodes):
    scores, lengths = pad_scores(episodes)
    return rewards.filter_scores(scores, compute_step_mask(lengths, scores.shape[-1]).T, 0.6), lengths


def test_contrast_matches_hand_computed_value():
    peaks = torch.tensor([[0.9], [0.7], [-0.2], [0.4]])
    successes = torch.tensor([[True], [True], [False], [False]])
    assert loss.compute_contrast(peaks, successes, ~successes) == pytest.approx((0.1 + 0.3) / 2 + (0.2 + 0.4) / 2)


def test_overlap_counts_ordered_pairs_that_peak_together():
    scores = loss.EpisodeScores(torch.tensor([[1.0, 1, 0], [0, 0, 0], [0, 0, 1]]), np.arange(3), np.array([0, 3]))
    assert loss.compute_overlaps(scores, np.array([0]), 100).item() == pytest.approx(2)


@given(EPISODES, st.integers(1, 14))
def test_peak_scores_are_means_of_sorted_scores(episodes, top_k):
    values, index = np.unique(np.concatenate(episodes).astype(np.float32), axis=0, return_inverse=True)
    scores = loss.EpisodeScores(torch.from_numpy(values), index, np.cumsum([0, *map(len, episodes)]))
    expected = [np.sort(episode, 0)[-top_k:].mean(0) for episode in episodes]
    np.testing.assert_allclose(loss.compute_peak_scores(scores, top_k), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("damp", "expected"), [(False, [0, 0.9, 0, 0, 0, 0.8, 0.8, 0.8]), (True, [0, 0.9, 0, 0, 0, 0.8, 0, 0])]
)
def test_equation_2_matches_hand_computed_values(damp, expected):
    filtered, _ = pad_and_filter([[(s,) for s in (0.7, 0.9, 0.6, 0.1, 0.65, 0.8, 0.8, 0.8)]])
    assert rewards.compute_peak_rewards(filtered, 3, damp)[0].tolist() == pytest.approx(expected)


def test_running_max_rewards_match_hand_computed_values():
    filtered, _ = pad_and_filter([[(s,) for s in (0.5, 0.7, 0.9, 0.1, 0.9, 0.8, 1.0)]])
    assert rewards.compute_running_max_rewards(filtered)[0].tolist() == pytest.approx([0, 0.7, 0.2, 0, 0, 0, 0.1])


def test_equation_3_matches_hand_computed_values():
    filtered, lengths = pad_and_filter([[(0.8,), (0.1,), (1.0,), (0.9,)]] * 2)
    bonus = rewards.compute_potential_rewards(filtered, lengths, torch.tensor([True, False]), 0.5)
    np.testing.assert_allclose(bonus, [[0.4, -0.8, 0.5, -1.0], [0.4, -0.8, 0.5, -0.55]])


@given(EPISODES, st.integers(0, 4), st.booleans())
def test_equation_2_matches_oracle(episodes, radius, damp):
    bonus = rewards.compute_peak_rewards(pad_and_filter(episodes)[0], radius, damp)
    for row, episode in zip(bonus.tolist(), episodes, strict=True):
        expected = oracles.compute_equation_2(list(zip(*episode, strict=True)), 0.6, radius, damp)
        assert row == pytest.approx(expected + [0] * (len(row) - len(episode)))


@given(EPISODES)
def test_running_max_rewards_match_oracle_and_ignore_repetition(episodes):
    bonus = rewards.compute_running_max_rewards(pad_and_filter([episode * 2 for episode in episodes])[0])
    for row, episode in zip(bonus.tolist(), episodes, strict=True):
        expected = oracles.compute_equation_2_running_max(list(zip(*episode, strict=True)), 0.6)
        assert row == pytest.approx(expected + [0] * (len(row) - len(episode)))


@given(EPISODES, st.booleans())
def test_equation_3_matches_oracle(episodes, terminated):
    bonus = rewards.compute_potential_rewards(*pad_and_filter(episodes), torch.full([len(episodes)], terminated), 0.9)
    for row, episode in zip(bonus.tolist(), episodes, strict=True):
        expected = oracles.compute_equation_3(list(zip(*episode, strict=True)), 0.6, 0.9, terminated)
        assert row == pytest.approx(expected + [0] * (len(row) - len(episode)))


@given(EPISODES, st.floats(0.1, 1))
def test_equation_3_discounted_sum_is_zero_for_terminated_episodes(episodes, discount):
    filtered, lengths = pad_and_filter(episodes)
    terminated = torch.ones(len(episodes), dtype=torch.bool)
    bonus = rewards.compute_potential_rewards(filtered, lengths, terminated, discount).T
    zero_values = torch.zeros(len(bonus) + 1, len(episodes), dtype=bonus.dtype)
    assert compute_gae(bonus, zero_values, lengths, terminated, discount, 1.0)[0].abs().max() < 1e-12


@given(EPISODES, st.floats(0.1, 1), st.integers(1, 11))
def test_equation_3_truncated_episode_matches_prefix_of_full_episode(episodes, discount, truncated_length):
    """With the bootstrapped remainder, the truncated episode's discounted sum is therefore 0 too."""
    full_episode = episodes[0] + [(0.9, 0.9)] * 12
    filtered, lengths = pad_and_filter([full_episode, full_episode[:truncated_length]])
    bonus = rewards.compute_potential_rewards(filtered, lengths, torch.tensor([True, False]), discount)
    assert bonus[1, :truncated_length].tolist() == pytest.approx(bonus[0, :truncated_length].tolist())
