"""`env=gymnasium` on small environments, each with one unusual property."""

import json
import random
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from conspec_envs.errors import UnsupportedError
from conspec_envs.image_layouts import infer_image_layout
from conspec_envs.observations import ObservationFormat
from conspec_repro.config.compose import apply_overrides, compose_run, compose_runs
from conspec_repro.environments.gymnasium.success_flag import can_set_success_flag
from conspec_repro.errors import UserError
from conspec_repro.training.builder import build_trainer
from conspec_repro.training.checkpoints import load_checkpoint
from conspec_repro.training.collectors import collect_episodes
from conspec_repro.training.evaluation import collect_evaluation_episodes, load_trainer
from conspec_repro.training.runner import train_run
from conspec_repro.training.settings import RunSettings
from helpers import assert_same, compose_tiny_run, read_run_state, run_conspec

SUCCESS_KEY = "is_success"


@pytest.fixture
def register(monkeypatch):
    """Return a function that registers an environment for one test, and returns the overrides that select it."""

    def register_environment(entry_point, max_episode_steps=None, **kwargs):
        spec = gym.envs.registration.EnvSpec(
            "Test-v0", lambda: entry_point(**kwargs), max_episode_steps=max_episode_steps, disable_env_checker=True
        )
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return ["env=gymnasium", "env.id=Test-v0"]

    return register_environment


class OneStep(gym.Env):
    """Observes `observation`, or a sample of `space`. The reward is the action."""

    def __init__(self, space=None, observation=None):
        self.observation_space = space or spaces.Discrete(2)
        self.action_space = spaces.Discrete(2)
        self.observation = observation

    def observe(self):
        return self.observation_space.sample() if self.observation is None else self.observation

    def get_info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action), True, False, self.get_info()


def collect_batch(overrides, batch_size=2):
    envs = compose_run(overrides).env.build_vector_env(batch_size)
    return collect_episodes(envs, lambda *_: (np.zeros(batch_size, int), {}), seed=0)


def assert_resume_is_exact(settings):
    uninterrupted = read_run_state(train_run(settings.copy_with(updates=4, out=Path("uninterrupted"))))
    train_run(settings.copy_with(updates=2))
    assert_same(read_run_state(train_run(settings.copy_with(updates=4))), uninterrupted)


# Success flags


class RareFlag(OneStep):
    def get_info(self):
        return {"is_success": True} if self.np_random.random() < 1e-9 else {}


class KeywordFlag(OneStep):
    def get_info(self):
        return dict(is_success=True)  # noqa: C408


class Task:
    def evaluate(self, info):
        info[SUCCESS_KEY] = True
        return info


class HelperFlag(OneStep):
    task = Task()

    def get_info(self):
        return self.task.evaluate({})


class InheritedFlag(RareFlag):
    def get_info(self):
        return super().get_info()


class OverriddenFlag(RareFlag):
    def get_info(self):
        return {}


class OptionalFlag(OneStep):
    def __init__(self, mode, verbose=True):
        super().__init__()
        self.mode = mode
        self.verbose = verbose
        self.has_won = False

    def get_info(self):
        if self.mode in ("sparse", "dense") and self.verbose and self.has_won:
            return {"is_success": True}
        return {} if self.mode != "always" else {"is_success": False}


class FlagWriter(gym.Wrapper):
    def step(self, action):
        *transition, info = self.env.step(action)
        return *transition, info | {"is_success": True}


class FlagReader(gym.Wrapper):
    def step(self, action):
        *transition, info = self.env.step(action)
        if "is_success" in info and info.get("is_success"):
            print(info["is_success"])
        return *transition, info


class UndetectableFlag(OneStep):
    """Succeeds in its fourth episode only, and computes the key at run time."""

    episode_count = 0

    def get_info(self):
        self.episode_count += 1
        return {"IS_SUCCESS".lower(): True} if self.episode_count == 4 else {}


