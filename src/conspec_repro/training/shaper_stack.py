"""`shapers=[...]`: reward shapers that are applied in sequence with the credit method."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, SerializeAsAny, model_validator

from conspec_repro.components import ContextFactory, CreditSettings, format_label
from conspec_repro.schema import ComponentSettings, Dependencies

if TYPE_CHECKING:
    import pandas as pd

    from conspec_repro.interfaces import Backbone, RewardShaper

CREDIT_ENTRY = "credit"  # the credit method's entry in the order
SEPARATOR = "+"


class ShaperStackSettings(ComponentSettings, extra="allow"):
    """`name` is the order of application, such as "novelty+credit". Every other key is one shaper's settings."""

    __pydantic_extra__: dict[str, SerializeAsAny[CreditSettings]] = Field(init=False)

    @model_validator(mode="before")
    @classmethod
    def _parse_members(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        parsers: dict[str, Any] = {name: CreditSettings.create_dispatcher(f"shapers.{name}").func for name in values}
        return {name: value if name == "name" else parsers[name](value) for name, value in values.items()}

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if sorted(self.name.split(SEPARATOR)) != sorted([CREDIT_ENTRY, *self.__pydantic_extra__]):
            raise ValueError(f"shapers={self.name}: must list {CREDIT_ENTRY} and each configured shaper once")
        return self

    @property
    def members(self) -> dict[str, CreditSettings]:
        """Each shaper's settings by its key, `shapers.NAME`, which also names its state and its random stream."""
        return {f"shapers.{name}": member for name, member in self.__pydantic_extra__.items()}

    @property
    def label(self) -> str:
        return format_label("_".join(self.__pydantic_extra__))

    @property
    def names_user_code(self) -> bool:
        return any(member.names_user_code for member in self.members.values())

    def list_dependencies(self) -> Dependencies | None:
        dependencies = [entry for member in self.members.values() if (entry := member.list_dependencies())]
        scripts = {name: path for entry in dependencies for name, path in entry.scripts.items()}
        modules = [module for entry in dependencies for module in entry.modules]
        return Dependencies(scripts, modules, [entry.arguments for entry in dependencies]) if dependencies else None

    def import_dependencies(self) -> None:
        for member in self.members.values():
            member.import_dependencies()

    def dump_identity(self) -> dict[str, Any]:
        """Return the values for the run's hash: with null arguments, and without the locations of source files."""
        return self.model_dump(mode="json", exclude={name: {"code": {"location"}} for name in self.__pydantic_extra__})

    def diagnose_metrics(self, metrics: "pd.DataFrame") -> list[str | None]:
        """Return each member's `diagnose_metrics`, which receives its own metrics without their prefix."""
        diagnoses = []
        for name, member in self.__pydantic_extra__.items():
            columns = {
                column.removeprefix(f"{name}."): metrics[column]
                for column in metrics.columns
                if column.startswith(f"{name}.")
            }
            diagnoses.append(member.diagnose_metrics(metrics.assign(**columns)))
        return diagnoses

    def build_shapers(
        self, credit_shapers: dict[str, "RewardShaper"], create_context: ContextFactory, backbone: "Backbone"
    ) -> dict[str, "RewardShaper"]:
        """Return the members' shapers and `credit_shapers` in order of application, by checkpoint key."""
        shapers: dict[str, RewardShaper] = {}
        for name in self.name.split(SEPARATOR):
            shapers |= credit_shapers if name == CREDIT_ENTRY else self._build_member(name, create_context, backbone)
        return shapers

    def _build_member(
        self, name: str, create_context: ContextFactory, backbone: "Backbone"
    ) -> dict[str, "RewardShaper"]:
        key = f"shapers.{name}"
        shapers = self.members[key].build_shapers(lambda _: create_context(key), backbone)
        return {key if suffix == "credit" else f"{key}.{suffix}": shaper for suffix, shaper in shapers.items()}
