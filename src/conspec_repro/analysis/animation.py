"""An episode as a GIF: its frames, the prototypes' scores, and the rewards and bonuses over time."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

FRAME_SIZE, BAR_WIDTH, MARGIN, PADDING, CAPTION_HEIGHT, TIMELINE_HEIGHT = 320, 200, 30, 8, 22, 40  # pixels
BAR_LEFT = FRAME_SIZE + MARGIN
MAX_FRAME_COUNT = 200
MAX_PALETTE_SAMPLE_SIZE = 2**18  # pixels
FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 100, 1000
# The palette's first entries, and their indices. The remaining entries are the frames' colours.
DRAWING_COLOURS = ("white", "black", "#0072B2", "#BBBBBB", "#D55E00", "#009E73")
BACKGROUND, TEXT, BONUS, INACTIVE, MARKER, REWARD = range(len(DRAWING_COLOURS))


@dataclass
class Recording:
    """N frames of an episode of T steps. The last three fields describe ConSpec's H prototypes, if there are any."""

    steps: list[int]  # of the frames, from 0 to T
    frames: list[np.ndarray]  # uint8 (height, width, 3)
    rewards: np.ndarray  # (T,)
    bonuses: np.ndarray | None = None  # (T,)
    scores: np.ndarray | None = None  # (N, H)
    score_floor: float = 0


def select_frame_steps(step_count: int) -> list[int]:
    """Return at most MAX_FRAME_COUNT evenly spaced steps, including the first and the final one, `step_count`."""
    stride = math.ceil(step_count / (MAX_FRAME_COUNT - 1))
    return [*range(0, step_count, stride), step_count]


def shrink_frame(frame: np.ndarray) -> np.ndarray:
    """Return a copy of the RGB `frame` (height, width, 3) in which no side exceeds FRAME_SIZE."""
    image = Image.fromarray(frame)
    image.thumbnail((FRAME_SIZE, FRAME_SIZE))
    return np.array(image)


def render_episode_gif(recording: Recording) -> bytes:
    """Return the GIF of `recording`."""
    series = {("return", REWARD): recording.rewards}
    if recording.bonuses is not None:
        series["ConSpec's bonus", BONUS] = recording.bonuses
    font = ImageFont.load_default()
    background = _draw_background(recording, len(series), font)
    tops = [FRAME_SIZE + CAPTION_HEIGHT + row * (CAPTION_HEIGHT + TIMELINE_HEIGHT) for row in range(len(series))]
    timeline_width = background.width - 2 * PADDING
    for ((_, colour), values), top in zip(series.items(), tops, strict=True):
        _draw_timeline(ImageDraw.Draw(background), values, top + CAPTION_HEIGHT, timeline_width, colour)
    totals = [np.concatenate([[0], values.cumsum(dtype=float)]) for values in series.values()]
    palette = _compute_palette(recording.frames)
    drawing_palette = [channel for colour in DRAWING_COLOURS for channel in ImageColor.getrgb(colour)]
    background.putpalette(drawing_palette + (palette.getpalette() or []))
    step_count = len(recording.rewards)
    images = []
    for index, (step, frame) in enumerate(zip(recording.steps, recording.frames, strict=True)):
        image = background.copy()
        _paste_frame(image, frame, palette)
        canvas = ImageDraw.Draw(image)
        canvas.text((PADDING, FRAME_SIZE + 5), f"step {step} of {step_count}", TEXT, font)
        cursor = PADDING + timeline_width * step / step_count
        for (name, colour), total, top in zip(series, totals, tops, strict=True):
            canvas.text((PADDING, top + 5), f"{name} so far: {total[step]:.4g}", colour, font)
            canvas.line([(cursor, top + CAPTION_HEIGHT + y) for y in (-3, TIMELINE_HEIGHT + 3)], MARKER)
        if recording.scores is not None:
            _draw_bars(canvas, recording.scores[index], recording.score_floor)
        images.append(image)
    durations = [FRAME_MILLISECONDS] * (len(images) - 1) + [LAST_FRAME_MILLISECONDS]
    content = io.BytesIO()
    duration = durations if len(images) > 1 else LAST_FRAME_MILLISECONDS
    images[0].save(content, "GIF", save_all=True, append_images=images[1:], duration=duration, loop=0, optimize=False)
    return content.getvalue()


