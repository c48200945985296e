"""The settings of Temporal Value Transport. `configs/backbone/tvt.yaml` explains each one."""

from typing import TYPE_CHECKING, Literal

from conspec_repro.components import ShaperSettings
from conspec_repro.schema import NonNegative

if TYPE_CHECKING:
    from conspec_repro.interfaces import BuildContext, RewardShaper


class ValueTransportSettings(ShaperSettings):
    name: Literal["value_transport"]
    alpha: NonNegative
    strength_threshold: NonNegative

    def build_shaper(self, context: "BuildContext", discount: float) -> "RewardShaper":
        from conspec_repro.credit.value_transport.shaper import ValueTransport

        return ValueTransport(self, discount)
