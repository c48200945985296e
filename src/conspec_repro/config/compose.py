"""Composition of overrides into validated settings. It writes no file."""

import copy
import functools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

from hydra import compose, initialize_config_module
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from conspec_repro.auxiliary.settings import AuxiliarySettings
from conspec_repro.components import EnvironmentSettings
from conspec_repro.config.hydra_state import isolate_hydra
from conspec_repro.config.options import (
    CONFIG_MODULE,
    GROUPS,
    REGISTRIES,
    find_external_options,
    find_file,
    list_options,
)
from conspec_repro.config.overrides import deduplicate_overrides, get_override_key, get_single_value, parse_overrides
from conspec_repro.config.shaper_stack import compose_shapers
from conspec_repro.config.user_config import PLACEHOLDERS, UserConfig, is_yaml_path, read_config_file
from conspec_repro.errors import UserError, format_suggestion
from conspec_repro.overlays import GROUP_ORDER, apply_overlays
from conspec_repro.runs.keys import flatten_settings
from conspec_repro.runs.references import create_file_reference
from conspec_repro.schema import Reference
from conspec_repro.training.references import create_run_reference
from conspec_repro.training.settings import RunSettings
from conspec_repro.training.user_code import compute_fingerprints, load_working_code
from conspec_repro.validation import validate_settings

KEYWORD_ARGUMENT_KEYS = ("kwargs", "wrapper_kwargs")  # the settings of `env` that accept arbitrary keys


def compose_runs(
    override_lists: Sequence[Sequence[str]], related_lists: Sequence[Sequence[str]] = ()
) -> list[RunSettings]:
    """Return the settings of one run for each of `override_lists`.

    A setting that only some of the runs have, such as `credit.lam` with `credit=none`, is ignored by the others.
    So is a setting of the runs with the overrides `related_lists`, which are not returned.
    """
    bases: dict[str, Any] = {}  # by the runs' options
    requests = []
    with _convert_hydra_errors():
        for arguments in [*override_lists, *related_lists]:
            overrides = {entry.key_or_group: entry for entry in parse_overrides(deduplicate_overrides(arguments))}
            choices = {key: get_single_value(overrides.pop(key)) for key in (*GROUPS, "shapers") if key in overrides}
            if (key := str(choices)) not in bases:
                bases[key] = _compose_options(choices)
            requests.append((bases[key], list(overrides.values())))
    known_keys = {key for base in bases.values() for key in flatten_settings(base)}
    requests = requests[: len(override_lists)]
    return _resolve_external_code([_apply_values(base, overrides, known_keys) for base, overrides in requests])


def compose_run(arguments: Sequence[str]) -> RunSettings:
    """Return the settings of one run with the overrides `arguments`."""
    return compose_runs([arguments])[0]


def apply_overrides(settings: RunSettings, arguments: Sequence[str]) -> RunSettings:
    """Return stored `settings` with the overrides `arguments`, recomputing the environment's derived defaults."""
    values = settings.model_dump(mode="json")
    values["env"] = to_jsonable_python(vars(settings.env))  # with the keys that are omitted at their defaults
    if any(get_override_key(argument).startswith("env.") for argument in arguments):
        values["env"] |= dict.fromkeys(_find_derived_keys(settings.env))
    # Stored text is data: resolving it would let another user's config.yaml read `${oc.env:...}`.
    settings = _apply_values(values, parse_overrides(arguments), flatten_settings(values), resolve=False)
    return settings.copy_with(env=settings.env.resolve_defaults())


def _find_derived_keys(env: EnvironmentSettings) -> Iterator[str]:
    """Yield the keys whose default is null, and whose value in `env` equals the derived default."""
    for key, default in read_config_file(find_file("env", env.name)).items():
        if default is None:
            with suppress(UserError):
                derived = validate_settings(type(env), vars(env) | {key: None}).resolve_defaults()
                if getattr(derived, key) == getattr(env, key):
                    yield key


def _resolve_external_code(runs: Sequence[RunSettings]) -> list[RunSettings]:
    """Add the settings that depend on the user's code and data files. Runs with equal components share the work."""
    values_by_key: dict[str, dict[str, Any]] = {}
    resolved_runs = []
    for run in runs:
        components = filter(None, (run.backbone, run.credit, run.shapers, run.auxiliary))
        key = str([run.env, *(component.list_dependencies() for component in components)])
        if key not in values_by_key:
            fingerprints = compute_fingerprints(load_working_code(run))
            values_by_key[key] = {"fingerprints": fingerprints, "env": run.env.resolve_defaults()}
        resolved_runs.append(run.copy_with(**values_by_key[key]))
    return resolved_runs


