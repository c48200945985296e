"""The authors' Unity builds of OrangeTree."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import gymnasium as gym
from pydantic import Field

from conspec_repro.environments.pixels import PixelEnvironmentSettings
from conspec_repro.errors import UserError, require_extra
from conspec_repro.schema import Dependencies, Positive, StepLimit

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings


class UnitySettings(PixelEnvironmentSettings):
    results_version = 2
    task_keys = ("env.path",)

    name: Literal["orange_tree_unity"]
    path: Path
    max_steps: StepLimit
    reward_scale: Positive
    timeout: Annotated[int, Field(ge=1, le=3600)]
    time_scale: Annotated[float, Field(gt=0, le=100)] = 1  # Unity's own default, for stored runs without the key

    @property
    def step_limit(self) -> int:
        return self.max_steps

    @property
    def names_user_code(self) -> bool:
        return True

    def list_dependencies(self) -> Dependencies:
        """The executable is only a loader: the scenes and the engine are in the same directory."""
        paths = self.path, self.path.with_name(f"{self.path.stem}_Data"), self.path.with_name("UnityPlayer.so")
        return Dependencies({}, [], [str(path) for path in paths])

    def validate_run(self, run: "RunSettings") -> None:
        require_extra("mlagents_envs", "unity", "env=orange_tree_unity")
        if not self.path.is_file():
            raise UserError(f"env.path={self.path}: there is no such file. Set it to a Unity build's GridWorld.x86_64.")
        if not os.access(self.path, os.X_OK):
            raise UserError(f"env.path={self.path}: it is not executable. Run chmod +x on it.")

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> gym.vector.VectorEnv:
        require_extra("mlagents_envs", "unity", "env=orange_tree_unity")
        from conspec_envs.unity.env import UnityVectorEnv

        return UnityVectorEnv(batch_size, **self.model_dump(mode="json", exclude={"name"}))

    def set_log_directory(self, envs: gym.vector.VectorEnv, run_directory: Path) -> None:
        from conspec_envs.unity.env import UnityVectorEnv

        assert isinstance(envs, UnityVectorEnv)
        envs.log_directory = run_directory / "players"
