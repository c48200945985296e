"""A component from outside the package is one module and one YAML file."""

import json
import sys
from pathlib import Path

import pytest

import conspec_repro
from conspec_repro.components import import_installed_components
from conspec_repro.config.options import REGISTRIES
from conspec_repro.runs.imports import SOURCE_FINDER
from helpers import run_conspec

FILES = {
    "cue.py": """
from typing import Literal
import gymnasium as gym
import numpy as np
from conspec_repro import EnvironmentSettings

class Cue(gym.Env):
    def __init__(self, size):
        self.observation_space, self.action_space = gym.spaces.Box(0, 1, (size,)), gym.spaces.Discrete(size)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.integers(self.action_space.n)
        return np.eye(self.action_space.n, dtype=np.float32)[self.target], {}
    def step(self, action):
        return np.zeros(self.action_space.n, np.float32), float(action == self.target), True, False, {}

class CueSettings(EnvironmentSettings):
    name: Literal["cue"]
    size: int
    @property
    def step_limit(self):
        return 1
    @property
    def observation_bytes(self):
        return 4 * self.size
    def build_vector_env(self, batch_size, thread_count=1):
        return gym.vector.SyncVectorEnv([lambda: Cue(self.size)] * batch_size)
""",
    "cue.yaml": "size: 3\nwhen:\n  preset=laptop:\n    env: {size: 2}\n    backbone: {reward_scale: 1}",
    "constant.py": """
from typing import Literal
import numpy as np
from conspec_repro import BackboneSettings

class Constant:
    metric_names, discount = (), 1.0
    def __init__(self, action):
        self.action = action
    def actor(self, batch_size):
        return lambda observations, rewards: (np.full(batch_size, self.action), {})
    def scale_rewards(self, rewards):
        return rewards
    def update(self, episodes, rewards, hold_policy):
        return {"mean_action": episodes.actions.float().mean()}
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass

class ConstantSettings(BackboneSettings):
    name: Literal["constant"]
    action: int
    def build_backbone(self, context):
        return Constant(self.action)
""",
    "constant.yaml": "action: 1",
    "doubling.py": """
from typing import Literal
from conspec_repro import CreditSettings

class Scaler:
    metric_names, holds_policy = ("factor",), False
    def __init__(self, factor):
        self.factor = factor
    def shape(self, episodes, rewards):
        return self.factor * rewards, {"factor": self.factor}
    def state_dict(self):
        return {}
    def load_state_dict(self, state):
        pass

class DoublingSettings(CreditSettings):
    name: Literal["doubling"]
    factor: float
    def build_shapers(self, create_context, backbone):
        return {"credit": Scaler(self.factor)}
""",
    "doubling.yaml": "factor: 2\nwhen:\n  backbone=constant,rma: {credit: {factor: 4}}\n"
    "  env=cue: {backbone: {lr: 1e-2}}",
    "sparsity.py": """
from conspec_repro import Objective, ObjectiveSettings

class Sparsity(Objective[ObjectiveSettings], names=["sparsity"]):
    def forward(self, batch):
        return self.get_features(batch).abs().mean()
""",
    "sparsity.yaml": "weight: 1e-3\nattach: recurrent",
    "my_components-1.dist-info/METADATA": "Name: my-components\nVersion: 1",
    "my_components-1.dist-info/entry_points.txt": "[conspec_repro.components]\n"
    "cue = cue\nconstant = constant\ndoubling = doubling\nsparsity = sparsity",
}
NAMES = {"env": "cue", "backbone": "constant", "credit": "doubling", "auxiliary": "sparsity"}


@pytest.fixture(autouse=True)
def _install_package(monkeypatch, tmp_path):
    for name, content in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    import_installed_components.cache_clear()
    SOURCE_FINDER.select_modules({})  # discard the modules of earlier tests
    yield
    for group, name in NAMES.items():
        REGISTRIES[group].pop(name, None)
        sys.modules.pop(name, None)


def test_an_external_environment_credit_method_and_objective_train_and_evaluate():
    overrides = ["env=cue", "credit=doubling", "auxiliary=[sparsity,reward]", "updates=15"]
    settings = conspec_repro.compose_settings(overrides)
    assert (settings.env.size, settings.backbone.lr, settings.credit.factor) == (2, 0.01, 2)
    run = conspec_repro.train(settings)
    assert run.read_metrics()["sparsity_auxiliary_loss"].gt(0).all()
    assert conspec_repro.evaluate_run(conspec_repro.load_run(run.path), 64).mean_return > 0.9
    assert run_conspec("report", "runs") == 0


def test_an_external_credit_method_stacks_with_its_conditional_defaults():
    overrides = ["env=cue", "backbone=constant", "credit=none", "shapers=[doubling]", "updates=1"]
    run = conspec_repro.train(conspec_repro.compose_settings(overrides))
    assert run.read_metrics()["doubling.factor"].tolist() == [4]
    with pytest.raises(conspec_repro.UserError, match=r"shapers\.doubling\.factor=high: must be a number"):
        conspec_repro.compose_settings([*overrides, "shapers.doubling.factor=high"])


def test_an_external_backbone_trains_and_is_listed(capsys):
    assert run_conspec("train", "env=cue", "backbone=constant", "credit=doubling", "updates=1") == 0
    (path,) = Path("runs").iterdir()
    assert conspec_repro.load_run(path).read_metrics()[["mean_action", "factor"]].to_numpy().tolist() == [[1, 4]]
    assert json.loads((path / "run.json").read_text())["status"] == "finished"
    assert run_conspec("list") == 0
    assert "constant, decision_transformer" in capsys.readouterr().out


def test_editing_an_external_module_trains_a_new_run_with_the_new_code():
    overrides = ["env=cue", "backbone=constant", "credit=doubling", "updates=1"]
    before = conspec_repro.train(conspec_repro.compose_settings(overrides))
    Path("doubling.py").write_text(FILES["doubling.py"].replace("Scaler(self.factor)", "Scaler(-self.factor)"))
    after = conspec_repro.train(conspec_repro.compose_settings(overrides))
    assert [run.read_metrics()["factor"][0] for run in (before, after)] == [4, -4]
    assert conspec_repro.evaluate_run(after, 2).update == 1
    with pytest.raises(conspec_repro.UserError, match="credit=doubling have changed since the run was trained"):
        conspec_repro.evaluate_run(before, 2)


@pytest.mark.parametrize(
    ("content", "overrides", "message"),
    [
        ("factor: 2\nwhen:\n  backbone=rmaa: {}", [], "no backbone named 'rmaa'. Did you mean rma?"),
        ("factor: 2\nwhen:\n  seed=1: {}", [], "seed must be env, backbone, credit or preset"),
        ("factor: high", [], "credit.factor=high: must be a number"),
        (
            "factor: 2",
            ["backbone=constant", "freeze_representation=true"],
            "Supported backbones: ppo, ppo_mlp, synthrs, rma",
        ),
    ],
)
def test_errors_name_the_invalid_setting(content, overrides, message):
    Path("doubling.yaml").write_text(content)
    with pytest.raises(conspec_repro.UserError) as error:
        conspec_repro.compose_settings(["credit=doubling", *overrides])
    assert message in str(error.value)
