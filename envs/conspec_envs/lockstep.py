"""Gymnasium's `Env` and `VectorEnv` interfaces for batched games whose episodes all have the same length."""

from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

RENDER_METADATA = {"render_modes": ["rgb_array"], "render_fps": 8}
MIN_RENDER_SIZE = 160  # pixels
ACTION_COUNT = 4


class Game(Protocol):
    @property
    def is_done(self) -> bool: ...

    @property
    def success(self) -> np.ndarray: ...

    def reset(self, rng: np.random.Generator) -> np.ndarray: ...

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def render_frames(self) -> np.ndarray: ...


def set_pixel_spaces(envs: VectorEnv, num_envs: int, size: int) -> None:
    envs.num_envs = num_envs
    envs.single_observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)
    envs.single_action_space = gym.spaces.Discrete(ACTION_COUNT)
    envs.observation_space = batch_space(envs.single_observation_space, num_envs)
    envs.action_space = batch_space(envs.single_action_space, num_envs)


class LockstepVectorEnv(VectorEnv):
    """`num_envs` episodes in lockstep. The last step's info holds `is_success`."""

    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, game: Game, num_envs: int, size: int, render_mode: str | None) -> None:
        self.game, self.render_mode, self._render_scale = game, render_mode, -(-MIN_RENDER_SIZE // size)
        set_pixel_spaces(self, num_envs, size)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        if options and not np.all(options.get("reset_mask", True)):
            raise ValueError("reset_mask must select every environment, because they run in lockstep")
        super().reset(seed=seed)
        return self.game.reset(self.np_random), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise ValueError(f"expected {self.num_envs} integer actions, got {actions!r}")
        if self.game.is_done:
            frames, rewards = self.game.reset(self.np_random), np.zeros(self.num_envs)
        else:
            frames, rewards = self.game.step(actions)
        terminated = np.full(self.num_envs, self.game.is_done)  # the time limit belongs to the task: no bootstrapping
        info = {"is_success": self.game.success, "_is_success": terminated.copy()} if self.game.is_done else {}
        return frames, rewards, terminated, np.zeros_like(terminated), info

    def render(self) -> tuple[np.ndarray, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(self.game.render_frames().repeat(self._render_scale, 1).repeat(self._render_scale, 2))


class SingleEnv(gym.Env):
    """Exposes a `LockstepVectorEnv` with `num_envs=1` as a `gym.Env`."""

    metadata = {**RENDER_METADATA}  # noqa: RUF012

    def __init__(self, vector_env: LockstepVectorEnv) -> None:
        self._vector_env, self.render_mode = vector_env, vector_env.render_mode
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._vector_env.game.reset(self.np_random)[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._vector_env.game.is_done:
            raise gym.error.ResetNeeded("the episode has ended: call reset()")
        frames, rewards, terminated, _, info = self._vector_env.step(np.array([action]))
        outcome = {"is_success": bool(info["is_success"][0])} if info else {}
        return frames[0], float(rewards[0]), bool(terminated[0]), False, outcome

    def render(self) -> np.ndarray | None:
        frames = self._vector_env.render()
        return frames[0] if frames else None
