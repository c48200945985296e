"""The base of environments whose observations are square RGB images."""

from typing import Annotated

from pydantic import Field

from conspec_repro.components import EnvironmentSettings


class PixelEnvironmentSettings(EnvironmentSettings):
    size: Annotated[int, Field(ge=16, le=512)]

    @property
    def observation_bytes(self) -> int:
        return 3 * self.size**2