@pytest.mark.parametrize(
    ("make_env", "expected"),
    [
        (RareFlag, True),
        (KeywordFlag, True),
        (HelperFlag, True),
        (InheritedFlag, True),
        (lambda: gym.wrappers.TimeLimit(FlagWriter(OneStep()), 5), True),
        (lambda: gym.wrappers.FlattenObservation(RareFlag()), True),
        (lambda: OptionalFlag("sparse"), True),
        (lambda: OptionalFlag("always"), True),
        (lambda: OptionalFlag("sparse", verbose=False), False),
        (lambda: OptionalFlag("never"), False),
        (OneStep, False),
        (OverriddenFlag, False),
        (lambda: FlagReader(OneStep()), False),
        (lambda: gym.make("CartPole-v1"), False),
        (lambda: gym.make("minigrid:MiniGrid-DoorKey-5x5-v0"), False),
    ],
)
def test_success_flag_is_detected_from_code(make_env, expected):
    assert can_set_success_flag(make_env()) == expected


@pytest.mark.parametrize("rule", ["goal", "goal_or_top"])
def test_missing_flag_is_a_failure_from_the_first_batch(register, rule):
    trainer = build_trainer(compose_tiny_run(*register(RareFlag), f"credit.success={rule}"))
    assert trainer.update()["success"] == 0
    assert not trainer.shapers["credit"].episode_buffer.live.successes


def test_environment_without_flag_has_no_success_rate_and_ranks_episodes(register):
    trainer = build_trainer(compose_tiny_run(*register(OneStep)))
    assert "success" not in trainer.update()
    assert len(trainer.shapers["credit"].episode_buffer.live.successes) == 2


def test_first_undetected_flag_discards_ranked_successes_and_survives_resume(register):
    settings = compose_tiny_run(
        *register(UndetectableFlag), "credit=conspec_early", "credit.buffer_size=8", "updates=4"
    )
    learners = load_checkpoint(train_run(settings).checkpoint_path)["learners"]
    assert learners["credit"]["memory"]["live"][0] == (48, 49)  # the first two episodes of the fourth batch
    assert len(learners["imitation"]["successes"]) == 2
    assert train_run(settings.copy_with(updates=5)).read_metrics()["success"].tolist()[3:] == [1, 0]


def test_evaluation_counts_batches_before_the_first_flag_as_failures(register):
    run = train_run(compose_tiny_run(*register(UndetectableFlag), "credit=none", "updates=1", "batch_size=4"))
    assert run_conspec("evaluate", run.path, "episodes=20") == 0
    (result_path,) = (run.path / "evaluations").glob("*.json")
    assert json.loads(result_path.read_text())["success"] == 0.2


@pytest.mark.parametrize(("flags", "expected"), [([True, None, None], True), ([None, True, False], False)])
def test_last_flag_of_episode_determines_success(register, flags, expected):
    class ScriptedFlags(OneStep):
        def reset(self, **arguments):
            self.remaining_flags = list(flags)
            return super().reset(**arguments)

        def step(self, action):
            flag = self.remaining_flags.pop(0)
            return 0, 0.0, not self.remaining_flags, False, {} if flag is None else {"is_success": flag}

    assert collect_batch(register(ScriptedFlags)).success.tolist() == [expected] * 2


# Observation formats


@pytest.mark.parametrize(
    ("low", "high", "expected_scale", "expected_pixel"),
    [
        (0, 1, 255, [255, 255, 255]),
        (0, 10, 25, [250, 250, 250]),
        (0, 255, 1, [255, 255, 255]),
        (100, 101, "bounds", [255, 255, 255]),
        (0, [1, 5, 200], "bounds", [255, 255, 200]),
    ],
)
def test_image_is_scaled_by_its_bounds(register, low, high, expected_scale, expected_pixel):
    space = spaces.Box(low, np.full((4, 4, 3), high, np.uint8), dtype=np.uint8)
    overrides = register(OneStep, space=space, observation=space.high)
    assert compose_run(overrides).env.pixel_scale == expected_scale
    assert collect_batch(overrides).observations[0, 0, 0, 0].tolist() == expected_pixel


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), np.array([0, 255], np.uint8), [0, 1]),
        (spaces.Box(0, 255, (1, 2), np.float32), np.array([[0, 255]]), [0, 1]),
        (spaces.Box(-1e-3, 1e-3, (2,)), np.array([-1e-3, 1e-3]), [-1, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(90, 110, (1,))]), (1, np.array([100])), [0, 1, 0.5]),
        (spaces.Box(0, 255, (2,), np.uint8), np.array([0, 3], np.uint8), [0, 3]),  # loose bounds
        (spaces.Box(-np.inf, np.inf, (2,)), np.array([0, 255]), [0, 255]),
        (spaces.Box(-8, 8, (2,)), np.array([0, 8]), [0, 8]),
    ],
)
def test_vector_is_scaled_only_by_extreme_tight_bounds(register, space, observation, expected):
    episodes = collect_batch(register(OneStep, space=space, observation=observation))
    assert episodes.observations[0, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((32, 32, 9), "hwc"),
        ((4, 4, 16), "hwc"),
        ((210, 160, 3), "hwc"),
        ((6, 7, 2), "hwc"),
        ((9, 32, 32), "chw"),
        ((16, 4, 4), "chw"),
        ((12, 84, 110), "chw"),
        ((3, 6, 7), "chw"),
        ((3, 32, 32, 3), "shwc"),
        ((4, 7, 7, 3), "shwc"),
        ((8, 84, 84, 1), "shwc"),
        ((4, 3, 32, 32), "schw"),
        ((8, 3, 32, 32), "schw"),
        ((32, 32, 3, 4), "hwcs"),
    ],
)
def test_image_layout_is_inferred_from_shape(shape, expected):
    assert infer_image_layout(shape) == expected


