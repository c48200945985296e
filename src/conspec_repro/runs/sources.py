"""The user's modules, data files and installed packages on which a component's results depend."""

import ast
import functools
import hashlib
import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from conspec_repro.runs.files import convert_read_errors
from conspec_repro.runs.imports import SOURCE_FINDER, UserModule
from conspec_repro.runs.syntax import ENTRY_POINT, find_imported_names, find_input_paths, parse_source
from conspec_repro.schema import Dependencies

# A run continues across upgrades of these, and run.json records their versions. Gymnasium's tasks are an exception.
FRAMEWORK_PACKAGES = {"conspec_repro", "conspec_envs", "gymnasium", "numba", "numpy", "torch", "__main__"}
GYMNASIUM_TASK_PACKAGES = ("gymnasium.envs", "gymnasium.wrappers")
# Like any default, these versions are left out of the hash.
DEFAULT_VERSIONS = {"gymnasium": "1.4.0", "ale-py": "0.12.1", "minigrid": "3.4.0"}
OUTPUT_KEY = re.compile(r"(^|_)(log|logs|out|output|save|video|cache)(_|$|dir|file|path)")


class DataFile(NamedTuple):
    path: Path
    digest: str
    relative_path: Path | None  # from the import root, if a module reads it relative to its `__file__`


@dataclass
class Sources:
    modules: dict[str, UserModule] = field(default_factory=dict)  # by import name
    data_files: dict[str, DataFile] = field(default_factory=dict)  # by the path that the settings or the code give
    versions: dict[str, str] = field(default_factory=dict)  # by distribution

    @property
    def fingerprint(self) -> str | None:
        """A digest that is independent of locations and comments, or None if only default versions are involved."""
        inputs = [
            {name: module.digest for name, module in self.modules.items()},
            {name: file.digest for name, file in self.data_files.items()},
            {name: version for name, version in self.versions.items() if DEFAULT_VERSIONS.get(name) != version},
        ]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:12] if any(inputs) else None


def scan_sources(dependencies: Dependencies, output_directory: Path) -> Sources:
    """Follow `dependencies` through their imports, without running any code. `output_directory` is never an input."""
    importlib.invalidate_caches()
    directories = [*(path.parent for path in dependencies.scripts.values()), Path.cwd()]
    scanner = _Scanner([str(directory) for directory in directories])
    for name, path in dependencies.scripts.items():
        scanner.add_file(name, path, Path(path.name))
    for name in dependencies.modules:
        scanner.add_module(name)
    for text in _find_strings(dependencies.arguments):
        if entry_point := ENTRY_POINT.fullmatch(text):
            scanner.add_module(entry_point[1])
        for directory in directories:
            path = directory / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for "~text")
            if _is_input(path, output_directory):
                scanner.sources.data_files[text] = DataFile(path, compute_data_digest(path), None)
    return scanner.sources


def compute_source_digest(content: bytes, path: Path) -> str:
    """Return a Python file's SHA-256, ignoring comments, docstrings and layout. `path` names it in errors."""
    return hashlib.sha256(ast.unparse(parse_source(content, path)).encode()).hexdigest()


def compute_data_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of a directory's file names and contents."""
    digest = hashlib.sha256()
    with convert_read_errors(path):
        for file_path in sorted(path.rglob("*")) if path.is_dir() else [path]:
            relative_path = file_path.relative_to(path)
            if file_path.is_file() and not any(part.startswith((".", "__pycache__")) for part in relative_path.parts):
                with file_path.open("rb") as file:
                    digest.update(os.fsencode(relative_path) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


class _Scanner:
    def __init__(self, directories: list[str]) -> None:
        self.sources = Sources()
        self._directories = directories

    def add_module(self, dotted_name: str) -> None:
        """Add a module and its parent packages. A trailing attribute name is ignored."""
        parts = dotted_name.split(".")
        is_framework = parts[0] in FRAMEWORK_PACKAGES and not dotted_name.startswith(GYMNASIUM_TASK_PACKAGES)
        if is_framework or parts[0] in sys.stdlib_module_names or not parts[0]:
            return
        spec = self._find_top_level_spec(parts[0])
        if spec and _is_in_site_packages(spec) and (versions := _read_released_versions(parts[0])):
            self.sources.versions |= versions
            return
        for depth in range(1, len(parts) + 1):
            if spec is None:
                return
            if spec.origin and spec.has_location:
                path = Path(spec.origin)
                parents = parts[:depth] if spec.submodule_search_locations is not None else parts[: depth - 1]
                self.add_file(".".join(parts[:depth]), path, Path(*parents, path.name))
            locations = list(spec.submodule_search_locations or [])
            spec = PathFinder.find_spec(parts[depth], locations) if depth < len(parts) and locations else None

    def add_file(self, name: str, path: Path, relative_path: Path) -> None:
        if name in self.sources.modules:
            return
        if path.suffix != ".py":  # a compiled extension
            self.sources.data_files[name] = DataFile(path, compute_data_digest(path), None)
            return
        with convert_read_errors(path):
            content = path.read_bytes()
        self.sources.modules[name] = UserModule(path, relative_path, content, compute_source_digest(content, path))
        tree = parse_source(content, path)
        for imported_name in find_imported_names(tree, ".".join(relative_path.parent.parts)):
            self.add_module(imported_name)
        for data_path in find_input_paths(tree):
            for directory, copy_path in ((Path.cwd(), None), (path.parent, relative_path.parent / data_path)):
                if os.path.isfile(input_path := directory / data_path) and input_path.suffix != ".py":  # noqa: PTH113
                    self.sources.data_files[str(data_path)] = DataFile(
                        input_path, compute_data_digest(input_path), copy_path
                    )

    def _find_top_level_spec(self, name: str) -> ModuleSpec | None:
        """Installed packages come first, then the component's directories, then the rest of `sys.path`."""
        finders = (finder for finder in sys.meta_path if finder is not SOURCE_FINDER)
        global_spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if global_spec and _is_in_site_packages(global_spec):
            return global_spec
        local_spec = PathFinder.find_spec(name, self._directories)
        return local_spec if local_spec and (local_spec.origin or not global_spec) else global_spec


def _is_in_site_packages(spec: ModuleSpec) -> bool:
    location = spec.origin or next(iter(spec.submodule_search_locations or []), "")
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(location).parts)


@functools.cache
def _read_released_versions(package: str) -> dict[str, str]:
    """Return versions by distribution, or {} if `package` was installed from a directory or a URL."""
    distributions = list(metadata.distributions(name=package)) or [
        metadata.distribution(name) for name in metadata.packages_distributions().get(package, [])
    ]
    if any(distribution.read_text("direct_url.json") for distribution in distributions):
        return {}
    return {distribution.name.lower().replace("_", "-"): distribution.version for distribution in distributions[::-1]}


def _find_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        items = value if isinstance(value, list) else (value[key] for key in value if not OUTPUT_KEY.search(key))
        for item in items:
            yield from _find_strings(item)


def _is_input(path: Path, output_directory: Path) -> bool:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a long name before Python 3.14)
        return os.path.isfile(path)  # noqa: PTH113
    return not any(directory.resolve().is_relative_to(path.resolve()) for directory in (Path.cwd(), output_directory))
