"""Importing the settings classes of the built-in components, which registers them."""

import importlib
import importlib.util
import pkgutil

COMPONENT_PACKAGES = ("environments", "backbones", "credit")


def import_built_in_settings() -> None:
    """Import each module of `COMPONENT_PACKAGES`, and the `settings` module of each of their subpackages.

    Every command imports these modules, so they import torch, Numba and pandas only inside their methods.
    """
    for package_name in COMPONENT_PACKAGES:
        package = importlib.import_module(f"conspec_repro.{package_name}")
        for module_info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            module_name = f"{module_info.name}.settings" if module_info.ispkg else module_info.name
            if importlib.util.find_spec(module_name):
                importlib.import_module(module_name)
