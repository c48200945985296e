"""Numba compilation, with a cache that is invalidated when a kernel's dependencies change."""

import functools
import hashlib
import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)`, caching under a digest of all Python files in the kernel's directory.

    Numba's cache checks only the kernel's file, although it inlines other files' functions and constants.
    A kernel must therefore import those from its directory. Without a writable directory, nothing is cached.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        cache_directory = _create_cache_directory(Path(inspect.getfile(function)).parent)
        previous_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = cache_directory or ""  # read once, as the function is decorated
        try:
            return numba.njit(cache=cache_directory is not None, **options)(function)
        finally:
            numba.config.CACHE_DIR = previous_directory

    return decorate


@functools.cache
def _create_cache_directory(source_directory: Path) -> str | None:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(source_directory.glob("*.py"))))
    roots = numba.config.CACHE_DIR, source_directory / "__pycache__", platformdirs.user_cache_dir("conspec-repro")
    for root in filter(None, roots):
        directory = Path(root) / f"numba-{digest.hexdigest()[:16]}"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        except OSError:
            continue
        return str(directory)
    return None
