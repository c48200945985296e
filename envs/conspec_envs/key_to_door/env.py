"""Key-to-door as a Gymnasium `Env` and `VectorEnv`."""

from conspec_envs.key_to_door.game import Game
from conspec_envs.key_to_door.rooms import SIDE, get_default_wait
from conspec_envs.lockstep import LockstepVectorEnv, SingleEnv


class KeyToDoorVectorEnv(LockstepVectorEnv):
    def __init__(
        self,
        num_envs: int = 1,
        keys: int = 4,
        wait: int | None = None,
        apple_reward: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        game = Game(num_envs, keys, get_default_wait(keys) if wait is None else wait, apple_reward)
        super().__init__(game, num_envs, SIDE, render_mode)


class KeyToDoorEnv(SingleEnv):
    def __init__(
        self, keys: int = 4, wait: int | None = None, apple_reward: float = 0.0, render_mode: str | None = None
    ) -> None:
        super().__init__(KeyToDoorVectorEnv(1, keys, wait, apple_reward, render_mode))
