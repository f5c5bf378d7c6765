"""The command that queries a running service, and what `regress sql` shares with it."""

import csv
import io
import json
import sys
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option, echo

from canaryloop.errors import InputError
from canaryloop.formats.cells import as_text_cell
from canaryloop.phrases import printable
from canaryloop.service.cli.commands.calls import Service, print_json

# Laying out a table takes about a millisecond a row, so a longer result is separated by tabs.
_MOST_ALIGNED_ROWS = 2_000

Query = Annotated[str, Argument(metavar="QUERY", help="ClickHouse SQL, or - to read it from standard input.")]
Parameters = Annotated[
    list[str] | None, Option("--param", metavar="NAME=VALUE", help="A value for {NAME:String}. Repeatable.")
]


def sql(
    service: Service,
    query: Query,
    parameters: Parameters = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with a header.")] = False,
    all_environments: Annotated[
        bool, Option("--all-environments", help="Include the test environments that reports leave out.")
    ] = False,
) -> None:
    """Run one read-only query on the service's views sessions, turns and eval_result.

    It needs the role admin, and has limits on time, memory and rows.
    """
    if as_csv and service.as_json:
        raise InputError("Give --csv or --json, and not both.")
    body = {"parameters": read_parameters(parameters), "query": read_query(query), "all_environments": all_environments}
    reply = service.call("POST", "/v1/sql", json=body, slow=True)
    if service.as_json:
        return print_json(reply)
    names = [column["name"] for column in reply["columns"]]
    if as_csv:
        return echo(_as_csv(reply["columns"], reply["rows"]).encode(), nl=False)
    return print_rows(names, [[_as_text(row[name]) for name in names] for row in reply["rows"]])


def read_query(query: str) -> str:
    try:
        return sys.stdin.read() if query == "-" else query
    except UnicodeDecodeError:
        raise InputError("The query on standard input is not UTF-8.") from None


def read_parameters(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [each for each in pairs or [] if "=" not in each]:
        raise InputError(f"--param takes NAME=VALUE, not {wrong[0]!r}.")
    return dict(each.split("=", 1) for each in pairs or [])


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from canaryloop.service.cli.terminal.tables import print_table

    cells = [["NULL" if value is None else str(value) for value in row] for row in rows]
    if not cells:
        print("No rows.")
    elif len(cells) <= _MOST_ALIGNED_ROWS:
        print_table(columns, cells)
    else:
        for row in (columns, *cells):
            print("\t".join(map(_printable, row)))


def _printable(text: str) -> str:
    return text if text.isprintable() else printable(text)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_csv(columns: list[dict[str, str]], rows: list[dict[str, Any]]) -> str:
    """Return CSV in which no text is a formula to a spreadsheet, or a command to a terminal."""

    def cell(value: Any, column_type: str) -> str:
        text = _printable(_as_text(value) or "")
        return as_text_cell(text) if isinstance(value, str) and "Date" not in column_type.partition("'")[0] else text

    written = io.StringIO()
    writer = csv.writer(written, lineterminator="\n")
    writer.writerow(cell(column["name"], "String") for column in columns)
    writer.writerows([cell(row[column["name"]], column["type"]) for column in columns] for row in rows)
    # Without the byte order mark, Excel misreads Chinese.
    return ("" if written.getvalue().isascii() else "\ufeff") + written.getvalue()
