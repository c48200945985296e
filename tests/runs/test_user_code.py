"""A run's hash includes the user's code, the run stores a snapshot, and untrusted code requires `trust_code`."""

import ast
import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import conspec_repro
from conspec_repro.analysis import load_table
from conspec_repro.config.compose import compose_run, compose_runs
from conspec_repro.errors import UserError
from conspec_repro.runs import sources
from conspec_repro.runs.references import create_file_reference
from conspec_repro.runs.syntax import find_input_paths
from conspec_repro.training.runner import train_run
from helpers import QUICK_CONSPEC, run_conspec

FILES = {
    "goal_task/__init__.py": """
import gymnasium as gym
open("imports.log", "a").write("imported")
gym.register("Goal-v0", f"{__name__}.env:Goal")
""",
    "goal_task/env.py": """
from pathlib import Path
import gymnasium as gym
from . import constants
SCALE_PATH = Path(__file__).parent / "data" / "scale.txt"

class Goal(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def __init__(self, offset_file, log_file=None):
        self.reward = constants.REWARD * int(SCALE_PATH.read_text()) + int(Path(offset_file).read_text())
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}
    def step(self, action):
        return 0, self.reward, True, False, {"is_success": bool(action)}
""",
    "goal_task/constants.py": "REWARD = 1\n",
    "goal_task/data/scale.txt": "1",
    "offset.txt": "0",
    "goal_wrapper.py": """
import gymnasium as gym
def wrap(env):
    return gym.wrappers.TransformReward(env, lambda r: r * 1)
""",
    "plugin/bonus_size.py": "SIZE = 1\n",
    "plugin/bonus.py": """
class Bonus:
    metric_names, holds_policy = ("size",), False
    def __init__(self, context, discount, cap=5):
        open("imports.log", "a").write("built")
    def shape(self, episodes, rewards):
        from bonus_size import SIZE
        return rewards, {"size": SIZE}
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass
""",
    "plugin/bonus.yaml": "code: bonus.py:Bonus",
}
SMALL = ["encoder.width=4", "backbone.width=4", "batch_size=4", "device=cpu"]
ENV = ["env=gymnasium", "env.id=goal_task:Goal-v0", "env.kwargs.offset_file=offset.txt"]
ENV += ["env.wrappers=[goal_wrapper:wrap]", "env.kwargs.log_file=imports.log"]
OVERRIDES = [*SMALL, *ENV, "credit=plugin/bonus.yaml", "updates=2"]


