"""Atari games under the paper's protocol."""

from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from conspec_envs.atari_emulators import SCREEN_WIDTH, SequentialAtariVectorEnv


class AtariWrapper(VectorWrapper):
    """Observations are single RGB frames. Rewards may be clipped or delayed; `info["score"]` is the raw reward."""

    def __init__(
        self,
        num_envs: int,
        game: str,
        size: int,
        frame_skip: int,
        max_steps: int,
        cut_terminates: bool,
        no_ops: int,
        sticky_actions: float,
        clip_rewards: bool,
        delay_rewards: bool,
        threads: int = 1,
    ) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        emulators: VectorEnv
        if threads == 1 and not sticky_actions and size <= SCREEN_WIDTH:
            emulators = SequentialAtariVectorEnv(game, num_envs, size, frame_skip, no_ops)
        else:
            emulators = AtariVectorEnv(
                game,
                num_envs,
                num_threads=threads,
                img_height=size,
                img_width=size,
                grayscale=False,
                stack_num=1,
                frameskip=frame_skip,
                # ALE does not capture the frame on which its own limit is reached, so `step` truncates before it.
                max_num_frames_per_episode=(max_steps + 2) * frame_skip,
                noop_max=no_ops + 1,  # ALE's bound is exclusive
                repeat_action_probability=sticky_actions,
                reward_clipping=False,
                use_fire_reset=False,
            )
        super().__init__(emulators)
        self.single_observation_space = gym.spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._truncation_terminates = cut_terminates
        self._clip_rewards, self._delay_rewards = clip_rewards, delay_rewards
        self._delayed_return = np.zeros(num_envs)
        self._max_steps = max_steps
        self._elapsed_steps = np.zeros(num_envs, np.int64)
        self._needs_reset = np.zeros(num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        seeds = None if seed is None else np.random.default_rng(seed).integers(2**31, size=self.num_envs)
        frames, info = self.env.reset(seed=seeds, options=options)  # type: ignore[arg-type]
        self._delayed_return[:] = 0
        self._elapsed_steps[:] = 0
        self._needs_reset[:] = False
        return frames[:, 0], info

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        frames, scores, terminated, truncated, info = self._step_with_time_limit(actions)
        rewards, done = (np.sign(scores) if self._clip_rewards else scores).astype(float), terminated | truncated
        if self._delay_rewards:
            self._delayed_return += rewards
            rewards, self._delayed_return = self._delayed_return * done, self._delayed_return * ~done
        # No reward follows the delayed return, so the value must not be bootstrapped.
        if self._truncation_terminates or self._delay_rewards:
            terminated, truncated = done, np.zeros_like(done)
        return frames[:, 0], rewards, terminated, truncated, info | {"score": scores}

    def _step_with_time_limit(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        """Step the emulators, truncate episodes at `max_steps`, and reset those that ended on the previous step."""
        frames, scores, terminated, _, info = self.env.step(actions)
        # ALE resets an emulator after a game over. A truncated one must be reset explicitly.
        was_truncated = self._needs_reset & (self._elapsed_steps == self._max_steps)
        if was_truncated.any():
            frames, info = self.env.reset(options={"reset_mask": was_truncated})
            scores = scores * ~was_truncated
            terminated = terminated & ~was_truncated
        self._elapsed_steps = np.where(self._needs_reset, 0, self._elapsed_steps + 1)
        truncated = (self._elapsed_steps == self._max_steps) & ~terminated
        self._needs_reset = terminated | truncated
        return frames, scores, terminated, truncated, info
