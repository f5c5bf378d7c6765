"""Formats Markdown tables, and the values in their cells."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args, get_origin


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, followed by an empty line."""
    lines = [_row(header), "|---" * len(header) + "|", *map(_row, rows)]
    return "\n".join(lines) + "\n\n"


def code_list(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def literal_values(annotation: object) -> Iterator[str]:
    """Yield the values of every `Literal` within a type."""
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else literal_values(argument)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
