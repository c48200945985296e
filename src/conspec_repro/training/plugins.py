"""A backbone or a reward shaper loaded from a user-defined Python file."""

import importlib
import inspect
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from conspec_repro.components import BackboneSettings, ContextFactory, CreditSettings
from conspec_repro.errors import UserError, convert_user_code_errors, format_suggestion
from conspec_repro.schema import ComponentSettings, Dependencies, Reference

if TYPE_CHECKING:
    from conspec_repro.interfaces import Backbone, BuildContext, RewardShaper


class PluginSettings(ComponentSettings):
    """The settings of `code: FILE.py:Class`. Extra keys are passed to the constructor as keyword arguments."""

    name: Literal["custom"]
    code: Reference
    entry: Annotated[str, Field(pattern=r"^\w{1,40}$")]  # the class name

    @property
    def label(self) -> str:
        return self.entry

    @property
    def names_user_code(self) -> bool:
        return True

    def list_dependencies(self) -> Dependencies:
        return Dependencies({self._module_name: self.code.location}, [], self.model_extra)

    def _load_class(self) -> Any:
        """Return the class. `training.user_code` must have made its file importable."""
        if (directory := str(self.code.location.parent)) not in sys.path:
            sys.path.append(directory)
        with convert_user_code_errors(f"Importing {self.code.location}"):
            module = importlib.import_module(self._module_name)
        if not callable(constructor := getattr(module, self.entry, None)):
            suggestion = format_suggestion(self.entry, vars(module))
            raise UserError(f"{self.code.location} has no class {self.entry}.{suggestion}")
        return constructor

    def _build_instance(self, protocol: Any, *arguments: Any) -> Any:
        from conspec_repro.interfaces import StatefulComponent

        constructor, keywords = self._load_class(), self.model_extra or {}
        try:
            inspect.signature(constructor).bind(*arguments, **keywords)
        except TypeError as error:
            raise UserError(f"{self.entry} in {self.code.location} does not accept its settings: {error}.") from None
        with convert_user_code_errors(f"Constructing {self.entry}"):
            instance = constructor(*arguments, **keywords)
        members = [name for owner in (protocol, StatefulComponent) for name in (*owner.__annotations__, *vars(owner))]
        if missing_members := [name for name in members if not name.startswith("_") and not hasattr(instance, name)]:
            raise UserError(f"{self.entry} in {self.code.location} is missing {', '.join(missing_members)}.")
        return instance

    @property
    def _module_name(self) -> str:
        """The digest in `code.name` prevents collisions with installed modules and with files of the same name."""
        return self.code.name.replace(".", "_")


# `extra` is set on each subclass: pydantic would override an inherited value with that of the last base class.
class BackbonePluginSettings(PluginSettings, BackboneSettings, extra="allow"):
    def build_backbone(self, context: "BuildContext") -> "Backbone":
        from conspec_repro.interfaces import Backbone

        return self._build_instance(Backbone, context)


class CreditPluginSettings(PluginSettings, CreditSettings, extra="allow"):
    def build_shapers(self, create_context: ContextFactory, backbone: "Backbone") -> dict[str, "RewardShaper"]:
        from conspec_repro.interfaces import RewardShaper

        return {"credit": self._build_instance(RewardShaper, create_context("credit"), backbone.discount)}
