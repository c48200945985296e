"""Which runs are compared, at which budget, and what is reported about runs that cannot be."""

import gzip
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from matplotlib.figure import Figure

from conspec_repro.analysis import load_curves, load_table
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.formatting import format_number
from conspec_repro.analysis.loading import load_runs
from conspec_repro.analysis.measures import format_outcome
from conspec_repro.analysis.panels.curves import STOP_LEGEND, CurvesPanel
from conspec_repro.analysis.panels.heat_map import HeatMapPanel
from conspec_repro.analysis.panels.ranking import compute_ranking
from conspec_repro.analysis.panels.solved import SolvedPanel
from conspec_repro.analysis.quartiles import compute_quartiles
from conspec_repro.analysis.results import Results
from conspec_repro.analysis.summary import compute_pairwise_table, summarise_conditions
from conspec_repro.analysis.tables import format_summary
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.overrides import expand_sweep
from conspec_repro.errors import UserError
from conspec_repro.experiments.figures import load_plan
from conspec_repro.runs.metrics import MetricsLog
from helpers import curve, run_conspec, write_run

SOLVES_CLAIM = {"claim": "It never solves.", "check": "solves", "conditions": ["a"], "at_most": 0}
RATIO_CLAIM = SOLVES_CLAIM | {"check": "ratio", "measure": "updates_to_solve", "conditions": ["a", "a"]}
FIGURE = {"title": "Title", "seeds": 1, "conditions": {"a": {}}, "panels": [{"kind": "solved"}]}


def build_condition(*curves, settings=None, **fields):
    return Condition("label", settings or {}, dict(enumerate(curves)), **fields)


def build_stopped_condition(*solved_updates):
    curves = [curve(update, length=update) for update in solved_updates]
    return build_condition(*curves, stopped_seeds=set(range(len(curves))))


def build_ramp(length):
    return curve(length=length, final_return=np.arange(float(length)))


def build_curve_without_success(final_return):
    return curve(final_return=final_return).assign(success=np.nan)


def compose_sweep(*overrides):
    return compose_runs(expand_sweep(overrides))


def save_results(directory, metrics, **figure_fields):
    conditions = {"a": build_condition(metrics)}
    Results(FigureSpec.model_validate(FIGURE | figure_fields), "laptop", [], "", conditions, []).save(directory)


def list_texts(artists):
    return [artist.get_text() for artist in artists]


def test_identical_curves_of_different_lengths_tie_at_the_common_budget():
    conditions = [build_condition(*[build_ramp(length)] * 5) for length in (50, 200)]
    table = summarise_conditions(conditions)
    assert table["budget"].tolist() == [50, 50]
    assert table["final_return_median"].tolist() == [39.5, 39.5]
    assert table["full_final_return_median"].tolist() == [39.5, 189.5]
    assert table["beats_first"][1] == 0.5
    for measure in ("mean_return", "final_return"):
        assert compute_ranking(conditions, measure)["rank"].tolist() == ["1 to 2", "1 to 2"]


def test_each_pair_is_compared_at_its_smaller_budget():
    conditions = [build_condition(curve(length=50)), build_condition(curve(80)), build_condition(curve(90))]
    assert summarise_conditions(conditions)["solved"].tolist() == [0, 0, 0]
    assert compute_pairwise_table(conditions).iloc[1, 1:].tolist() == [0.5, 0.5, 1]


@pytest.mark.parametrize("key", ["env", "env.keys", "env.kwargs.size", "fingerprints.env", "tuning"])
def test_tasks_are_compared_separately(key):
    conditions = [
        build_condition(*[curve(length=length, final_return=value)] * 5, settings=settings)
        for settings, length, value in [({}, 50, 1.0), ({key: 2}, 200, 500.0), ({}, 50, 2.0), ({key: 2}, 200, 400.0)]
    ]
    table = summarise_conditions(conditions)
    assert table["budget"].tolist() == [50, 200, 50, 200]
    np.testing.assert_array_equal(table["beats_first"], [np.nan, np.nan, 1, 0])
    np.testing.assert_array_equal(
        compute_pairwise_table(conditions).iloc[0, 1:].to_numpy(float), [0.5, np.nan, 0, np.nan]
    )
    assert compute_ranking(conditions, "final_return")["rank"].sort_index().tolist() == ["2", "1", "1", "2"]