@pytest.mark.parametrize("shape", [(8, 8, 8), (10, 12, 16), (4, 6, 16), (2, 8, 8, 8)])
def test_ambiguous_image_shape_is_rejected(shape):
    with pytest.raises(UnsupportedError, match="ambiguous: set image_layout"):
        ObservationFormat(spaces.Box(0, 255, shape, np.uint8))


def test_explicit_layout_resolves_an_ambiguous_shape(register):
    overrides = register(OneStep, space=spaces.Box(0, 255, (10, 12, 16), np.uint8))
    assert collect_batch([*overrides, "env.image_layout=chw"]).observations.shape[2:] == (12, 16, 10)
    with pytest.raises(UserError, match="image_layout=shwc needs a uint8 Box with 4 axes"):
        compose_run([*overrides, "env.image_layout=shwc"])


def test_every_layout_gives_the_channels_last_image(register):
    stack = np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    expected = np.concatenate(stack, axis=-1)
    for image in (expected, expected.transpose(2, 0, 1), stack, stack.transpose(0, 3, 1, 2)):
        overrides = register(OneStep, space=spaces.Box(0, 255, image.shape, np.uint8), observation=image)
        assert np.array_equal(collect_batch(overrides).observations[0, 0], expected)


def stack_two_frames(env):
    return gym.wrappers.FrameStackObservation(env, 2)


def test_frame_stack_copies_reused_observation_buffer(register):
    class ReusedBuffer(OneStep):
        def observe(self):
            self.observation += 1
            return self.observation

    overrides = register(lambda: ReusedBuffer(spaces.Box(0, 9, (1,)), np.zeros(1, np.float32)))
    episodes = collect_batch([*overrides, f"env.wrappers=[{__name__}:stack_two_frames]"])
    assert episodes.observations[1, 0].tolist() == [1, 2]


# Resolved defaults


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], 1000),
        (["env.kwargs.max_episode_steps=1500"], 1500),
        (["env.kwargs.max_episode_steps=1500", "env.max_steps=20"], 20),
        (["env.id=minigrid:MiniGrid-DoorKey-16x16-v0", "env.observation_key=image"], 2560),
    ],
)
def test_max_steps_defaults_to_the_environments_limit(overrides, expected):
    assert compose_run(["env=gymnasium", *overrides]).env.max_steps == expected


def test_episode_runs_to_its_registered_limit(register):
    class Endless(OneStep):
        def step(self, action):
            return 0, 0.0, False, False, {}

    assert collect_batch(register(Endless, max_episode_steps=1100), batch_size=1).lengths.tolist() == [1100]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], "CartPole_v1-ppo-conspec_eq2-laptop-seed0-4866e8668e6d"),
        (
            ["env.id=minigrid:MiniGrid-DoorKey-5x5-v0", "env.observation_key=image"],
            "MiniGrid_DoorKey_5x5_v0-ppo-conspec_eq2-laptop-seed0-24be970ca782",
        ),
    ],
)
def test_resolved_defaults_keep_the_run_name(overrides, expected):
    assert compose_run(["env=gymnasium", *overrides]).directory.path.name == expected


@pytest.mark.parametrize("value", ["0", "256", "large"])
def test_invalid_pixel_scale_lists_the_allowed_values(value):
    with pytest.raises(UserError, match=f"pixel_scale={value}: must be an integer from 1 to 255, bounds or null"):
        compose_run(["env=gymnasium", f"env.pixel_scale={value}"])


