"""Wrapper arguments, composite observations, task suites and rendering with `env=gymnasium`."""

import importlib.util
import itertools
import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, strategies
from PIL import Image, ImageSequence

from conspec_envs.errors import UnsupportedError
from conspec_envs.observations import ObservationFormat
from conspec_envs.text import encode_text
from conspec_repro import evaluate_run, load_run
from conspec_repro.analysis.observations import extract_first_image
from conspec_repro.config.compose import apply_overrides, compose_run, compose_runs
from conspec_repro.environments.gymnasium import rendering
from conspec_repro.errors import UserError
from conspec_repro.networks.encoder_settings import EncoderSettings
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.runner import train_run
from helpers import assert_same, compose_tiny_run, read_run_state, run_conspec

FRAME_STACK = ["env=gymnasium", "env.wrappers=[gymnasium.wrappers:FrameStackObservation]"]
STACK_SIZE = "env.wrapper_kwargs.FrameStackObservation.stack_size"


@pytest.fixture
def register(monkeypatch):
    """Return a function that registers an environment class for one test, and returns the overrides that select it."""

    def register_environment(entry_point):
        monkeypatch.setitem(gym.registry, "Test-v0", gym.envs.registration.EnvSpec("Test-v0", entry_point))
        return ["env=gymnasium", "env.id=Test-v0"]

    return register_environment


# Wrapper arguments


def test_wrapper_arguments_from_yaml_and_overrides_are_equivalent():
    Path("task.yaml").write_text(
        "base: gymnasium\nwrappers: [gymnasium.wrappers:FrameStackObservation]\n"
        "wrapper_kwargs: {FrameStackObservation: {stack_size: 2}}\n"
    )
    from_yaml, overridden, from_overrides = compose_runs(
        [["env=task.yaml"], ["env=task.yaml", f"{STACK_SIZE}=3"], [*FRAME_STACK, f"{STACK_SIZE}=3"]]
    )
    assert (from_yaml.env.observation_bytes, overridden.env.observation_bytes) == (2 * 16, 3 * 16)
    assert from_yaml.directory != overridden.directory == from_overrides.directory
    assert apply_overrides(from_yaml, [f"{STACK_SIZE}=3"]).env == overridden.env
    removed = ["env=task.yaml", "env.wrappers=[]", "env.wrapper_kwargs.FrameStackObservation=null"]
    assert compose_run(removed).directory == compose_run(["env=gymnasium"]).directory


def test_repeated_wrapper_has_its_own_arguments_and_receives_tuples():
    names = ",".join(f"gymnasium.wrappers:{name}Observation" for name in ("FrameStack", "FrameStack", "Reshape"))
    arguments = "{FrameStackObservation:{stack_size:2},FrameStackObservation_2:{stack_size:3}}"
    overrides = [f"env.wrapper_kwargs={arguments}", "env.wrapper_kwargs.ReshapeObservation.shape=[6,4]"]
    assert compose_run(["env=gymnasium", f"env.wrappers=[{names}]", *overrides]).env.observation_bytes == 6 * 16


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "FrameStackObservation raised TypeError.*stack_size"),
        ([f"{STACK_SIZE}=0"], "FrameStackObservation raised ValueError"),
        (["env.wrapper_kwargs.FrameStack.stack_size=2"], "Did you mean FrameStackObservation"),
        (["env.wrappers=[{gymnasium.wrappers.ClipReward:{min_reward:0}}]"], "Set arguments with env.wrapper_kwargs"),
    ],
)
def test_invalid_wrapper_arguments_are_rejected(overrides, message):
    with pytest.raises(UserError, match=message):
        compose_run([*FRAME_STACK, *overrides])


