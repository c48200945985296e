"""Scores across tasks, style files and figures with `tasks`, on synthetic runs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from conspec_repro import UserError
from conspec_repro.analysis import load_aggregates, plots
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.figure_spec import FigureSpec
from conspec_repro.analysis.figure_tasks import expand_tasks
from conspec_repro.analysis.naming import StyleFile, apply_style, name_conditions
from conspec_repro.analysis.panels.curves import CurvesPanel
from conspec_repro.analysis.report import render_page
from conspec_repro.analysis.scores import compute_scores
from conspec_repro.config.compose import compose_runs
from conspec_repro.config.overrides import expand_sweep
from helpers import curve, run_conspec, run_figure_command, write_run

STYLE = {
    "methods": {"credit=conspec_eq2": {"label": "ConSpec $x$"}, "credit=none": {"label": "PPO", "colour": "grey"}},
    "tasks": {"env.keys=2": {"label": "Two", "reference": [0, 20]}, "env.keys=1": None},
    "size": [7, 2.5],
    "font_size": 7,
    "show_title": False,
    "shared_legend": True,
}
FIGURE = {
    "title": "Two tasks",
    "seeds": 3,
    "overrides": ["updates=100"],
    "tasks": {
        "one": {"overrides": ["env.keys=1"], "reference": [0, 10]},
        "two": {"label": "Two", "overrides": ["env.keys=2"], "reference": [0, 20]},
    },
    "conditions": {"ppo": {"label": "PPO", "overrides": ["credit=none"]}, "conspec": {"colour": "red"}},
    "panels": [
        {"kind": "curves"},
        {"kind": "aggregate"},
        {"kind": "aggregate", "conditions": ["ppo"], "title": "Alone"},
    ],
    "claims": [{"claim": "It solves.", "check": "solves", "conditions": ["conspec"], "at_least": 1}],
}


def build_curve(final_return, length=100):
    """Return metrics whose return is 1 at the first update, and `final_return` afterwards."""
    return curve(30, length, final_return=np.where(np.arange(length), final_return, 1.0))


def build_condition(env, credit, *final_returns, length=100, settings=None, **fields):
    curves = {seed: build_curve(value, length) for seed, value in enumerate(final_returns)}
    settings = {"env": env, "credit": credit, "preset": "laptop"} | (settings or {})
    return Condition(f"{env} {credit}", settings, curves, **fields)


def write_runs():
    """The final return is `keys` × (2 + seed) for PPO, and `keys` × (4 + seed) for ConSpec."""
    for settings in compose_runs(expand_sweep(["env.keys=1,2", "credit=none,conspec_eq2", "updates=100"])):
        for seed in range(3):
            final_return = settings.env.keys * (seed + (2 if settings.credit.name == "none" else 4))
            write_run(settings.copy_with(seed=seed), build_curve(final_return))


def test_default_references_are_the_initial_return_and_the_best_run_at_the_common_budget():
    longer = build_condition("a", "y", 5, length=200)
    longer.curves[0].loc[100:, "return"] = 1000
    tuning = build_condition("a", "y", 50, settings={"tuning": True})
    conditions = [build_condition("a", "x", 0, 3), longer, tuning, build_condition("b", "x", 11)]
    scores = compute_scores([*conditions, build_condition("b", "y", 6)])
    assert scores["score"].tolist() == pytest.approx([-0.25, 0.5, 1, 1, 0.5])
    assert scores["reference_high"].tolist() == [5, 5, 5, 11, 11]
    assert compute_scores(conditions[:1], "mean_return")["return"].tolist() == pytest.approx([0.01, 2.98])


def test_scores_use_a_budget_of_environment_steps():
    short_episodes = build_condition("a", "x", 3, step_budgets={0: 1600})
    short_episodes.curves[0].loc[80:, "return"] = 5
    long_episodes = build_condition("a", "y", 3, length=50, step_budgets={0: 1600})
    long_episodes.curves[0]["env_steps"] *= 2
    scores = compute_scores([short_episodes, long_episodes])
    assert scores[["budget", "budget_unit", "score"]].to_numpy().tolist() == [
        [1600, "environment steps", 1],
        [1600, "environment steps", 0.5],
    ]


def test_methods_ignore_settings_that_vary_only_between_tasks():
    conditions = [
        build_condition(env, "x", 2, settings={"backbone.lr": lr, "credit.lam": lam})
        for env, lr in [("a", 0.1), ("b", 0.3)]
        for lam in (1, 2)
    ]
    assert [condition.method for condition in name_conditions(conditions)] == ["credit.lam=1", "credit.lam=2"] * 2


def test_incomplete_scores_are_rejected():
    finished = build_condition("a", "x", 2, 3, 4)
    partial = build_condition("a", "y", 2, 3, unfinished_seeds={1})
    assert len(compute_scores([finished, partial])) == 5  # the unfinished run has reached the budget
    partial.curves[1] = build_curve(3, 40)
    for conditions, message in [
        ([finished, partial], "seed 1 of 'a y' on 'env=a' is unfinished, after 40 updates"),
        ([build_condition("a", "x", 2, unfinished_seeds={0})], "seed 0 .* is unfinished"),
        ([finished, build_condition("b", "y", 2)], "the method 'b y' has no run on the task 'env=a'"),
        ([build_condition("a", "x", 1, 0)], "no run exceeds its initial return of 1.00"),
        ([build_condition("a", "x", np.inf)], "not finite"),
        ([build_condition("a", "x", 2, settings={"tuning": True})], "only tuning runs"),
    ]:
        with pytest.raises(UserError, match=message):
            compute_scores(conditions)


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ({"methods": {"credit=z": None}}, "method 'credit=z' matches no remaining run"),
        ({"methods": {"credit=x": {"label": "A"}, "credit=y": {"label": "A"}}}, "'A' has two conditions .* credit"),
        ({"tasks": {"preset=laptop": {"label": "All"}}}, "'All' has runs of several environments"),
        ({"tasks": {"env=b": None}, "methods": {"credit=y": None}}, "No run matches both"),
    ],
)
def test_ambiguous_or_unmatched_selectors_are_rejected(style, message):
    conditions = [build_condition(env, credit, 2) for env, credit in ["ax", "ay", "bx"]]
    with pytest.raises(UserError, match=message):
        apply_style(conditions, StyleFile(**style))


def test_plot_applies_the_style_and_writes_the_statistics_across_tasks(capsys):
    write_runs()
    Path("style.yaml").write_text(yaml.safe_dump(STYLE, sort_keys=False), "utf-8-sig", newline="\r\n")

    assert run_conspec("plot", "runs", "--aggregate", "--style", "style.yaml") == 0

    labels = ["ConSpec $x$, Two", "PPO, Two", "ConSpec $x$, env.keys=1", "PPO, env.keys=1"]
    assert pd.read_csv("runs/plots/table.csv")["condition"].tolist() == labels
    aggregates = load_aggregates("runs", "style.yaml")
    expected_scores = [0.4, 0.5, 0.6, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 0.2, 0.4, 0.6]
    assert aggregates.scores["score"].tolist() == pytest.approx(expected_scores)
    assert aggregates.estimates.query("statistic == 'iqm'")["estimate"].tolist() == pytest.approx([0.625, 0.325])
    assert aggregates.improvements["estimate"].tolist() == pytest.approx([0.5 / 9, 8.5 / 9])
    names = "scores", "aggregate", "profile", "improvement"
    for name, table in zip(names, vars(aggregates).values(), strict=True):
        written = pd.read_csv(f"runs/plots/{name}.csv")
        pd.testing.assert_frame_equal(written[table.columns], table, check_dtype=False, atol=1e-5)
    assert r"ConSpec \$x\$ & 0.6" in Path("runs/plots/aggregate.tex").read_text()
    assert "unless references are given" in capsys.readouterr().out
    pdf = Path("runs/plots/aggregate.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 504 180 ]" in pdf
    assert [marker in pdf for marker in (b"/FontFile2", b"/Type3", b"/Subtype /Image")] == [True, False, False]


def test_invalid_style_gives_one_line_and_writes_no_file(capsys):
    write_run(compose_runs([["credit=none"]])[0], curve())
    for text, message in [
        ("methods:\n  credit=none:\n    colour: #0072B2", "colour=None: must be a Matplotlib colour name, or a quoted"),
        ("tasks: {env.keys=4: {reference: [1, 1]}}", "with low < high"),
        ("fontsize: 8", "Did you mean font_size?"),
        ("{size: [1, 1], font_size: 40}", "no room for the axes"),
        ("[]", "is not a style file"),
        ("{}", "no run exceeds its initial return"),
    ]:
        Path("style.yaml").write_text(text)
        assert run_conspec("plot", "runs", "--style", "style.yaml", *["--aggregate"] * (text == "{}")) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert not Path("runs/plots").exists()


def test_figure_repeats_its_conditions_panels_and_claims_for_each_task():
    write_runs()

    assert run_figure_command(FIGURE) == 0

    directory = Path("runs/figures/mine/laptop")
    claims = json.loads((directory / "claims.json").read_text())
    assert [claim["claim"] for claim in claims] == ["one: It solves.", "Two: It solves."]
    assert [row.split(" | ")[-1] for row in (directory / "aggregate.md").read_text().splitlines()[2:]] == [
        "3 |",
        "3 |",
        "Alone |",
    ]
    scores = pd.read_csv(directory / "scores.csv").drop_duplicates()
    assert scores["method"].unique().tolist() == ["PPO", "conspec"]
    assert scores["score"].tolist() == pytest.approx([0.2, 0.3, 0.4, 0.4, 0.5, 0.6] * 2)
    pd.testing.assert_frame_equal(load_aggregates(directory).scores, scores, check_dtype=False)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"task": "one"}, "the method 'conspec' has no run on the task 'Two'"),
        ({"task": "on"}, "Did you mean one?"),
        ({"label": "PPO"}, "The method 'PPO' has two conditions"),
    ],
)
def test_figure_is_rejected_before_training(entry, message, capsys):
    assert run_figure_command(FIGURE | {"conditions": FIGURE["conditions"] | {"conspec": entry}}) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_references_between_conditions_stay_on_their_task_unless_the_source_has_one_task():
    conditions = {
        "ppo": {"task": "one"},
        "conspec": {},
        "a": {"takes": {"init_from": "ppo", "backbone.data": "conspec"}},
    }
    figure = expand_tasks(FigureSpec.model_validate(FIGURE | {"conditions": conditions}))
    assert figure.conditions["a/two"].takes == {"init_from": "ppo/one", "backbone.data": "conspec/two"}
    assert [panel.conditions for panel in figure.panels[:2]] == [
        ["ppo/one", "conspec/one", "a/one"],
        ["conspec/two", "a/two"],
    ]


def test_report_overlays_each_task_with_one_colour_per_method(monkeypatch):
    figures = []
    monkeypatch.setattr(plots.RenderedFigure, "encode", lambda self, suffix: figures.append(self.figure) or b"")
    conditions = [build_condition("a", f"m{index}", 2) for index in range(9)] + [build_condition("b", "m1", 2)]

    page = render_page("", [], conditions, [], StyleFile())

    first, second = (figure.axes[0] for figure in figures[:2])
    assert (first.get_title(), len(first.lines), second.get_title(), len(second.lines)) == ("env=a", 9, "env=b", 1)
    assert len({(line.get_color(), line.get_linestyle()) for line in first.lines}) == 9
    assert second.lines[0].get_color() == first.lines[1].get_color()
    assert "has no run on the task" in page


def test_layout_sets_the_axis_labels_the_columns_and_one_legend():
    conditions = [build_condition("a", "x", 2), build_condition("a", "y", 2), build_condition("b", "x", 2, 3)]
    layout = StyleFile(shared_legend=True, columns=1, font_size=7)
    figure = plots.render_task_curves(conditions, CurvesPanel(y_label="Score"), layout).figure
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["credit=x", "credit=y (n=1)"]
    for axes in figure.axes:
        assert (axes.get_legend(), axes.get_ylabel(), axes.yaxis.label.get_fontsize()) == (None, "Score", 7)
        assert axes.get_gridspec().get_geometry() == (2, 1)
