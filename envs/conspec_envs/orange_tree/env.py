"""OrangeTree as a Gymnasium `Env` and `VectorEnv`."""

from conspec_envs.lockstep import LockstepVectorEnv, SingleEnv
from conspec_envs.orange_tree.game import Game


class OrangeTreeVectorEnv(LockstepVectorEnv):
    def __init__(
        self, num_envs: int = 1, variant: str = "train", size: int = 84, render_mode: str | None = None
    ) -> None:
        super().__init__(Game(num_envs, variant, size), num_envs, size, render_mode)


class OrangeTreeEnv(SingleEnv):
    def __init__(self, variant: str = "train", size: int = 84, render_mode: str | None = None) -> None:
        super().__init__(OrangeTreeVectorEnv(1, variant, size, render_mode))
