"""A panel kind is one module, and a claim check is one class."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import conspec_repro

PANEL_MODULE = """
from typing import Literal

import pandas as pd

from conspec_repro.analysis.claims import Check
from conspec_repro.analysis.panels.base import Panel

class SeedCountPanel(Panel):
    kind: Literal["seed_count"]

    def draw(self, axes, conditions):
        axes.plot([len(condition.curves) for condition in conditions])

    def build_tables(self, conditions):
        return {"seeds.csv": pd.DataFrame({"seeds": [len(condition.curves) for condition in conditions]})}

class ConstantCheck(Check):
    check: Literal["constant"]

    def evaluate(self, conditions):
        return [(1, 1)], "one"
"""
PUBLISH_SCRIPT = """
from dataclasses import replace
from pathlib import Path
import sys

from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.publishing import publish_results
from conspec_repro.analysis.results import Results

results = Results.load(Path(sys.argv[1]))
name = next(iter(results.conditions))
panel = {"kind": "seed_count", "conditions": [name]}
claim = {"claim": "", "check": "constant", "conditions": [name], "at_least": 1}
figure = FigureSpec.model_validate(results.figure.model_dump() | {"panels": [panel], "claims": [claim]})
print(publish_results(replace(results, figure=figure), Path()).verdicts[0]["verdict"], "torch" in sys.modules)
"""


def test_new_module_registers_its_panel_kind_and_claim_check(tmp_path):
    package = shutil.copytree(
        conspec_repro.__path__[0], tmp_path / "site/conspec_repro", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "analysis/panels/seed_count.py").write_text(PANEL_MODULE)
    command = [sys.executable, "-c", PUBLISH_SCRIPT, Path(__file__).parents[2] / "results/2c/laptop"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, text=True)
    assert output.split() == ["reproduced", "False"]
    assert Path("figure.png").exists()
    assert Path("seeds.csv").read_text().startswith("seeds\n")


def test_measures_and_conditions_do_not_import_matplotlib():
    code = "import sys, conspec_repro.analysis.measures, conspec_repro.analysis.conditions; print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
