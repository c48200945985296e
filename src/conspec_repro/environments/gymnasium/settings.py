"""The settings of `env=gymnasium`."""

import importlib
import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import gymnasium as gym
import numpy as np
from pydantic import Field, JsonValue, PositiveInt, field_validator, model_validator

from conspec_envs.adapter import AgentInterfaceWrapper
from conspec_envs.image_layouts import ImageLayout, get_basic_image_layout
from conspec_envs.observations import get_image_shape, select_space
from conspec_envs.outputs import ValidateOutputs
from conspec_repro.components import EnvironmentSettings, format_label
from conspec_repro.environments.gymnasium.defaults import infer_max_steps, needs_vector_scaling
from conspec_repro.environments.gymnasium.rendering import RENDER_MODE, make_rendering_env, select_headless_backends
from conspec_repro.environments.gymnasium.seeding import seed_global_generators
from conspec_repro.environments.gymnasium.suites import find_suite, infer_suite_pixel_scale
from conspec_repro.environments.gymnasium.wrappers import WrapperArguments, apply_wrappers, check_wrapper_names
from conspec_repro.errors import UserError, convert_user_code_errors, require_extra
from conspec_repro.schema import MAX_STEPS, Dependencies, StepLimit

if TYPE_CHECKING:
    from conspec_repro.training.settings import RunSettings

ImageShape = Annotated[list[PositiveInt], Field(min_length=3, max_length=3)]


