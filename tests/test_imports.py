"""Commands import a large library only if they use it."""

import subprocess
import sys

import pytest

from helpers import QUICK_CONSPEC, TINY, run_conspec

TRAINING_LIBRARIES = {"torch", "numba"}
PROGRAM = """
import sys
from conspec_repro.cli.main import main

status = main()
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""


def list_imported_modules(*arguments):
    """Run the command in a new process, and return the names in its `sys.modules`."""
    process = subprocess.run([sys.executable, "-c", PROGRAM, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(process.stderr.split())


@pytest.mark.parametrize("overrides", [[], ["env=gymnasium", "backbone=tvt", "auxiliary=[unreal,curl]"]])
def test_list_imports_no_training_or_analysis_library(overrides):
    assert list_imported_modules("list", *overrides) & {*TRAINING_LIBRARIES, "pandas", "matplotlib"} == set()


def test_commands_on_a_finished_run_import_only_the_libraries_that_they_use(tmp_path):
    train = ["train", *TINY, *QUICK_CONSPEC, "updates=6"]
    assert run_conspec(*train) == 0
    (run_path,) = (tmp_path / "runs").iterdir()
    for arguments, unused_modules in [
        (train, {*TRAINING_LIBRARIES, "matplotlib", "joblib"}),
        (["plot", "runs"], {*TRAINING_LIBRARIES, "hydra"}),
        (["evaluate", run_path], {"pandas", "matplotlib", "hydra", "torch._dynamo"}),
        (["inspect", run_path], {"pandas", "hydra", "torch._dynamo"}),
    ]:
        assert list_imported_modules(*arguments) & unused_modules == set(), arguments[0]


def test_a_dry_run_of_a_figure_imports_no_analysis_library():
    assert list_imported_modules("figure", "9", "seeds=1", "--dry-run") & {"pandas", "matplotlib", "sympy"} == set()


def test_the_parent_process_of_a_sweep_imports_no_training_library():
    arguments = ["train", "-m", *TINY, "updates=1", "seed=0,1"]
    assert list_imported_modules(*arguments) & TRAINING_LIBRARIES == set()