@pytest.fixture(autouse=True)
def _write_files(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, content in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def replace_text(name, old, new):
    content = Path(name).read_text()
    assert old in content
    Path(name).write_text(content.replace(old, new))


def evaluate_return(directory, *overrides):
    shutil.rmtree(directory / "evaluations", ignore_errors=True)
    assert run_conspec("evaluate", directory, "episodes=2", *overrides) == 0
    return json.loads(next(directory.glob("evaluations/*.json")).read_text())["return"]


@pytest.mark.parametrize(
    ("name", "old", "new", "column"),
    [
        ("goal_task/constants.py", "1", "2", "return"),
        ("goal_task/env.py", "constants.REWARD", "2", "return"),
        ("goal_task/data/scale.txt", "1", "2", "return"),
        ("offset.txt", "0", "1", "return"),
        ("goal_wrapper.py", "r * 1", "r * 2", "return"),
        ("plugin/bonus_size.py", "1", "2", "size"),
    ],
)
def test_code_edit_creates_new_run(name, old, new, column):
    before = train_run(compose_run(OVERRIDES))
    replace_text(name, old, new)
    after = train_run(compose_run(OVERRIDES))
    assert (before.read_metrics()[column].tolist(), after.read_metrics()[column].tolist()) == ([1, 1], [2, 2])
    assert load_table("runs")["seeds"].tolist() == [1, 1]


def test_comments_line_endings_and_written_files_do_not_change_the_run():
    expected = train_run(compose_run(OVERRIDES))
    for name in ("goal_task/env.py", "plugin/bonus.py"):
        content = f'"""A docstring."""\n# A comment.\n{Path(name).read_text()}'
        Path(name).write_text(content, "utf-8-sig", newline="\r\n")
    assert train_run(compose_run([*OVERRIDES, "updates=3"])) == expected


def test_code_edit_after_composition_is_rejected():
    settings = compose_run(OVERRIDES)
    replace_text("goal_task/constants.py", "1", "2")
    with pytest.raises(UserError, match="changed after the command started"):
        train_run(settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize("group", ["backbone", "credit"])
def test_plugin_settings_accept_constructor_arguments(group):
    Path("plugin/capped.yaml").write_text("code: bonus.py:Bonus\ncap: 3")
    settings = compose_run(["credit=none", f"{group}=plugin/capped.yaml"])
    assert getattr(settings, group).model_extra == {"cap": 3}


def test_null_argument_differs_from_missing_argument():
    Path("plugin/null.yaml").write_text("code: bonus.py:Bonus\ncap: null")
    missing, null = (train_run(compose_run([*OVERRIDES, f"credit=plugin/{name}.yaml"])) for name in ("bonus", "null"))
    assert missing != null
    assert load_table("runs")["condition"].nunique() == 2


@pytest.mark.parametrize(
    ("overrides", "distribution"),
    [("env=gymnasium", "gymnasium"), ("env=atari", "ale-py"), ("env=gymnasium env.id=ale_py:ALE/Pong-v5", "ale-py")],
)
def test_run_hash_includes_installed_environment_version(overrides, distribution, monkeypatch):
    expected = compose_run(overrides.split())
    assert expected.fingerprints is None
    monkeypatch.setattr(sources, "_read_released_versions", lambda package: {distribution: "99"})
    assert compose_run(overrides.split()).directory != expected.directory


def test_run_hash_includes_unity_build_content():
    Path("Player_Data").mkdir()
    names = set()
    for path in ("Player.x86_64", "Player_Data/level0", "UnityPlayer.so"):
        Path(path).write_text("new")
        names.add(compose_run(["env=orange_tree_unity", "env.path=Player.x86_64"]).directory)
    assert len(names) == 3


@pytest.mark.parametrize(
    ("code", "is_input"),
    [
        ("open('a.txt')", True),
        ("def f(path='a.txt'):\n    np.loadtxt(path)", True),
        ("self.path = 'a.txt'\njson.load(open(self.path, 'rb'))", True),
        ("PATH = 'a.txt'\nopen(PATH, 'a')", False),
        ("Path('a.txt').write_text('')", False),
    ],
)
def test_only_paths_that_are_read_are_inputs(code, is_input):
    assert (Path("a.txt") in set(find_input_paths(ast.parse(code)))) == is_input


def test_evaluation_uses_the_snapshot_after_an_edit_or_a_move():
    directory = train_run(compose_run(OVERRIDES)).path
    replace_text("goal_task/constants.py", "1", "2")
    compose_run(OVERRIDES)
    assert evaluate_return(directory) == 1
    for name in ("goal_task", "plugin", "goal_wrapper.py"):
        Path(name).rename(f"moved_{name}")
    assert evaluate_return(directory) == 1


def test_evaluation_rejects_changed_data_file_unless_overridden(capsys):
    directory = train_run(compose_run(OVERRIDES)).path
    replace_text("offset.txt", "0", "5")
    assert run_conspec("evaluate", directory) == 1
    assert "offset.txt has changed" in capsys.readouterr().err
    assert evaluate_return(directory, "env.kwargs.offset_file=offset.txt") == 6


def test_untrusted_run_executes_no_code_without_trust_code(monkeypatch, tmp_path, capsys):
    overrides = [*SMALL, *ENV, *QUICK_CONSPEC, "updates=4", "keep_every=2"]
    directory = train_run(compose_run(overrides)).path
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other_user"))
    del sys.modules["goal_task"]
    Path("imports.log").unlink()
    assert run_conspec("plot", "runs") == run_conspec("report", "runs") == run_conspec("inspect", directory) == 0
    offline = ["train", "backbone=decision_transformer", "credit=none", f"backbone.data={directory}"]
    for command in (["evaluate", directory], ["inspect", directory, "--probe"], offline):
        assert run_conspec(*command) == 1
        assert "add trust_code=true" in capsys.readouterr().err
    assert not Path("imports.log").exists()
    assert evaluate_return(directory, "trust_code=true") == 1
    assert Path("imports.log").exists()


def test_modified_config_or_snapshot_is_not_trusted(capsys):
    directory = train_run(compose_run(OVERRIDES)).path
    replace_text(directory / "code/env/goal_task/constants.py", "1", "2")
    assert run_conspec("evaluate", directory) == 1
    assert "was modified after training" in capsys.readouterr().err
    replace_text(directory / "config.yaml", "goal_wrapper:wrap", "other:wrap")
    replace_text(directory / "config.yaml", "logger: local", "logger: local\ntrust_code: true")
    assert run_conspec("evaluate", directory) == 1
    assert "add trust_code=true" in capsys.readouterr().err


def write_unfingerprinted_run():
    """Train like the first release, whose hash includes the plugin file's bytes and no other file."""
    settings = compose_run(OVERRIDES)
    credit = settings.credit.model_copy(update={"code": create_file_reference(settings.credit.code.location)})
    directory = train_run(settings.copy_with(fingerprints=None, credit=credit))
    shutil.rmtree(directory.code_path)
    metadata = {key: value for key, value in directory.read_metadata().items() if key != "segments"}
    (directory.path / "run.json").write_text(json.dumps(metadata))
    return directory


def test_run_without_fingerprints_loads_and_extends():
    directory = write_unfingerprinted_run()
    assert run_conspec("train", *OVERRIDES) == 0
    assert evaluate_return(directory.path) == 1
    for update_count in (3, 4):
        assert train_run(compose_run([*OVERRIDES, f"updates={update_count}"])) == directory
    assert [segment["first_update"] for segment in directory.read_metadata()["segments"]] == [1, 3, 4]
    assert "fingerprints" in yaml.safe_load((directory.path / "config.yaml").read_text())
    replace_text("goal_task/constants.py", "1", "2")
    assert compose_run(OVERRIDES).directory != directory


def test_run_without_fingerprints_is_not_reused_after_edit():
    directory = write_unfingerprinted_run()
    replace_text("plugin/bonus_size.py", "1", "2")
    edited_at = (directory.path / "config.yaml").stat().st_mtime + 1
    os.utime("plugin/bonus_size.py", (edited_at, edited_at))
    assert compose_run(OVERRIDES).directory != directory


def test_plugins_in_one_sweep_import_separate_modules_of_the_same_name():
    shutil.copytree("plugin", "other_plugin")
    replace_text("other_plugin/bonus_size.py", "1", "2")
    runs = compose_runs([[*OVERRIDES, f"credit={name}/bonus.yaml"] for name in ("plugin", "other_plugin")])
    assert [train_run(run).read_metrics()["size"][0] for run in runs] == [1, 2]


def test_reload_reads_the_edited_file_after_an_api_call():
    conspec_repro.compose_settings(OVERRIDES)
    constants = importlib.import_module("goal_task.constants")
    replace_text("goal_task/constants.py", "1", "20")
    assert importlib.reload(constants).REWARD == 20
