"""A reimplementation of the paper's 3D task."""

from typing import Literal

import gymnasium as gym

from conspec_repro.environments.pixels import PixelEnvironmentSettings


class OrangeTreeSettings(PixelEnvironmentSettings):
    task_keys = ("env.variant",)

    name: Literal["orange_tree"]
    variant: Literal["train", "black", "all_black", "new_room"]

    @property
    def label(self) -> str:
        return f"{self.name}_{self.variant}"

    @property
    def step_limit(self) -> int:
        from conspec_envs.orange_tree import game as orange_tree  # imports Numba

        return orange_tree.LENGTH

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> gym.vector.VectorEnv:
        return gym.make_vec("conspec_envs:OrangeTree-v0", batch_size, variant=self.variant, size=self.size)
