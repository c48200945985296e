"""The settings of Synthetic Returns. `configs/backbone/synthrs.yaml` explains each one."""

from typing import TYPE_CHECKING, Literal

from conspec_repro.components import ShaperSettings
from conspec_repro.schema import NonNegative, Positive, Width

if TYPE_CHECKING:
    from conspec_repro.interfaces import BuildContext, RewardShaper


class SyntheticReturnsSettings(ShaperSettings):
    name: Literal["synthetic_returns"]
    width: Width
    gate: Literal["sigmoid", "softmax"]
    alpha: NonNegative
    beta: NonNegative
    two_stage: bool
    detach_past: bool
    standardise_states: bool
    gate_start: float
    loss_weight: Positive
    lr: Positive
    adam_eps: Positive

    def build_shaper(self, context: "BuildContext", discount: float) -> "RewardShaper":
        from conspec_repro.credit.synthetic_returns.shaper import SyntheticReturns

        return SyntheticReturns(self, context)
