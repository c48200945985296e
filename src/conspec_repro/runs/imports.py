"""Importing exactly the version of the user's modules that a run's hash covers.

Python's own import would reuse a module from before an edit, or bytecode from within the same second.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class UserModule(NamedTuple):
    path: Path  # its `__file__`
    relative_path: Path  # from the import root
    content: bytes
    digest: str


class SourceFinder(MetaPathFinder, Loader):
    def __init__(self) -> None:
        self._modules: dict[str, UserModule] = {}
        self._selected_versions: dict[str, tuple[Path, str]] = {}

    def select_modules(self, modules: Mapping[str, UserModule]) -> None:
        """Make `import name` give `modules[name]`, and unload those that were imported with another digest."""
        versions = {name: (module.path, module.digest) for name, module in modules.items()}
        if any(self._is_stale(name, version) for name, version in versions.items()):
            packages = {name.partition(".")[0] for name in modules}  # all, since they refer to one another
            for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
                del sys.modules[name]
        self._modules = dict(modules)
        self._selected_versions |= versions
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if module := self._modules.get(name):
            locations = [str(module.path.parent)] if module.path.name == "__init__.py" else None
            return spec_from_file_location(name, module.path, loader=self, submodule_search_locations=locations)
        for child_name, child in self._modules.items():
            if child_name.startswith(f"{name}."):  # a namespace package
                root = child.path.parents[len(child.relative_path.parts) - 1]
                return PathFinder.find_spec(name, [str(root.joinpath(*name.split(".")[:-1]))])
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self._modules[module.__name__]
        exec(compile(source.content, source.path, "exec", dont_inherit=True), vars(module))

    def _is_stale(self, name: str, version: tuple[Path, str]) -> bool:
        if name not in sys.modules:
            return False
        is_same_file = getattr(sys.modules[name], "__file__", None) == str(version[0])
        return not is_same_file or self._selected_versions.get(name, version) != version


SOURCE_FINDER = SourceFinder()