def test_sweep_resolves_defaults_once(register):
    constructed = []
    overrides = register(lambda: constructed.append(1) or OneStep())
    compose_run(overrides)
    expected_count = len(constructed)
    constructed.clear()
    compose_runs([[*overrides, f"seed={seed}"] for seed in range(3)])
    assert len(constructed) == expected_count


def test_stored_settings_keep_their_format_and_build_no_environment(register):
    stored = compose_run(register(OneStep)).model_dump(mode="json")
    register(lambda: pytest.fail("the environment was built"))
    settings = apply_overrides(RunSettings.model_validate(stored), ["device=cpu"])
    register(OneStep, space=spaces.Box(0, 1, (9, 8, 8), np.uint8), observation=np.ones((9, 8, 8), np.uint8))
    observations, _ = settings.env.build_vector_env(1).reset(seed=0)
    assert np.array_equal(observations, np.ones((1, 9, 8, 8)))


# Reproducibility


class GlobalRandomness(OneStep):
    # ruff: noqa: NPY002
    def __init__(self):
        super().__init__(spaces.Box(0, 9, (1,)))
        self.offset = np.random.random() + random.random() + torch.rand(()).item()
        self.rng = np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        return self.observe(), {}

    def observe(self):
        noise = np.random.random() + random.random() + self.rng.random() + self.np_random.random()
        return self.observation_space.sample() / 9 + self.offset + noise

    def step(self, action):
        return self.observe(), self.observe().item() * action, True, False, {}


def test_global_randomness_is_seeded_and_the_callers_state_is_restored(register):
    settings = compose_tiny_run(*register(GlobalRandomness), "batch_size=4")
    python_state, numpy_state = random.getstate(), np.random.get_state()[1].tolist()
    assert_resume_is_exact(settings)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == (python_state, numpy_state)


class VisitBonus(gym.Wrapper):
    """Keeps containers, a generator, and an object that it creates on first use."""

    def __init__(self, env):
        super().__init__(env)
        self.visit_counts = defaultdict(int)
        self.rng = random.Random(0)
        self.statistics = None

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.statistics = self.statistics or gym.wrappers.utils.RunningMeanStd()
        self.statistics.update(np.array([reward]))
        self.visit_counts[action, "visits"] += 1
        bonus = self.rng.random() / self.visit_counts[action, "visits"] + self.statistics.mean
        return observation, reward + bonus, *rest


