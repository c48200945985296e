"""Statistics, tables, quartiles and claims, on synthetic curves."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from pydantic import TypeAdapter

from conspec_repro.analysis import load_curves, load_table, statistics, tables
from conspec_repro.analysis.claims import Claim, GainCheck
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.analysis.prototypes import PrototypeView
from conspec_repro.analysis.quartiles import compute_quartiles
from conspec_repro.analysis.summary import summarise_conditions
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.overrides import expand_sweep
from helpers import curve, run_conspec, write_run

INF = np.inf


def build_condition(*curves, label="c", **fields):
    return Condition(label, {}, dict(enumerate(curves)), **fields)


def compose_sweep(*overrides):
    return compose_runs(expand_sweep(overrides))


def test_iqm_matches_manual_calculation():
    assert statistics.compute_iqm([100, 1, 2, 6, -50]) == 3
    assert statistics.compute_iqm([1, 2, 4, INF]) == 3
    assert statistics.compute_iqm([1, 2, INF, INF]) == INF


def test_probability_of_improvement_matches_manual_calculation():
    first, second = np.array([[50, 9], [INF, 3]]), np.array([[50, 10], [80, 10], [INF, 1]])
    assert statistics.compute_probability_of_improvement(first, second) == pytest.approx((0.5 + 1 + 1 + 0 + 0 + 1) / 6)
    assert statistics.compute_probability_of_improvement(second, first) == pytest.approx(2.5 / 6)


def test_seeds_scoring_0_0_9_have_a_median_of_0_and_unsolved_seeds_count():
    seeds = build_condition(curve(), curve(), curve(40, final_return=9))
    (row,) = summarise_conditions([seeds]).to_dict("records")
    assert (row["final_return_median"], row["solved"], row["updates_to_solve_median"]) == (0, 1, INF)
    assert not compute_quartiles(seeds, "update", "return").median.any()


@given(st.lists(st.integers(1, 40), min_size=1, max_size=7))
def test_quartiles_include_only_seeds_that_reached_each_update(lengths):
    curves = [curve(length=length, final_return=float(seed**2)) for seed, length in enumerate(lengths)]
    quartiles = compute_quartiles(build_condition(*curves), "update", "return")
    assert quartiles.x.tolist() == list(range(1, max(lengths) + 1))
    for update, low, median, high, seeds in zip(*quartiles[:5], strict=True):
        values = [seed**2 for seed, length in enumerate(lengths) if length >= update]
        assert [low, median, high, seeds] == pytest.approx([*np.quantile(values, [0.25, 0.5, 0.75]), len(values)])


def test_subtracting_exploration_aligns_the_seeds():
    quartiles = compute_quartiles(
        build_condition(curve(60, fills_at=10), curve(90, fills_at=40), curve()), "after_exploration", "success"
    )
    assert quartiles.low[50] == quartiles.high[50] == pytest.approx(0.9)


def test_legend_counts_short_and_empty_seeds():
    axes = Figure().subplots()
    CurvesPanel().draw(axes, [build_condition(curve(), curve(length=50), curve(length=0), label="_c")])
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_c (n=2 of 3, dotted: fewer)"]


def judge_claim(check, *conditions, has_overrides=False):
    named = dict(zip("ab", conditions, strict=False))
    return (
        TypeAdapter(Claim)
        .validate_python({"claim": "", "conditions": list(named)} | check)
        .compute_verdict(named, has_overrides)
    )


@pytest.mark.parametrize(
    ("solves_at", "verdict"),
    [
        ([50, 60, 70], "reproduced"),
        ([50, 60, None], "not reproduced"),
        ([50, 60, 110], "inconclusive"),  # still rising when it ends
        ([50, 60], "inconclusive"),  # too few seeds
    ],
)
def test_solves_check_verdicts(solves_at, verdict):
    assert (
        judge_claim({"check": "solves", "at_least": 0.9}, build_condition(*map(curve, solves_at)))["verdict"] == verdict
    )


@pytest.mark.parametrize(
    ("slow", "fills_at", "verdict", "measured"),
    [
        (70, 40, "reproduced", "ratio 1.50 (95% interval 1.50 to 1.50)"),
        (71, 40, "not reproduced", "ratio 1.55 (95% interval 1.55 to 1.55)"),
        (None, 40, "not reproduced", "ratio at least 3.00 (95% interval 3.00 to ∞)"),
        (None, 90, "inconclusive", "ratio at least 0.500 (95% interval 0.500 to ∞)"),
        (None, None, "inconclusive", "ratio unknown (95% interval 0.00 to ∞)"),
    ],
)
def test_ratio_check_treats_unsolved_seeds_as_censored(slow, fills_at, verdict, measured):
    check = {"check": "ratio", "measure": "updates_after_exploration", "at_most": 1.5}
    entry = judge_claim(
        check, build_condition(*[curve(slow, fills_at=fills_at)] * 5), build_condition(*[curve(30, fills_at=10)] * 5)
    )
    assert entry["verdict"] == verdict
    assert entry["measured"].endswith(measured)


def test_any_departure_or_change_reduces_the_scope():
    check, plain = {"check": "solves", "at_least": 1}, build_condition(curve())
    assert judge_claim(check, plain)["scope"] == "paper settings"
    assert judge_claim(check, plain, has_overrides=True)["scope"] == "reduced"
    assert judge_claim(check, build_condition(curve(), departures={"backbone.lr": [1, 2]}))["scope"] == "reduced"


def test_prototypes_cover_only_stages_with_rewarded_peaks():
    scores = np.array([[0, 0.5], [0.9, 0], [0, 0], [0, 0]])
    view = PrototypeView.from_episodes([(np.arange(4).reshape(4, 1, 1, 1), scores)] * 2, [], np.zeros(2, bool), 0.6)
    assert view.frames[..., 0, 0, 0].tolist() == [[1, 1], [0, 0]]
    check = {"check": "prototypes_cover", "stages": [[0, 0], [1, 2], [3, 3]], "share": 1, "at_least": 1}
    entry = judge_claim(check, build_condition(*[curve()] * 5, views=dict.fromkeys(range(5), view)))
    assert entry["verdict"] == "reproduced"
    assert entry["measured"] == "median 1 of 3 (95% interval 1 to 1); by seed: 1, 1, 1, 1, 1"
    # Seed 4's prototypes are untrained, so its count may be anything from 0 to 3.
    untrained = build_condition(*[curve()] * 5, views=dict.fromkeys(range(4), view))
    assert judge_claim(check, untrained)["verdict"] == "inconclusive"
    assert judge_claim(check | {"at_least": 2}, untrained)["verdict"] == "inconclusive"


def test_labels_are_escaped_in_every_table_format():
    table = pd.DataFrame({"label": ["=1+1", "<b>$x$|a_b"], "value": [-1.5, 2]})
    assert tables.to_csv(table).splitlines()[1:] == ["'=1+1,-1.5", "<b>$x$|a_b,2"]
    assert r"| \<b\>\$x\$\|a\_b | 2.0 |" in tables.to_markdown(table)
    assert r"\textless{}b\textgreater{}\$x\$\textbar{}a\_b & 2.0 \\" in tables.to_latex(table)


def test_labels_name_only_independently_varying_settings():
    for settings in compose_sweep("credit=conspec_eq3,none", "env.keys=4,1", "updates=5,9"):
        write_run(settings, curve())
    assert load_table("runs")["condition"].tolist() == [
        f"credit={credit} env.keys={keys}" for credit in ("none", "conspec_eq3") for keys in (1, 4)
    ]


def test_copied_runs_are_deduplicated_and_stale_runs_are_not_pooled():
    first, second = (write_run(settings, curve()) for settings in compose_sweep("seed=0,1"))
    shutil.copytree(first.path, "runs/backup")
    assert load_table("runs")["seeds"].tolist() == [2]
    second.update_metadata(results_versions=second.read_metadata()["results_versions"] | {"credit": 0})
    assert load_table("runs")["condition"].tolist() == ["results_version.credit=0", "results_version.credit=1"]


@pytest.mark.parametrize("x", ["update", "env_steps", "wall_s"])
def test_plot_handles_grid_with_unfinished_runs(x, capsys):
    *finished, running, started = compose_sweep("credit.lam=0.1,0.2", "credit.threshold=0.4,0.6", "seed=0,1")
    for settings in finished:
        write_run(settings, curve(40 + 10 * settings.seed))
    with write_run(running, curve(length=30), "running").metrics_path.open("a") as log:
        log.write("31,49")
    write_run(started, curve(length=0), "running").metrics_path.unlink()

    assert run_conspec("plot", "runs", "--x", x) == 0

    written = {path.name for path in Path("runs/plots").iterdir()}
    assert {f"return-by-{x}.png", f"return-by-{x}.pdf", "heat-map.png", "table.md", "table.tex"} <= written
    table = pd.read_csv("runs/plots/table.csv")
    pd.testing.assert_frame_equal(table, load_table("runs"), check_dtype=False)
    assert table["updates_to_solve_median"].tolist() == pytest.approx([45, 45, 45, np.nan], nan_ok=True)
    assert table[["seeds", "unfinished", "compared", "solved"]].iloc[-1].tolist() == [2, 2, 0, 0]
    curves = load_curves("runs")
    assert list(curves)[:5] == ["condition", "credit.threshold", "credit.lam", "seed", "update"]
    assert len(curves) == 630
    assert run_conspec("plot", "runs", "--y", "sucess") == 1
    assert "Did you mean success?" in capsys.readouterr().err


def build_linear_curve(start, end):
    """Return metrics whose success rate is linear from `start` to `end`."""
    success = np.linspace(start, end, 100)
    return curve().assign(**{"success": success, "return": 10 * success})


@pytest.mark.parametrize(
    ("ends", "verdict"),
    [([0.3, 0.35, 0.4], "inconclusive"), ([0.1, 0.1, 0.1], "reproduced"), ([0.0, 0.1, 0.45], "reproduced")],
)
def test_slowly_improving_group_makes_failure_claim_inconclusive(ends, verdict):
    seeds = build_condition(*(build_linear_curve(0.1, end) for end in ends))
    assert judge_claim({"check": "solves", "at_most": 0.2}, seeds)["verdict"] == verdict


def test_gain_is_relative_to_initial_return_and_orange_tree_scope_is_re_creation():
    def build_orange_tree_condition(final):
        metrics = curve(final_return=np.where(np.arange(100) < 50, -20, final))
        return Condition("", {"env": "orange_tree"}, dict.fromkeys(range(5), metrics))

    claim = GainCheck(claim="", check="gain", conditions=["a", "b"], at_least=0.75)
    pairs = [map(build_orange_tree_condition, returns) for returns in [(-12, -10), (-13, -10), (-12, -21)]]
    entries = [claim.compute_verdict({"a": first, "b": second}, False) for first, second in pairs]
    assert [entry["verdict"] for entry in entries] == ["reproduced", "not reproduced", "inconclusive"]
    assert entries[0]["scope"] == "re-creation"


def test_quartiles_within_a_step_budget_include_every_seed():
    curves = {seed: pd.DataFrame({"env_steps": np.arange(1, 4) * (40 + seed), "return": 1.0}) for seed in range(3)}
    condition = Condition("", {}, curves=curves, step_budgets=dict.fromkeys(curves, 100))
    quartiles = compute_quartiles(condition, "env_steps", "return")
    assert (quartiles.x[0], quartiles.x[-1]) == (42, 100)
    assert (quartiles.seed_counts == 3).all()
