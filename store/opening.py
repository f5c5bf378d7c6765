"""Opens a store, embedded or on a server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import clickhouse_connect

from canaryloop.errors import InputError, NotFoundError, UnavailableError
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.database import DATABASE, GREETING_SECONDS, QUERY_SETTINGS, Connection, Store
from canaryloop.store.lock import hold_folder
from canaryloop.store.migrate import migrate
from canaryloop.store.server import Server, ServerRefusedError
from canaryloop.store.suitability import check_engines, check_server
from canaryloop.store.tables import TABLES

_MIGRATION_SECONDS = 60
_CREATE_DATABASE = "CREATE DATABASE IF NOT EXISTS {database:Identifier}"
_ENGINE_OPTIONS = {
    # Past these, a table with broken parts would not open at all. canaryloop reports and repairs any number of them.
    "merge_tree.max_suspicious_broken_parts": 10**9,
    "merge_tree.max_suspicious_broken_parts_bytes": 2**60,
}


@contextmanager
def open_store(settings: Settings, *, patient: bool = False) -> Iterator[Store]:
    """Connect, create the database if it is missing, and migrate. A process can open one embedded store at a time.

    With `patient`, an unreachable server is no error here: the store raises UnavailableError until the server is back,
    and then does all that at its first use. A server that answers and is unsuitable is refused either way.
    """
    if settings.clickhouse_url is None:
        if settings.kafka_servers:
            raise InputError("Kafka needs clickhouse_url too, since embedded ClickHouse admits one process.")
        with connect_embedded(settings) as store:
            with store.connection() as connection:
                migrate(connection)
            yield store
        return
    server = Server(settings.clickhouse_url.get_secret_value(), settings)
    with _server_store(server, settings) as store:
        try:
            _prepare(server)
        except ServerRefusedError as error:
            raise InputError(str(error)) from error
        except UnavailableError:
            if not patient:
                raise
            store.defer(partial(_prepare, server))
        yield store


@contextmanager
def connect_embedded(settings: Settings) -> Iterator[Store]:
    """Lock the data folder and open its embedded database, without migrating it."""
    client = partial(
        clickhouse_connect.get_client, interface="chdb", path=_engine_path(settings), chdb_options=_ENGINE_OPTIONS
    )
    # `bare` stays open, since the engine shuts down with its last connection.
    with hold_folder(settings.data_dir), closing(Store(lambda: Connection(client()))) as bare:
        with bare.connection() as connection:
            connection.execute(_CREATE_DATABASE, database=DATABASE)
        configured = partial(client, database=DATABASE, settings=QUERY_SETTINGS, tz_mode="aware")
        with closing(Store(lambda: Connection(configured()), shared=False, session_ids=SessionIds(settings))) as store:
            yield store


@contextmanager
def connect_unmigrated(settings: Settings, *, create: bool) -> Iterator[Store]:
    """Open the database without migrating it. Unless `create` is set, a missing one raises NotFoundError."""
    if settings.clickhouse_url is None:
        if not create and not settings.engine_dir.is_dir():
            raise NotFoundError(f"There is no data in {settings.data_dir}.")
        with connect_embedded(settings) as store:
            yield store
        return
    server = Server(settings.clickhouse_url.get_secret_value(), settings)
    with _server_store(server, settings) as store:
        _prepare_database(server, create=create)
        yield store


@contextmanager
def scratch_store() -> Iterator[Store]:
    """Open an empty embedded store that is deleted afterwards."""
    with TemporaryDirectory(prefix="canaryloop-") as folder, open_store(Settings(data_dir=Path(folder))) as store:
        yield store


@contextmanager
def single_use_store() -> Iterator[Store]:
    """Open a scratch store to fill and read once, which spends nothing on merging parts or surviving a crash."""
    with scratch_store() as store:
        with store.connection() as connection:
            for table in TABLES:
                connection.execute(f"SYSTEM STOP MERGES {table}")
                connection.execute(
                    f"ALTER TABLE {table} MODIFY SETTING fsync_after_insert = 0, fsync_part_directory = 0, "
                    "parts_to_delay_insert = 100000, parts_to_throw_insert = 100000"
                )
        yield store


@contextmanager
def _server_store(server: Server, settings: Settings) -> Iterator[Store]:
    try:
        with closing(Store(server.connect, server.describe, session_ids=SessionIds(settings))) as store:
            yield store
    finally:
        server.close_sockets()


def _prepare_database(server: Server, *, create: bool) -> None:
    with closing(Store(server.connect_bare, server.describe)) as bare:
        with bare.connection(GREETING_SECONDS) as connection:
            check_server(server, connection)
        with bare.connection(_MIGRATION_SECONDS) as connection:
            # Asking first spares a user whose database exists the privilege to create one.
            if not connection.value("EXISTS DATABASE {database:Identifier}", database=server.database):
                if not create:
                    raise NotFoundError(f"There is no database {server.database!r} at {server.address}.")
                connection.execute(_CREATE_DATABASE, database=server.database)
            check_engines(connection, server.database)


def _prepare(server: Server) -> None:
    _prepare_database(server, create=True)
    with closing(Store(server.connect, server.describe)) as store, store.connection(_MIGRATION_SECONDS) as connection:
        migrate(connection)
        # The engines are checked again, since a managed server may substitute its own.
        check_engines(connection, server.database)


def _engine_path(settings: Settings) -> str:
    """Return an absolute path, since the engine reads `file:` as a scheme. It reads `?` as the start of options."""
    path = settings.engine_dir.resolve()
    if "?" in str(path):
        raise InputError(f"Embedded ClickHouse cannot use {path.parent}, whose path has a '?'. Choose another folder.")
    return str(path)
