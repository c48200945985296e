"""The summary table as readable text, CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conspec_repro.analysis.conditions import Condition
from conspec_repro.analysis.formatting import NOT_APPLICABLE, format_fixed, format_number
from conspec_repro.analysis.latex import escape_latex
from conspec_repro.analysis.summary import compute_pairwise_table, summarise_conditions
from conspec_repro.runs.files import write_atomically

LEGEND = (
    "Brackets hold 95% intervals, from 5 seeds for a median and from 10 for an interquartile mean (IQM). "
    "A task's conditions are compared at their common budget of {unit}; an unsolved seed needs ∞. "
    "Beats first is the probability that a seed beats one of its task's first row, at the smaller of their budgets."
)
FORMULA_PREFIXES = tuple("=+-@\t\r")  # a spreadsheet evaluates such a cell, unless an apostrophe precedes it


def format_summary(summary: pd.DataFrame) -> pd.DataFrame:
    """Format the table from `summarise_conditions`. `Task` and `Entire runs` appear only if informative."""
    rows = summary.to_dict("records")
    table = pd.DataFrame(map(_format_row, rows)).fillna("")  # tasks may differ in the unit of their budgets
    if summary["task"].nunique() == 1:
        del table["Task"]
    if not table["Entire runs"].any():
        del table["Entire runs"]
    return table


def format_legend(table: pd.DataFrame) -> str:
    """Return the explanation of a `table` from `format_summary`."""
    units = {"Updates to solve, median": "updates", "Steps to solve, median": "environment steps"}
    return LEGEND.format(unit=" or ".join(unit for column, unit in units.items() if column in table))


def to_csv(table: pd.DataFrame) -> str:
    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell

    escaped = table.map(escape_formula).rename(columns=escape_formula)
    return escaped.to_csv(index=False, float_format="%.6g", lineterminator="\n")


def to_markdown(table: pd.DataFrame) -> str:
    header, *rows = ([re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", cell) for cell in row] for row in _list_cells(table))
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def to_latex(table: pd.DataFrame) -> str:
    """Return a `tabular`, without the columns that are empty. A heading with a comma has two lines."""
    header, *rows = _list_cells(table.loc[:, ~table.isin(["", "n/a"]).all()])
    headings = [escape_latex(heading) for heading in header]
    headings = [re.sub(r"^(.+,) (.+)$", r"\\shortstack[r]{\\strut{}\1\\\\\2}", heading) for heading in headings]
    first, *body = (" & ".join(row) + r" \\" for row in [headings, *(map(escape_latex, row) for row in rows)])
    columns = "l" + "r" * (len(header) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", first, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def write_tables(conditions: Sequence[Condition], directory: Path) -> pd.DataFrame:
    """Write the tables into `directory`. Return the formatted table for a terminal, without the IQM columns."""
    summary = summarise_conditions(conditions)
    table = format_summary(summary)
    for name, text in {
        "table.csv": to_csv(summary),
        "table.md": f"{to_markdown(table)}\n{format_legend(table)}\n",
        "table.tex": to_latex(table),
        "beats.csv": to_csv(compute_pairwise_table(conditions)),
    }.items():
        write_atomically(directory / name, text.encode())
    return table.drop(columns=[name for name in table.columns if name.endswith("IQM")])


def _format_row(row: Any) -> dict[str, str]:
    def format_estimate(column: str, format_value: Callable[[float], str]) -> str:
        low, high = (row[f"{column.removesuffix('_iqm')}_{limit}"] for limit in ("low", "high"))
        interval = "" if np.isnan(low) else f" [{format_value(low)}, {format_value(high)}]"
        return format_value(row[column]) + interval

    placeholder = "n/a" if np.isnan(row["solved"]) and row["full_updates"] else ""
    unit, prefix = ("Steps", "env_steps") if _has_step_budget(row) else ("Updates", "updates")
    budget = f"{row['budget']:,} steps" if _has_step_budget(row) else str(row["budget"])
    return {
        "Condition": row["condition"],
        "Task": str(row["task"]),
        "Budget": f"{budget}, or until solved" if row["stopped"] else budget,
        "Seeds solved": _format_solved(row),
        f"{unit} to solve, median": placeholder or format_estimate(f"{prefix}_to_solve_median", format_fixed),
        f"{unit} to solve, IQM": placeholder or format_estimate(f"{prefix}_to_solve_iqm", format_fixed),
        "Final return, median": format_estimate("final_return_median", format_number),
        "Final return, IQM": format_estimate("final_return_iqm", format_number),
        "Beats first": format_fixed(row["beats_first"], 2),
        "Entire runs": _format_entire_runs(row),
    }


def _has_step_budget(row: Any) -> bool:
    return not np.isnan(row.get("full_env_steps", np.nan))


def _format_solved(row: Any) -> str:
    if not row["compared"]:
        text = "budget not reached"
    elif np.isnan(row["solved"]):
        text = f"{NOT_APPLICABLE} (n={row['compared']})"
    else:
        text = f"{row['solved']:.0f}/{row['compared']}"
    return f"{text} ({row['unfinished']} of {row['seeds']} unfinished)" if row["unfinished"] else text


def _format_entire_runs(row: Any) -> str:
    """Describe the runs without the common budget, or return "" if the other columns already do."""
    full_length = row["full_env_steps" if _has_step_budget(row) else "full_updates"]
    if not row["full_updates"] or (full_length <= row["budget"] and row["compared"] == row["seeds"]):
        return ""
    clauses = [f"up to {row['full_updates']} updates"]
    if not np.isnan(row["full_solved"]):
        clauses.append(f"{row['full_solved']:.0f}/{row['seeds']} solved")
    if np.isfinite(row["full_updates_to_solve_median"]) and not row["unfinished"]:
        clauses.append(f"median {row['full_updates_to_solve_median']:.0f}")
    clauses.append(f"return {format_number(row['full_final_return_median'])}")
    return ", ".join(clauses)


def _list_cells(table: pd.DataFrame) -> list[list[str]]:
    return [[" ".join(str(cell).split()) for cell in row] for row in [table.columns, *table.to_numpy()]]
