"""Composition, validation and run directory names."""

from pathlib import Path

import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from conspec_repro.analysis.conditions import select_defining_settings
from conspec_repro.backbones.ppo.settings import PPOSettings
from conspec_repro.config.compose import compose_run, compose_runs
from conspec_repro.config.options import list_options, read_sweep
from conspec_repro.config.overrides import expand_sweep
from conspec_repro.runs.keys import flatten_settings
from helpers import run_conspec

APPENDIX_A3 = {
    "batch_size": 16,
    "skip_silent_batches": False,
    "encoder.channels": 32,
    "encoder.width": 512,
    "backbone.width": 512,
    "backbone.lr": 2e-4,
    "backbone.adam_eps": 1e-5,
    "backbone.discount": 0.99,
    "backbone.clip": 0.08,
    "backbone.value_weight": 0.5,
    "backbone.entropy_weight": 0.02,
    "backbone.reward_scale": 0.1,
    "credit.prototypes": 8,
    "credit.projection": "shared",
    "credit.projection_width": 1010,
    "credit.buffer_size": 16,
    "credit.successes_per_batch": 2,
    "credit.failures_per_batch": None,
    "credit.hold_policy_until_full": False,
    "credit.threshold": 0.6,
    "credit.freeze_after": 25,
    "credit.lr": 2e-3,
    "credit.alpha": 0.2,
    "credit.beta": 1,
    "credit.score_floor": 0.6,
    "credit.peak_radius": 3,
}


@pytest.mark.parametrize(("credit", "lam"), [("conspec_eq2", 0.2), ("conspec_eq3", 1.0)])
def test_conspec_paper_preset_matches_appendix_a3(credit, lam):
    settings = flatten_settings(compose_run(["preset=paper", f"credit={credit}"]).model_dump())
    assert {key: settings[key] for key in APPENDIX_A3} == APPENDIX_A3
    assert settings["credit.lam"] == lam


def test_baseline_paper_presets_match_appendix_a3():
    expected = {
        "synthrs": {
            "lr": 2e-4,
            "shaper.lr": 2e-3,
            "shaper.width": 1010,
            "shaper.alpha": 0.01,
            "shaper.loss_weight": 1e-4,
        },
        "tvt": {"lr": 2e-4, "adam_eps": 1e-6, "discount": 0.92, "image_weight": 50, "entropy_weight": 0.1},
        "decision_transformer": {"lr": 2e-4, "weight_decay": 1e-4, "dropout": 0.1, "context": 20, "blocks": 3},
    }
    for name, values in expected.items():
        settings = flatten_settings(compose_run(["preset=paper", f"backbone={name}"]).backbone.model_dump())
        assert {key: settings[key] for key in values} == values


def test_pixel_task_paper_presets_match_appendix_a3():
    shared_values = {
        "encoder": "impala",
        "encoder.channels": 16,
        "env.size": 84,
        "credit.projection_width": 100,
        "credit.lam": 0.5,
    }
    atari = {"batch_size": 8, "credit.prototypes": 3, "credit.top_k": 25, "credit.sample_size": 4, "env.max_steps": 600}
    orange_tree = {"batch_size": 16, "credit.prototypes": 8, "credit.sample_size": 8, "backbone.reward_scale": 0.1}
    for env, values in {
        "atari": atari,
        "montezuma": atari,
        "orange_tree": orange_tree,
        "orange_tree_unity": orange_tree,
    }.items():
        path = ["env.path=x"] * env.endswith("unity")
        for run in compose_runs(expand_sweep(["preset=paper", f"env={env}", *path, "credit=conspec_eq2,conspec_eq3"])):
            settings = flatten_settings(run.model_dump())
            assert {key: settings[key] for key in shared_values | values} == shared_values | values


def test_conspec_on_rma_has_12_prototypes():
    runs = compose_runs(expand_sweep(["preset=laptop,paper", "backbone=rma,tvt", "credit=conspec_eq2,conspec_eq3"]))
    assert {run.credit.prototypes for run in runs} == {12}