def _compose_options(choices: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the options in `choices`, after `when` blocks and user files, uninterpolated."""
    choices = choices.copy()
    shaper_choice = (choices.pop("shapers"), Path.cwd()) if "shapers" in choices else None
    user_configs = [
        UserConfig.read_file(group, _make_absolute(name)) for group, name in choices.items() if is_yaml_path(name)
    ]
    for user_config in user_configs:
        if user_config.group == "credit" and "shapers" in user_config.values and "code" not in user_config.values:
            entries = user_config.values.pop("shapers")
            shaper_choice = shaper_choice or (entries, _make_absolute(choices["credit"]).parent)
    choices = choices | {user_config.group: user_config.base for user_config in user_configs}
    hydra_overrides = []
    external_files: list[tuple[str, str, Path]] = []
    for group, choice in choices.items():
        names = choice if group == "auxiliary" and isinstance(choice, list) and choice else [choice]
        for name in names:
            if name not in (options := list_options(group)):
                suggestion = format_suggestion(str(name), options)
                raise UserError(f"{group}={name}: must be one of {', '.join(options)}.{suggestion}")
        paths = find_external_options(group)
        external_files += [(group, name, paths[name]) for name in names if name in paths]
        built_in = ",".join(dict.fromkeys(PLACEHOLDERS[group] if name in paths else name for name in names))
        hydra_overrides.append(f"{group}=[{built_in}]" if group == "auxiliary" else f"{group}={built_in}")
    config = copy.deepcopy(_compose_built_in_options(tuple(hydra_overrides)))
    for group, name, path in external_files:
        if group == "auxiliary":
            config[group][name] = read_config_file(path)
        else:
            config[group] = {"name": name} | read_config_file(path)
    apply_overlays(config, {group: REGISTRIES[group] for group in GROUP_ORDER} | {"preset": list_options("preset")})
    for user_config in user_configs:
        user_config.merge_into(config)
    if shaper_choice:
        config["shapers"] = compose_shapers(*shaper_choice, config)
    return config


@functools.cache  # composing takes 0.1 s, and planning a figure repeats it
def _compose_built_in_options(hydra_overrides: tuple[str, ...]) -> Any:
    with isolate_hydra(), initialize_config_module(CONFIG_MODULE):
        return OmegaConf.to_container(compose("config", list(hydra_overrides)))


def _apply_values(
    base: Any, overrides: list[Override], known_keys: Collection[str], resolve: bool = True
) -> RunSettings:
    config = OmegaConf.create(base)
    base_values = flatten_settings(base)
    with _convert_hydra_errors():
        for override in overrides:
            key, value = override.key_or_group, get_single_value(override)
            if any(key.split(".")[:2] == ["env", name] and name in base["env"] for name in KEYWORD_ARGUMENT_KEYS):
                OmegaConf.update(config, key, value)
            elif value is None and any(known_key.startswith(f"{key}.") for known_key in known_keys):
                if any(base_key.startswith(f"{key}.") for base_key in base_values):  # null disables a nested block
                    OmegaConf.update(config, key, None)
            elif key not in known_keys:
                group = key.partition(".")[0]
                owner = f" for {group}={base_values[group]}" if group in GROUPS and group in base_values else ""
                suggestion = format_suggestion(key, set(known_keys) - {key})
                raise UserError(f"{override.input_line}: there is no such setting{owner}.{suggestion}")
            elif key in base_values:
                OmegaConf.update(config, "encoder.name" if key == "encoder" else key, value)
        if config.get("env_steps") is not None:  # it replaces the default budget
            is_explicit = any(override.key_or_group == "updates" and override.value() for override in overrides)
            config["env_steps" if is_explicit else "updates"] = None
        if config.get("auxiliary") is not None and set(config.auxiliary) <= set(AuxiliarySettings.model_fields):
            del config["auxiliary"]
        if resolve and (missing_keys := sorted(OmegaConf.missing_keys(config))):
            raise UserError(f"{missing_keys[0]} is missing: env={base_values['env']} requires it.")
        values: Any = OmegaConf.to_container(config, resolve=resolve, throw_on_missing=resolve)
    values = {key: values[key] for key in values if key in RunSettings.model_fields}  # drop interpolation sources
    _resolve_paths(values, RunSettings)
    for group in GROUP_ORDER:
        _resolve_paths(values[group], REGISTRIES[group].get(values[group]["name"], BaseModel), f"{group}.")
    return validate_settings(RunSettings, values)


def _resolve_paths(values: dict[str, Any], model: type[BaseModel], prefix: str = "") -> None:
    """Make the `Path` fields of `model` absolute, and turn the paths in its `Reference` fields into references."""
    for key, field in model.model_fields.items():
        alternatives = get_args(field.annotation)
        keywords = [keyword for alternative in alternatives for keyword in get_args(alternative)]
        if field.annotation is Path and key in values:
            values[key] = _make_absolute(values[key])
        elif Reference in alternatives and isinstance(text := values.get(key), str) and text not in keywords:
            path = _make_absolute(text)
            if keywords and path.suffix != ".npz" and not path.exists():
                suggestion = format_suggestion(text, keywords)
                raise UserError(
                    f"{prefix}{key}={text}: must be {', '.join(keywords)}, a trained run or an .npz file.{suggestion}"
                )
            values[key] = (
                create_file_reference(path) if keywords and path.suffix == ".npz" else create_run_reference(path)
            )


def _make_absolute(path: object) -> Path:
    return Path(str(path)).expanduser().absolute()


@contextmanager
def _convert_hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(" ".join(str(error).split())) from error
