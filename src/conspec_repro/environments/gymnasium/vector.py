"""Copies of a user-defined environment as one reproducible, resumable vector environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from conspec_envs.errors import InvalidOutputError
from conspec_repro.environments.gymnasium.seeding import (
    seed_environment,
    seed_global_generators,
    seed_unseeded_generators,
)
from conspec_repro.environments.gymnasium.state import BASE_ENVIRONMENT, EnvironmentState, LayerState
from conspec_repro.environments.gymnasium.success_flag import can_set_success_flag
from conspec_repro.errors import UserError


class GymnasiumVectorEnv(gym.vector.SyncVectorEnv):
    """A `StatefulVectorEnv` of the `Adapter`s from `make_env`, which reports `is_success` for all episodes or none.

    `env_id` is used in error messages. `uses_success_flag` is True if the adapter's success rule is `flag`.
    `make_first_env` replaces `make_env` for the first copy, the only one that `render` draws.
    """

    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        num_envs: int,
        env_id: str,
        uses_success_flag: bool,
        make_first_env: Callable[[], gym.Env] | None = None,
    ) -> None:
        factories = [make_first_env or make_env, *[make_env] * (num_envs - 1)]
        super().__init__([partial(_make_seeded_env, make, index) for index, make in enumerate(factories)], copy=False)
        self.env_id = env_id
        self.observation_format = self.envs[0].format  # type: ignore[attr-defined]
        self._make_env = make_env
        self._uses_success_flag = uses_success_flag
        inner_env: gym.Env = self.envs[0].env  # type: ignore[attr-defined]
        # Static detection can miss the flag, so `step` also sets this when it first receives one.
        self.reports_success = not uses_success_flag or can_set_success_flag(inner_env)
        self._states = [EnvironmentState(env) for env in self.envs]
        self._frozen_states: list[dict[str, LayerState]] = []

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        for state, saved in zip(self._states, self._frozen_states, strict=False):
            state.load(saved, restore_generators=False)
        if seed is not None:
            for index, env in enumerate(self.envs):
                seed_environment(env, seed + index)
        self._running_indices = list(range(self.num_envs))
        return super().reset(seed=seed, options=options)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step the copies whose episode is running. The others repeat their final observation until `reset`."""
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        info: dict[str, Any] = {}
        for index in self._running_indices.copy():
            result = self.envs[index].step(actions[index])
            self._observations[index], rewards[index], terminated[index], truncated[index], outcome = result
            if terminated[index] or truncated[index]:
                self._running_indices.remove(index)
                info = self._add_info(info, outcome, index)
        if "is_success" in info:
            self.reports_success = True
        elif self._uses_success_flag and self.reports_success:
            info["is_success"] = np.zeros(self.num_envs, bool)
        return self._observations, rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        return (self.envs[0].render(),)

    @contextmanager
    def enter_batch(self, seed: int) -> Iterator[None]:
        """Seed the global generators for one batch, and name the environment in errors about its outputs."""
        try:
            with seed_global_generators(seed):
                yield
        except InvalidOutputError as error:
            raise UserError(f"env.id={self.env_id}: {str(error).rstrip('.')}.") from error

    def build_new_instance(self) -> "GymnasiumVectorEnv":
        return GymnasiumVectorEnv(self._make_env, self.num_envs, self.env_id, self._uses_success_flag)

    def state_dict(self) -> dict[str, Any]:
        return {"reports_success": self.reports_success, "copies": tuple(state.save() for state in self._states)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reports_success |= state["reports_success"]
        for copy_state, saved in zip(self._states, state["copies"], strict=True):
            copy_state.load(saved)

    def load_wrapper_state(self, state: dict[str, Any], frozen: bool) -> None:
        """With `frozen`, running statistics are not updated, and every reset restores the wrappers again."""
        copies = [{key: layer for key, layer in saved.items() if key != BASE_ENVIRONMENT} for saved in state["copies"]]
        self._frozen_states = []
        for index, copy_state in enumerate(self._states):
            saved = copies[index % len(copies)]
            copy_state.load(saved)
            if frozen:
                copy_state.stop_updating_statistics(saved)
                self._frozen_states.append(saved)


def _make_seeded_env(make_env: Callable[[], gym.Env], index: int) -> gym.Env:
    """The seed is the copy's index, so training, resuming and evaluation construct the same environments."""
    with seed_global_generators(index):
        env = make_env()
    seed_unseeded_generators(env, index)
    return env
