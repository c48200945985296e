"""`metrics.csv`: a header, then one row of numbers per update."""

import csv
import io
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from conspec_repro.errors import UserError
from conspec_repro.runs.files import convert_read_errors, convert_write_errors, write_atomically

if TYPE_CHECKING:
    import pandas as pd

FIRST_COLUMNS = ["update", "env_steps", "return", "success", "wall_s"]
MAX_CELL_LENGTH = 16  # characters
ESCAPED_PREFIXES = tuple("=+-@\t\r'")  # a spreadsheet evaluates the first six unless an apostrophe precedes them
RECOVERY_HINT = "Restore the file from a backup, or delete the run directory to train the run again."


class MetricsLog:
    """Appends rows to the log at `path`, and adds a column for each new metric.

    A new log has `FIRST_COLUMNS` and `declared_columns`. An existing log is truncated to `kept_row_count` rows.
    """

    def __init__(self, path: Path, declared_columns: list[str], kept_row_count: int) -> None:
        self.path = path
        self.columns = list(dict.fromkeys(FIRST_COLUMNS + declared_columns))
        lines: list[str] = []
        if kept_row_count:
            self.columns, lines = _read_lines(path, kept_row_count)
        self._rewrite_file(lines[:kept_row_count])

    def append(self, metrics: Mapping[str, float]) -> None:
        if new_columns := [name for name in metrics if name not in self.columns]:
            _, lines = _read_lines(self.path, 0)
            self.columns += new_columns
            self._rewrite_file(line + "," * len(new_columns) for line in lines)
        cells = (metrics.get(name, "") for name in self.columns)
        with convert_write_errors(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(",".join(f"{cell:.8g}" if isinstance(cell, float) else str(cell) for cell in cells) + "\n")

    def sync(self) -> None:
        """Flush the rows to disk, so that a checkpoint never covers unwritten rows."""
        with convert_write_errors(self.path), self.path.open("a", encoding="utf-8") as file:
            os.fsync(file.fileno())

    def _rewrite_file(self, lines: Iterable[str]) -> None:
        content = io.StringIO()
        header = [f"'{name}" if name.startswith(ESCAPED_PREFIXES) else name for name in self.columns]
        csv.writer(content, lineterminator="\n").writerow(header)
        content.writelines(f"{line}\n" for line in lines)
        write_atomically(self.path, content.getvalue().encode())


def read_metrics(path: Path, columns: Collection[str] | None = None, saved_row_count: int = 0) -> "pd.DataFrame":
    """Return the log's `columns` (None for all), or no rows if it does not exist.

    Raise `UserError` if it has fewer rows than `saved_row_count`, the number of updates in the checkpoint.
    """
    import pandas as pd

    names, lines = _read_lines(path, saved_row_count)
    selected = [name for name in names if columns is None or name in columns]
    with convert_read_errors(path):
        table = pd.read_csv(
            io.StringIO("\n".join(lines)), names=names, usecols=list({"update", *selected}), dtype=float
        )
    if not np.array_equal(table["update"], np.arange(1, len(table) + 1)):
        raise UserError(f"The rows of {path} are not updates 1, 2, 3 and so on. {RECOVERY_HINT}")
    return table if "update" in selected else table.drop(columns="update")


def read_env_steps(path: Path, update: int) -> int:
    """Return `env_steps` after `update`. Raise `UserError` unless the log has a valid header and that many rows."""
    names, lines = _read_lines(path, update)
    with convert_read_errors(path):
        cells = dict(zip(names, lines[update - 1].split(","), strict=False))
        return int(float(cells.get("env_steps", "")))


def read_last_rows(path: Path, row_count: int) -> list[dict[str, float]]:
    """Return the non-empty cells of the last `row_count` rows, reading only the end of the file."""
    with convert_read_errors(path), path.open("rb") as file:
        columns = _parse_header(file.readline().decode("utf-8-sig"))
        file.seek(max(path.stat().st_size - MAX_CELL_LENGTH * len(columns) * (row_count + 2), 0))
        lines = file.read().split(b"\n")[1:-1]  # the first and the last may be partial
        rows = (zip(columns, line.strip().split(b","), strict=False) for line in lines[-row_count:])
        return [{name: float(cell) for name, cell in row if cell} for row in rows]


def _read_lines(path: Path, saved_row_count: int) -> tuple[list[str], list[str]]:
    """Return the column names and the rows' text, excluding a partially written last row."""
    with convert_read_errors(path):
        text = path.read_text("utf-8-sig") if path.exists() else ""
    header, *lines = [line for line in text.split("\n")[:-1] if line.strip(", \t")] or [",".join(FIRST_COLUMNS)]
    names = _parse_header(header)
    if not set(FIRST_COLUMNS) <= set(names):
        raise UserError(f"{path} must be comma-separated, with a header that starts {','.join(FIRST_COLUMNS)}.")
    if len(lines) < saved_row_count:
        state = f"has {len(lines)} complete rows" if path.exists() else "is missing"
        raise UserError(f"{path} {state}, but the run has saved {saved_row_count} updates. {RECOVERY_HINT}")
    return names, lines


def _parse_header(line: str) -> list[str]:
    return [name.removeprefix("'") for name in next(csv.reader([line]), [])]
