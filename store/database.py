"""Connections to ClickHouse, embedded or on a server."""

import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from canaryloop.errors import InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store.lock import hold_folder

DATABASE = "canaryloop"

_QUERY_SETTINGS = {
    "date_time_input_format": "best_effort",
    "session_timezone": "UTC",
    # An insert that returns is on disk, whatever the server's own default.
    "async_insert": 0,
    # The fast parser is off by one in the last digit, and a report must be recountable from the events.
    "precise_float_parsing": 1,
    # Settling runs the same statements on other temporary tables, and none for long enough to repay compiling it.
    "use_query_condition_cache": 0,
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
}


class Connection:
    """One ClickHouse session, for one thread at a time. Values go in as `{name:Type}` parameters."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def execute(self, sql: str, **parameters: Any) -> None:
        self.client.command(sql, parameters)

    def rows(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        return self.client.query(sql, parameters).result_rows

    def records(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return list(self.client.query(sql, parameters).named_results())

    def value(self, sql: str, **parameters: Any) -> Any:
        return self.rows(sql, **parameters)[0][0]

    def table(self, sql: str, **parameters: Any) -> pa.Table:
        """For results too large to make a Python object of each value."""
        result: pa.Table = self.client.query_arrow(sql, parameters, use_strings=True)
        return result

    def insert(self, table: str, columns: Mapping[str, Any]) -> None:
        """Insert whole columns, each a list or an array, by name."""
        block = pa.table(dict(columns))
        if block.num_rows:
            self.client.insert_arrow(table, block)

    def insert_json(self, table: str, lines: bytes) -> None:
        self.client.raw_insert(table, insert_block=lines, fmt="JSONEachRow")


class Store:
    """A pool of connections, safe to share between threads. `canaryloop.store.opening.open_store` makes one."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self._idle: queue.LifoQueue[Client] = queue.LifoQueue()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Borrow a connection. Whatever goes wrong in ClickHouse or on its disk comes out as UnavailableError."""
        try:
            try:
                client = self._idle.get_nowait()
            except queue.Empty:
                client = self._connect()
            try:
                yield Connection(client)
            finally:
                self._idle.put(client)
        except (ClickHouseError, OSError) as error:
            raise UnavailableError(f"ClickHouse failed: {error}") from error

    def ping(self) -> None:
        """Raise UnavailableError unless ClickHouse answers."""
        with self.connection() as connection:
            connection.value("SELECT 1")

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get_nowait().close()


@contextmanager
def connect(settings: Settings) -> Iterator[Store]:
    """Reach the database that the settings name, and create it if it is missing."""
    with ExitStack() as stack:
        if settings.clickhouse_url is None:
            path = _engine_path(settings)
            stack.enter_context(hold_folder(settings.data_dir))
            database = DATABASE
            client = partial(clickhouse_connect.get_client, interface="chdb", path=path)
        else:
            url = urlsplit(settings.clickhouse_url.get_secret_value())
            database = url.path.strip("/") or DATABASE
            client = partial(clickhouse_connect.get_client, dsn=url._replace(path="").geturl(), interface=url.scheme)
        # This one stays open, since the embedded engine shuts down with its last connection.
        bare = Store(client)
        stack.callback(bare.close)
        with bare.connection() as connection:
            if not connection.value("EXISTS DATABASE {database:Identifier}", database=database):
                connection.execute("CREATE DATABASE IF NOT EXISTS {database:Identifier}", database=database)
        store = Store(partial(client, database=database, settings=_QUERY_SETTINGS, tz_mode="aware"))
        stack.callback(store.close)
        yield store


def _engine_path(settings: Settings) -> str:
    """The engine reads `file:` as a scheme and `?` as the start of its options, and would write somewhere else."""
    path = settings.engine_dir.resolve()
    if "?" in str(path):
        raise InputError(f"Embedded ClickHouse cannot use {path.parent}, whose path has a '?'. Choose another folder.")
    return str(path)
