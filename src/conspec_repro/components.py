"""Base classes for the settings of environments, backbones and credit methods.

Defining a subclass registers it under the values of its `name: Literal[...]` field. Its `build_*` methods construct
the component, so the training loop depends on no concrete class.
"""

import functools
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator

from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.schema import ComponentSettings
from conspec_repro.validation import validate_settings

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from gymnasium.vector import VectorEnv

    from conspec_repro.interfaces import Backbone, BuildContext, Dataset, EpisodeSource, PrototypeScorer, RewardShaper
    from conspec_repro.training.settings import RunSettings

ENTRY_POINT_GROUP = "conspec_repro.components"

type Capability = Literal["representation", "offline"]
# Maps the name of a random stream in `training.builder.STREAMS` to a `BuildContext` with that stream's generator.
type ContextFactory = Callable[[str], "BuildContext"]


@functools.cache
def import_installed_components() -> None:
    """Import the modules that installed packages list under `ENTRY_POINT_GROUP`, which registers their components."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()


class RegisteredSettings(ComponentSettings):
    """Settings whose subclasses are looked up by `name` in `registry`, which each direct subclass defines."""

    registry: ClassVar[dict[str, Any]]
    task_keys: ClassVar[tuple[str, ...]] = ()  # dotted keys that select a task, and are no departure from the paper

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for name in get_args(cls.model_fields["name"].annotation):
            cls.registry[name] = cls

    @classmethod
    def create_dispatcher(cls, key: str) -> BeforeValidator:
        """Return a validator that parses the field `key` with the subclass registered under the value's `name`."""

        def dispatch(value: Any) -> Any:
            if isinstance(value, BaseModel) and type(value) is not cls.registry.get(vars(value)["name"]):
                value = value.model_dump()  # its class is stale: the module was reimported after an edit
            if not isinstance(value, dict):
                return value
            if (name := str(value.get("name"))) not in cls.registry:
                import_installed_components()
            if name not in cls.registry:
                raise UserError(
                    f"{key}={name}: must be one of {', '.join(cls.registry)}.{format_suggestion(name, cls.registry)}"
                )
            return validate_settings(cls.registry[name], value, prefix=key)

        return BeforeValidator(dispatch)

    @classmethod
    def select_paper_task(cls, task: dict[str, Any]) -> dict[str, Any]:
        """Return the paper's nearest experiment to `task`, which has the option's name and its `task_keys`."""
        return task

    def validate_run(self, run: "RunSettings") -> None:
        """Raise `UserError` if this component is incompatible with `run`. Called before any file is written."""

    def estimate_memory_bytes(self, run: "RunSettings") -> int:
        """Return an upper bound on the memory that this component adds to `run`. It limits the worker count."""
        return 0


class EnvironmentSettings(RegisteredSettings):
    """The base class for options of `env=`. Set `supports_large_batches` if hundreds of copies can run at once."""

    registry: ClassVar[dict[str, Any]] = {}
    supports_large_batches: ClassVar[bool] = False

    @property
    def step_limit(self) -> int:
        """The maximum number of steps in an episode."""
        raise NotImplementedError

    @property
    def observation_bytes(self) -> int:
        """The size of one observation in bytes."""
        raise NotImplementedError

    @property
    def embedded_image_shapes(self) -> list[tuple[int, ...]]:
        """The shapes (height, width, channels) of any images, in the range 0..1, that start a vector observation."""
        return []

    @property
    def may_report_success(self) -> bool:
        """False if these settings alone show that `info["is_success"]` is never set."""
        return True

    @property
    def has_discrete_actions(self) -> bool:
        """Whether the action space is `Discrete`. If not, validation builds the components to check them."""
        return True

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> "VectorEnv":
        """Return a vector environment of `batch_size` copies, which may use `thread_count` threads.

        It must have next-step autoreset and an action space like `BuildContext.action_space`. Observations are uint8
        images (height, width, channels) or float32 vectors. It may report `info["is_success"]` and `info["score"]`.
        """
        raise NotImplementedError

    def open_rendering_vector_env(self, batch_size: int) -> "AbstractContextManager[VectorEnv | None]":
        """Return a context with the environments of `build_vector_env`, whose `render()[0]` is an RGB array.

        Its value is None if the environment cannot render, and the GIF of an evaluation then shows the observations.
        """
        return nullcontext()

    def resolve_defaults(self) -> Self:
        """Return these settings with each default that depends on the environment replaced by its value.

        This may construct the environment, unless the settings are already resolved, as stored ones are.
        """
        return self

    def set_log_directory(self, envs: "VectorEnv", run_directory: Path) -> None:
        """Make `envs` write the logs of any external processes under `run_directory`."""

    def compute_route_actions(self) -> "np.ndarray":
        """Return a boolean array (steps, actions) of the actions that lie on a shortest route through the task."""
        raise UserError(f"backbone.data=constrained needs env=key_to_door: env={self.name} defines no routes.")


