"""Atari games under the paper's protocol."""

from typing import TYPE_CHECKING, Annotated, Literal

import gymnasium as gym
from pydantic import Field

from conspec_repro.components import format_label
from conspec_repro.environments.pixels import PixelEnvironmentSettings
from conspec_repro.errors import UserError, format_suggestion, require_extra
from conspec_repro.schema import Dependencies, Fraction, StepLimit

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings


class AtariSettings(PixelEnvironmentSettings):
    results_version = 2
    task_keys = ("env.game",)

    name: Literal["atari"]
    game: str
    frame_skip: Annotated[int, Field(ge=1, le=64)]
    max_steps: StepLimit
    cut_terminates: bool
    no_ops: Annotated[int, Field(ge=0, le=1000)]
    sticky_actions: Fraction
    clip_rewards: bool
    delay_rewards: bool

    @property
    def label(self) -> str:
        return format_label(self.game)

    @property
    def step_limit(self) -> int:
        return self.max_steps

    def list_dependencies(self) -> Dependencies:
        return Dependencies({}, ["ale_py"], None)

    @property
    def may_report_success(self) -> bool:
        return False

    def validate_run(self, run: "RunSettings") -> None:
        self._check_game()

    def _check_game(self) -> None:
        require_extra("ale_py", "atari", "env=atari")
        from ale_py import ALEInterface, roms

        if self.game not in (games := roms.get_all_rom_ids()):
            suggestion = format_suggestion(self.game.lower(), games)
            raise UserError(f"env.game={self.game}: must be a game of ale-py, such as ms_pacman.{suggestion}")
        rom_path = roms.get_rom_path(self.game)
        if rom_path is None or ALEInterface.isSupportedROM(rom_path) is None:  # loading it would exit the process
            raise UserError(f"env.game={self.game}: ale-py includes this ROM but has no single-player support for it.")

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> gym.vector.VectorEnv:
        self._check_game()
        from conspec_envs.atari import AtariWrapper

        return AtariWrapper(batch_size, threads=thread_count, **self.model_dump(exclude={"name"}))
