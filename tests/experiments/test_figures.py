"""Figures, reports, `inspect` and `evaluate`, through the command."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest
import yaml
from PIL import Image

from conspec_repro.analysis import load_table
from conspec_repro.analysis.conditions import select_defining_settings
from conspec_repro.analysis.results import Results
from conspec_repro.config.options import list_options
from conspec_repro.experiments.figures import load_plan
from conspec_repro.runs.directory import RunDirectory
from conspec_repro.training.runner import train_run
from helpers import QUICK_CONSPEC, SMALL_BACKBONES, TINY, compose_tiny_run, run_conspec, run_figure_command

REPOSITORY = Path(__file__).parents[2]
COMMITTED_RESULTS = sorted(index.parent for index in REPOSITORY.glob("results/*/*/figure.json"))
LABEL = r"=1+1 <b>$\nothing$</b> [red]"
FIGURE = {
    "title": "<script>$^$",
    "seeds": 3,
    "overrides": [*TINY, "updates=5"],
    "tuning": {"seeds": 1, "grid": [["backbone.lr=1e-3"], ["backbone.lr=1e-2"]]},
    "conditions": {
        "ppo": {"overrides": ["credit=none"], "tuned_on": "ppo"},
        "conspec": {"label": LABEL, "overrides": QUICK_CONSPEC},
    },
    "panels": [
        {"kind": "curves", "y": "entropy"},
        {"kind": "solved"},
        {"kind": "prototypes", "conditions": ["conspec"]},
    ],
    "claims": [{"claim": "It solves.", "check": "solves", "conditions": ["conspec"], "at_least": 0.5}],
}


def test_figure_reads_prefix_of_longer_run(capsys):
    longer = train_run(compose_tiny_run("updates=9")).read_metrics()
    figure = FIGURE | {"tuning": None, "conditions": {"conspec": FIGURE["conditions"]["conspec"]}}
    assert run_figure_command(figure | {"panels": [{"kind": "solved"}]}) == 0
    assert "Training 2 of 3 runs" in capsys.readouterr().out
    (condition,) = Results.load(Path("runs/figures/mine/laptop")).conditions.values()
    assert condition.curves[0]["return"].tolist() == longer["return"][:5].tolist()


def test_user_figure_is_tuned_rendered_evaluated_redrawn_and_reported(capsys):
    train_run(compose_tiny_run("updates=9"))  # another figure has trained this run for longer
    assert run_figure_command(FIGURE) == 0
    output, directory = capsys.readouterr().out, Path("runs/figures/mine/laptop")
    assert len(list(Path("runs").glob("until-5/*seed0*"))) == 1  # for the prototypes as they were at update 5
    assert "not reproduced (reduced, n=3)" in output
    measured = f"{LABEL}: 0/3 solved"
    assert json.loads((directory / "claims.json").read_text()) == [
        {"claim": "It solves.", "measured": measured, "verdict": "not reproduced", "scope": "reduced", "seeds": 3}
    ]
    assert pd.read_csv(directory / "table.csv")["condition"].tolist() == ["ppo", f"'{LABEL}"]
    assert len(list(Path("runs").glob("tuning/*seed1000*"))) == 2
    assert sorted(load_table("runs")["seeds"]) == [1, 1, 3, 3]  # tuning seeds are not pooled with the others
    ppo, shaped = Results.load(directory).conditions.values()
    (chosen,) = pd.read_csv(directory / "tuning.csv").query("chosen")["setting"]
    assert ppo.settings["backbone.lr"] == float(chosen.partition("=")[2])
    assert [len(curve) for curve in shaped.curves.values()] == [5, 5, 5]

    assert run_conspec(*shlex.split(ppo.commands[0])[1:], "--dry-run") == 0
    assert "0 of 3 runs to train" in capsys.readouterr().out

    assert run_conspec("report", "runs") == 0
    page = Path("runs/report.html").read_text()
    assert all(
        fragment in page for fragment in ("not reproduced", "&lt;b&gt;", "backbone.clip", "conspec figure mine.yaml")
    )
    assert not any(fragment in page for fragment in ("<script", "<b>", "http"))
    assert page.count('src="data:image/png') == page.count("src=") == 4  # the tuning runs have their own plot

    copy = Path(shutil.copytree(directory, "copy"))
    shutil.rmtree("runs")
    original_files = {path: path.read_bytes() for path in copy.iterdir()}
    for name in ("figure.png", "figure.pdf", "claims.json"):
        (copy / name).unlink()
    assert run_conspec("figure", copy) == 0
    assert [path.name for path, content in original_files.items() if path.read_bytes() != content] == []


def test_condition_depends_on_same_seed_run_and_overrides_grid(capsys):
    offline = ["backbone=decision_transformer", *SMALL_BACKBONES["decision_transformer"]]
    figure = {
        "title": "Imitation",
        "seeds": 2,
        "overrides": ["env.keys=1", "env.wait=2", "credit=none", "updates=2"],
        "tuning": {"seeds": 1},
        "conditions": {
            "student": {"overrides": offline, "takes": {"backbone.data": "teacher"}},
            "teacher": {"tuned_on": "teacher", "grid": [["backbone.epochs=1"], ["backbone.epochs=2"]]},
        },
        "panels": [{"kind": "curves"}],
    }
    assert run_figure_command(figure) == 0
    configs = [RunDirectory(path).read_config() for path in sorted(Path("runs").glob("*decision*"))]
    assert [(config["seed"], config["backbone"]["data"]["seed"]) for config in configs] == [(0, 0), (1, 1)]
    assert str(Path.cwd()) not in Path("runs/figures/mine/laptop/figure.json").read_text()
    assert sorted(load_table("runs")["seeds"]) == [1, 1, 2, 2]
    command = Results.load(Path("runs/figures/mine/laptop")).conditions["student"].commands[1]
    assert run_conspec(*shlex.split(command)[1:], "--dry-run") == run_figure_command(figure, "--dry-run") == 0
    assert re.findall(r"(\d) of (\d) runs to train", capsys.readouterr().out) == [("0", "1"), ("0", "6")]


def test_sweep_figure_caption_lists_command_line_overrides():
    Path("grid.yaml").write_text(yaml.safe_dump([*TINY, "credit.lam=0.1,0.2", "credit.threshold=0.5,0.6", "seed=7,8"]))
    panel = {"kind": "heat_map", "rows": "credit.lam", "columns": "credit.threshold"}
    assert (
        run_figure_command(
            {"title": "Grid", "seeds": 2, "sweep": "grid.yaml", "panels": [panel]}, "seeds=1", "updates=2", "to=x"
        )
        == 0
    )
    results = Results.load(Path("x/mine/laptop"))
    assert results.caption == "laptop preset, 1 seed, updates=2"
    assert [list(condition.curves) for condition in results.conditions.values()] == [[0]] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"panels": [{"kind": "curves", "conditions": ["pop"]}]}, "There is no condition called pop"),
        ({"panels": [{"kind": "curves", "titel": "x"}]}, "Did you mean title?"),
        ({"panels": [{"kind": "curve"}]}, "'curves'"),
        ({"panels": [{"kind": "heat_map", "rows": "credit.lamb", "columns": "credit"}]}, "Did you mean credit.lam?"),
        ({"claims": [{"claim": "x", "check": "solves", "conditions": ["ppo"]}]}, "needs at_least or at_most"),
        ({"overrides": ["env.key=2"]}, "Did you mean env.keys?"),
        ({"tuning": None}, "tuned_on needs a tuning section"),
    ],
)
def test_invalid_figure_file_is_rejected_before_training(change, message, capsys):
    assert run_figure_command(FIGURE | change) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_dry_run_counts_tuning_runs_and_dependent_runs(capsys):
    assert run_figure_command(FIGURE, "--dry-run") == 0
    assert "2 of 2 runs to train, and 6 more" in capsys.readouterr().out
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", list_options("figure"))
@pytest.mark.parametrize("preset", list_options("preset"))
def test_built_in_figures_tune_and_report_on_separate_seeds(name, preset):
    plan = load_plan(name, [f"preset={preset}"])
    assert all(run.seed >= 1000 for search in plan.create_searches().values() for run in search.advance())
    first, dependent_runs = plan.compose_initial_runs([])
    assert {run.seed for runs in (first | dependent_runs).values() for run in runs} == set(range(plan.seeds))


@pytest.mark.parametrize(
    "directory", COMMITTED_RESULTS, ids=lambda directory: f"{directory.parent.name}/{directory.name}"
)
def test_committed_results_redraw_and_match_current_figure_and_settings(directory):
    copy = Path(shutil.copytree(directory, "copy"))
    assert run_conspec("figure", copy) == 0
    for name in ("claims.json", "table.md"):
        assert (copy / name).read_text() == (directory / name).read_text()
    results = Results.load(directory)
    _, _, name, *overrides = shlex.split(results.command)
    plan = load_plan(name, overrides)
    assert results.figure == plan.figure
    first, dependent_runs = plan.compose_initial_runs(results.tuning)
    for name, runs in (first | dependent_runs).items():
        current, committed = (
            select_defining_settings(runs[0].model_dump(mode="json")),
            results.conditions[name].settings,
        )
        dependent_keys = plan.figure.conditions[name].takes if name in dependent_runs else {}
        assert current | {key: committed[key] for key in dependent_keys} == committed


def test_dependency_uses_checkpoint_at_requested_update():
    Path("mine.yaml").write_text(
        f"""
