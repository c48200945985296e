"""`shapers=[...]`: several reward shapers in one run."""

import shutil
from pathlib import Path

import pytest

from conspec_repro.analysis.conditions import select_defining_settings
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.runner import train_run
from helpers import QUICK_CONSPEC, TINY, assert_same, compose_tiny_run, read_run_state, run_conspec

SOURCE = """
class Affine:
    metric_names = ("bonus", "sample")
    holds_policy = False

    def __init__(self, context, discount, scale, offset):
        self.rng, self.scale, self.offset, self.call_count = context.rng, scale, offset, 0

    def shape(self, episodes, rewards):
        self.call_count += 1
        rewards = self.scale * rewards + self.offset * episodes.mask
        return rewards, {"bonus": rewards[0, 0], "sample": self.rng.random()}

    def state_dict(self):
        return {"call_count": self.call_count, "scale": self.scale}

    def load_state_dict(self, state):
        self.call_count, self.scale = state["call_count"], state["scale"]
"""


@pytest.fixture(autouse=True)
def _write_shapers(_isolate_working_directory):
    Path("affine.py").write_text(SOURCE)
    Path("add.yaml").write_text("code: affine.py:Affine\nscale: 1\noffset: 1")
    Path("double.yaml").write_text("code: affine.py:Affine\nscale: 2\noffset: 0")


def test_shapers_apply_in_listed_order_with_separate_metrics_and_random_streams():
    first, second = (
        build_trainer(compose_tiny_run("credit=none", f"shapers=[{order}]", "shapers.add.offset=3")).update()
        for order in ("add.yaml,double.yaml", "double.yaml,add.yaml")
    )
    assert (first["add.bonus"], first["double.bonus"]) == (3, 6)  # the first step has no reward
    assert (second["double.bonus"], second["add.bonus"]) == (0, 3)
    assert first["add.sample"] == second["add.sample"] != first["double.sample"]


def test_credit_is_last_unless_listed_and_the_order_is_hashed():
    default, last, middle = (
        compose_tiny_run(f"shapers=[{order}]")
        for order in ("add.yaml,double.yaml", "add.yaml,double.yaml,credit", "add.yaml,credit,double.yaml")
    )
    assert default.directory == last.directory != middle.directory
    assert list(build_trainer(middle).shapers) == ["shapers.add", "credit", "shapers.double"]
    assert compose_tiny_run("shapers=[credit]").directory == compose_tiny_run().directory


def test_credit_file_lists_shapers_and_hash_depends_on_code_but_not_on_location():
    expected = compose_tiny_run("shapers=add.yaml")
    Path("method").mkdir()
    for name in ("affine.py", "add.yaml"):
        shutil.move(name, "method")
    Path("method/stack.yaml").write_text("base: conspec_eq2\nshapers: [add.yaml, credit]")
    actual = compose_tiny_run("credit=method/stack.yaml")
    assert actual.directory == expected.directory
    assert str(Path.cwd()) not in str(select_defining_settings(actual.model_dump(mode="json")))
    assert compose_tiny_run("credit=method/stack.yaml", "shapers=[]").shapers is None
    Path("method/affine.py").write_text(SOURCE.replace("+= 1", "+= 2"))
    assert compose_tiny_run("credit=method/stack.yaml").directory != expected.directory


def test_stack_resumes_exactly_and_supports_inspect_evaluate_and_trust(tmp_path, monkeypatch, capsys):
    overrides = ["shapers=[credit,add.yaml]", "updates=6"]
    expected = train_run(compose_tiny_run(*overrides, "out=other"))
    train_run(compose_tiny_run(*overrides, "updates=3"))
    directory = train_run(compose_tiny_run(*overrides))
    assert_same(read_run_state(directory), read_run_state(expected))
    assert {"bonus", "add.bonus"} <= set(directory.read_metrics())
    Path("affine.py").unlink()  # evaluation imports the run's copy
    assert run_conspec("evaluate", directory.path, "episodes=2", "env.wait=3") == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other_user"))
    assert run_conspec("inspect", directory.path) == 0
    assert run_conspec("evaluate", directory.path, "episodes=2") == 1
    assert "trust_code=true" in capsys.readouterr().err


def test_warm_start_loads_shapers_by_name_and_keeps_new_settings():
    source = train_run(compose_tiny_run("shapers=add.yaml", "updates=2"))
    overrides = ["shapers=[double.yaml,add.yaml]", "shapers.add.scale=5", f"init_from={source.path}", "updates=1"]
    states = load_checkpoint(train_run(compose_tiny_run(*overrides)).checkpoint_path)["learners"]
    assert states["shapers.add"] == {"call_count": 3, "scale": 5}
    assert states["shapers.double"]["call_count"] == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["shapers=[add.yaml,add.yaml]"], "two entries named add"),
        (["shapers=[add.yaml,conspec_eq2]"], "select it with credit=conspec_eq2"),
        (["shapers=[add.yaml,credits]"], "Did you mean credit?"),
        (["shapers=[missing.yaml]"], "Cannot read"),
        (["shapers=[a.b.yaml]"], "Rename the file"),
        (["shapers=add.yaml", "shapers.add.ofset=2"], "Did you mean shapers.add.offset?"),
    ],
)
def test_invalid_stack_is_rejected_before_training(overrides, message, capsys):
    assert run_conspec("train", *TINY, *QUICK_CONSPEC, *overrides) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()