def test_overrides_take_precedence_over_presets_and_when_blocks():
    settings = compose_run(["credit.lam=0.3", "backbone.lr=1e-4", "encoder.width=96", "credit=conspec_eq3"])
    assert (settings.credit.lam, settings.backbone.lr, settings.encoder.width) == (0.3, 1e-4, 96)


def test_apple_reward_sets_the_success_threshold():
    assert compose_run(["env.apple_reward=1"]).credit.ordinary_reward == 1


def test_only_settings_that_affect_results_change_the_directory(monkeypatch):
    same = ["updates=7", "out=other", "logger=wandb", "threads=2", "device=cpu", "env.wait=45", "credit.lam=0.20"]
    different = ["seed=1", "credit.lam=0.3", "env.wait=44", "backbone.gae_lambda=1", "credit.sample_size=4"]
    default, *names = (
        run.directory.path.name for run in compose_runs([[], same, *([override] for override in different)])
    )
    assert names[0] == default
    assert len({default, *names[1:]}) == len(different) + 1
    monkeypatch.setattr(PPOSettings, "results_version", 2)
    assert compose_run([]).directory.path.name != default


def test_a_float_range_gives_decimal_values_and_excludes_its_end():
    runs = compose_runs(expand_sweep(["credit.lam=range(0.1,0.4,0.1)"]))
    assert [run.credit.lam for run in runs] == [0.1, 0.2, 0.3]
    assert runs[2].directory == compose_run(["credit.lam=0.3"]).directory


def test_a_sweep_file_with_a_repeated_key_is_rejected(capsys):
    Path("sweep.yaml").write_text("- credit.lam=0.1\n- seed=0,1\n- credit.lam=0.2\n")
    assert run_conspec("train", "-m", "sweep=sweep.yaml") == 1
    assert "credit.lam is given twice" in capsys.readouterr().err


def test_model_copy_does_not_inherit_the_cached_directory():
    settings = compose_run([])
    assert "seed0" in settings.directory.path.name
    assert settings.model_copy(update={"seed": 1}).directory == compose_run(["seed=1"]).directory


def test_every_env_kwarg_changes_the_directory_and_the_condition(monkeypatch):
    monkeypatch.setattr("gymnasium.make", lambda *_, **__: CartPoleEnv())  # composing builds the environment
    runs = compose_runs(
        [["env=gymnasium", f"env.kwargs.{key}={n}"] for key in ("location", "seed", "name") for n in (1, 2)]
    )
    assert (
        len({run.directory for run in runs})
        == len({str(select_defining_settings(run.model_dump())) for run in runs})
        == 6
    )


def test_a_setting_applies_to_the_runs_of_a_sweep_that_have_it():
    runs = compose_runs(expand_sweep(["credit=none,conspec_eq2", "credit.lam=0.1,0.3"]))
    assert [getattr(run.credit, "lam", None) for run in runs] == [None, None, 0.1, 0.3]


