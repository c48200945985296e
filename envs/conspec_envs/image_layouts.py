"""The meaning of an image's axes, and the conversion to (height, width, channels)."""

from typing import Literal

import numpy as np

from conspec_envs.errors import UnsupportedError

# One letter per axis: height, width, channel and stacked frame. "flat" treats the array as a vector.
ImageLayout = Literal["hw", "hwc", "chw", "shwc", "schw", "hwcs", "flat"]

MAX_COLOUR_CHANNELS = 4
MIN_CAMERA_SIDE = 16


def infer_image_layout(shape: tuple[int, ...]) -> ImageLayout:
    """Return the layout of uint8 observations of `shape`. Raises UnsupportedError if the shape is ambiguous."""
    if len(shape) == 2:
        return "hw"
    if len(shape) not in (3, 4):
        return "flat"
    if len(shape) == 4 and min(shape[:2]) > MAX_COLOUR_CHANNELS >= shape[2]:
        return "hwcs"
    channel_axis = _infer_channel_axis(*shape[-3:])
    if channel_axis is None:
        choices = "hwc or chw" if len(shape) == 3 else "shwc, schw or hwcs"
        raise UnsupportedError(
            f"the channel axis of observations of shape {shape} is ambiguous: set image_layout to {choices}"
        )
    if len(shape) == 3:
        return "chw" if channel_axis == "first" else "hwc"
    return "schw" if channel_axis == "first" else "shwc"


def get_basic_image_layout(shape: tuple[int, ...]) -> ImageLayout:
    """Return the layout of a stored run that has no `image_layout` key, for uint8 observations of `shape`."""
    if len(shape) == 3:
        return "chw" if shape[0] <= MAX_COLOUR_CHANNELS < shape[2] else "hwc"
    return "hw" if len(shape) == 2 else "flat"


def move_channels_last(images: np.ndarray, layout: ImageLayout) -> np.ndarray:
    """Convert `images` (N, ...) in `layout` to (N, height, width, channels). Stacked frames become channels."""
    axis_order = [1 + layout.index(axis) for axis in "hwsc" if axis in layout]
    transposed = images.transpose(0, *axis_order)
    return transposed.reshape(*transposed.shape[:3], -1)


def _infer_channel_axis(first: int, middle: int, last: int) -> Literal["first", "last"] | None:
    if last in (1, 3) or first == middle != last:
        return "last"
    if middle == last != first:
        return "first"
    if last <= MAX_COLOUR_CHANNELS or last < min(first, middle):
        return "last"
    if first in (1, 3) and middle > MAX_COLOUR_CHANNELS:
        return "first"
    is_middle_closer_to_last = middle**2 > first * last
    if first <= MAX_COLOUR_CHANNELS and is_middle_closer_to_last:
        return "first"
    if min(middle, last) >= max(2 * first, MIN_CAMERA_SIDE):
        return "first"
    return None
