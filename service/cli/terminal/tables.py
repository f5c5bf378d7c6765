"""Plain lines and tables for a terminal. Whatever is in them is shown as text."""

from collections.abc import Sequence
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from canaryloop.phrases import printable


def format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def plain_text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(plain_text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(plain_text(cell) for cell in row))
    console = plain_console()
    if not console.is_terminal:
        # A name that is folded cannot be found with grep.
        console.width = 10_000
    console.print(table)