class ShaperSettings(RegisteredSettings):
    """The base class for a reward shaper that is nested in a backbone's settings, under `backbone.shaper`."""

    registry: ClassVar[dict[str, Any]] = {}

    def build_shaper(self, context: "BuildContext", discount: float) -> "RewardShaper":
        """Return the shaper, given the backbone's `discount`. It is applied before the credit method."""
        raise NotImplementedError


class BackboneSettings(RegisteredSettings):
    """The base class for options of `backbone=`, the RL algorithm.

    `capabilities` may contain "representation", if the backbone is a `RepresentationBackbone`, and "offline", if it
    trains on the result of `build_dataset` instead of its own episodes.
    """

    registry: ClassVar[dict[str, Any]] = {}
    capabilities: ClassVar[frozenset[Capability]] = frozenset()

    def build_backbone(self, context: "BuildContext") -> "Backbone":
        """Return a new backbone for the observation shape, action space and device in `context`."""
        raise NotImplementedError

    def build_dataset(self, source: "EpisodeSource", rng: "np.random.Generator") -> "Dataset":
        """Return the training data of an "offline" backbone, with episodes from `source` and sampling by `rng`."""
        raise NotImplementedError

    def require_capability(self, capability: Capability, feature: str) -> None:
        """Raise `UserError` unless this backbone has the `capability` that the setting `feature` requires."""
        if capability not in self.capabilities:
            names = [name for name, settings in self.registry.items() if capability in settings.capabilities]
            raise UserError(
                f"{feature} requires the backbone capability {capability!r}, which backbone={self.label} does not "
                f"provide. Supported backbones: {', '.join(names)}."
            )


class CreditSettings(RegisteredSettings):
    """The base class for options of `credit=`, the credit assignment method."""

    registry: ClassVar[dict[str, Any]] = {}

    @property
    def required_capabilities(self) -> dict[str, Capability]:
        """The backbone capability that each enabled setting requires, by the setting's key."""
        return {}

    def build_shapers(self, create_context: ContextFactory, backbone: "Backbone") -> dict[str, "RewardShaper"]:
        """Return the shapers in order of application, by checkpoint key. The first key must be "credit".

        `create_context("credit")` returns a `BuildContext` with the credit method's random stream.
        """
        return {}

    def load_scorer(
        self, state: dict[str, Any], create_context: Callable[[tuple[int, ...]], "BuildContext"]
    ) -> "PrototypeScorer | None":
        """Return the prototypes in a checkpoint's `state`, or None. `create_context` takes the observation shape."""
        return None

    def diagnose_metrics(self, metrics: "pd.DataFrame") -> str | None:
        """Return a warning if a finished run's `metrics` (one row per update) show that the method had no effect."""
        return None


def format_label(text: str) -> str:
    """Return `text` as at most 40 letters, digits and underscores, for use in a directory name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:40]
