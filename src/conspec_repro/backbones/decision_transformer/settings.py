"""Decision Transformer's settings. `configs/backbone/decision_transformer.yaml` explains each one."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from conspec_repro.components import BackboneSettings
from conspec_repro.schema import Count, NonNegative, Positive, Reference, UpdateCount, Width

if TYPE_CHECKING:
    import numpy as np

    from conspec_repro.interfaces import Backbone, BuildContext, Dataset, EpisodeSource
    from conspec_repro.training.settings import RunSettings

GeneratedData = Literal["random", "successes", "constrained"]
EpisodeCount = Annotated[int, Field(ge=1, le=1_000_000)]


class DecisionTransformerSettings(BackboneSettings):
    capabilities = frozenset({"offline"})

    name: Literal["decision_transformer"]

    data: GeneratedData | Reference
    episodes: EpisodeCount
    episodes_per_update: EpisodeCount

    context: Count
    blocks: Annotated[int, Field(ge=1, le=64)]
    width: Width
    heads: Count
    dropout: Annotated[float, Field(ge=0, lt=1)]
    standardise_states: bool
    embedding_scale: Positive
    timesteps: Annotated[int, Field(ge=1, le=100_000)]

    gradient_steps: Count
    windows: Count
    overhanging_windows: bool
    lr: Positive
    warm_up: UpdateCount
    weight_decay: NonNegative
    max_grad_norm: Positive

    reward_scale: Positive
    target_return: float | None
    greedy: bool

    @model_validator(mode="after")
    def _validate_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"backbone.heads={self.heads}: must divide backbone.width ({self.width})")
        return self

    def build_backbone(self, context: "BuildContext") -> "Backbone":
        from conspec_repro.backbones.decision_transformer.agent import DecisionTransformer

        return DecisionTransformer(self, context)

    def build_dataset(self, source: "EpisodeSource", rng: "np.random.Generator") -> "Dataset":
        from conspec_repro.backbones.decision_transformer.dataset import OfflineDataset

        return OfflineDataset(self, source, rng)

    def validate_run(self, run: "RunSettings") -> None:
        if self.data == "constrained":
            run.env.compute_route_actions()

    def estimate_memory_bytes(self, run: "RunSettings") -> int:
        dataset_bytes = self.episodes * run.env.step_limit * 3 * run.observation_bytes
        return dataset_bytes + self.windows * self.context * self.blocks * 3 * run.activation_bytes