@pytest.mark.parametrize("name", list_options("sweep"))
def test_named_sweeps_compose_and_the_command_line_replaces_an_axis(name):
    runs = compose_runs(expand_sweep([*read_sweep(name), "seed=7"]))
    assert len({run.directory for run in runs}) == len(runs) > 3
    assert {run.seed for run in runs} == {7}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train credit.lam=0,2", "credit.lam=0,2: several values need `conspec train -m`"),
        ("train env.keys=0", "env.keys=0: must be an integer, at least 1 and at most 8"),
        ("train env.keys=2.5", "env.keys=2.5: must be an integer"),
        ("train credit.threshold=7", "credit.threshold=7: must be a number, at least 0 and at most 1"),
        ("train updates=abc", "updates=abc: must be an integer"),
        ("train credit.lam=nan", "credit.lam=nan: must be a number"),
        ("train env.wait=1e9", "at most 2,000"),
        ("train env.keys=8 env.wait=2000 batch_size=1024 backbone.width=4096", "GB"),
        ("train credit=conspec_eq22", "Did you mean conspec_eq2?"),
        ("train credit.lamb=1", "Did you mean credit.lam?"),
        ("train credit.paying=frozn", "must be one of all, frozen. Did you mean frozen?"),
        ("train credit=none credit.lam=1", "no such setting for credit=none"),
        ("train credit.sample_size=17", "at most credit.buffer_size (16)"),
        ("train env=ALE/Pong-v5", "must be one of atari"),
        ("train backbone=tvt backbone.read_heads=0", "TVT needs a memory"),
        ("train backbone=rma backbone.memory_rows=9", "at most backbone.memory_rows (9)"),
        ("train backbone=synthrs backbone.shaper.gate=softmx", "Did you mean softmax?"),
        ("train backbone=decision_transformer backbone.heads=5", "must divide backbone.width (32)"),
        ("train backbone=decision_transformer backbone.data=randon", "Did you mean random?"),
        ("train backbone=decision_transformer backbone.data=né.npz", "né.npz: No such file"),
        ("train backbone=decision_transformer backbone.data=.", "not a run directory"),
        ("train env=atari env.game=ALE/Pong-v5", "must be a game of ale-py"),
        ("train env=atari env.game=Breakout --dry-run", "Did you mean breakout?"),
        ("train env=orange_tree env.variant=blak", "Did you mean black?"),
        ("train env=orange_tree_unity", "env.path is missing"),
        ("train env=orange_tree_unity env.path=é/absent", "there is no such file"),
        ("train env=gymnasium env.id=CartPol-v1", "Did you mean: `CartPole`"),
        ("train env=gymnasium env.id=absent:Task-v0", "No module named 'absent'"),
        ("train env=gymnasium env.id=Pendulum-v1 backbone=rma", "backbone=rma: a Discrete action space is required"),
        ("train env=gymnasium env.kwargs.colour=3", "unexpected keyword argument 'colour'"),
        ("train env=gymnasium env.observation_key=image", "has no key image"),
        ("train env.kwargs.size=3", "no such setting"),
        ("train credit.held_fixed=true", "needs init_from"),
        ("train backbone=decision_transformer backbone.data=constrained env=orange_tree", "needs env=key_to_door"),
        pytest.param("train env=gymnasium env.kwargs.a=" + "[" * 400 + "]" * 400, "limit of 20 levels", id="nested"),
        ("train init_from=absent", "not a run directory"),
        ("train auxiliary=[reward,curll]", "Did you mean curl?"),
        ("train auxiliary.curl.weight=1", "no such setting"),
        ("train auxiliary=curl auxiliary.curl.attach=recurrent", "auxiliary.curl.attach=recurrent"),
        ("train auxiliary=curl backbone=decision_transformer", "requires the backbone capability"),
        (
            "train credit=conspec_early backbone=decision_transformer",
            "credit.imitation requires the backbone capability",
        ),
        ("train preset=mine.yaml", "only env, backbone and credit take a file"),
        ("train λ=1", "not a valid override"),
        ("train sweep=wait", "needs -m"),
        ("train -m sweep=wiat", "Did you mean wait?"),
        ("train -m seed=range(1000000000)", "from 1 to 10,000 runs"),
        ("train -m seed=0,1 env.keys=1,9", "env.keys=9"),
        ("train -m seed=0,1 hydra/launcher=slurm", "must be one of joblib"),
        ("figure 2x", "must be a YAML file or one of"),
        ("figure 2c seeds=0", "seeds=0: must be an integer, at least 1"),
        ("figure 2c seed=3", "seeds=N"),
        ("figure 2c preset=papr", "Did you mean paper?"),
        ("figure absent.yaml", "Cannot read absent.yaml"),
        ("plot absent", "absent is not a directory"),
        ("plot .", "no runs under"),
        ("report .", "no runs or figures"),
        ("inspect .", "not a run directory"),
        ("trian", "Did you mean train?"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(arguments, message, capsys):
    assert run_conspec(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().iterdir())
