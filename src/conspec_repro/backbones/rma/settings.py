"""RMA's settings. `configs/backbone/rma.yaml` explains each one."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from conspec_repro.components import BackboneSettings, ShaperSettings
from conspec_repro.schema import OMITTED_IF_NULL, Count, Fraction, NonNegative, Positive, Width

if TYPE_CHECKING:
    from conspec_repro.interfaces import Backbone, BuildContext
    from conspec_repro.training.settings import RunSettings


class RMASettings(BackboneSettings):
    capabilities = frozenset({"representation"})

    name: Literal["rma", "tvt"]

    convolutions: Annotated[list[Count], Field(min_length=2, max_length=2)] | None
    image_width: Width
    hidden_width: Width
    latent_width: Width
    width: Width
    head_width: Width
    policy_start_scale: Positive
    read_heads: Annotated[int, Field(ge=0, le=16)]
    top_k: Count
    memory_rows: Annotated[int, Field(ge=1, le=100_000)]

    lr: Positive
    adam_beta1: Annotated[float, Field(ge=0, lt=1)]
    adam_beta2: Annotated[float, Field(ge=0, lt=1)]
    adam_eps: Positive
    discount: Fraction
    gradient_clamp: Positive
    value_weight: NonNegative
    entropy_weight: NonNegative
    image_weight: NonNegative
    action_weight: NonNegative
    reward_weight: NonNegative
    read_weight: NonNegative
    read_tolerance: NonNegative
    reward_scale: Positive

    shaper: Annotated[SerializeAsAny[ShaperSettings] | None, ShaperSettings.create_dispatcher("backbone.shaper")] = (
        OMITTED_IF_NULL
    )

    @model_validator(mode="after")
    def _validate_memory(self) -> Self:
        if self.top_k > self.memory_rows:
            raise ValueError(f"backbone.top_k={self.top_k}: must be at most backbone.memory_rows ({self.memory_rows})")
        if self.shaper and not self.read_heads:
            raise ValueError("backbone.read_heads=0: TVT needs a memory. Use backbone=rma")
        return self

    def build_backbone(self, context: "BuildContext") -> "Backbone":
        from conspec_repro.backbones.rma.agent import RMA

        return RMA(self, context)

    def estimate_memory_bytes(self, run: "RunSettings") -> int:
        return run.env.step_limit * run.batch_size * 20 * run.observation_bytes  # it decodes every observation
