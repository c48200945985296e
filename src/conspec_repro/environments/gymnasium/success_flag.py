"""Detecting from an environment's code whether it can set `info["is_success"]`.

An environment that sets the flag only on success is indistinguishable, until its first success, from one without a
flag. The first has a success rate of 0, and the second has none.
"""

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym

from conspec_repro.environments.gymnasium.reachability import get_constructor_options, walk_reachable_nodes

SUCCESS_KEY = "is_success"
IGNORED_PACKAGES = sys.stdlib_module_names - {"__main__"} | {"numpy", "torch"}


def can_set_success_flag(env: gym.Env) -> bool:
    """Return whether code that `env.step` may reach, in any wrapper or helper, writes the key "is_success".

    The search follows the names in each function to its globals, its closure and the attributes of `self`.
    It calls no code of the environment.
    """
    visited: dict[tuple[int, int, frozenset[str]], Any] = {}  # keeps the values alive, so their ids stay unique
    pending: list[tuple[Any, Any, frozenset[str]]] = [(env, None, frozenset({"step"}))]
    while pending:
        value, owner, names = pending.pop()
        if isinstance(value, FunctionType):
            names = frozenset()
        if (identity := (id(value), id(owner), names)) in visited:
            continue
        visited[identity] = value
        if _contains_key(value, owner):
            return True
        pending.extend(_find_references(value, owner, names))
    return False


def _contains_key(value: Any, owner: Any) -> bool:
    if isinstance(value, FunctionType):
        return _writes_key(value.__code__, owner)
    return SUCCESS_KEY in value if isinstance(value, dict) else isinstance(value, str) and value == SUCCESS_KEY


def _find_references(value: Any, owner: Any, names: frozenset[str]) -> Iterator[tuple[Any, Any, frozenset[str]]]:
    """Yield (value, the `self` of a method, the names used by the referring function) for what `value` may use."""
    if isinstance(value, MethodType):
        yield value.__func__, value.__self__, names
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__, owner, names
    elif isinstance(value, property):
        yield value.fget, owner, names
    elif isinstance(value, functools.partial):
        yield value.func, owner, names
    elif isinstance(value, FunctionType):
        yield from _find_function_references(value, owner)
    elif not _is_ignored(value):
        for name in names | {"__call__"}:
            for attribute in _find_attributes(value, name, include_overridden="super" in names):
                is_method = isinstance(attribute, FunctionType | classmethod | property)
                yield attribute, value if is_method else None, names - {"super"}


def _find_function_references(function: FunctionType, owner: Any) -> Iterator[tuple[Any, Any, frozenset[str]]]:
    if wrapped := getattr(function, "__wrapped__", None):
        yield wrapped, owner, frozenset()
    if _is_ignored(function):
        return
    names = frozenset(name for code in _iterate_code(function.__code__) for name in code.co_names)
    yield owner, None, names
    for name in names & function.__globals__.keys():
        yield function.__globals__[name], None, names
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":
            try:
                yield cell.cell_contents, owner, names
            except ValueError:  # the variable is unassigned
                continue


def _find_attributes(value: Any, name: str, include_overridden: bool) -> list[Any]:
    classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
    namespaces = [getattr(value, "__dict__", {}), *map(vars, classes)]
    attributes = [namespace[name] for namespace in namespaces if name in namespace]
    return attributes if include_overridden else attributes[:1]


def _is_ignored(value: Any) -> bool:
    if isinstance(value, ModuleType):
        module_name = value.__name__
    else:
        module_name = (value if isinstance(value, type | FunctionType) else type(value)).__module__
    return str(module_name).partition(".")[0] in IGNORED_PACKAGES


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)


def _writes_key(code: CodeType, owner: Any) -> bool:
    constants = [constant for nested_code in _iterate_code(code) for constant in nested_code.co_consts]
    # Keyword names, as in `dict(is_success=True)`, are compiled to a tuple.
    if not any(SUCCESS_KEY in (constant if isinstance(constant, tuple) else [constant]) for constant in constants):
        return False
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):  # without source, reads cannot be told from writes
        return True
    nodes = list(walk_reachable_nodes(tree, get_constructor_options(owner)))
    reads = {_get_key_read_by(node) for node in nodes}
    keywords = [node.arg for node in nodes if isinstance(node, ast.keyword)]
    literals = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in reads]
    return SUCCESS_KEY in keywords or SUCCESS_KEY in literals


def _get_key_read_by(node: ast.AST) -> ast.AST | None:
    """Return the node of `key` in `info[key]`, `del info[key]`, `info.get(key)`, `info.pop(key)` or `key in info`."""
    match node:
        case ast.Subscript(slice=key, ctx=ast.Load() | ast.Del()):
            return key
        case ast.Call(func=ast.Attribute(attr="get" | "pop"), args=[key, *_]) | ast.Compare(left=key):
            return key
    return None
