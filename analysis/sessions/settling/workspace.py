"""The temporary tables of one pass, and the pieces of SQL that its statements share."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from canaryloop.settings import Settings
from canaryloop.store.database import Connection

# Statements name the time of their pass this way.
SETTLED = "fromUnixTimestamp64Micro({settled:Int64}, 'UTC')"
# The end of a statement that reads only temporary tables. They have no index, so optimising costs more than it saves.
AS_WRITTEN = "SETTINGS query_plan_enable_optimizations = 0"
TEXT_BYTES_AT_ONCE = 16 * 2**20
"""About how much of end users' text a step reads into memory at a time."""


class Workspace:
    """Runs a pass's statements and owns its temporary tables, which `close` drops.

    Every statement may use SETTLED, and the settings' lists that are bound here as parameters.
    """

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection = connection
        self.settings = settings
        self._staged: set[str] = set()
        self._parameters: dict[str, Any] = {
            "anonymous_users": [user.strip().lower() for user in settings.anonymous_users],
            "handoff_tools": list(settings.handoff_tools),
            "exempt_scenarios": list(settings.handoff_exempt_scenarios),
        }
        self.stamp()

    def stamp(self) -> None:
        """Set SETTLED, the time of the rows that are written from here on.

        A pass reads after it stamps, so of two passes that overlap, the one whose rows win has seen all that the
        other was about to mark as done. The time is ClickHouse's, the one clock that all processes share.
        """
        self._parameters["settled"] = self.connection.now_us()

    def execute(self, sql: str, **parameters: Any) -> None:
        self.connection.execute(sql, **self._parameters, **parameters)

    def rows(self, sql: str) -> Sequence[Sequence[Any]]:
        return self.connection.rows(sql, **self._parameters)

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        return self.connection.table(sql, **self._parameters, **parameters)

    def stage(self, name: str, select: str, **parameters: Any) -> None:
        """Create a temporary table from a query."""
        self._create(name, f"ENGINE = Memory AS {select}", **parameters)

    def upload(self, name: str, structure: str, columns: Mapping[str, Any] | pa.Table) -> None:
        """Create a temporary table from columns in memory."""
        self._create(name, f"({structure}) ENGINE = Memory")
        self.connection.insert(name, columns)

    def in_parts(self, table: str, sizes: str, most: int) -> Iterator[bool]:
        """Yield once for each part of a staged table's sessions, while the table holds only that part.

        `sizes` is SQL for an `agent`, `session_id` and `size`. A part's sizes add up to about `most`, and it is a range
        of session ids, so that it lies together in the stored tables. The value says whether there are several parts.
        """
        if self.rows(f"SELECT sum(size) FROM ({sizes})")[0][0] <= most:
            yield False
        else:
            for _ in self.split(table, sizes, most):
                yield True

    def split(self, table: str, sizes: str, most: int) -> Iterator[None]:
        """Do as `in_parts`, for sessions that are known to be too many."""
        part = f"intDiv(sum(size) OVER (ORDER BY agent, session_id), {most})"
        numbered = f"SELECT (toString(agent), session_id) AS key, {part} AS part FROM ({sizes})"
        starts = [key for (key,) in self.rows(f"SELECT min(key) AS start FROM ({numbered}) GROUP BY part ORDER BY 1")]
        self.stage(whole := f"whole_{len(self._staged)}", f"SELECT * FROM {table}")
        for start, end in pairwise([("", ""), *starts[1:], None]):
            within = "key >= {start:Tuple(String, String)} AND ({last:Bool} OR key < {end:Tuple(String, String)})"
            select = f"WITH (toString(agent), session_id) AS key SELECT * FROM {whole} WHERE {within}"
            self.stage(table, select, start=start, end=end or start, last=end is None)
            yield

    def insert_stamped(self, table: str, rows: pa.Table) -> None:
        """Insert rows into a stored table, with SETTLED as their column `settled`."""
        settled = pa.scalar(self._parameters["settled"], pa.timestamp("us", "UTC"))
        self.connection.insert(table, rows.append_column("settled", pa.repeat(settled, rows.num_rows)))

    def close(self) -> None:
        if self._staged:
            self.execute(f"DROP TEMPORARY TABLE IF EXISTS {', '.join(self._staged)}")

    def _create(self, name: str, definition: str, **parameters: Any) -> None:
        self._staged.add(name)
        self.execute(f"CREATE OR REPLACE TEMPORARY TABLE {name} {definition}", **parameters)


def among(table: str, column: str) -> str:
    """Return SQL for the rows whose agent and `column` both occur in `table`, though not always in one row.

    Two plain sets are much quicker to probe than one of pairs, and the extra rows that they let through do no harm.
    """
    return f"agent IN (SELECT agent FROM {table}) AND {column} IN (SELECT {column} FROM {table})"


IN_SCOPE = among("scope", "session_id")


def known_user(column: str) -> str:
    """Return SQL for a user id that is empty where the id is a placeholder."""
    return f"if(lowerUTF8(trim({column})) IN {{anonymous_users:Array(String)}}, '', {column})"


def link_key(column: str) -> str:
    """Return SQL for the key in `links` of a `turn_id`, `user_id` or `score_id`."""
    return f"cityHash64('{column}', agent, {column})"
