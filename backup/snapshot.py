"""Reads all tables as they stand at one moment, while writes go on.

It is one query, since ClickHouse holds on to the parts of every table that a query names from its start to its end.
"""

from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Connection
from canaryloop.store.migrate import TABLES

ROW_FORMAT = "RowBinary"

LEFT_OUT = {
    # A restore applies the migrations itself.
    "migrations",
    # They speak of processes that will be gone.
    "claims",
    "heartbeats",
    # With no outbox, each channel starts afresh and is told nothing that was already so. With an old one, it would get
    # again all that the original service has sent since.
    "notifications",
    "deliveries",
}

# The query takes hold of one table after another, within milliseconds. So that a write in between does no more harm
# than a crash, a table comes before those that its rows rest on. Marks of finished work rest on all the others, so any
# table that is not named here comes first.
_LAST = (
    *("items", "failures", "failure_links", "debuts"),
    *("sessions", "turns", "reasks", "unrelated_queries", "text_findings", "links", "seen"),
    *("traces", "events", "spans", "origins", "expiries", "tombstones", "erasures"),
    *("case_revisions", "reviews", "splits", "run_results", "rollout_actions", "rollout_evaluations"),
)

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
    """Those of canaryloop, in the order in which they are to be read."""
    tables: dict[str, Columns] = {}
    for table, name, kind in connection.rows(
        """
        SELECT table, name, type
        FROM system.columns
        WHERE database = currentDatabase() AND table IN {tables:Array(String)}
            AND default_kind NOT IN ('ALIAS', 'EPHEMERAL')
        ORDER BY indexOf({last:Array(String)}, table), table, position
        """,
        tables=sorted(TABLES - LEFT_OUT),
        last=list(_LAST),
    ):
        tables.setdefault(table, {})[name] = kind
    return tables


def read_blocks(connection: Connection, tables: dict[str, Columns]) -> Generator[Block, None, None]:
    """Every row, in ROW_FORMAT. It raises at the end unless they were as many as ClickHouse counted."""
    counts = [
        f"SELECT '{table}' AS source, true AS is_count, toString(count()) AS row FROM {table}" for table in tables
    ]
    rows = [
        f"SELECT '{table}', false, formatRow('{ROW_FORMAT}', {listed(tables[table])}) FROM {table}" for table in tables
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


def listed(columns: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in columns)