def _compute_palette(frames: list[np.ndarray]) -> Image.Image:
    """Return an image with one palette for all `frames`. The GIF encoder would compute one for each enlarged frame."""
    pixels = np.concatenate([frame.reshape(-1, 3) for frame in frames])
    if len(pixels) > MAX_PALETTE_SAMPLE_SIZE:
        pixels = pixels[np.random.default_rng(0).integers(len(pixels), size=MAX_PALETTE_SAMPLE_SIZE)]
    return Image.fromarray(pixels[None]).quantize(256 - len(DRAWING_COLOURS))


def _paste_frame(image: Image.Image, frame: np.ndarray, palette: Image.Image) -> None:
    """Enlarge the RGB `frame`, keeping its aspect ratio, and centre it in the top left square of `image`."""
    quantised = Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
    indices = Image.fromarray(np.asarray(quantised) + len(DRAWING_COLOURS))
    image.paste(ImageOps.pad(indices, (FRAME_SIZE, FRAME_SIZE), Image.Resampling.NEAREST, BACKGROUND))


def _draw_background(recording: Recording, timeline_count: int, font: Any) -> Image.Image:
    """Return a palette image with the labels that are equal at every step."""
    height = FRAME_SIZE + CAPTION_HEIGHT + timeline_count * (CAPTION_HEIGHT + TIMELINE_HEIGHT) + PADDING
    if recording.scores is None:
        return Image.new("P", (FRAME_SIZE, height), BACKGROUND)
    image = Image.new("P", (BAR_LEFT + BAR_WIDTH + PADDING, height), BACKGROUND)
    canvas = ImageDraw.Draw(image)
    canvas.text((BAR_LEFT, FRAME_SIZE + 5), f"prototype scores; rewarded above {recording.score_floor:g}", TEXT, font)
    prototype_count = recording.scores.shape[1]
    if (row_height := FRAME_SIZE / prototype_count) >= 10:
        for prototype in range(prototype_count):
            canvas.text((BAR_LEFT - 6, (prototype + 0.5) * row_height), str(prototype), TEXT, font, anchor="rm")
    return image


def _draw_timeline(canvas: ImageDraw.ImageDraw, values: np.ndarray, top: int, width: int, colour: int) -> None:
    """Draw `values` (T,) as bars. A pixel column that covers several steps shows their extremes."""
    starts = np.arange(width) * len(values) // width
    highs = np.maximum.reduceat(values, starts).clip(min=0)
    lows = np.minimum.reduceat(values, starts).clip(max=0)
    scale = TIMELINE_HEIGHT / (float(highs.max()) - float(lows.min()) or 1)
    zero_y = top + TIMELINE_HEIGHT + scale * float(lows.min())
    canvas.line([(PADDING, zero_y), (PADDING + width, zero_y)], INACTIVE)
    for x, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True), PADDING):
        if low < high:
            canvas.line([(x, zero_y - scale * low), (x, zero_y - scale * high)], colour)


def _draw_bars(canvas: ImageDraw.ImageDraw, scores: np.ndarray, score_floor: float) -> None:
    """Draw one bar for each of `scores` (H,), and a line at `score_floor`."""
    row_height = FRAME_SIZE / len(scores)
    for prototype, score in enumerate(scores):
        top = prototype * row_height
        bar = (BAR_LEFT, top + 0.15 * row_height, BAR_LEFT + BAR_WIDTH * max(score, 0), top + 0.85 * row_height)
        canvas.rectangle(bar, BONUS if score > score_floor else INACTIVE)
    canvas.line([(BAR_LEFT + BAR_WIDTH * score_floor, y) for y in (0, FRAME_SIZE)], MARKER)