class ExplicitCounter(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.counter = iter(range(1000))
        self.count = 0

    def reward(self, reward):
        self.count = next(self.counter) + 1
        return reward + self.count

    def state_dict(self):
        return {"count": np.int64(self.count)}

    def load_state_dict(self, state):
        self.count = int(state["count"])
        self.counter = iter(range(self.count, 1000))


class Curriculum(OneStep):
    """Reads its level through a view of an array that it updates in place."""

    def __init__(self):
        super().__init__(spaces.Box(-np.inf, np.inf, (1,)))
        self.counts = np.zeros(2, np.float32)
        self.level = self.counts[:1]

    def observe(self):
        self.counts += 1
        return self.level + self.np_random.normal(100, 5)


NORMALISED = "env.wrappers=[gymnasium.wrappers:NormalizeObservation,gymnasium.wrappers:NormalizeReward]"


@pytest.mark.parametrize(
    "overrides",
    [
        [NORMALISED],
        [NORMALISED, "backbone=decision_transformer", "backbone.data=random", "credit=none"],
        [f"env.wrappers=[{__name__}:VisitBonus,{__name__}:ExplicitCounter]"],
    ],
)
def test_resume_restores_environment_and_wrapper_state(register, overrides):
    assert_resume_is_exact(compose_tiny_run(*register(Curriculum), *overrides, "batch_size=4"))


@pytest.mark.parametrize("episode_count", [1, 12])
def test_evaluation_uses_frozen_training_statistics(register, episode_count):
    environment = register(OneStep, space=spaces.Box(0, 20, (1,)))
    settings = compose_tiny_run(*environment, NORMALISED, "credit=none", "batch_size=4", "updates=8")
    run = train_run(settings)
    register(OneStep, space=spaces.Box(0, 20, (1,)), observation=np.array([100], np.float32))
    batches = list(
        collect_evaluation_episodes(load_trainer(settings, run.checkpoint_path), settings, episode_count, seed=0)
    )
    observations = torch.stack([episodes.observations for episodes in batches])
    assert (observations == observations[0, 0]).all()
    assert ((observations > 10) & (observations < 30)).all()  # (100 - 10) / 5.8, from 16 samples


def test_evaluation_restores_a_user_wrapper_for_every_batch(register):
    wrappers = f"env.wrappers=[{__name__}:ExplicitCounter]"
    settings = compose_tiny_run(*register(OneStep), wrappers, "credit=none", "batch_size=2", "updates=3")
    batches = collect_evaluation_episodes(
        load_trainer(settings, train_run(settings).checkpoint_path), settings, 6, seed=0
    )
    assert [(episodes.rewards - episodes.actions).tolist() for episodes in batches] == [[[4, 4]]] * 3


def test_init_from_loads_wrapper_state_across_batch_sizes(register):
    overrides = [*register(OneStep), f"env.wrappers=[{__name__}:ExplicitCounter]", "credit=none"]
    source = train_run(compose_tiny_run(*overrides, "batch_size=2", "updates=3"))
    run = train_run(compose_tiny_run(*overrides, "batch_size=3", "updates=1", f"init_from={source.path}"))
    assert 4 <= run.read_metrics()["return"].item() <= 5


def test_checkpoint_without_environment_state_loads(register):
    trainer = build_trainer(compose_tiny_run(*register(Curriculum), NORMALISED))
    trainer.update()
    state = trainer.state_dict()
    del state["environment"]
    trainer.load_state_dict(state)
    assert trainer.update()["update"] == 2


# Invalid outputs


class FixedStep(OneStep):
    def __init__(self, result):
        super().__init__(spaces.Box(0, 1, (2,)))
        self.result = result

    def step(self, action):
        return self.result


@pytest.mark.parametrize("reward", [np.array([0.5]), np.array([[0.5]]), [0.5], torch.tensor(0.5), np.float32(0.5)])
def test_single_element_reward_is_converted(register, reward):
    episodes = collect_batch(register(FixedStep, result=(np.zeros(2), reward, np.array([True]), False, {})))
    assert episodes.returns.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((np.array([0, np.nan]), 0, True, False, {}), "element 1 of the observation at step 1 of an episode is nan"),
        ((np.array([np.inf, 0]), 0, True, False, {}), "element 0 .* is inf"),
        ((np.zeros(3), 0, True, False, {}), "observation does not fit its space"),
        ((np.zeros(2), np.nan, True, False, {}), "reward=nan"),
        ((np.zeros(2), 1e39, True, False, {}), "not finite in float32"),
        ((np.zeros(2), np.zeros(2), True, False, {}), "reward=array.* not a single number"),
        ((np.zeros(2), None, True, False, {}), "reward=None"),
        ((np.zeros(2), 0, True, {}), r"step must return \(observation, reward, terminated, truncated, info\)"),
    ],
)
def test_invalid_step_result_names_the_cause(register, result, message):
    with pytest.raises(UserError, match=f"^env.id=Test-v0: .*{message}"):
        collect_batch(register(FixedStep, result=result))


@pytest.mark.parametrize(
    ("env_id", "message"),
    [("ALE/Absent-v5", "env=atari .* env.id=ale_py:ALE/Absent-v5"), ("Absent-v0", "env.id=MODULE:Absent-v0")],
)
def test_unregistered_id_error_suggests_override(env_id, message):
    with pytest.raises(UserError, match=message):
        compose_run(["env=gymnasium", f"env.id={env_id}"])


def test_offline_data_and_source_runs_use_consistent_pixel_scale(register):
    observation = np.ones((4, 4, 1), np.uint8)
    overrides = register(OneStep, space=spaces.Box(0, 1, observation.shape, np.uint8), observation=observation)
    np.savez("data.npz", observations=observation[None, None], actions=[[0]], rewards=[[1]])
    trainer = build_trainer(compose_run([*overrides, "backbone=decision_transformer", "backbone.data=data.npz"]))
    assert trainer.dataset.episodes.observations[0].unique().tolist() == [255]
    source = train_run(compose_run([*overrides, "env.pixel_scale=1", "updates=1"]))
    with pytest.raises(UserError, match=r"Add env\.pixel_scale=1"):
        train_run(compose_run([*overrides, f"init_from={source.path}", "updates=1"]))
