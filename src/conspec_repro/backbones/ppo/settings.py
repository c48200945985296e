"""PPO's settings. `configs/backbone/ppo.yaml` explains each one."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, SerializeAsAny

from conspec_repro.components import BackboneSettings, ShaperSettings
from conspec_repro.schema import (
    OMITTED_IF_NULL,
    OMITTED_IF_TRUE,
    Count,
    Fraction,
    NonNegative,
    Positive,
    StepLimit,
    Width,
)

if TYPE_CHECKING:
    from conspec_repro.interfaces import Backbone, BuildContext


class PPOSettings(BackboneSettings):
    capabilities = frozenset({"representation"})

    name: Literal["ppo", "ppo_mlp", "synthrs"]
    width: Width
    recurrent: bool = OMITTED_IF_TRUE
    lr: Positive
    adam_eps: Positive
    discount: Fraction
    gae_lambda: Fraction
    clip: Positive
    value_weight: NonNegative
    entropy_weight: NonNegative
    continuous_entropy_weight: NonNegative = Field(0, exclude_if=lambda value: not value)
    max_grad_norm: Positive
    epochs: Count
    minibatches: Count
    minibatch_steps: StepLimit | None = OMITTED_IF_NULL
    reward_scale: Positive
    shaper: Annotated[SerializeAsAny[ShaperSettings] | None, ShaperSettings.create_dispatcher("backbone.shaper")] = (
        OMITTED_IF_NULL
    )

    def build_backbone(self, context: "BuildContext") -> "Backbone":
        from conspec_repro.backbones.ppo.agent import PPO

        return PPO(self, context)
