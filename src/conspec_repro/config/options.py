"""The options of each config group, and their YAML files."""

import inspect
from importlib.resources import files
from pathlib import Path

from conspec_repro.auxiliary.registry import REGISTRY as OBJECTIVE_REGISTRY
from conspec_repro.components import BackboneSettings, CreditSettings, EnvironmentSettings, import_installed_components
from conspec_repro.config.overrides import check_unique_keys
from conspec_repro.config.user_config import is_yaml_path
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.runs.files import read_yaml
from conspec_repro.schema import list_external_modules

CONFIG_MODULE = "conspec_repro.configs"
CONFIG_DIRECTORY = Path(str(files(CONFIG_MODULE)))
GROUPS = ("env", "backbone", "credit", "auxiliary", "preset")
REGISTRIES = {
    "env": EnvironmentSettings.registry,
    "backbone": BackboneSettings.registry,
    "credit": CreditSettings.registry,
    "auxiliary": OBJECTIVE_REGISTRY,
}


def find_external_options(group: str) -> dict[str, Path]:
    """Return the YAML file of each component from outside this package: `NAME.yaml` next to its module."""
    import_installed_components()
    return {
        name: Path(inspect.getfile(cls)).with_name(f"{name}.yaml")
        for name, cls in REGISTRIES.get(group, {}).items()
        if list_external_modules([cls])
    }


def list_options(group: str) -> list[str]:
    """Return the option names of `group`, which is a config group, "figure" or "sweep"."""
    return sorted({*(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml")), *find_external_options(group)})


def find_file(group: str, name: str) -> Path:
    """Return the YAML file of the option `name`, or `name` itself if it is a YAML path."""
    if is_yaml_path(name):
        return Path(name).expanduser()
    if name not in (options := list_options(group)):
        suggestion = format_suggestion(name, options)
        raise UserError(f"{group} {name}: must be a YAML file or one of {', '.join(options)}.{suggestion}")
    return find_external_options(group).get(name, CONFIG_DIRECTORY / group / f"{name}.yaml")


def read_sweep(name: str) -> list[str]:
    """Return the overrides of `name`, which is a built-in sweep or a YAML path."""
    overrides = read_yaml(path := find_file("sweep", name))
    if not (isinstance(overrides, list) and all(isinstance(line, str) for line in overrides)):
        raise UserError(f"{path} is not a sweep: it must be a list of overrides, such as `- credit.lam=0.1,0.2`.")
    check_unique_keys(overrides, path)
    return overrides
