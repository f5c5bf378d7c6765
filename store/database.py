"""Connections to ClickHouse, embedded or on a server, and their pool."""

import json
import queue
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from typing import Any

import pyarrow as pa
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from canaryloop.clock import time_of
from canaryloop.errors import CanaryloopError, UnavailableError
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings

DATABASE = "canaryloop"

_MOST_WORKING_BYTES = 128 * 2**20

QUERY_SETTINGS = {
    "date_time_input_format": "best_effort",
    # A tool call's latency is in its row, but is stored beside the tuple.
    "input_format_json_ignore_unknown_keys_in_named_tuple": 1,
    "session_timezone": "UTC",
    # An insert that returns is on disk, whatever the server's own default.
    "async_insert": 0,
    # Folding copies within an insert adds a fifth or more to its cost, and readers must expect unfolded rows anyway.
    "optimize_on_insert": 0,
    # The fast parser is off by one in the last digit, and a report must be recountable from the events.
    "precise_float_parsing": 1,
    # Settling runs the same statements on other temporary tables, and none for long enough to repay compiling it.
    "use_query_condition_cache": 0,
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
    # A large sort or grouping goes through the disk. By default it would first take half of the machine's memory.
    "max_bytes_before_external_sort": _MOST_WORKING_BYTES,
    "max_bytes_before_external_group_by": _MOST_WORKING_BYTES,
    "max_bytes_ratio_before_external_sort": 0,
    "max_bytes_ratio_before_external_group_by": 0,
}

# Timeouts: for how many seconds a server may stay silent. The embedded engine is always waited for.
GREETING_SECONDS = 5
QUERY_SECONDS = 120
STATEMENT_SECONDS = 900

_SIGNS_OF_A_FULL_DISK = ("(NOT_ENOUGH_SPACE)", "No space left on device", "Disk quota exceeded")
# ClickHouse adds these words to any error that it meets in a stored file. Those of a sound file are ruled out by name.
_IN_A_PART = re.compile(r"while reading (from part|column)|\(CHECKSUM_DOESNT_MATCH\)|\(CORRUPTED_DATA\)", re.IGNORECASE)
_NO_DAMAGE = re.compile(
    r"MEMORY_LIMIT_EXCEEDED|CANNOT_ALLOCATE_MEMORY|TIMEOUT_EXCEEDED|QUERY_WAS_CANCELLED|Too many open"
)

SYSTEM_TABLES = ("system.parts", "system.detached_parts", "system.disks")
"""Those that tell of damage and of a full disk, and that a server shows only to users with a grant."""


