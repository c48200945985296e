"""The settings of each condition that differ from the paper's."""

from collections.abc import Sequence

from conspec_repro.analysis.conditions import Condition, select_defining_settings
from conspec_repro.components import import_installed_components
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.options import REGISTRIES
from conspec_repro.config.overrides import quote_text
from conspec_repro.errors import UserError
from conspec_repro.overlays import GROUP_ORDER

IGNORED_KEYS = ("preset", "backbone.data")
PLUGIN_NAME = "custom"  # the name of a user-defined component, which is compared with the default option


def add_departures(conditions: Sequence[Condition]) -> None:
    """Set each of the `conditions`' `departures`, by comparison with its task at `preset=paper`."""
    paper_runs = compose_runs([["preset=paper", *_build_task_overrides(condition)] for condition in conditions])
    for condition, paper_run in zip(conditions, paper_runs, strict=True):
        condition.departures = {
            key: [condition.settings[key], value]
            for key, value in select_defining_settings(paper_run.model_dump(mode="json")).items()
            if key not in IGNORED_KEYS and condition.settings.get(key, value) != value
        }


def _build_task_overrides(condition: Condition) -> list[str]:
    import_installed_components()
    task: dict[str, object] = {}
    for group in GROUP_ORDER:
        if (name := condition.settings.get(group, PLUGIN_NAME)) == PLUGIN_NAME:
            continue
        if name not in list(REGISTRIES[group]):  # a stored value may be unhashable, or a path that composition reads
            raise UserError(f"config.yaml has {group}={name}, which is not a known {group}.")
        component = REGISTRIES[group][name]
        keys = [key for key in (group, *component.task_keys) if key in condition.settings]
        task |= component.select_paper_task({key: condition.settings[key] for key in keys})
    return [f"{key}={quote_text(value) if isinstance(value, str) else value}" for key, value in task.items()]
