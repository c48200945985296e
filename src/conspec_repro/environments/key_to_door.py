"""The paper's multi-key-to-door task."""

from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, model_validator

from conspec_envs.key_to_door.rooms import EXIT_REWARD, MAX_KEYS, MAX_WAIT, SIDE, get_default_wait, list_stages
from conspec_envs.key_to_door.routes import compute_route_actions
from conspec_repro.components import EnvironmentSettings


class KeyToDoorSettings(EnvironmentSettings):
    supports_large_batches = True
    task_keys = ("env.keys",)

    name: Literal["key_to_door"]
    keys: Annotated[int, Field(ge=1, le=MAX_KEYS)]
    wait: Annotated[int, Field(ge=1, le=MAX_WAIT)]
    apple_reward: Annotated[float, Field(ge=0, lt=EXIT_REWARD)]

    @model_validator(mode="before")
    @classmethod
    def _resolve_wait(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Replace `wait=null` with its default, so that both give the same run hash."""
        if values.get("wait") is None:
            return values | {"wait": get_default_wait(values.get("keys", 0))}
        return values

    @classmethod
    def select_paper_task(cls, task: dict[str, Any]) -> dict[str, Any]:
        key_count = task.get("env.keys")
        return task | {"env.keys": min(key_count, 4)} if isinstance(key_count, int) else task  # the paper's maximum

    @property
    def label(self) -> str:
        return f"{self.name}{self.keys}"

    @property
    def step_limit(self) -> int:
        return sum(steps for _, steps in list_stages(self.keys, self.wait))

    @property
    def observation_bytes(self) -> int:
        return 3 * SIDE**2

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> gym.vector.VectorEnv:
        return gym.make_vec("conspec_envs:KeyToDoor-v0", batch_size, **self.model_dump(exclude={"name"}))

    def compute_route_actions(self) -> np.ndarray:
        return compute_route_actions(self.keys, self.wait)
