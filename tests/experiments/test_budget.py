"""`env_steps` as the budget of runs, sweeps and figures."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from conspec_repro.analysis import load_table
from conspec_repro.analysis.claims import RatioCheck
from conspec_repro.analysis.comparison import build_comparisons
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.analysis.panels.solved import SolvedPanel
from conspec_repro.analysis.results import Results
from conspec_repro.analysis.summary import summarise_conditions
from conspec_repro.analysis.tables import format_summary
from conspec_repro.cli.progress import _ProgressDisplay
from conspec_repro.config.compose import compose_run
from conspec_repro.experiments.scheduling import deduplicate_runs
from conspec_repro.training.runner import train_run
from helpers import TINY, assert_same, compose_tiny_run, curve, read_run_state, run_conspec, run_figure_command

STEPS_PER_UPDATE = 16 * (10 + 2 + 10)  # every episode of TINY has the same length


def test_run_ends_with_first_update_that_reaches_env_steps_and_extends_exactly():
    short = compose_tiny_run(f"env_steps={2 * STEPS_PER_UPDATE}")
    longer = compose_tiny_run(f"env_steps={2 * STEPS_PER_UPDATE + 1}")
    assert short.directory == longer.directory == compose_tiny_run("updates=3").directory
    assert len(train_run(short).read_metrics()) == 2
    assert (short.is_complete, longer.is_complete) == (True, False)
    assert _ProgressDisplay([longer]).counts == [2 * STEPS_PER_UPDATE]
    expected = train_run(compose_tiny_run("updates=3", "out=other"))
    assert_same(read_run_state(train_run(longer)), read_run_state(expected))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["env_steps=1e9"], (None, 10**9)),
        (["updates=5", "env_steps=7"], (None, 7)),
        (["updates=5", "env_steps=7", "updates=6"], (6, None)),
        (["updates=5", "env_steps=null"], (5, None)),
        (["env_steps=7", "updates=null"], (None, 7)),
    ],
)
def test_later_budget_replaces_earlier_budget(overrides, expected):
    settings = compose_run(overrides)
    assert (settings.updates, settings.env_steps) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["updates=5", "env_steps=7"], "a run has one budget"),
        (["env_steps=0"], "env_steps=0: must be an integer, at least 1"),
        (["updates=null"], "Set updates or env_steps"),
    ],
)
def test_invalid_budget_is_rejected(overrides, message, capsys):
    assert run_conspec("train", *overrides) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(("updates", "expected_count"), [(1, 2), (3, 3)])
def test_shared_run_reaches_both_kinds_of_budget(updates, expected_count):
    runs = [compose_tiny_run("credit=none", budget) for budget in (f"updates={updates}", "env_steps=400")]
    (merged,) = deduplicate_runs(runs)
    assert len(train_run(merged).read_metrics()) == expected_count
    assert all(run.is_complete for run in runs)


def test_dry_run_prints_remaining_steps(capsys):
    train_run(compose_tiny_run("credit=none", "updates=1"))
    assert run_conspec("train", *TINY, "credit=none", "env_steps=2000", "--dry-run") == 0
    assert f"{2000 - STEPS_PER_UPDATE:,} environment steps remaining" in capsys.readouterr().out


def test_command_line_steps_replace_figure_updates_and_truncate_longer_run():
    train_run(compose_tiny_run("credit=none", "updates=6"))
    conditions = {"ppo": {"overrides": ["credit=none"]}}
    figure = {"title": "t", "seeds": 1, "overrides": [*TINY, "updates=1"], "conditions": conditions}
    assert run_figure_command(figure | {"panels": [{"kind": "curves"}]}, "env_steps=1000") == 0
    results = Results.load(Path("runs/figures/mine/laptop"))
    assert results.conditions["ppo"].curves[0]["env_steps"].tolist() == [352, 704, 1056]
    assert "env_steps=1000" in results.caption
    assert "updates" not in results.conditions["ppo"].commands[0]
    table = Path("runs/figures/mine/laptop/table.md").read_text()
    assert "1,000 steps" in table
    assert "common budget of environment steps" in table
    assert load_table("runs")["budget"].tolist() == [6]


def test_conditions_are_compared_at_a_common_number_of_steps():
    def build_condition(solves_at, length, steps_per_update, step_budget):
        metrics = curve(solves_at, length).assign(env_steps=lambda rows: steps_per_update * rows["update"])
        return Condition("", {}, {0: metrics}, step_budgets={0: step_budget} if step_budget else {})

    conditions = [
        build_condition(30, 34, steps_per_update=30, step_budget=1000),
        build_condition(80, 100, steps_per_update=10, step_budget=1000),  # more updates, and fewer steps
        build_condition(60, 100, steps_per_update=20, step_budget=None),
    ]
    table = summarise_conditions(conditions)
    assert table["budget"].tolist() == [1000] * 3
    assert table["env_steps_to_solve_median"].tolist() == [900, 800, np.inf]
    assert table["beats_first"].tolist()[1:] == [1, 0]
    assert format_summary(table)["Entire runs"].astype(bool).tolist() == [False, False, True]
    axes = Figure().subplots(2)
    SolvedPanel().draw(axes[0], conditions)
    CurvesPanel().draw(axes[1], conditions)
    assert [text.get_text() for text in axes[0].texts] == ["900", "800", "1200"]
    assert axes[1].get_xlabel() == "Environment steps"
    claim = RatioCheck(claim="", check="ratio", measure="env_steps_to_solve", conditions=["a", "b"], at_least=1)
    assert ": 900 environment steps; : 800 environment steps; ratio 1.12" in claim.evaluate(conditions[:2])[1]
    # The first condition's return is 10 after 12 updates, which are 360 of its 1000 steps.
    assert build_comparisons(conditions)[0].result.compute_mean_returns(1000) == pytest.approx([6.4])
