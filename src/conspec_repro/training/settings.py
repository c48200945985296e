"""The settings that define one run, and the name of its directory."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from conspec_repro.auxiliary.settings import AuxiliarySettings
from conspec_repro.components import (
    BackboneSettings,
    CreditSettings,
    EnvironmentSettings,
    RegisteredSettings,
    ShaperSettings,
)
from conspec_repro.credit.normalisation.settings import NORMALISER_RESULTS_VERSION
from conspec_repro.networks.encoder_settings import EncoderSettings
from conspec_repro.runs.budget import Budget
from conspec_repro.runs.directory import OPERATIONAL_SETTINGS, RunDirectory
from conspec_repro.runs.identity import compute_hash
from conspec_repro.schema import (
    OMITTED_IF_FALSE,
    OMITTED_IF_NULL,
    ComponentSettings,
    Count,
    Reference,
    Schema,
    UpdateCount,
)
from conspec_repro.training.discovery import import_built_in_settings
from conspec_repro.training.migration import find_unfingerprinted_run
from conspec_repro.training.shaper_stack import ShaperStackSettings

if TYPE_CHECKING:
    import numpy as np
    import torch
    from gymnasium import Space

    from conspec_repro.interfaces import BuildContext

LOOP_RESULTS_VERSION = 1  # like `ComponentSettings.results_version`, for collection and the training loop

FingerprintGroup = Annotated[str, Field(pattern="^(env|backbone|credit|shapers|auxiliary)$")]

import_built_in_settings()


class RunSettings(Schema):
    """The validated, immutable settings of one run: one seed of one condition. `compose_settings` creates them.

    Each field is a key of `configs/config.yaml` or a config group. `env`, `backbone` and `credit` are instances of the
    class registered under their `name`. The fields from `updates` on do not affect the results or the run's hash.
    """

    env: Annotated[SerializeAsAny[EnvironmentSettings], EnvironmentSettings.create_dispatcher("env")]
    encoder: EncoderSettings
    backbone: Annotated[SerializeAsAny[BackboneSettings], BackboneSettings.create_dispatcher("backbone")]
    credit: Annotated[SerializeAsAny[CreditSettings], CreditSettings.create_dispatcher("credit")]
    shapers: ShaperStackSettings | None = OMITTED_IF_NULL
    auxiliary: AuxiliarySettings | None = OMITTED_IF_NULL
    preset: Annotated[str, Field(pattern=r"^\w{1,32}$")]
    seed: Annotated[int, Field(ge=0, le=2**32)]
    batch_size: Count
    skip_silent_batches: bool
    normalise_rewards: bool = OMITTED_IF_FALSE
    keep_every: UpdateCount | None
    init_from: Reference | None = OMITTED_IF_NULL
    hold_backbone: bool = OMITTED_IF_FALSE
    freeze_representation: bool = OMITTED_IF_FALSE
    # Digests of the code and data from outside this package, by config group. Composition computes them.
    fingerprints: dict[FingerprintGroup, str] | None = OMITTED_IF_NULL

    updates: UpdateCount | None
    env_steps: Annotated[int, Field(ge=1, le=10**12)] | None = OMITTED_IF_NULL
    stop_when_solved: bool
    out: Path
    device: Literal["auto", "cpu", "cuda"]
    threads: Count
    logger: Literal["local", "wandb", "tensorboard"]
    trust_code: bool = OMITTED_IF_FALSE

    @model_validator(mode="after")
    def _check_compatibility(self) -> Self:
        if not (self.updates or self.env_steps):
            raise ValueError("updates=null: a run needs a budget. Set updates or env_steps")
        for feature in ("auxiliary", "freeze_representation"):
            if getattr(self, feature):
                self.backbone.require_capability("representation", feature)
        for method in (self.credit, *self.stacked_shapers.values()):
            for feature, capability in method.required_capabilities.items():
                self.backbone.require_capability(capability, feature)
        if self.auxiliary and self.freeze_representation:
            raise ValueError(
                "auxiliary objectives train the representation, so they require freeze_representation=false"
            )
        return self

    @property
    def stacked_shapers(self) -> dict[str, CreditSettings]:
        """The settings of each entry of `shapers`, by its key `shapers.NAME`."""
        return self.shapers.members if self.shapers else {}

    @property
    def components(self) -> dict[str, RegisteredSettings]:
        """The settings of the environment, the backbone, the credit method and each stacked shaper, by key."""
        return {"env": self.env, "backbone": self.backbone, "credit": self.credit, **self.stacked_shapers}

    @property
    def has_external_learners(self) -> bool:
        """Whether the backbone or a reward shaper is defined outside this package."""
        return any(component.list_dependencies() for key, component in self.components.items() if key != "env")

    @property
    def names_user_code(self) -> bool:
        """Whether building the run executes a module or a program that these settings specify."""
        return any(component.names_user_code for component in self.components.values())

    @property
    def results_versions(self) -> dict[str, int]:
        """The `results_version` of each component and of the training loop. They are included in the run's hash."""
        fields = [*self, *self.backbone, *self.stacked_shapers.items()]
        versions = {group: value.results_version for group, value in fields if isinstance(value, ComponentSettings)}
        if self.normalise_rewards:
            versions["normaliser"] = NORMALISER_RESULTS_VERSION
        return versions | {"loop": LOOP_RESULTS_VERSION}

    @property
    def budget(self) -> Budget:
        """How long the run trains."""
        return Budget(self.updates or 0, self.env_steps or 0, self.stop_when_solved)

    @property
    def is_complete(self) -> bool:
        """Whether the saved run has reached `updates` or `env_steps`, or is solved with `stop_when_solved`."""
        return self.directory.is_complete(self.budget)

    @property
    def may_use_gpu(self) -> bool:
        """Whether the run uses a GPU if there is one. `auto` keeps the laptop preset's small networks on the CPU."""
        return self.device == "cuda" or (self.device == "auto" and self.preset != "laptop")

    @property
    def backbone_shaper(self) -> ShaperSettings | None:
        """The settings under `backbone.shaper`, if the backbone has any."""
        return vars(self.backbone).get("shaper")

    @cached_property
    def observation_bytes(self) -> int:
        """The size of one observation in bytes."""
        return self.env.observation_bytes

    @property
    def activation_bytes(self) -> int:
        """An upper bound on the size of the networks' activations for one step of one episode."""
        return 4000 + 100 * max(self.encoder.width, vars(self.backbone).get("width", 0))

    @property
    def memory_bytes(self) -> int:
        """An upper bound on the run's memory: libraries, one batch's activations, and each component's estimate."""
        batch_bytes = self.env.step_limit * self.batch_size * (self.activation_bytes + 10 * self.observation_bytes)
        components = self.components.values()
        return 600 * 2**20 + batch_bytes + sum(component.estimate_memory_bytes(self) for component in components)

    def create_context(
        self,
        observation_shape: tuple[int, ...],
        action_space: "Space | None",
        device: "torch.device",
        rng: "np.random.Generator",
    ) -> "BuildContext":
        """Return the `BuildContext` for a component that samples from `rng`."""
        from conspec_repro.interfaces import BuildContext

        make_encoder = partial(self.encoder.build_encoder, observation_shape, self.env.embedded_image_shapes)
        return BuildContext(
            make_encoder, self.encoder.width, observation_shape, action_space, device, rng, self.hold_backbone
        )

    @property
    def gpu_bytes(self) -> int:
        """An upper bound on GPU memory: the CUDA context, `memory_bytes`, and one chunk of IMPALA's activations."""
        from conspec_repro.networks.pixels import CUDA_CHUNK_SIZE

        return (
            2**29 + self.memory_bytes + (self.encoder.name == "impala") * CUDA_CHUNK_SIZE * 150 * self.observation_bytes
        )

    @cached_property
    def directory(self) -> RunDirectory:
        """The run directory, `out/LABEL-seedN-HASH`. It may not exist yet."""
        run_hash = compute_hash(self, OPERATIONAL_SETTINGS, self.results_versions)
        directory = RunDirectory(self.out / f"{self._label}-seed{self.seed}-{run_hash}")
        if self.fingerprints and not directory.path.exists():
            return find_unfingerprinted_run(self) or directory
        return directory

    @property
    def group(self) -> str:
        """A name shared by all runs that differ only in `seed`."""
        return self.compute_group_name(self.results_versions)

    def compute_group_name(self, versions: dict[str, int]) -> str:
        """Return `group` as it would be under the results `versions`."""
        return f"{self._label}-{compute_hash(self, OPERATIONAL_SETTINGS | {'seed'}, versions)}"

    def copy_with(self, **values: Any) -> "RunSettings":
        """Return a validated copy with `values` replaced."""
        return RunSettings(**{name: getattr(self, name) for name in RunSettings.model_fields} | values)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return an unvalidated copy without the cached properties, which `update` may invalidate."""
        copy = super().model_copy(update=update, deep=deep)
        for name in ("directory", "observation_bytes"):
            vars(copy).pop(name, None)
        return copy

    @property
    def _label(self) -> str:
        components = self.env, self.backbone, self.credit, self.shapers, self.auxiliary
        return "-".join([*(component.label for component in components if component), self.preset])
