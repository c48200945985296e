"""Conversion of observations to RGB images."""

import math
from collections.abc import Sequence

import numpy as np


def extract_first_image(observations: np.ndarray, image_shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Return the first uint8 image of each vector (N, D) that starts with `image_shapes`, or else `observations`."""
    if not image_shapes:
        return observations
    images = observations[:, : math.prod(image_shapes[0])].reshape(-1, *image_shapes[0])
    return (255 * images).round().astype(np.uint8)


def convert_to_rgb(observations: np.ndarray) -> np.ndarray:
    """Convert images (N, height, width, C) or vectors (N, D) to uint8 (N, height, width, 3).

    A vector is reshaped to a greyscale square, in which 0 is grey, negative values darker and positive ones lighter.
    """
    if observations.ndim == 4:
        return observations[..., :3] if observations.shape[3] >= 3 else observations[..., :1].repeat(3, 3)
    side = int(np.ceil(observations.shape[1] ** 0.5))
    padded = np.pad(observations, [(0, 0), (0, side**2 - observations.shape[1])])
    return (127.5 * (1 + np.tanh(padded))).astype(np.uint8).reshape(-1, side, side, 1).repeat(3, 3)