def test_fingerprint_covers_a_wrapper_and_the_files_in_its_arguments(monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    overrides = ["env=gymnasium", "env.wrappers=[my_wrappers:wrap]", "env.wrapper_kwargs.wrap.table=table.txt"]
    directories = set()
    for result, content in [("env", "1"), ("env", "2"), ("env.env", "2")]:
        Path("my_wrappers.py").write_text(f"def wrap(env, table):\n    return {result}\n")
        Path("table.txt").write_text(content)
        directories.add(compose_run(overrides).directory.path)
    assert len(directories) == 3


def test_edited_wrapper_arguments_of_a_stored_run_require_trust(capsys):
    directory = train_run(compose_tiny_run(*FRAME_STACK, f"{STACK_SIZE}=2", "credit=none", "updates=1"))
    assert run_conspec("evaluate", directory.path, "episodes=1") == 0
    config = directory.read_config()
    config["env"]["wrapper_kwargs"]["FrameStackObservation"]["padding_type"] = "zero"
    directory.write_config(config)
    assert run_conspec("evaluate", directory.path, "episodes=1") == 1
    assert "trust_code=true" in capsys.readouterr().err


# Composite observations

LEAF_SPACES = strategies.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 255, (2, 2, 3), np.uint8),
    ]
)
NESTED_SPACES = strategies.recursive(
    LEAF_SPACES,
    lambda children: (
        strategies.lists(children, min_size=1, max_size=3).map(spaces.Tuple)
        | strategies.dictionaries(strategies.sampled_from("cba"), children, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)


@given(NESTED_SPACES)
def test_flat_observation_equals_gymnasiums(space):
    space = spaces.Tuple([space], seed=0)
    observation = space.sample()
    expected = spaces.flatten(space, observation).astype(np.float32)
    assert ObservationFormat(space).convert(observation).tolist() == expected.tolist()


def test_nested_images_come_first_in_the_agents_layout():
    mask, camera = spaces.Box(0, 1, (1, 2), np.uint8), spaces.Box(0, 255, (2, 1, 1), np.uint8)
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([mask, spaces.Box(0, 9, (1,))]), c=camera)
    observation_format = ObservationFormat(space, separate_images=True)
    vector = observation_format.convert({"a": 1, "b": ([[0, 1]], [7]), "c": [[[51]], [[102]]]})
    assert observation_format.image_shapes == [(1, 2, 1), (2, 1, 1)]
    assert vector.tolist() == pytest.approx([0, 1, 0.2, 0.4, 0, 1, 7])
    assert extract_first_image(vector[None], observation_format.image_shapes).tolist() == [[[[0], [255]]]]


def test_unsupported_part_is_named():
    space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), spaces.Sequence(spaces.Discrete(2))]))
    with pytest.raises(UnsupportedError, match=r"observation\['a'\]\[1\] is a Sequence.*observation_key"):
        ObservationFormat(space)


def test_text_features_distinguish_missions_and_word_order():
    objects = [*map(" ".join, itertools.product(["red", "green", "blue", "purple", "yellow", "grey"], ["key", "ball"]))]
    missions = [f"put the {first} next to the {second}" for first, second in itertools.permutations(objects, 2)]
    assert len({encode_text(mission).tobytes() for mission in missions}) == len(missions)


def test_mixed_encoder_recovers_the_pixels_and_its_step_function_matches():
    settings = EncoderSettings(name="strided", channels=2, width=8)
    encoder = settings.build_encoder((16 * 16 * 3 + 2,), [(16, 16, 3)])
    observations = torch.cat([torch.arange(256).repeat(3) / 255, torch.tensor([-3, 0.5])])[None].repeat(2, 1)
    inputs = []
    for part_encoder in encoder.encoders:
        part_encoder.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0][1].flatten().tolist()))
    embeddings = encoder(observations)
    assert inputs == [3 * list(range(256)), [-3, 0.5]]
    with torch.no_grad():
        torch.testing.assert_close(torch.from_numpy(encoder.build_step_function()(observations.numpy())), embeddings)


