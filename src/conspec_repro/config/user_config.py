"""A user's YAML file as a config group's option: `env=`, `backbone=` or `credit=FILE.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from omegaconf import OmegaConf

from conspec_repro.errors import UserError
from conspec_repro.runs.files import read_yaml
from conspec_repro.runs.references import create_source_reference

# Hydra composes these options, and a user-defined or external component then replaces their values.
PLACEHOLDERS = {"env": "key_to_door", "backbone": "ppo", "credit": "none", "auxiliary": "none"}


def is_yaml_path(choice: Any) -> bool:
    return isinstance(choice, str) and choice.endswith((".yaml", ".yml"))


def read_config_file(path: Path) -> dict[str, Any]:
    """Return the mapping in `path`, or {} for other content. Unlike PyYAML, OmegaConf reads 1e-3 as a number."""
    values: Any = {}
    if isinstance(read_yaml(path), dict):  # which enforces the size limits
        with path.open("rb") as file:
            values = OmegaConf.to_container(OmegaConf.load(file))
    return values


@dataclass(frozen=True)
class UserConfig:
    group: str
    base: str  # the option that the file modifies, whose `when` blocks apply first
    values: dict[str, Any]

    @classmethod
    def read_file(cls, group: str, path: Path) -> Self:
        if group not in ("env", "backbone", "credit"):
            raise UserError(f"{group}={path}: only env, backbone and credit take a file.")
        values = read_config_file(path)
        if "name" in values or "entry" in values:
            raise UserError(f"{path}: the keys name and entry are reserved. Rename your setting.")
        if "base" in values and "code" not in values:
            return cls(group, values.pop("base"), values)
        source, _, entry = str(values.get("code")).rpartition(":")
        if group == "env" or "base" in values or not source:
            alternative = ", or `code: FILE.py:Class`" * (group != "env")
            raise UserError(f"{path} needs `base: OPTION`, to change a built-in {group} option{alternative}.")
        code = create_source_reference(path.parent / source).model_dump(mode="json")
        return cls(group, PLACEHOLDERS[group], values | {"name": "custom", "code": code, "entry": entry})

    def merge_into(self, config: dict[str, Any]) -> None:
        base_values = {} if "code" in self.values else config[self.group]
        config[self.group] = OmegaConf.to_container(OmegaConf.merge(base_values, self.values))
