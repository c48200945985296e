"""Conversion of an agent's actions to an environment's action space."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from conspec_envs.errors import UnsupportedError
from conspec_envs.scaling import MAX_INFORMATIVE_BOUND

MAX_ACTION_SIZE = 100_000  # logits or real numbers in one action


class ActionFormat:
    """Converts actions of `self.space`, which the agent samples from, to actions of `source_space`.

    `self.space` is `Discrete` or a flat `MultiDiscrete`, both starting at 0, or a flat, unbounded float32 `Box`. For a
    `Box` element with two bounds, -1 and 1 map to those. Otherwise 0 maps to the allowed value nearest to 0, without
    scaling. The result is clipped to the bounds, and rounded if the dtype is not floating-point.
    """

    def __init__(self, source_space: gym.Space) -> None:
        self.source_space = source_space
        self.space: gym.Space
        if isinstance(source_space, spaces.Discrete):
            self.space = spaces.Discrete(source_space.n)
        elif isinstance(source_space, spaces.MultiDiscrete):
            self.space = spaces.MultiDiscrete(source_space.nvec.ravel())
        elif isinstance(source_space, spaces.MultiBinary):
            self.space = spaces.MultiDiscrete(np.full(source_space.shape, 2).ravel())
        elif isinstance(source_space, spaces.Box):
            self.space = spaces.Box(-np.inf, np.inf, (source_space.low.size,), np.float32)
            self._offsets, self._factors = _compute_box_transform(source_space)
        else:
            raise UnsupportedError(
                f"the action space is a {type(source_space).__name__}, "
                "and must be Discrete, MultiDiscrete, MultiBinary or Box"
            )
        if not 0 < (size := spaces.flatdim(self.space)) <= MAX_ACTION_SIZE:
            raise UnsupportedError(f"the action space has size {size:,}, and must have 1 to {MAX_ACTION_SIZE:,}")

    def convert(self, action: Any) -> Any:
        """Return the element of `source_space` for `action`: an int for `Discrete`, and otherwise a new array."""
        space = self.source_space
        if isinstance(space, spaces.Discrete):
            return int(space.start) + int(action)
        values = np.reshape(action, space.shape or ())
        if isinstance(space, spaces.MultiDiscrete):
            values = values + space.start
        elif isinstance(space, spaces.Box):
            values = np.minimum(np.maximum(self._offsets + self._factors * values, space.low), space.high)
            if space.low.dtype.kind != "f":
                values = np.rint(values)
        return np.array(values, space.dtype)


def _compute_box_transform(space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return offsets and factors of `space.shape`. A bound beyond MAX_INFORMATIVE_BOUND counts as infinite."""
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    is_bounded = np.maximum(abs(low), abs(high)) <= MAX_INFORMATIVE_BOUND
    nearest_to_zero = np.clip(0, low, high)
    lower = np.where(is_bounded, low, nearest_to_zero - 1)
    upper = np.where(is_bounded, high, nearest_to_zero + 1)
    return (lower + upper) / 2, (upper - lower) / 2
