"""Applying `env.wrappers`, with the arguments in `env.wrapper_kwargs`."""

import pkgutil
import re
from collections import Counter
from typing import Any

import gymnasium as gym
from pydantic import JsonValue

from conspec_envs.outputs import DetachOutputs
from conspec_repro.errors import UserError, convert_user_code_errors, format_suggestion

WrapperArguments = dict[str, dict[str, JsonValue]]  # by the names from `list_wrapper_names`


def list_wrapper_names(wrappers: list[str]) -> list[str]:
    """Return the class name of each `module:Class` in `wrappers`. A repeated name gets the suffix _2, _3 and so on."""
    counts: Counter[str] = Counter()
    names = []
    for wrapper in wrappers:
        name = re.split(r"[:.]", wrapper)[-1]
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name}_{counts[name]}")
    return names


def check_wrapper_names(wrappers: list[str], arguments_by_name: WrapperArguments) -> None:
    """Raise `UserError` if `arguments_by_name` has an entry that none of `wrappers` would receive."""
    names = list_wrapper_names(wrappers)
    for name in arguments_by_name:
        if name not in names:
            hint = format_suggestion(name, names) or f" Add it there, or set env.wrapper_kwargs.{name}=null."
            raise UserError(f"env.wrapper_kwargs.{name}: env.wrappers has no class of that name.{hint}")


def apply_wrappers(env: gym.Env, wrappers: list[str], arguments_by_name: WrapperArguments) -> gym.Env:
    """Return `env` inside `wrappers`, innermost first."""
    if wrappers:
        env = DetachOutputs(env)
    for wrapper, name in zip(wrappers, list_wrapper_names(wrappers), strict=True):
        with convert_user_code_errors(f"env.wrappers: {wrapper}"):
            env = pkgutil.resolve_name(wrapper)(env, **_convert_lists(arguments_by_name.get(name, {})))
    return env


def _convert_lists(value: Any) -> Any:
    """Return a copy of `value` with tuples for lists, because Gymnasium's wrappers require shapes to be tuples."""
    if isinstance(value, dict):
        return {key: _convert_lists(item) for key, item in value.items()}
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value