def test_runs_that_stop_when_solved_do_not_shorten_the_budget():
    quick, slow = compose_sweep("credit.lam=0.1,0.2", "stop_when_solved=true", "updates=100")
    write_run(quick, curve(30, length=30))
    write_run(slow, curve(90, length=90))
    write_run(slow.copy_with(seed=1), curve())
    table = load_table("runs")
    assert table[["budget", "solved", "compared"]].to_numpy().tolist() == [[100, 1, 1], [100, 1, 2]]
    assert compute_ranking(load_runs(Path("runs"))[0], "mean_return")["condition"].iloc[0] == "credit.lam=0.1"


def test_run_that_solves_at_its_last_update_keeps_its_budget():
    assert summarise_conditions([build_condition(curve(50, length=50)), build_condition(curve(80))])[
        "budget"
    ].tolist() == [50, 50]


def test_unfinished_runs_neither_count_as_unsolved_nor_shorten_the_budget():
    mixed = build_condition(curve(40), curve(40, length=3), curve(length=0), unfinished_seeds={1, 2})
    running = build_condition(curve(40, length=30), unfinished_seeds={0})
    table = summarise_conditions([mixed, running])
    assert table["budget"].tolist() == [100, 100]
    assert table["beats_first"][1] == 0.5
    assert format_summary(table)["Seeds solved"].tolist() == [
        "1/1 (2 of 3 unfinished)",
        "budget not reached (1 of 1 unfinished)",
    ]


def test_unfinished_slow_seeds_are_not_omitted_in_favour_of_stopped_seeds():
    curves = [curve(30, length=30), curve(length=60), curve(length=70)]
    table = summarise_conditions([build_condition(*curves, stopped_seeds={0}, unfinished_seeds={1, 2})])
    assert table[["budget", "solved", "compared", "updates_to_solve_median"]].iloc[0].tolist() == [60, 1, 3, np.inf]


def test_median_curve_keeps_stopped_seeds_and_marks_them():
    stopped = build_stopped_condition(30, 40, 200)
    quartiles = compute_quartiles(stopped, "update", "success")
    assert quartiles.median[quartiles.x >= 40] == pytest.approx(0.9)
    axes = Figure().subplots()
    CurvesPanel().draw(axes, [replace(stopped, label="a")])
    assert list_texts(axes.get_legend().get_texts()) == ["a (n=3)", STOP_LEGEND]
    assert axes.lines[-1].get_xydata().tolist() == [[30, 9], [40, 9], [200, 9]]


def test_solving_is_not_applicable_without_a_success_signal():
    conditions = [build_condition(build_curve_without_success(value), settings={"x": value}) for value in (20.0, 498.0)]
    table = summarise_conditions(conditions)
    assert table.filter(regex="solve").isna().all(axis=None)
    assert table["beats_first"][1] == 1
    assert format_summary(table)["Seeds solved"].tolist() == ["not applicable (n=1)"] * 2
    solved_axes, heat_map_axes = Figure().subplots(2)
    SolvedPanel().draw(solved_axes, conditions)
    HeatMapPanel(rows="x", columns="y").draw(heat_map_axes, conditions)
    assert list_texts(solved_axes.get_yticklabels()) == ["label\nnot applicable"] * 2
    assert list_texts(heat_map_axes.texts) == ["not applicable\nreturn 20.00", "not applicable\nreturn 498.00"]


def test_outcome_mentions_solving_only_with_a_success_signal():
    assert format_outcome(build_curve_without_success(0.001)) == "100 updates, final return 0.00100"
    assert format_outcome(curve()) == "100 updates, not solved, final return 0.00"
    assert format_outcome(curve(40)) == "100 updates, solved at update 40, final return 10.00"


