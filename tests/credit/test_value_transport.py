import dataclasses

import numpy as np
import pytest
import torch

from conspec_repro.credit.value_transport.shaper import ValueTransport, compute_exclusion_span
from helpers import compose_tiny_run, create_random_episodes

ROWS = [[0, 1, 2]] * 3 + [[1, 0, 2], [0, 1, 2], [0, 2, 3], [5, 0, 1], [1, 4, 9]]
WEIGHTS = [[0.5, 0.3, 0.2]] * 4 + [[0.6, 0.3, 0.1], [0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.7, 0.2, 0.1]]
STRENGTHS = [1, 1, 1, 9, 3, 4, 8, 2.5]
VALUES = [0.0, 0, 0, 1, 2, 10, 7, 5]


def compute_bonus(strengths=STRENGTHS, heads=1, length=8, order=(0, 1, 2)):
    def to_recorded(steps):
        return torch.tensor([*steps, steps[-1]])[:, None]

    def repeat_per_head(steps):
        return to_recorded(steps)[:, :, None].repeat_interleave(heads, 2)

    reads = {
        "read_rows": repeat_per_head(ROWS)[..., list(order)],
        "read_weights": repeat_per_head(WEIGHTS)[..., list(order)],
        "read_strengths": repeat_per_head(strengths).float(),
        "values": to_recorded(VALUES),
    }
    episodes = create_random_episodes(np.random.default_rng(0), [8])
    episodes = dataclasses.replace(episodes, recorded=reads, lengths=torch.tensor([length]))
    settings = compose_tiny_run("backbone=tvt", "backbone.shaper.strength_threshold=2").backbone.shaper
    return (ValueTransport(settings, discount=0.5).shape(episodes, torch.ones(8, 1))[0][:, 0] - 1).tolist()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [4.5, 3.15, 2.7, 0, 0.9, 0, 0, 0]),
        ({"order": (2, 0, 1)}, [4.5, 3.15, 2.7, 0, 0.9, 0, 0, 0]),
        ({"strengths": [*STRENGTHS[:7], 2]}, [4.5, 0, 2.7, 0, 0, 0, 0, 0]),  # the threshold is strict
        ({"strengths": [1, 1, 1, 9, 4, 4, 8, 2.5]}, [1.08, 3.69, 0, 0, 0.9, 0, 0, 0]),  # a tie goes to the earlier
        ({"heads": 2}, [9, 6.3, 5.4, 0, 1.8, 0, 0, 0]),
        ({"length": 5}, [1.08, 0.54, 0, 0, 0, 0, 0, 0]),  # padding is never spliced
    ],
)
def test_splices_match_hand_computed_values(changes, expected):
    assert compute_bonus(**changes) == pytest.approx(expected, abs=1e-5)


def test_exclusion_span_is_the_discount_horizon():
    assert [compute_exclusion_span(discount) for discount in (0.5, 0.92, 0.96, 0.99, 1)] == [2, 12, 24, 99, 25]
