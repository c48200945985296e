"""Execute the examples of docs/extending.md, and check the errors for invalid user configuration files."""

import sys
from pathlib import Path

import pytest
from manual import list_commands, run_command, write_example_files

from conspec_repro import CreditSettings, compose_settings, load_run, train
from conspec_repro.cli.main import main
from conspec_repro.runs.directory import RunDirectory
from helpers import assert_same, read_run_state

EXPANDING_ALIASES = "base: none\na0: &a0 [0]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def _example_files():
    write_example_files("tutorial.md")
    write_example_files("extending.md")


pytestmark = pytest.mark.usefixtures("_example_files")


def test_backbone_example_learns_and_can_be_evaluated():
    command, _ = list_commands("extending.md")
    run_command(command)
    (path,) = Path("runs").glob("*Reinforce*")
    success = load_run(path).read_metrics()["success"]
    assert success[-5:].mean() > 0.8 > success[0]
    assert main(["evaluate", str(path), "episodes=4"]) == 0
    assert main(["report", "runs"]) == main(["list", "backbone=reinforce.yaml"]) == 0


def test_registered_component_example_trains_with_its_conditional_default(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    _, command = list_commands("extending.md")
    try:
        run = run_command(command)["run"]
        assert run.settings.credit.penalty == 0.001
        assert len(run.read_metrics()) == 2
    finally:
        CreditSettings.registry.pop("step_penalty", None)
        sys.modules.pop("step_penalty", None)


@pytest.mark.parametrize("credit", ["novelty.yaml", "conspec_eq2"])
def test_user_defined_components_resume_exactly(credit):
    def train_until(update_count, output_directory):
        overrides = ["env=discrete_corridor.yaml", "backbone=reinforce.yaml", f"credit={credit}", "device=cpu"]
        run = train(compose_settings([*overrides, f"updates={update_count}", f"out={output_directory}"]))
        return read_run_state(RunDirectory(run.path))

    train_until(3, "resumed")
    assert_same(train_until(6, "resumed"), train_until(6, "uninterrupted"))


def test_run_name_depends_on_code_content_and_not_on_its_path():
    Path("é, x").mkdir()
    for name in ("novelty.py", "novelty.yaml"):
        Path("é, x", name).write_bytes(Path(name).read_bytes())
    original, copied = (
        compose_settings([f"credit='{directory}/novelty.yaml'"]).directory for directory in (".", "é, x")
    )
    Path("novelty.py").write_text(Path("novelty.py").read_text("utf-8").replace("0.5", "0.4"), "utf-8")
    assert original == copied != compose_settings(["credit=novelty.yaml"]).directory


def test_base_keeps_preset_values_and_command_line_takes_precedence():
    Path("custom.yaml").write_bytes(b"\xef\xbb\xbfbase: conspec_eq2\r\n\r\nlam: 1e-1\r\nthreshold: 0.5\r\n")
    settings = compose_settings(["credit=custom.yaml", "credit.threshold=0.7"])
    assert settings == compose_settings(["credit.lam=0.1", "credit.threshold=0.7"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs `base: OPTION`"),
        ("- 1", "needs `base: OPTION`"),
        ("a: [", "Cannot read"),
        ("base: conspec_eq22", "Did you mean conspec_eq2?"),
        ("base: conspec_eq2\nlamb: 1", "Did you mean lam?"),
        ("base: conspec_eq2\nlam: 1\nlam: 2", "lam is given twice"),
        ("code: absent.py:Novelty", "absent.py: No such file"),
        ("code: novelty.py:Novelti", "Did you mean Novelty?"),
        ("code: novelty.py:Novelty\nwieght: 1", "does not accept its settings"),
        ("code: novelty.py:Novelty\nweight: " + "[" * 200 + "]" * 200, "deeper than the limit of 20"),
        ("base: none\na: &a [*a]", "more than the limit of 10,000 values"),
        (EXPANDING_ALIASES, "more than the limit of 10,000 values"),
        ("code: syntax.py:Shaper", "syntax.py, line 1"),
        ("code: raising.py:Shaper", "raised ZeroDivisionError: division by zero ("),
        ("code: empty.py:Empty", "is missing holds_policy, shape, metric_names, state_dict"),
    ],
)
def test_invalid_file_is_reported_in_one_line(content, message, capsys):
    Path("custom.yaml").write_text(content)
    Path("syntax.py").write_text("class Shaper")
    Path("raising.py").write_text("def Shaper(context, discount):\n    return 1 / 0")
    Path("empty.py").write_text("class Empty:\n    def __init__(self, context, discount): ...")
    assert main(["train", "credit=custom.yaml", "updates=1"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("runs").exists()
