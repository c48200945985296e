"""An episode's GIF."""

import io

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image, ImageColor, ImageSequence

from conspec_repro.analysis.animation import (
    BONUS,
    DRAWING_COLOURS,
    FRAME_SIZE,
    MAX_FRAME_COUNT,
    PADDING,
    Recording,
    render_episode_gif,
    select_frame_steps,
)


def decode_frames(content, side):
    """Return the centre pixel of each of the observations' `side` x `side` cells: (T, side, side, 3)."""
    stride = FRAME_SIZE // side
    cells = slice(stride // 2, FRAME_SIZE, stride)
    with Image.open(io.BytesIO(content)) as gif:
        return np.stack([np.asarray(image.convert("RGB"))[cells, cells] for image in ImageSequence.Iterator(gif)])


@pytest.mark.parametrize("prototype_count", [0, 3])
@pytest.mark.parametrize(("level_count", "max_mean_error"), [(4, 0), (256, 16)])  # 4³ colours fit the palette
def test_gif_shows_the_observations(prototype_count, level_count, max_mean_error):
    rng = np.random.default_rng(0)
    frames = rng.integers(level_count, size=(4, 32, 32, 3), dtype=np.uint8) * (255 // (level_count - 1))
    scores = rng.uniform(-1, 1, (4, prototype_count)) if prototype_count else None
    content = render_episode_gif(Recording([0, 1, 2, 3], list(frames), np.zeros(3), None, scores, 0.6))
    assert np.abs(decode_frames(content, 32).astype(int) - frames).mean() <= max_mean_error


@given(strategies.integers(1, 100_000))
def test_frame_steps_are_bounded_and_span_the_episode(step_count):
    steps = select_frame_steps(step_count)
    assert (steps[0], steps[-1]) == (0, step_count)
    assert steps == sorted(set(steps))
    assert min(step_count + 1, MAX_FRAME_COUNT // 2) <= len(steps) <= MAX_FRAME_COUNT


def test_timeline_shows_a_single_bonus_between_frames():
    bonuses = np.zeros(100_000)
    bonuses[75_001] = 0.2
    frames = [np.zeros((4, 4, 3), np.uint8)] * 2
    content = render_episode_gif(Recording([0, 100_000], frames, np.zeros(100_000), bonuses))
    with Image.open(io.BytesIO(content)) as gif:
        row = np.asarray(gif.convert("RGB"))[-PADDING - 10]
    is_bonus = (row == ImageColor.getrgb(DRAWING_COLOURS[BONUS])).all(1)
    assert np.flatnonzero(is_bonus).tolist() == [PADDING + 3 * (FRAME_SIZE - 2 * PADDING) // 4]