def test_empty_success_cells_are_failures_where_the_task_has_a_signal():
    sparse, failing = compose_sweep("credit.lam=0.1,0.2")
    write_run(sparse, curve(40).replace({"success": {0: np.nan}}))
    write_run(sparse.copy_with(seed=1), build_curve_without_success(0.0))
    write_run(failing, build_curve_without_success(0.0))
    table = load_table("runs")
    assert table["solved"].tolist() == [1, 0]
    assert load_curves("runs")["success"].mean() == pytest.approx(78 / 300)


@pytest.mark.parametrize(
    ("overrides", "claim"), [(["env=gymnasium", "env.success=none"], SOLVES_CLAIM), (["env=atari"], RATIO_CLAIM)]
)
def test_claim_about_solving_is_rejected_before_training(overrides, claim, capsys):
    Path("mine.yaml").write_text(yaml.safe_dump(FIGURE | {"overrides": overrides, "claims": [claim]}))
    assert run_conspec("figure", "mine.yaml") == 1
    assert "has no success signal" in capsys.readouterr().err
    assert not Path("runs").exists()


def test_claim_about_solving_is_an_error_if_no_flag_was_logged(capsys):
    save_results(Path("results"), build_curve_without_success(498.0), claims=[SOLVES_CLAIM])
    Path("results/claims.json").write_text('[{"verdict": "reproduced"}]')
    assert run_conspec("figure", "results") == 1
    assert "has no success signal" in capsys.readouterr().err
    assert json.loads(Path("results/claims.json").read_text()) == []


def test_list_valued_settings_are_plotted_reported_and_loaded():
    wrappers = "env.wrappers=[],[gymnasium.wrappers:FlattenObservation,gymnasium.wrappers:NormalizeReward]"
    for settings in compose_sweep("env=gymnasium", "credit=none", wrappers, "backbone.lr=0.1,0.2"):
        write_run(settings, curve(40))
    assert run_conspec("plot", "runs") == run_conspec("report", "runs") == 0
    assert Path("runs/plots/heat-map.png").exists()
    assert load_curves("runs").groupby("env.wrappers").size().to_dict() == {
        "[]": 200,
        "[gymnasium.wrappers:FlattenObservation,gymnasium.wrappers:NormalizeReward]": 200,
    }


def test_keep_every_does_not_split_a_condition():
    (settings,) = compose_sweep()
    for seed, keep_every in [(0, None), (0, 5), (1, 10)]:
        write_run(settings.copy_with(seed=seed, keep_every=keep_every), curve())
    assert len(list(Path("runs").iterdir())) == 3
    assert load_table("runs")["seeds"].tolist() == [2]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.00104, "0.00104"),
        (-0.0, "0.00"),
        (9.3125, "9.31"),
        (498.25, "498.25"),
        (1e30, "1.00e+30"),
        (-2e-7, "-2.00e-07"),
    ],
)
def test_numbers_keep_three_significant_digits(value, expected):
    assert format_number(value) == expected
    assert (
        format_summary(summarise_conditions([build_condition(curve(final_return=value))]))["Final return, IQM"][0]
        == expected
    )


def test_metric_without_values_is_reported(capsys):
    write_run(compose_sweep()[0], curve().assign(imitation_loss=np.nan))
    assert (
        run_conspec("plot", "runs", "--y", "imitation_loss")
        == run_conspec("plot", "runs", "--x", "after_exploration")
        == 1
    )
    errors = capsys.readouterr().err
    assert "empty in every run" in errors
    assert "has filled ConSpec's success buffer" in errors
    axes = Figure().subplots()
    (condition,), _ = load_runs(Path("runs"), None)
    CurvesPanel(y="imitation_loss").draw(axes, [replace(condition, label="a")])
    assert list_texts(axes.get_legend().get_texts()) == ["a (no values)"]


