"""Fills an unused database from a backup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from canaryloop.backup.archive import Archive, Manifest
from canaryloop.backup.snapshot import ROW_FORMAT, Columns, column_list, stored_tables
from canaryloop.errors import ConflictError, InputError
from canaryloop.store.database import Connection, Store
from canaryloop.store.migrate import FORMAT_VERSION, UNFINISHED_RESTORE, apply_migrations
from canaryloop.store.tables import TABLES


@contextmanager
def restoring(store: Store, archive: Archive, progress: Callable[[int, int], None]) -> Iterator[Connection]:
    """Load the tables in the backup's own format, and migrate them. Nobody can open them until the block has ended."""
    manifest = archive.manifest
    with store.connection() as connection:
        _check_clock(connection, manifest)
        _begin(connection, alone=not store.shared)
        apply_migrations(connection, manifest.format)
        _check_columns(connection, manifest)
        pieces = [(name, piece) for name, table in manifest.tables.items() for piece in table.pieces]
        for done, (name, piece) in enumerate(pieces):
            progress(done, len(pieces))
            _insert(connection, name, manifest.tables[name].columns, archive.rows(piece))
        apply_migrations(connection, FORMAT_VERSION)
        yield connection
        connection.execute(f"DROP TABLE {UNFINISHED_RESTORE} SYNC")


def _insert(connection: Connection, table: str, columns: Columns, rows: memoryview) -> None:
    """Insert through a temporary table, since the embedded engine takes MATERIALIZED columns only from a SELECT."""
    structure = ", ".join(f"`{name}` {kind}" for name, kind in columns.items())
    connection.execute(f"CREATE TEMPORARY TABLE piece ({structure}) ENGINE = Memory")
    connection.insert_encoded("piece", rows, ROW_FORMAT)
    target = f"{table} ({column_list(columns)})"
    connection.execute(f"INSERT INTO {target} SETTINGS insert_allow_materialized_columns = 1 SELECT * FROM piece")
    connection.execute("DROP TEMPORARY TABLE piece")


def _check_clock(connection: Connection, manifest: Manifest) -> None:
    """Refuse a clock that is behind the backup, since the rows that it stamped would lose to the backup's."""
    if (now := connection.now()) < manifest.taken:
        raise ConflictError(
            f"The backup was taken at {manifest.taken:%F %T} UTC, and ClickHouse's clock says {now:%F %T}. "
            "Set the clock right, or wait. Nothing was restored."
        )


def _begin(connection: Connection, *, alone: bool) -> None:
    """Mark the database as being restored. If this process is `alone`, drop what an unfinished restore left."""
    tables = {name for (name,) in connection.rows("SELECT name FROM system.tables WHERE database = currentDatabase()")}
    if UNFINISHED_RESTORE not in tables:
        if tables & TABLES.keys():
            raise ConflictError(
                "canaryloop has already used this data folder or database, and a restore overwrites nothing. "
                "Name a new one with --data-dir or clickhouse_url. Nothing was changed."
            )
        # Of two restores that begin together, one fails here.
        connection.execute(f"CREATE TABLE {UNFINISHED_RESTORE} (nothing UInt8) ENGINE = MergeTree ORDER BY tuple()")
    elif alone:
        for table in tables - {UNFINISHED_RESTORE}:
            connection.execute("DROP TABLE {table:Identifier} SYNC", table=table)
    else:
        raise ConflictError(
            "Another restore into this database is under way, or did not finish. "
            "If none is running, drop the database and restore again."
        )


def _check_columns(connection: Connection, manifest: Manifest) -> None:
    """Check the manifest's columns, since rows do not name theirs. This also keeps foreign names out of the SQL."""
    stored = stored_tables(connection)
    for name, table in manifest.tables.items():
        if list(table.columns.items()) != list(stored.get(name, {}).items()):
            raise InputError(f"The backup's table {name!r} does not have the columns of format {manifest.format}.")
