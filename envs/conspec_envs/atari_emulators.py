"""A replacement for ale-py's vector environment that yields the same episodes, but is seeded without loading the ROM.

Loading takes as long as 200 steps. Without sticky actions, its result does not depend on the seed, so restoring the
emulator's initial state is equivalent.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import Action, ALEInterface, roms
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from conspec_envs.area_resize import AreaResizer

SCREEN_WIDTH = 160  # in pixels; the largest supported `size`, since the screens are only downscaled


class Emulator:
    """One game. An observation is the maximum of the last two screens, resized to (size, size, 3)."""

    def __init__(self, game: str, size: int, frame_skip: int, no_ops: int) -> None:
        self.ale = ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.loadROM(str(roms.get_rom_path(game)))
        self.actions = [action.value for action in self.ale.getMinimalActionSet()]
        self._initial_state = self.ale.cloneState()
        self._frame_skip, self._no_ops = frame_skip, no_ops
        self._rng = np.random.default_rng()
        self._screens = [np.zeros((*self.ale.getScreenDims(), 3), np.uint8) for _ in range(2)]  # the latest first
        self._resizer = AreaResizer(self.ale.getScreenDims(), size)

    def reset(self, seed: int | None) -> None:
        if seed is not None:
            self.ale.restoreState(self._initial_state)
            # This generator and `integers` below match libstdc++'s `mt19937` and `uniform_int_distribution`.
            self._rng = np.random.default_rng(np.random.RandomState(seed))
        self.ale.reset_game()
        for _ in range(self._rng.integers(self._no_ops + 1)):
            self.ale.act(Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        self.ale.getScreenRGB(self._screens[0])
        self._screens[1][:] = 0

    def step(self, action: int) -> int:
        """Repeat `action`, an index into `actions`, and return the score. A game-over screen is not captured."""
        score = 0
        for remaining_count in reversed(range(self._frame_skip)):
            score += self.ale.act(self.actions[action])
            if self.ale.game_over():
                break
            if remaining_count < len(self._screens):
                self.ale.getScreenRGB(self._screens[remaining_count])
        np.maximum(self._screens[0], self._screens[1], out=self._screens[0])
        return score

    def write_observation(self, frame: np.ndarray) -> None:
        self._resizer.resize(self._screens[0], frame)


class SequentialAtariVectorEnv(VectorEnv):
    """`num_envs` emulators on one thread, without a time limit. Observations are (num_envs, 1, size, size, 3)."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, game: str, num_envs: int, size: int, frame_skip: int, no_ops: int) -> None:
        self._emulators = [Emulator(game, size, frame_skip, no_ops) for _ in range(num_envs)]
        self._frames = np.zeros((num_envs, 1, size, size, 3), np.uint8)
        self.num_envs = num_envs
        self.single_observation_space = gym.spaces.Box(0, 255, self._frames.shape[1:], np.uint8)
        self.single_action_space = gym.spaces.Discrete(len(self._emulators[0].actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the emulators in `options["reset_mask"]`, by default all. `seed` is None, or has one entry for each."""
        indices = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs)))
        for index, emulator_seed in zip(indices, [None] * len(indices) if seed is None else seed, strict=True):
            self._emulators[index].reset(emulator_seed)
            self._emulators[index].write_observation(self._frames[index, 0])
        return self._frames.copy(), self._collect_info()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self.action_space.contains(actions):
            raise ValueError(f"actions must be in {self.action_space}, got {actions!r}")
        scores = np.zeros(self.num_envs, np.int32)
        for index, (emulator, action) in enumerate(zip(self._emulators, actions.tolist(), strict=True)):
            if emulator.ale.game_over():
                emulator.reset(None)
            else:
                scores[index] = emulator.step(action)
            emulator.write_observation(self._frames[index, 0])
        terminated = np.array([emulator.ale.game_over() for emulator in self._emulators])
        return self._frames.copy(), scores, terminated, np.zeros_like(terminated), self._collect_info()

    def _collect_info(self) -> dict[str, np.ndarray]:
        return {
            "lives": np.array([emulator.ale.lives() for emulator in self._emulators]),
            "episode_frame_number": np.array([emulator.ale.getEpisodeFrameNumber() for emulator in self._emulators]),
        }
