"""Console output. Markup is disabled, so user-supplied text is printed verbatim."""

from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    import pandas as pd

console = Console(markup=False, emoji=False, highlight=False)


def print_line(text: str, style: str = "") -> None:
    """Print `text` in the Rich `style` without line wrapping, so that paths and commands can be copied."""
    console.print(text, style=style, soft_wrap=True)


def print_warning(text: str) -> None:
    print_line(text, "bold yellow")


def print_table(table: "pd.DataFrame") -> None:
    from rich import box
    from rich.table import Column, Table

    grid = Table(*(Column(str(name), overflow="fold") for name in table.columns), box=box.SIMPLE_HEAD, pad_edge=False)
    label_words = " ".join(map(str, table.iloc[:, 0])).split()
    grid.columns[0].min_width = min(max(map(len, label_words), default=0), console.width // 4)
    for row in table.to_numpy():
        grid.add_row(*map(str, row))
    console.print(grid)
