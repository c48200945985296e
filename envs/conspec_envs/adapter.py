"""A wrapper that converts any Gymnasium environment to the agents' interface."""

from typing import Any

import gymnasium as gym
import numpy as np

from conspec_envs.actions import ActionFormat
from conspec_envs.errors import InvalidOutputError
from conspec_envs.image_layouts import ImageLayout
from conspec_envs.observations import ObservationFormat
from conspec_envs.outputs import convert_to_scalar
from conspec_envs.scaling import PixelScale


class AgentInterfaceWrapper(gym.Wrapper):
    """Converts observations to uint8 images (height, width, channels) or float32 vectors. See also `ActionFormat`.

    `success` selects the rule for `info["is_success"]` at the end of an episode: `flag` keeps the last value that the
    environment set in the episode, if any; `return` requires at least `success_return`; `terminated` and `truncated`
    require that ending; `none` omits the key. The other parameters are those of `ObservationFormat`.
    """

    def __init__(
        self,
        env: gym.Env,
        observation_key: str | None,
        pixel_scale: PixelScale | None,
        success: str,
        success_return: float,
        image_layout: ImageLayout | None = None,
        scale_vector: bool = False,
        separate_images: bool = False,
    ) -> None:
        super().__init__(env)
        self.action_format = ActionFormat(env.action_space)
        self.action_space = self.action_format.space
        self.format = ObservationFormat(
            env.observation_space, observation_key, pixel_scale, image_layout, scale_vector, separate_images
        )
        self.observation_space = self.format.space
        self._success_rule, self._success_return = success, success_return

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._episode_return = 0.0
        self._step_count = 0
        self._success_flag = None if info.get("is_success") is None else False
        return self._convert_observation(observation), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self.action_format.convert(action))
        self._episode_return += float(reward)
        self._step_count += 1
        if self._success_rule == "flag" and (flag := info.get("is_success")) is not None:
            self._success_flag = bool(convert_to_scalar(flag, 'info["is_success"]'))
        success = {
            "flag": self._success_flag,
            "return": self._episode_return >= self._success_return,
            "terminated": terminated,
            "truncated": truncated and not terminated,
        }.get(self._success_rule)
        outcome = {"is_success": bool(success)} if success is not None and (terminated or truncated) else {}
        return self._convert_observation(observation), float(reward), terminated, truncated, outcome

    def _convert_observation(self, observation: Any) -> np.ndarray:
        converted = self.format.convert(observation)
        if converted.ndim == 1 and np.count_nonzero(np.isfinite(converted)) < len(converted):
            index = np.flatnonzero(~np.isfinite(converted))[0]
            raise InvalidOutputError(
                f"element {index} of the observation at step {self._step_count} of an episode is {converted[index]}, "
                "and must be finite in float32"
            )
        return converted
