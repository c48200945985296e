"""A ranking of conditions, in which overlapping confidence intervals are ties."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from conspec_repro.analysis import statistics
from conspec_repro.analysis.comparison import ReturnMeasure, build_comparisons
from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.panels.base import Panel
from conspec_repro.analysis.style import COLOURS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class RankingPanel(Panel):
    layout = "list"

    kind: Literal["ranking"] = "ranking"
    measure: ReturnMeasure = "mean_return"

    def build_tables(self, conditions: Sequence[Condition]) -> dict[str, pd.DataFrame]:
        return {"ranking.csv": compute_ranking(conditions, self.measure).assign(panel=self.title, measure=self.measure)}

    def draw(self, axes: Axes, conditions: Sequence[Condition]) -> None:
        table = compute_ranking(conditions, self.measure)
        rows = np.arange(len(table))
        statistic = table["statistic"].iloc[0]
        colours = [conditions[index].line_style.get("color", COLOURS[0]) for index in table.index]
        axes.hlines(rows, table["low"], table["high"], colours)
        axes.scatter(table[statistic], rows, color=colours, zorder=2)
        ranks = table["rank"]
        if table["task"].nunique() > 1:
            ranks = "task " + table["task"].astype(str) + ": " + ranks
            axes.hlines(rows[table["task"].diff() > 0] - 0.5, 0, 1, "black", transform=axes.get_yaxis_transform())
        axes.set_yticks(rows, table["condition"] + " (" + ranks + ")", fontsize="small")
        measure = self.measure.capitalize().replace("_", " ")
        estimate = "IQM" if statistic == "iqm" else statistic
        if table["low"].notna().any():
            estimate += " and 95% interval"
        axes.set(xlabel=f"{measure}: {estimate}\n(in brackets: rank, given ties)", ylim=(len(rows) - 0.5, -0.5))


def compute_ranking(conditions: Sequence[Condition], measure: ReturnMeasure) -> pd.DataFrame:
    """Rank `conditions` by `measure` (`mean_return` or `final_return`) within each task, at its common budget.

    `statistic` names the column that is ranked, and that `low` and `high` bound: `iqm` if every condition has
    enough seeds for its interval, else `median`. A rank spans those of all conditions whose intervals overlap.
    """
    import pandas as pd

    comparisons = build_comparisons(conditions)
    scores = [comparison.compute_returns(measure) for comparison in comparisons]
    statistic = "iqm" if min(map(len, scores)) >= statistics.MINIMUM_IQM_SEEDS else "median"
    compute_interval = statistics.compute_iqm_interval if statistic == "iqm" else statistics.compute_median_interval
    low, high = np.array([compute_interval(values) for values in scores]).T
    tasks = np.array([comparison.task_number for comparison in comparisons])
    same_task = tasks == tasks[:, None]
    best = 1 + (same_task & (low > high[:, None])).sum(1)
    worst = same_task.sum(1) - (same_task & (high < low[:, None])).sum(1)
    table = pd.DataFrame(
        {
            "rank": [
                f"{first}" if first == last else f"{first} to {last}" for first, last in zip(best, worst, strict=True)
            ],
            "condition": [condition.label for condition in conditions],
            "iqm": [float(statistics.compute_iqm(values)) for values in scores],
            "low": low,
            "high": high,
            "median": [float(np.median(values)) for values in scores],
            "statistic": statistic,
            "task": tasks,
            "budget": [comparison.budget for comparison in comparisons],
        }
    )
    return table.sort_values(["task", statistic], ascending=[True, False], kind="stable")
