import importlib
import sys
from pathlib import Path

import pytest

from conspec_envs import compilation

KERNEL = """
from conspec_envs.compilation import compile_kernel
from kernel_constants import SIZE

@compile_kernel()
def get_size():
    return SIZE
"""


@pytest.fixture
def import_kernel(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("cached_kernel.py").write_text(KERNEL)

    def reimport_kernel(size):
        Path("kernel_constants.py").write_text(f"SIZE = {size}")
        compilation._create_cache_directory.cache_clear()
        importlib.invalidate_caches()
        for name in ("cached_kernel", "kernel_constants"):
            sys.modules.pop(name, None)
        return importlib.import_module("cached_kernel").get_size

    return reimport_kernel


def test_cache_is_reused_until_a_sibling_file_changes(import_kernel):
    assert import_kernel(1)() == 1
    unchanged = import_kernel(1)
    assert unchanged() == 1
    assert unchanged.stats.cache_hits
    assert import_kernel(2)() == 2


def test_kernels_run_without_a_writable_cache_directory(import_kernel, monkeypatch, tmp_path):
    Path("__pycache__").write_text("")  # a file blocks the directory even for root
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert import_kernel(3)() == 3
