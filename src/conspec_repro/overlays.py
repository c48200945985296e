"""`when` blocks: values in an option's YAML file that apply only together with other options."""

from collections.abc import Collection, Mapping
from typing import Any

from conspec_repro.errors import UserError, format_suggestion

GROUP_ORDER = ("env", "backbone", "credit")


def apply_overlays(config: dict[str, Any], known_names: Mapping[str, Collection[str]] | None = None) -> None:
    """Remove each group's `when` blocks from `config`, and merge in those whose condition is met, in file order.

    If `known_names` gives the valid names of each group, a condition with any other name raises `UserError`.
    """
    names = {group: config[group]["name"] for group in GROUP_ORDER} | {"preset": config["preset"]}
    for group in GROUP_ORDER:
        for condition, values in config[group].pop("when", {}).items():
            terms = _parse_condition(condition, known_names)
            if all(names[key] in alternatives for key, alternatives in terms.items()):
                for key, value in values.items():
                    if key in GROUP_ORDER and key != group:  # the other group's option may not define these settings
                        value = {name: item for name, item in value.items() if name in config[key]}
                    _merge_into(config, {key: value})


def _parse_condition(condition: str, known_names: Mapping[str, Collection[str]] | None) -> dict[str, list[str]]:
    """Parse "env=atari preset=laptop,paper" into each group's alternatives."""
    terms = {group: names.split(",") for group, _, names in (term.partition("=") for term in condition.split())}
    for group, names in terms.items():
        if group not in (*GROUP_ORDER, "preset"):
            raise UserError(f"when: {condition}: {group} must be env, backbone, credit or preset.")
        for name in names:
            if known_names and name not in known_names[group]:
                suggestion = format_suggestion(name, known_names[group])
                raise UserError(f"when: {condition}: there is no {group} named {name!r}.{suggestion}")
    return terms


def _merge_into(target: dict[str, Any], values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(target.get(key), dict):
            _merge_into(target[key], value)
        else:
            target[key] = value