def test_figure_results_keep_every_metric():
    metrics = {"policy loss": 1.0, 'a,"b"': 2.0, "=1+1": 3.0, "'quoted": 4.0, "seed": 5.0, "loss/v1.2": 6.0}
    Path("mine.yaml").write_text(yaml.safe_dump(FIGURE | {"overrides": ["updates=40", "stop_when_solved=true"]}))
    plan = load_plan("mine.yaml", [])
    directory = write_run(plan.compose_reported_runs([])["a"][0], rows := curve(30, length=30).assign(**metrics))
    log = MetricsLog(directory.metrics_path, [], kept_row_count=0)
    for row in rows.to_dict("records"):
        log.append(row)
    plan.load_results([]).save(Path("results"))
    metrics["metrics.seed"] = metrics.pop("seed")
    assert load_curves("results").iloc[0][["seed", *metrics]].tolist() == [0, *metrics.values()]
    assert "'=1+1" in pd.read_csv("results/curves.csv.gz")
    assert Results.load(Path("results")).conditions["a"].stopped_seeds == {0}
    assert run_conspec("plot", "results", "--y", "loss/v1.2") == 0
    assert Path("results/plots/loss_v1.2-by-update.png").exists()


def test_damaged_runs_are_listed_and_the_others_are_reported(capsys):
    damages = [
        ("run.json", "{"),
        ("run.json", '{"format": 1}'),
        ("run.json", None),
        ("config.yaml", ""),
        ("config.yaml", "seed: 3"),
        ("config.yaml", None),
        ("metrics.csv", "update;return\n1;2\n"),
        ("metrics.csv", "update,env_steps,return,success,wall_s\n1,1,0,0,0\n"),
        ("metrics.csv", None),
        ("checkpoint.pt", "not an archive"),
    ]
    (settings,) = compose_sweep("credit=none")
    intact, *damaged = (write_run(settings.copy_with(seed=seed), curve()).path for seed in range(len(damages) + 1))
    for directory, (name, content) in zip(damaged, damages, strict=True):
        (directory / name).unlink(missing_ok=True)
        if content is not None:
            (directory / name).write_text(content)
    assert run_conspec("plot", "runs") == run_conspec("report", "runs") == 0
    output, page = capsys.readouterr().out, Path("runs/report.html").read_text()
    assert output.count("Unreadable (") == 2 * page.count("Unreadable (") == 2 * len(damaged)
    assert all(directory.name in page for directory in damaged)
    assert intact.name not in page
    with pytest.warns(UserWarning, match="Unreadable"):
        assert load_table("runs")["seeds"].tolist() == [2]  # a damaged checkpoint leaves the curve readable
    with pytest.raises(UserError, match="is readable"):
        load_table(damaged[0])


def test_report_lists_corrupt_checkpoints_and_invalid_settings():
    (settings,) = compose_sweep()
    corrupt, foreign, unknown = (write_run(settings.copy_with(seed=seed), curve()) for seed in range(3))
    with zipfile.ZipFile(corrupt.checkpoint_path, "w") as archive:
        archive.writestr("data", "intact")
    corrupt.checkpoint_path.write_bytes(corrupt.checkpoint_path.read_bytes().replace(b"intact", b"zeroed"))
    torch.save({"format": 1}, foreign.checkpoint_path)
    unknown.write_config(unknown.read_config() | {"env": {"name": "unknown"}})
    assert run_conspec("report", "runs") == 0
    page = Path("runs/report.html").read_text()
    assert all(directory.path.name in page for directory in (corrupt, foreign, unknown))


def test_report_lists_damaged_results_directories():
    save_results(Path("results/intact"), curve())
    Path("results/intact/claims.json").write_text("[]")
    damages = [
        ("figure.json", b"[]"),
        ("figure.json", b'{"format": 1}'),
        ("figure.json", None),
        ("curves.csv.gz", Path("results/intact/curves.csv.gz").read_bytes()[:99]),
        ("curves.csv.gz", gzip.compress(b"condition,seed,update,env_steps,return,success,wall_s\n")),
    ]
    for index, (name, content) in enumerate(damages):
        directory = Path(shutil.copytree("results/intact", f"results/damaged{index}"))
        (directory / name).unlink()
        if content is not None:
            (directory / name).write_bytes(content)
    assert run_conspec("report", "results") == 0
    page = Path("results/report.html").read_text()
    assert page.count("Unreadable (omitted)") == len(damages)
    assert page.count("<img") == 1
