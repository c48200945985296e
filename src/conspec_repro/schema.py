"""Base classes and field types for settings. They define types and bounds; the default values are in `configs/`."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=1024)]
Width = Annotated[int, Field(ge=1, le=4096)]
MAX_STEPS = 100_000
StepLimit = Annotated[int, Field(ge=1, le=MAX_STEPS)]
UpdateCount = Annotated[int, Field(ge=1, le=10_000_000)]

# Fields that are not serialised at their default, so that adding one changes no run's hash.
OMITTED_IF_NULL: Any = Field(None, exclude_if=lambda value: value is None)
OMITTED_IF_FALSE: Any = Field(False, exclude_if=lambda value: not value)
OMITTED_IF_TRUE: Any = Field(True, exclude_if=lambda value: value)


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Dependencies(NamedTuple):
    """The roots of the search for a component's external code and data."""

    scripts: dict[str, Path]  # Python files, by the name under which they are imported
    modules: list[str]  # importable names
    arguments: Any  # JSON values, whose strings may name data files or `module:attribute`


class ComponentSettings(Schema):
    """The settings of one option of a config group."""

    # Included in a run's hash. Increment it whenever the component's results change, so that no stale run is reused.
    results_version: ClassVar[int] = 1

    name: str

    @property
    def label(self) -> str:
        return self.name

    @property
    def names_user_code(self) -> bool:
        """Whether building the component runs a module or an executable that these settings specify."""
        return False

    def list_dependencies(self) -> Dependencies | None:
        """Return the code and data outside this package that affect the results, without running any of it."""
        modules = list_external_modules([type(self)])
        return Dependencies({}, modules, self.model_dump(mode="json")) if modules else None

    def import_dependencies(self) -> None:
        """Import the modules that must be loaded before `list_dependencies` is complete."""
        for module in list_external_modules([type(self)]):
            importlib.import_module(module)


class Reference(Schema):
    """A file or a run on which a run depends. The run's hash includes `name` and `seed`, but not `location`."""

    name: str
    seed: int | None = OMITTED_IF_NULL  # of the referenced run
    location: Path


def list_external_modules(classes: Iterable[type]) -> list[str]:
    """Return the importable modules outside this package that define any of `classes`."""
    return [cls.__module__ for cls in classes if cls.__module__.partition(".")[0] not in ("conspec_repro", "__main__")]
