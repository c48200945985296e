"""Run names and short runs' metrics, against stored values. `python tests/test_regression.py` rewrites those.

Rewrite them only for a change that raises a results version.
"""

import itertools
import json
from pathlib import Path

import pytest

from conspec_repro.config.compose import compose_runs
from conspec_repro.config.options import list_options
from conspec_repro.errors import UserError
from conspec_repro.training.builder import build_trainer
from helpers import compose_tiny_run

DIRECTORY = Path(__file__).parent / "regression"
GROUPS = ("env", "backbone", "credit", "preset")
PIXELS = "env=orange_tree env.size=16 batch_size=4 credit.success=top credit.sample_size=2"
UPDATE_COUNT = 3


def compose_run_names(combinations):
    """Unsupported combinations map to None."""
    requests = {text: text.split() + ["env.path=/player"] * ("unity" in text) for text in combinations}
    unsupported = [text for text in requests if "decision_transformer" in text and "conspec_early" in text]
    for text in unsupported:
        with pytest.raises(UserError):
            compose_runs([requests.pop(text)])
    names = [run.directory.path.name for run in compose_runs(list(requests.values()))]
    return dict(zip(requests, names, strict=True)) | dict.fromkeys(unsupported)


def compute_metrics(overrides):
    trainer = build_trainer(compose_tiny_run(*overrides.split()))
    return [trainer.update() for _ in range(UPDATE_COUNT)]


def read_expected(name):
    return json.loads((DIRECTORY / name).read_text())


def write_expected(name, values):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
    (DIRECTORY / name).write_text(f"{{\n{lines}\n}}\n")


def test_run_names_are_unchanged():
    expected = read_expected("run_names.json")
    assert compose_run_names(expected) == expected


def test_metrics_are_unchanged(subtests):
    for overrides, expected in read_expected("metrics.json").items():
        with subtests.test(overrides):
            # The tolerance admits another CPU's rounding.
            assert compute_metrics(overrides) == [pytest.approx(row, rel=0.02, abs=0.01) for row in expected]


if __name__ == "__main__":
    choices = itertools.product(*([f"{group}={name}" for name in list_options(group)] for group in GROUPS))
    auxiliary = [f"auxiliary={name}" for name in [*list_options("auxiliary"), "[curl,reward,unreal]"]]
    write_expected("run_names.json", compose_run_names([*map(" ".join, choices), *auxiliary]))
    cases = [f"{group}={name}" for group in ("backbone", "credit") for name in list_options(group)]
    cases += [*auxiliary, PIXELS, "env=gymnasium env.max_steps=12", "backbone=tvt credit=conspec_early auxiliary=curl"]
    cases += ["backbone=decision_transformer backbone.data=constrained"]
    write_expected("metrics.json", {overrides: compute_metrics(overrides) for overrides in cases})
