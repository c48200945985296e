"""Hyperparameter search: mostly on synthetic curves, which a fake launcher writes into the run directories."""

import math
import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from conspec_repro import UserError, compose_settings, search_hyperparameters
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.tuning import score_trial
from conspec_repro.config.search_space import Interval
from conspec_repro.experiments.figures import load_plan
from conspec_repro.experiments.search import run_search
from conspec_repro.experiments.trials import run_searches
from helpers import TINY, curve, run_conspec, run_figure_command

LEARNING_RATES = "backbone.lr=tag(log,interval(1e-5,1e-1))"
SEARCH = ["credit=none", "updates=40", "seeds=1", "measure=final_return", "parallel_trials=4", LEARNING_RATES]


class FakeLauncher:
    """Writes curves whose return peaks at lr=1e-3. It is interrupted after `run_limit` runs."""

    def __init__(self, run_limit=math.inf, divergent_lr=math.inf):
        self.run_limit, self.divergent_lr, self.trained = run_limit, divergent_lr, []

    def train_runs(self, runs):
        pending = [run for run in runs if not run.is_complete]
        for run in pending:
            if len(self.trained) >= self.run_limit:
                raise KeyboardInterrupt
            self.trained.append((run.seed, run.backbone.lr, run.updates))
            run.directory.path.mkdir(parents=True, exist_ok=True)
            run.directory.update_metadata(status="finished", command="", results_versions={})
            if run.backbone.lr > self.divergent_lr:
                run.directory.update_metadata(diverged=True)
                continue
            metrics = curve(length=run.updates, final_return=-abs(math.log10(run.backbone.lr) + 3))
            metrics.to_csv(run.directory.metrics_path, index=False)
            run.directory.update_metadata(saved_updates=run.updates)
        if not all(run.is_complete for run in pending):
            raise UserError("Some runs failed.")


def test_search_finds_optimum_prunes_resumes_and_extends():
    launcher = FakeLauncher()
    expected = run_search([*SEARCH, "trials=18", "out=other"], launcher)
    assert 7e-4 < compose_settings(expected.overrides).backbone.lr < 1.4e-3
    assert {seed for seed, _, _ in launcher.trained} == {1000}
    pruned = expected.trials.query("state == 'pruned'")
    assert len(pruned) > 0
    assert pruned.index.min() >= 8
    budgets = {lr: updates for _, lr, updates in launcher.trained}
    assert {budgets[float(setting.partition("=")[2])] for setting in pruned["setting"]} <= {10, 20}

    launchers = FakeLauncher(run_limit=10), FakeLauncher(), FakeLauncher()
    with pytest.raises(KeyboardInterrupt):
        run_search([*SEARCH, "trials=14"], launchers[0])
    run_search([*SEARCH, "trials=14"], launchers[1])
    pd.testing.assert_frame_equal(run_search([*SEARCH, "trials=18"], launchers[2]).trials, expected.trials)
    assert sorted(run for part in launchers for run in part.trained) == sorted(launcher.trained)


def test_pruning_can_be_disabled():
    launcher = FakeLauncher()
    assert set(run_search([*SEARCH, "trials=10", "pruning=false"], launcher).trials["state"]) == {"complete"}
    assert [updates for _, _, updates in launcher.trained] == [40] * 10


def test_divergence_fails_only_its_trial_and_is_not_retrained():
    arguments = [*SEARCH, "backbone.lr=0.1,0.01"]
    for expected_count in (2, 0):
        result = run_search(arguments, launcher := FakeLauncher(divergent_lr=0.05))
        assert (result.trials["state"].tolist(), len(launcher.trained)) == (["diverged", "complete"], expected_count)
    with pytest.raises(UserError, match=r"All 2 trials failed \(diverged\)"):
        run_search([*arguments, "out=other"], FakeLauncher(divergent_lr=0))


def test_invalid_combination_fails_only_its_trial():
    space = ["credit=conspec_eq2", "credit.buffer_size=2,4,16", "credit.sample_size=16,2", "trials=6"]
    trials = run_search([*SEARCH, *space], FakeLauncher()).trials
    is_invalid = trials["setting"].str.contains("buffer_size=[24] credit.sample_size=16")
    assert is_invalid.any()
    assert trials["state"].tolist() == ["invalid" if flag else "complete" for flag in is_invalid]


def test_editing_user_code_stops_the_search():
    class EditingLauncher(FakeLauncher):
        def train_runs(self, runs):
            super().train_runs(runs)
            Path("mine.py").write_text("SCALE = 2")

    Path("mine.py").write_text("SCALE = 1")
    Path("mine.yaml").write_text("code: mine.py:Shaper")
    with pytest.raises(UserError, match="changed after the command started"):
        run_search([*SEARCH, "shapers=mine.yaml", "trials=6"], EditingLauncher())


