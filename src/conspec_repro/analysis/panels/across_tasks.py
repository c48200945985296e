"""Statistics of normalised scores across tasks: aggregates, performance profiles and probabilities of improvement."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from conspec_repro.analysis.aggregates import Statistic
from conspec_repro.analysis.comparison import ReturnMeasure
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.formatting import format_fixed
from conspec_repro.analysis.naming import check_complete, name_conditions
from conspec_repro.analysis.panels.base import (
    LINE_HEIGHT,
    PANEL_HEIGHT,
    PANEL_WIDTH,
    Panel,
    PlannedRun,
    Size,
    add_legend,
)
from conspec_repro.analysis.style import LineStyle
from conspec_repro.errors import UserError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

STATISTIC_LABELS = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}


class AcrossTasksPanel(Panel):
    """A panel of normalised scores. `analysis.scores` is imported lazily, because a dry run does not need pandas."""

    spans_tasks = True

    measure: ReturnMeasure = "final_return"

    def validate_runs(self, runs: Sequence[PlannedRun]) -> None:
        conditions = [Condition("", run.settings, task=run.task, method=run.method) for run in runs]
        self.validate_conditions(name_conditions(conditions))

    def validate_conditions(self, conditions: Sequence[Condition]) -> None:
        check_complete(conditions)

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        return PANEL_WIDTH, max(PANEL_HEIGHT, 1 + LINE_HEIGHT * len(_get_line_styles(conditions)))

    def get_caption_note(self, conditions: Sequence[Condition]) -> str:
        from conspec_repro.analysis.scores import describe_scores

        return describe_scores(self.compute_scores(conditions))

    def compute_scores(self, conditions: Sequence[Condition]) -> pd.DataFrame:
        from conspec_repro.analysis.scores import compute_scores

        return compute_scores(conditions, self.measure)

    def compute_table(self, conditions: Sequence[Condition]) -> pd.DataFrame:
        raise NotImplementedError

    def build_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        table = self.compute_table(conditions).assign(measure=self.measure, panel=self.title)
        return {"scores.csv": self.compute_scores(conditions), f"{self.model_dump()['kind']}.csv": table}


class AggregatePanel(AcrossTasksPanel):
    kind: Literal["aggregate"] = "aggregate"
    statistic: Statistic = "iqm"

    def compute_table(self, conditions: Sequence[Condition]) -> pd.DataFrame:
        from conspec_repro.analysis.scores import compute_estimate_table

        return compute_estimate_table(self.compute_scores(conditions))

    def format_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        import pandas as pd

        table = self.compute_table(conditions)
        columns = {"Method": table["method"].unique().tolist()}
        for statistic, label in STATISTIC_LABELS.items():
            columns[label] = _format_estimates(table[table["statistic"] == statistic])
        return {"aggregate": pd.DataFrame(columns)}

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        table = self.compute_table(conditions)
        _draw_intervals(axes, table[table["statistic"] == self.statistic], conditions)
        axes.set_xlabel(f"{STATISTIC_LABELS[self.statistic]}\n(normalised score)")


class ProfilePanel(AcrossTasksPanel):
    kind: Literal["profile"] = "profile"

    def get_size(self, conditions: Sequence[Condition]) -> Size:
        return PANEL_WIDTH, PANEL_HEIGHT + LINE_HEIGHT * len(_get_line_styles(conditions))

    def compute_table(self, conditions: Sequence[Condition]) -> pd.DataFrame:
        from conspec_repro.analysis.scores import compute_profile_table

        return compute_profile_table(self.compute_scores(conditions))

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        table = self.compute_table(conditions)
        styles = _get_line_styles(conditions)
        opacity = min(0.2, 0.7 / len(styles))
        lines = []
        for method, style in styles.items():
            x, estimate, low, high = table.loc[
                table["method"] == method, ["threshold", "estimate", "low", "high"]
            ].T.values
            axes.fill_between(x, low, high, color=style["color"], alpha=opacity, linewidth=0)
            lines += axes.plot(x, estimate, **style)
        add_legend(axes, lines, list(styles))
        axes.set(xlabel="Normalised score τ", ylabel="Fraction of runs > τ", ylim=(-0.03, 1.03))
        axes.margins(x=0.02)


class ImprovementPanel(AcrossTasksPanel):
    """Compares each method with the first. The CSV file has every pair."""

    kind: Literal["improvement"] = "improvement"

    def validate_conditions(self, conditions: Sequence[Condition]) -> None:
        super().validate_conditions(conditions)
        if len({condition.method for condition in conditions}) < 2:
            raise UserError("An improvement panel needs two methods or more.")

    def compute_table(self, conditions: Sequence[Condition], first_only: bool = False) -> pd.DataFrame:
        from conspec_repro.analysis.scores import compute_improvement_table

        return compute_improvement_table(self.compute_scores(conditions), first_only)

    def format_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        table = self.compute_table(conditions, first_only=True)
        names = table[["method", "baseline"]].rename(columns=str.capitalize)
        return {"improvement": names.assign(**{"Probability of improvement": _format_estimates(table)})}

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        table = self.compute_table(conditions, first_only=True)
        axes.axvline(0.5, color="grey", linewidth=0.8)
        _draw_intervals(axes, table, conditions)
        axes.set(xlabel=f"P(improvement)\nover {table['baseline'].iloc[0]}", xlim=(-0.03, 1.03))


def _get_line_styles(conditions: Sequence[Condition]) -> dict[str, LineStyle]:
    return {condition.method: condition.line_style for condition in name_conditions(conditions)}


def _draw_intervals(axes: Axes, table: pd.DataFrame, conditions: Sequence[Condition]) -> None:
    """Draw each row's estimate and interval, in the colour of its method."""
    styles = _get_line_styles(conditions)
    colours = [styles[method]["color"] for method in table["method"]]
    rows = np.arange(len(table))
    axes.hlines(rows, table["low"], table["high"], colours, linewidth=2)
    axes.scatter(table["estimate"], rows, color=colours, zorder=3)
    axes.set_yticks(rows, [textwrap.fill(method, 20, break_long_words=False) for method in table["method"]])
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _format_estimates(table: pd.DataFrame) -> list[str]:
    texts = table[["estimate", "low", "high"]].map(format_fixed, decimals=2).to_numpy()
    return [f"{estimate} [{low}, {high}]" if low else estimate for estimate, low, high in texts]