class Cue(gym.Env):
    """The rewarded action is shown by only one part of the observation, the one named `part`."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (5, 5, 3), np.uint8),
        other=spaces.Tuple([spaces.Box(0, 1, (1,)), spaces.Discrete(2), spaces.Text(5)]),
    )

    def __init__(self, part="image"):
        self.part = part

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.observe(), {}

    def observe(self):
        image, vector, choice, text = (self.cue * (self.part == name) for name in ("image", "vector", "choice", "text"))
        other = np.float32([vector]), choice, ["left", "right"][text]
        return {"image": np.full((5, 5, 3), 255 * image, np.uint8), "other": other}

    def step(self, action):
        return self.observe(), float(action == self.cue), True, False, {}


@pytest.mark.parametrize("part", ["image", "vector", "choice", "text"])
def test_ppo_learns_from_each_part_of_a_mixed_observation(register, part):
    overrides = [f"env.kwargs.part={part}", "credit=none", "seed=1000", "backbone.lr=0.002", "device=cpu"]
    trainer = build_trainer(compose_run([*register(Cue), *overrides]))
    returns = []
    while sum(returns[-3:]) < 2.8:
        returns.append(trainer.update()["return"])
        assert len(returns) < 100


def test_image_shapes_are_derived_and_can_be_disabled(register):
    derived, disabled, flat = compose_runs(
        [register(Cue) + overrides for overrides in ([], ["env.image_shapes=[]"], ["env.image_layout=flat"])]
    )
    assert derived.env.image_shapes == [[5, 5, 3]]
    assert "image_shapes" not in disabled.env.model_dump()
    assert disabled.directory == flat.directory
    with pytest.raises(UserError, match=r"images of shapes \[\[5, 5, 3\]\]"):
        compose_run([*register(Cue), "env.image_shapes=[[2,2,3]]"])


# Suites


@pytest.mark.parametrize("suite", ["minigrid", "popgym", "mujoco"])
def test_suite_trains_resumes_and_evaluates(suite):
    pytest.importorskip(suite)
    settings = compose_tiny_run(f"env={suite}", "env.max_steps=6", "batch_size=2", "skip_silent_batches=false")
    uninterrupted = read_run_state(train_run(settings.copy_with(updates=2, out=Path("uninterrupted"))))
    train_run(settings.copy_with(updates=1))
    directory = train_run(settings.copy_with(updates=2))
    assert_same(read_run_state(directory), uninterrupted)
    evaluation = evaluate_run(load_run(directory.path), episode_count=1)
    assert evaluation.gif_path.exists()
    assert evaluation.render_error is None or suite == "mujoco"  # which requires a system library


def test_only_symbolic_minigrid_images_are_scaled():
    symbolic, rgb = compose_runs(
        [["env=minigrid"], ["env=minigrid", "env.wrappers=[minigrid.wrappers:RGBImgPartialObsWrapper]"]]
    )
    assert (symbolic.env.pixel_scale, symbolic.env.image_shapes) == (25, [[7, 7, 3]])
    assert (rgb.env.pixel_scale, rgb.env.image_shapes) == (1, [[56, 56, 3]])


@pytest.mark.parametrize("suite", ["minigrid", "popgym", "mujoco"])
def test_missing_suite_names_its_extra(suite, monkeypatch, capsys):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None if name == suite else find_spec(name))
    assert run_conspec("train", f"env={suite}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"pip install '.[{suite}]'")
    assert not Path("runs").exists()


# Rendering


class Painter(gym.Env):
    """Renders its latest reward, which comes from NumPy's global generator, as a red level."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None, length=3):
        self.render_mode, self.length = render_mode, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = self.reward = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        self.reward = 20 * np.random.randint(1, 10) + 10 * int(action)  # noqa: NPY002
        return 0, self.reward, self.step_count == self.length, False, {}

    def render(self):
        return np.full((500, 700, 3), (self.reward, 0, 0), np.uint8) if self.render_mode else None


class PainterWithoutParameter(Painter):
    def __init__(self):
        super().__init__()


class BrokenPainter(Painter):
    def render(self):
        raise OSError("no OpenGL")


class EmptyPainter(Painter):
    def render(self):
        return None


def evaluate_untrained(overrides):
    """Return the evaluation of 3 episodes after one update, and the RGB value at the centre of each GIF frame."""
    directory = train_run(compose_tiny_run(*overrides, "updates=1", "batch_size=2"))
    evaluation = evaluate_run(load_run(directory.path), episode_count=3)
    with Image.open(evaluation.gif_path) as gif:
        return evaluation, [image.convert("RGB").getpixel((150, 150)) for image in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize(("env_class", "credit"), [(Painter, "conspec_eq2"), (PainterWithoutParameter, "none")])
def test_gif_renders_the_first_evaluated_episode(register, env_class, credit):
    variables = dict(os.environ)
    evaluation, colours = evaluate_untrained([*register(env_class), f"credit={credit}"])
    assert len(colours) == 4
    assert sum(red for red, _, _ in colours) == evaluation.returns[0]
    assert evaluation.render_error is None
    assert dict(os.environ) == variables


@pytest.mark.filterwarnings("ignore:.*RGB-array rendering should return")
@pytest.mark.parametrize(("env_class", "message"), [(BrokenPainter, "no OpenGL"), (EmptyPainter, "returned None")])
def test_gif_shows_observations_if_rendering_fails(register, env_class, message):
    evaluation, colours = evaluate_untrained([*register(env_class), "credit=none"])
    assert message in evaluation.render_error
    assert colours == [(224, 224, 224)] * 4  # the one-hot observation's first element


def test_missing_opengl_is_reported(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    for backend in rendering.HEADLESS_OPENGL_BACKENDS:
        monkeypatch.setitem(sys.modules, f"mujoco.{backend}", None)
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(RuntimeError, match="EGL or OSMesa"), rendering.select_headless_backends(uses_mujoco=True):
        pass