class DamagedError(UnavailableError):
    """A query has met a stored file that cannot be read."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            "A file of stored data is damaged. A running service finds it and sets it aside by itself, and so does "
            f"`canaryloop rebuild`. Try again after that. {cause}"
        )


class Connection:
    """One ClickHouse session, for one thread at a time. Values are bound as `{name:Type}` parameters."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.failed = False
        self.timeout: float | None = None

    def execute(self, sql: str, **parameters: Any) -> None:
        with self._call(STATEMENT_SECONDS):
            self.client.command(sql, parameters)

    def rows(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        with self._call(QUERY_SECONDS):
            return self.client.query(*self._bind(sql, parameters)).result_rows

    def records(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        with self._call(QUERY_SECONDS):
            return list(self.client.query(*self._bind(sql, parameters)).named_results())

    def value(self, sql: str, **parameters: Any) -> Any:
        return self.rows(sql, **parameters)[0][0]

    def now(self) -> datetime:
        """Return the time by ClickHouse's clock, the one that all processes share."""
        return time_of(self.now_us())

    def now_us(self) -> int:
        return int(self.value("SELECT toUnixTimestamp64Micro(now64(6))"))

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        """Return a result as an Arrow table, which spares making a Python object of each value."""
        with self._call(QUERY_SECONDS):
            result: pa.Table = self.client.query_arrow(*self._bind(sql, parameters), use_strings=True)
            return result

    def stream(self, sql: str, **parameters: Any) -> Iterator[Sequence[Sequence[Any]]]:
        """Yield a result of any size as the columns of one block at a time, with strings as bytes."""
        with (
            self._call(QUERY_SECONDS),
            self.client.query_column_block_stream(
                *self._bind(sql, parameters), query_formats={"String": "bytes"}
            ) as blocks,
        ):
            yield from blocks

    def formatted(self, sql: str, row_format: str | None, parameters: dict[str, Any]) -> bytes:
        """Return a result as ClickHouse writes it in one of its formats, by default TabSeparated."""
        with self._call(QUERY_SECONDS):
            return self.client.raw_query(sql, parameters, fmt=row_format)

    def discard(self) -> None:
        """Have the pool close the connection when it comes back, so that its session may be changed for good."""
        self.failed = True

    def insert(self, table: str, columns: Mapping[str, Any] | pa.Table) -> None:
        """Insert whole columns, each a list or an array, by name. No insert is sent twice, whatever fails."""
        block = columns if isinstance(columns, pa.Table) else pa.table(dict(columns))
        if block.num_rows:
            with self._call(QUERY_SECONDS, uploading=True):
                self.client.insert_arrow(table, block)

    def insert_json(self, table: str, lines: bytes) -> None:
        self.insert_encoded(table, lines, "JSONEachRow")

    def insert_encoded(self, table: str, rows: bytes | memoryview, row_format: str) -> None:
        with self._call(QUERY_SECONDS, uploading=True):
            # The client sends `bytes` again when the reply is lost, which would double the rows. A view it does not.
            self.client.raw_insert(table, insert_block=memoryview(rows), fmt=row_format)  # type: ignore[arg-type]

    def check_table(self, table: str) -> Sequence[Sequence[Any]]:
        """Read all of a table, and return each part's name, whether it matches its checksums, and why not."""
        sql = f"CHECK TABLE {table} SETTINGS check_query_single_value_result = 0, max_threads = 1"
        with self._call(STATEMENT_SECONDS):
            return [json.loads(line) for line in self.client.raw_query(sql, fmt="JSONCompactEachRow").splitlines()]

    @property
    def sees_parts(self) -> bool:
        """Whether the user may read SYSTEM_TABLES."""
        return True

    def check(self) -> None:
        """Raise if the connection is unusable. The pool calls this before it lends the connection."""

    def _bind(self, sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return sql, parameters

    @contextmanager
    def _call(self, seconds: float, *, uploading: bool = False) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.failed = True
            raise


def describe_failure(error: Exception) -> UnavailableError:
    if any(sign in str(error) for sign in _SIGNS_OF_A_FULL_DISK):
        return UnavailableError(f"The disk is full. Make room on it. ClickHouse failed: {error}")
    if _IN_A_PART.search(str(error)) and not _NO_DAMAGE.search(str(error)):
        return DamagedError(f"ClickHouse failed: {error}")
    return UnavailableError(f"ClickHouse failed: {error}")


class Store:
    """A thread-safe pool of connections. `canaryloop.store.opening.open_store` makes one.

    A store is `shared` if other processes may be using the same database.
    """

    def __init__(
        self,
        connect: Callable[[], Connection],
        describe: Callable[[Exception], UnavailableError] = describe_failure,
        *,
        shared: bool = True,
        session_ids: SessionIds | None = None,
    ) -> None:
        self.shared = shared
        self.session_ids = session_ids or SessionIds(Settings())
        """Replaces the placeholder session ids of the events that are inserted."""
        self.around_insert: Callable[[], AbstractContextManager[object]] = nullcontext
        """Entered for each insert of events, so that a service can time them."""
        self.met_damage = threading.Event()
        """Set whenever a query raises DamagedError, for whoever looks for the damage."""
        self._connect = connect
        self._describe = describe
        self._idle: queue.LifoQueue[Connection] = queue.LifoQueue()
        self._prepare: Callable[[], None] | None = None
        self._preparing = threading.Lock()

    @contextmanager
    def connection(self, timeout: float | None = None) -> Iterator[Connection]:
        """Lend a connection. Any failure of ClickHouse or of its disk is raised as UnavailableError.

        `timeout` is for how many seconds a server may stay silent in each call, in place of the usual minutes.
        """
        if self._prepare:
            self._run_deferred()
        try:
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                connection = self._connect()
            try:
                connection.check()
                connection.timeout = timeout
                yield connection
            finally:
                # A server may still be running the call that failed, and keeps its session locked meanwhile.
                if connection.failed:
                    connection.client.close()
                else:
                    self._idle.put(connection)
        except (ClickHouseError, OSError) as error:
            if isinstance(failure := self._describe(error), DamagedError):
                self.met_damage.set()
            raise failure from error

    def ping(self) -> None:
        """Raise UnavailableError unless ClickHouse answers, within seconds."""
        with self.connection(GREETING_SECONDS) as connection:
            connection.value("SELECT 1")

    def defer(self, prepare: Callable[[], None]) -> None:
        """Lend no connection until `prepare` has succeeded once. It is tried whenever one is asked for."""
        self._prepare = prepare

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get_nowait().client.close()

    def _run_deferred(self) -> None:
        if not self._preparing.acquire(timeout=GREETING_SECONDS):
            raise UnavailableError("ClickHouse is not ready yet: its database is still to be reached and set up.")
        try:
            if self._prepare:
                self._prepare()
                self._prepare = None
        except UnavailableError:
            raise
        except CanaryloopError as error:
            # It is no fault of this caller, who should keep its work and try again.
            raise UnavailableError(str(error)) from error
        finally:
            self._preparing.release()
