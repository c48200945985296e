"""The settings of a run's auxiliary objectives."""

import importlib
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, model_validator

from conspec_repro.auxiliary.objective_settings import ObjectiveSettings
from conspec_repro.auxiliary.registry import REGISTRY, find_settings_type, load_objectives, sort_objective_names
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.schema import ComponentSettings, Dependencies, Positive, Width, list_external_modules
from conspec_repro.validation import validate_settings

if TYPE_CHECKING:
    from conspec_repro.auxiliary.suite import AuxiliarySuite
    from conspec_repro.interfaces import Backbone, BuildContext


class AuxiliarySettings(ComponentSettings):
    """The extra keys are the enabled objectives, each with its settings."""

    model_config = ConfigDict(extra="allow")

    head_width: Width
    lr: Positive

    @model_validator(mode="before")
    @classmethod
    def _validate_objectives(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Name the settings by their objectives, in an order that is independent of the command line."""
        settings_types = {}
        for key in sorted(values.keys() - cls.model_fields.keys()):
            if not (settings_type := find_settings_type(key)):
                raise UserError(
                    f"auxiliary.{key}: there is no such setting.{format_suggestion(key, load_objectives())}"
                )
            settings_types[key] = settings_type
        objectives = {
            name: validate_settings(settings_types[name], values[name], prefix=f"auxiliary.{name}")
            for name in sort_objective_names(settings_types)
            if values[name]
        }
        shared_values = {key: values[key] for key in values if key not in settings_types}
        return shared_values | objectives | {"name": "+".join(objectives)}

    @property
    def objectives(self) -> dict[str, ObjectiveSettings]:
        return self.model_extra or {}

    @property
    def label(self) -> str:
        return self.name[:40]

    def list_dependencies(self) -> Dependencies | None:
        modules = self._list_external_modules()
        return Dependencies({}, modules, None) if modules else None

    def import_dependencies(self) -> None:
        for module in self._list_external_modules():
            importlib.import_module(module)

    def attach_objectives(self, context: "BuildContext", backbone: "Backbone") -> "AuxiliarySuite":
        """Build the objectives, and make `backbone`, which has the capability "representation", train them."""
        from conspec_repro.auxiliary.suite import attach_suite

        return attach_suite(self, context, backbone)

    def _list_external_modules(self) -> list[str]:
        return list_external_modules(REGISTRY[name] for name in self.objectives if name in REGISTRY)
