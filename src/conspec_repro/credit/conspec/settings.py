"""ConSpec's settings. `configs/credit/conspec_eq2.yaml` explains each one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator

from conspec_repro.components import Capability, ContextFactory, CreditSettings
from conspec_repro.errors import UserError
from conspec_repro.schema import (
    OMITTED_IF_FALSE,
    OMITTED_IF_NULL,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Schema,
    UpdateCount,
    Width,
)

if TYPE_CHECKING:
    import pandas as pd

    from conspec_repro.interfaces import Backbone, BuildContext, PrototypeScorer, RepresentationBackbone, RewardShaper
    from conspec_repro.training.settings import RunSettings


class ImitationSettings(Schema):
    steps: Count
    sample_size: Annotated[int, Field(ge=1, le=65_536)]
    lr: Positive
    entropy_weight: NonNegative
    patience: UpdateCount | None


class HeadStartSettings(Schema):
    updates: UpdateCount
    steps: Count


class ConSpecSettings(CreditSettings):
    name: Literal["conspec_eq2", "conspec_eq3", "conspec_released", "conspec_early"]

    prototypes: Annotated[int, Field(ge=1, le=128)]
    projection: Literal["shared", "per_prototype"]
    projection_width: Width
    projection_output_relu: bool

    success: Literal["rewarded", "top", "goal", "goal_or_top"]
    ordinary_reward: NonNegative
    top_episodes: Count
    buffer_size: Count
    store_every: Count
    successes_per_batch: Count
    failures_per_batch: Count | None
    sample_size: Count | None
    hold_policy_until_full: bool

    top_k: Count
    alpha: NonNegative
    beta: Positive
    orthogonality: Literal["split", "whole"]
    softmax_scale: Positive
    lr: Positive
    adam_eps: Positive

    threshold: Fraction
    freeze_after: Annotated[int, Field(ge=1, le=10_000_000)]
    freeze_on_absolute: bool

    equation: Literal[2, 3]
    lam: NonNegative
    score_floor: Fraction
    peak_radius: Annotated[int, Field(ge=0, le=1024)]
    damp_plateaus: bool
    pay_once: bool = OMITTED_IF_FALSE
    paying: Literal["all", "frozen"]
    held_fixed: bool = OMITTED_IF_FALSE

    imitation: ImitationSettings | None = OMITTED_IF_NULL
    head_start: HeadStartSettings | None = OMITTED_IF_NULL

    @model_validator(mode="after")
    def _validate_sample_size(self) -> Self:
        if self.sample_size is not None and self.sample_size > self.buffer_size:
            raise ValueError(
                f"credit.sample_size={self.sample_size}: must be at most credit.buffer_size ({self.buffer_size})"
            )
        return self

    @classmethod
    def select_paper_task(cls, task: dict[str, Any]) -> dict[str, Any]:
        return {"credit": "conspec_eq2"} if task["credit"] == "conspec_early" else task

    @property
    def required_capabilities(self) -> dict[str, Capability]:
        return {"credit.imitation": "representation"} if self.imitation else {}

    def build_shapers(self, create_context: ContextFactory, backbone: "Backbone") -> dict[str, "RewardShaper"]:
        from conspec_repro.credit.conspec.imitation import Imitation
        from conspec_repro.credit.conspec.module import ConSpecShaper

        context = create_context("credit")
        shapers: dict[str, RewardShaper] = {"credit": ConSpecShaper(self, context, backbone.discount)}
        if self.imitation and not context.hold_backbone:
            network = cast("RepresentationBackbone", backbone).network
            shapers["imitation"] = Imitation(self.imitation, self, network, create_context("imitation"))
        return shapers

    def load_scorer(
        self, state: dict[str, Any], create_context: Callable[[tuple[int, ...]], "BuildContext"]
    ) -> "PrototypeScorer | None":
        from conspec_repro.credit.conspec.module import ConSpecShaper

        if not (episodes := list(state["memory"]["observations"].values())):
            return None
        shaper = ConSpecShaper(self, create_context(episodes[0]["shape"][1:]), discount=1)
        shaper.load_state_dict(state)
        return shaper

    def diagnose_metrics(self, metrics: "pd.DataFrame") -> str | None:
        from conspec_repro.credit.conspec.diagnosis import explain_missing_bonus

        return explain_missing_bonus(metrics, {f"credit.{key}": value for key, value in self})

    def validate_run(self, run: "RunSettings") -> None:
        if self.held_fixed and not run.init_from:
            raise UserError("credit.held_fixed=true needs init_from: a run whose prototypes have been trained.")

    def estimate_memory_bytes(self, run: "RunSettings") -> int:
        # Each prototype may freeze a separate pair of buffers, and imitation stores the successes twice more.
        pair_count = self.prototypes + 1 + bool(self.imitation)
        return run.env.step_limit * run.observation_bytes * 2 * self.buffer_size * pair_count