title: t
seeds: 2
overrides: {[*TINY, "credit=none", "updates=2"]}
conditions:
  first: {{seeds: 1}}
  second: {{takes: {{init_from: first}}}}
panels: [{{kind: curves}}]
"""
    )
    train_run(compose_tiny_run("credit=none", "updates=5"))
    assert run_conspec("figure", "mine.yaml", "hydra/launcher=basic") == 0
    second = Results.load(Path("runs/figures/mine/laptop")).conditions["second"]
    assert second.settings["init_from"].endswith("@2")
    assert list(second.curves) == [0]


def test_duplicate_key_in_figure_is_rejected(capsys):
    Path("mine.yaml").write_text("title: t\nseeds: 1\nconditions:\n  a: {}\n  a: {}\npanels: [{kind: curves}]")
    assert run_conspec("figure", "mine.yaml") == 1
    assert "a is given twice" in capsys.readouterr().err


def test_inspect_renders_prototypes_or_reports_error(capsys):
    directory = train_run(compose_tiny_run("updates=6", "keep_every=3"))
    assert run_conspec("inspect", directory.path) == run_conspec("inspect", directory.get_kept_checkpoint_path(3)) == 0
    assert {path.name for path in directory.path.glob("*.png")} == {"prototypes.png", "prototypes-00000003.png"}
    for overrides, reason in [("credit=none", "no prototypes"), ("credit.buffer_size=99", "not yet full")]:
        assert run_conspec("inspect", train_run(compose_tiny_run("updates=1", overrides)).path) == 1
        assert reason in capsys.readouterr().err


@pytest.mark.parametrize("credit", ["none", "conspec_eq2"])
def test_evaluate_in_a_changed_environment(credit, capsys):
    directory = train_run(compose_tiny_run(f"credit={credit}", "updates=4"))
    checkpoint, scores = directory.checkpoint_path.read_bytes(), []
    for _ in range(2):
        assert run_conspec("evaluate", directory.path, "env.wait=9", "episodes=300") == 0
        scores += [json.loads(path.read_text()) for path in directory.path.glob("evaluations/*.json")]
    assert scores[0] == scores[1]
    assert scores[0]["return"] == pytest.approx(10 * scores[0]["success"])
    assert 0.08 < scores[0]["success"] < 0.4  # near a random policy's 0.16
    with Image.open(next(directory.path.glob("evaluations/*.gif"))) as gif:
        assert gif.n_frames == 10 + 9 + 10 + 1
    assert directory.checkpoint_path.read_bytes() == checkpoint
    assert run_conspec("evaluate", directory.path, "backbone.width=3") == 1
    assert "takes only env.*" in capsys.readouterr().err


def test_list_prints_options_and_settings(capsys):
    assert run_conspec("list", "preset=paper") == 0
    output = capsys.readouterr().out
    assert all(name in output for name in ("conspec_released", "robustness", "lam_threshold", "backbone.lr=0.0002"))


def test_installed_wheel_renders_figure_from_empty_directory(tmp_path):
    """The dependencies are this environment's, without the .pth file that points to the checkout."""
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    for name in ("src", "envs", "configs"):
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True)
    assert len([*site.rglob("*.py")]) == sum(len([*(source / top).rglob("*.py")]) for top in ("src", "envs", "configs"))
    empty.mkdir()
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = [
        sys.executable,
        "-S",
        site / "bin/conspec",
        "figure",
        "2c",
        "seeds=1",
        "updates=2",
        "hydra/launcher=basic",
    ]
    subprocess.run(command, cwd=empty, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert (empty / "runs/figures/2c/laptop/figure.png").stat().st_size > 10_000
