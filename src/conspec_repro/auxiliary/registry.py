"""Looking up objectives by name. Their modules import torch, so they are imported only when a lookup needs them."""

import functools
import importlib
import pkgutil
from collections.abc import Collection
from typing import TYPE_CHECKING

from conspec_repro.auxiliary.objective_settings import BUILT_IN_SETTINGS_TYPES, ObjectiveSettings
from conspec_repro.components import import_installed_components

if TYPE_CHECKING:
    from conspec_repro.auxiliary.objective import Objective

PACKAGE_NAME = "conspec_repro.auxiliary"
REGISTRY: dict[str, type["Objective"]] = {}  # the objectives whose modules have been imported


def load_objectives() -> dict[str, type["Objective"]]:
    """Return the class of every objective, by name."""
    _import_package_modules()
    import_installed_components()
    return REGISTRY


def find_settings_type(name: str) -> type[ObjectiveSettings] | None:
    """Return the settings class of the objective `name`, or None if there is no such objective."""
    if name in BUILT_IN_SETTINGS_TYPES:
        return BUILT_IN_SETTINGS_TYPES[name]
    objective = load_objectives().get(name)
    return objective.settings_type if objective else None


def sort_objective_names(names: Collection[str]) -> list[str]:
    """Return the objectives `names` by descending module name, then in source order. Run names depend on this order."""
    modules = dict.fromkeys(BUILT_IN_SETTINGS_TYPES, PACKAGE_NAME)
    modules |= {name: objective.__module__ for name, objective in REGISTRY.items() if name not in modules}
    in_source_order = [name for name in modules if name in names]
    return sorted(in_source_order, key=lambda name: modules[name], reverse=True)


@functools.cache
def _import_package_modules() -> None:
    package = importlib.import_module(PACKAGE_NAME)
    for module_info in pkgutil.walk_packages(package.__path__, f"{PACKAGE_NAME}."):
        importlib.import_module(module_info.name)
