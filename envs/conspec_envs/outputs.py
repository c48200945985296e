"""Validation of what an environment's `reset` and `step` return."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from conspec_envs.errors import InvalidOutputError

SCALAR_TYPES = (float, int, np.floating, np.integer, np.bool_)
MAX_REWARD = float(np.finfo(np.float32).max)


class DetachOutputs(gym.Wrapper):
    """Prepares an environment's outputs for other wrappers: copies observations and unwraps one-element rewards.

    An environment may overwrite one buffer at every step, and wrappers such as FrameStackObservation keep references.
    """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return copy.deepcopy(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, *remainder = self.env.step(action)
        if isinstance(reward, np.ndarray) and reward.size == 1:
            reward = reward.item()
        return copy.deepcopy(observation), reward, *remainder


class ValidateOutputs(gym.Wrapper):
    """Converts the reward and the end flags to Python scalars, and raises InvalidOutputError for invalid outputs."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        observation, info = _check_result(result, "reset", ("observation", "info"))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        names = ("observation", "reward", "terminated", "truncated", "info")
        observation, reward, terminated, truncated, info = _check_result(result, "step", names)
        reward = convert_to_scalar(reward, "reward")
        if not abs(reward) <= MAX_REWARD:
            raise InvalidOutputError(f"step returned reward={reward}, which is not finite in float32")
        terminated = bool(convert_to_scalar(terminated, "terminated"))
        truncated = bool(convert_to_scalar(truncated, "truncated"))
        return observation, reward, terminated, truncated, info


def convert_to_scalar(value: Any, name: str) -> float:
    """Return `value`, a number or an array with one element, as a float. `name` appears in the error message."""
    if isinstance(value, SCALAR_TYPES):
        return float(value)
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        description = " ".join(repr(value).split())[:80]
        raise InvalidOutputError(f"step returned {name}={description}, which is not a single number") from None


def _check_result(result: Any, method: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not (isinstance(result, (tuple, list)) and len(result) == len(names) and isinstance(result[-1], dict)):
        raise InvalidOutputError(f"{method} must return ({', '.join(names)}), where info is a dict")
    return tuple(result)
