"""Plain lines and tables for a terminal. Whatever is in them is shown as text."""

from collections.abc import Sequence
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from canaryloop.service.console import printable


def format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        # A name that is folded cannot be found with grep.
        console.width = 10_000
    console.print(table)