class GymnasiumSettings(EnvironmentSettings):
    """`resolve_defaults` replaces each None with a value inferred from the environment, before settings are stored."""

    results_version = 2

    name: Literal["gymnasium"]
    id: str
    kwargs: dict[str, JsonValue]
    wrappers: list[str]
    wrapper_kwargs: WrapperArguments = Field({}, exclude_if=lambda value: not value)
    observation_key: str | None
    # "basic" is `get_basic_image_layout`. It and `scale_vector=False` are not stored, and so change no run's hash.
    image_layout: Literal[ImageLayout, "basic"] | None = Field("basic", exclude_if=lambda value: value == "basic")
    image_shapes: list[ImageShape] | None = Field([], exclude_if=lambda value: value == [])
    pixel_scale: Annotated[int, Field(ge=1, le=255)] | Literal["bounds"] | None
    scale_vector: bool | None = Field(False, exclude_if=lambda value: value is False)
    max_steps: StepLimit | None
    success: Literal["flag", "return", "terminated", "truncated", "none"]
    success_return: float

    @field_validator("pixel_scale", mode="before")
    @classmethod
    def _check_pixel_scale(cls, value: Any) -> Any:
        """pydantic's own message would name only one member of the union."""
        if value not in (None, "bounds", *range(1, 256)):
            raise ValueError(f"env.pixel_scale={value}: must be an integer from 1 to 255, bounds or null")
        return value

    @field_validator("wrappers", mode="before")
    @classmethod
    def _reject_inline_arguments(cls, value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(wrapper, dict) for wrapper in value):
            raise ValueError("env.wrappers lists only names. Set arguments with env.wrapper_kwargs.CLASS.NAME=VALUE")
        return value

    @field_validator("wrapper_kwargs", mode="before")
    @classmethod
    def _drop_empty_arguments(cls, value: Any) -> Any:
        """null removes a wrapper's arguments, and an empty entry does not change the run's hash."""
        if not isinstance(value, dict):
            return value
        return {name: arguments for name, arguments in value.items() if arguments not in (None, {})}

    @model_validator(mode="after")
    def _check_wrapper_names(self) -> Self:
        check_wrapper_names(self.wrappers, self.wrapper_kwargs)
        return self

    @property
    def label(self) -> str:
        return format_label(self.id.rpartition(":")[2])

    @property
    def step_limit(self) -> int:
        max_steps = self.resolve_defaults().max_steps
        assert max_steps is not None
        return max_steps

    @property
    def observation_bytes(self) -> int:
        with self._seed_generators(), closing(self.resolve_defaults()._make_env()) as env:
            return math.prod(env.observation_space.shape or ()) * np.dtype(env.observation_space.dtype).itemsize

    @property
    def embedded_image_shapes(self) -> list[tuple[int, ...]]:
        return list(map(tuple, self.image_shapes or []))

    @property
    def has_discrete_actions(self) -> bool:
        with self._seed_generators(), closing(self.resolve_defaults()._make_env()) as env:
            return isinstance(env.action_space, gym.spaces.Discrete)

    @property
    def names_user_code(self) -> bool:
        """Arguments also require trust, since those of a built-in wrapper such as RecordVideo name files to write."""
        return self._imports_user_modules or bool(self.wrapper_kwargs)

    @property
    def _imports_user_modules(self) -> bool:
        is_built_in = self._module_name in ("", "conspec_envs")
        return not (is_built_in and all(re.fullmatch(r"gymnasium\.wrappers[:.]\w+", name) for name in self.wrappers))

    def list_dependencies(self) -> Dependencies:
        modules = [self._module_name, *(wrapper.replace(":", ".") for wrapper in self.wrappers)]
        if suite := find_suite(self.id):
            modules.append(suite)
        registered_paths = {}
        registered_id = self.id.rpartition(":")[2]
        for key, spec in gym.registry.items():
            if registered_id in (key, key.rpartition("-v")[0]):  # an id without a version means the latest
                target = spec.entry_point
                modules.append(target.partition(":")[0] if isinstance(target, str) else target.__module__)
                registered_paths = {
                    name: str(value) for name, value in spec.kwargs.items() if isinstance(value, str | Path)
                }
        return Dependencies({}, modules, [registered_paths | self.kwargs, *self.wrapper_kwargs.values()])

    def import_dependencies(self) -> None:
        if (working_directory := str(Path.cwd())) not in sys.path:
            sys.path.append(working_directory)  # for user-defined modules, like `python -m`
        if suite := find_suite(self.id):
            require_extra(suite, suite, f"env.id={self.id}")
        if (module_name := self._module_name or suite) and module_name not in sys.modules:
            with convert_user_code_errors(f"env.id={self.id}: importing its module"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")  # an edited module registers again
                with self._seed_generators():
                    importlib.import_module(module_name)

    @property
    def _module_name(self) -> str:
        return self.id.rpartition(":")[0]

    def resolve_defaults(self) -> Self:
        if None not in (self.image_layout, self.image_shapes, self.pixel_scale, self.scale_vector, self.max_steps):
            return self
        return self.model_copy(update=self._infer_defaults())

    @property
    def may_report_success(self) -> bool:
        return self.success != "none"

    def validate_run(self, run: "RunSettings") -> None:
        self._check_construction()

    def _check_construction(self) -> None:
        with self._seed_generators():
            self.resolve_defaults()._make_env().close()

    def build_vector_env(self, batch_size: int, thread_count: int = 1) -> gym.vector.VectorEnv:
        from conspec_repro.environments.gymnasium.vector import GymnasiumVectorEnv

        self._check_construction()  # imports the modules, which may draw random numbers, before the copies are seeded
        return GymnasiumVectorEnv(self.resolve_defaults()._make_env, batch_size, self.id, self.success == "flag")

    @contextmanager
    def open_rendering_vector_env(self, batch_size: int) -> Iterator[gym.vector.VectorEnv | None]:
        from conspec_repro.environments.gymnasium.vector import GymnasiumVectorEnv

        make_env = self.resolve_defaults()._make_env
        with self._seed_generators(), closing(make_env()) as env:
            render_modes = env.metadata.get("render_modes", ())
            uses_mujoco = hasattr(env.unwrapped, "mujoco_renderer")
        if RENDER_MODE not in render_modes:
            yield None
            return
        with select_headless_backends(uses_mujoco):
            make_first_env = partial(make_env, renders=True)
            envs = GymnasiumVectorEnv(make_env, batch_size, self.id, self.success == "flag", make_first_env)
            with closing(envs):
                yield envs

    def _seed_generators(self) -> AbstractContextManager[None]:
        """Only the user's code may import torch and draw from its generator, so other environments need no import."""
        return seed_global_generators(0, include_torch=self._imports_user_modules or "torch" in sys.modules)

    def _infer_defaults(self) -> dict[str, Any]:
        with self._seed_generators():
            self._make_env().close()  # imports the modules, which may draw random numbers
        with self._seed_generators(), closing(self._make_env()) as env, self._convert_errors():
            is_basic = env.format.image_layout == get_basic_image_layout(get_image_shape(env.format.source_space))
            return {
                "image_layout": "basic" if is_basic else env.format.image_layout,
                "image_shapes": list(map(list, env.format.image_shapes)),
                "pixel_scale": self.pixel_scale or infer_suite_pixel_scale(self.id, env) or env.format.pixel_scale,
                "scale_vector": needs_vector_scaling(env) if self.scale_vector is None else self.scale_vector,
                "max_steps": self.max_steps or min(infer_max_steps(env), MAX_STEPS),
            }

    def _make_env(self, renders: bool = False) -> AgentInterfaceWrapper:
        self.import_dependencies()
        with self._convert_errors():
            arguments: dict[str, Any] = self.kwargs
            if find_suite(self.id):  # the checker's warnings are for an environment's author
                arguments = {"disable_env_checker": True} | arguments
            env = make_rendering_env(self.id, arguments) if renders else gym.make(self.id, **arguments)
            env = ValidateOutputs(apply_wrappers(env, self.wrappers, self.wrapper_kwargs))
            if self.max_steps:
                env = gym.wrappers.TimeLimit(env, self.max_steps)
            layout = self.image_layout
            if layout == "basic":
                space = select_space(env.observation_space, self.observation_key)
                layout = get_basic_image_layout(get_image_shape(space))
            adapter = AgentInterfaceWrapper(
                env,
                self.observation_key,
                self.pixel_scale,
                self.success,
                self.success_return,
                layout,
                scale_vector=bool(self.scale_vector),
                separate_images=self.image_shapes != [] and self.image_layout != "flat",
            )
        if self.image_shapes and self.image_shapes != (actual := list(map(list, adapter.format.image_shapes))):
            raise UserError(
                f"env.image_shapes={self.image_shapes}: the observations contain images of shapes {actual}. "
                "Use null to derive them, or [] to treat images as vectors."
            )
        return adapter

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except (gym.error.Error, ImportError, AttributeError, TypeError, ValueError) as error:
            message = " ".join(str(error).split()).rstrip(".")
            if isinstance(error, gym.error.NamespaceNotFound | gym.error.NameNotFound) and not self._module_name:
                message = _explain_unregistered_id(self.id, message)
            raise UserError(f"env.id={self.id}: {message}{'.' * (not message.endswith('?'))}") from error


def _explain_unregistered_id(env_id: str, message: str) -> str:
    if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        return (
            "no imported module registers this id. Use env=atari env.game=NAME for the paper's Atari protocol, "
            f"or env.id=ale_py:{env_id} for the raw environment"
        )
    if find_suite(env_id):
        return message
    separator = " " if message.endswith("?") else ". "
    return f"{message}{separator}If a module registers it, write env.id=MODULE:{env_id}"
