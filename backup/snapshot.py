"""Reads all tables as they are at one moment, while writes go on.

One query reads them, since ClickHouse holds on to the parts of every table that a query names until it ends.
"""

from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Connection
from canaryloop.store.tables import TABLES

ROW_FORMAT = "RowBinary"

_SETTINGS = """
    enable_shared_storage_snapshot_in_query = 1,
    -- Either would count the parts of a later moment.
    optimize_trivial_count_query = 0, optimize_use_implicit_projections = 0,
    max_threads = 1, max_block_size = 8192
"""

Columns = dict[str, str]
"""The type of each stored column, by name and in order."""


@dataclass(frozen=True)
class Block:
    table: str
    count: int
    rows: bytes


def stored_tables(connection: Connection) -> dict[str, Columns]:
    """Return the columns of each table that a backup holds, in the order in which the tables are to be read."""
    tables: dict[str, Columns] = {}
    for table, name, kind in connection.rows(
        """
        SELECT table, name, type
        FROM system.columns
        WHERE database = currentDatabase() AND table IN {tables:Array(String)}
            AND default_kind NOT IN ('ALIAS', 'EPHEMERAL')
        ORDER BY indexOf({tables:Array(String)}, table) DESC, position
        """,
        tables=[name for name, table in TABLES.items() if table.backed_up],
    ):
        tables.setdefault(table, {})[name] = kind
    return tables


def read_blocks(connection: Connection, tables: dict[str, Columns]) -> Generator[Block, None, None]:
    """Yield every row, in ROW_FORMAT. Raise at the end unless they were as many as ClickHouse counted."""
    counts = [
        f"SELECT '{table}' AS source, true AS is_count, toString(count()) AS row FROM {table}" for table in tables
    ]
    rows = [
        f"SELECT '{table}', false, formatRow('{ROW_FORMAT}', {column_list(tables[table])}) FROM {table}"
        for table in tables
    ]
    select = f"SELECT toLowCardinality(source), is_count, row FROM ({' UNION ALL '.join(counts + rows)})"
    counted: dict[str, int] = {}
    read: Counter[str] = Counter()
    for sources, are_counts, values in connection.stream(f"{select} SETTINGS {_SETTINGS}"):
        # A block is from one branch of the union. Were it not, the counts would disagree.
        table = sources[0].decode()
        if are_counts[0]:
            counted[table] = int(values[0])
        else:
            read[table] += len(values)
            yield Block(table, len(values), b"".join(values))
    if short := [table for table in tables if counted.get(table) != read[table]]:
        raise UnavailableError(f"ClickHouse did not send all rows of the table {short[0]}.")


def column_list(columns: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in columns)