def test_command_trains_tuning_seeds_and_stores_trainable_settings(capsys):
    overrides = [*TINY, "credit=none", "env_steps=500", "seeds=2", "hydra/launcher=basic"]
    assert run_conspec("search", *overrides, "backbone.lr=0.001,0.01", "--dry-run") == 0
    assert "4 of 4 runs to train" in capsys.readouterr().out
    assert not Path("runs").exists()
    result = search_hyperparameters(overrides, {"backbone.lr": [0.001, 0.01]})
    assert (
        sorted(path.name.split("-")[-2] for path in Path("runs/tuning").glob("key*"))
        == ["seed1000"] * 2 + ["seed1001"] * 2
    )
    assert result.trials["env_steps_to_solve"].tolist() == ["inf inf"] * 2
    assert run_conspec("search", *overrides, "backbone.lr=0.001,0.01") == 0
    output = capsys.readouterr().out
    assert "Training" not in output
    assert f"Best of 2 trials: {result.best_overrides[0]}" in output
    assert run_conspec(*shlex.split(output.rpartition(": conspec ")[2]), "--dry-run") == 0
    assert compose_settings(result.overrides).directory.path.name in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["updates=3"], "needs a setting with several values"),
        (["backbone.lrr=1,2"], "Did you mean backbone.lr?"),
        (["backbone.discount=interval(0.5,2)"], "backbone.discount=2.0: must be"),
        (["backbone.lr=tag(log,interval(0,1))"], "must be above 0"),
        (["backbone.lr=interval(2,1)"], "the first must be below the second"),
        (["backbone.epochs=interval(1,4)"], "int(interval(1,4))"),
        (["credit=none,conspec_eq2"], "Run a search for each value of credit"),
        (["updates=1,2"], "not a hyperparameter"),
        ([LEARNING_RATES, "seed=0"], "Use seeds=N"),
        ([LEARNING_RATES, "trials=0"], "trials=0: must be"),
        ([LEARNING_RATES, "trails=3"], "Did you mean trials?"),
        ([LEARNING_RATES, "measure=final_retrun"], "must be one of updates_to_solve"),
        ([LEARNING_RATES, "env=atari", "measure=updates_to_solve"], "Set target_return"),
    ],
)
def test_invalid_search_is_rejected_before_training(overrides, message, capsys):
    assert run_conspec("search", *overrides) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_figure_gives_each_tuned_condition_the_same_number_of_trials(capsys):
    figure = {
        "title": "t",
        "seeds": 1,
        "overrides": ["updates=40"],
        "tuning": {"seeds": 1, "trials": 2, "measure": "final_return", "space": [LEARNING_RATES]},
        "conditions": {
            "ppo": {"overrides": ["credit=none"], "tuned_on": "ppo"},
            "conspec": {"tuned_on": "conspec", "grid": [["backbone.lr=0.1"], ["backbone.lr=0.001"], ["backbone.lr=1"]]},
        },
        "panels": [{"kind": "curves"}],
    }
    assert run_figure_command(figure) == 1
    assert "same number of trials" in capsys.readouterr().err
    figure["tuning"]["trials"] = 3
    Path("mine.yaml").write_text(yaml.safe_dump(figure))
    searches = load_plan("mine.yaml", ["credit.lam=0.1"]).create_searches()
    run_searches(list(searches.values()), FakeLauncher())
    assert [len(search.build_rows()) for search in searches.values()] == [3, 3]
    assert searches["conspec"].find_best_trial().overrides == ["backbone.lr=0.001"]


def test_each_task_of_a_figure_is_tuned_to_its_own_target_return():
    figure = {
        "title": "t",
        "seeds": 1,
        "overrides": ["updates=40", "credit=none"],
        "tuning": {
            "seeds": 1,
            "measure": "env_steps_to_solve",
            "target_return": -1.5,
            "space": ["backbone.lr=0.1,0.01"],
        },
        "tasks": {"one": {"overrides": ["env.keys=1"], "target_return": -3}, "two": {"overrides": ["env.keys=2"]}},
        "conditions": {"ppo": {"tuned_on": "ppo"}},
        "panels": [{"kind": "curves"}],
    }
    Path("mine.yaml").write_text(yaml.safe_dump(figure))
    searches = list(load_plan("mine.yaml", []).create_searches().values())
    run_searches(searches, FakeLauncher())  # the returns are -2 and -1
    times = [[row["env_steps_to_solve"] for row in search.build_rows()] for search in searches]
    assert times == [["320", "320"], ["inf", "320"]]


@pytest.mark.parametrize(
    ("measure", "target_return", "expected"),
    [
        ("updates_to_solve", None, [30, math.inf]),
        ("env_steps_to_solve", None, [480, math.inf]),
        ("env_steps_to_solve", 5, [16 * 22, math.inf]),  # the return is 10 from update 13 on
        ("updates_after_exploration", None, [25, math.inf]),
        ("final_return", None, [10, 0]),
        ("mean_return", None, [8.8, 0]),
    ],
)
def test_measures_match_hand_worked_values(measure, target_return, expected):
    condition = Condition("", {}, {0: curve(30, fills_at=5), 1: curve()})
    assert score_trial(condition, measure, 100, target_return).values.tolist() == pytest.approx(expected)


def test_trials_rank_by_median_time_then_solved_count_then_return():
    candidates = [  # best first
        [curve(80), curve(80), curve()],
        [curve(30), curve(90), curve(90)],
        [curve(90), curve(), curve()],
        [curve(final_return=8)] * 3,
        [curve(final_return=-500)] * 3,
    ]
    scores = [score_trial(Condition("", {}, dict(enumerate(curves))), "updates_to_solve", 100) for curves in candidates]
    for values in ([score.sort_key for score in scores], [score.loss for score in scores]):
        assert values == sorted(set(values))


@given(st.floats(-1e3, 1e3), st.floats(1e-6, 1e3), st.floats(0, 1))
def test_rounded_sample_stays_in_its_interval_and_near_its_value(low, width, fraction):
    value = low + fraction * width
    rounded = float(Interval(low, low + width, False).format_value(value))
    assert low <= rounded <= low + width
    assert abs(rounded - value) <= 0.05 * width
