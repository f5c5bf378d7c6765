"""Opens a store that is ready to use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from canaryloop.settings import Settings
from canaryloop.store.database import Store, connect
from canaryloop.store.migrate import migrate


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """Connect and migrate. A process can have one embedded store open at a time."""
    with connect(settings) as store:
        with store.connection() as connection:
            migrate(connection)
        yield store


@contextmanager
def scratch_store() -> Iterator[Store]:
    """An empty embedded store that is deleted afterwards."""
    with TemporaryDirectory(prefix="canaryloop-") as folder, open_store(Settings(data_dir=Path(folder))) as store:
        yield store


@contextmanager
def single_use_store() -> Iterator[Store]:
    """A scratch store that is filled and read once, so it spends nothing on merging parts or surviving a crash."""
    with scratch_store() as store:
        with store.connection() as connection:
            for (table,) in connection.rows("SHOW TABLES"):
                connection.execute(f"SYSTEM STOP MERGES {table}")
                connection.execute(
                    f"ALTER TABLE {table} MODIFY SETTING fsync_after_insert = 0, fsync_part_directory = 0, "
                    "parts_to_delay_insert = 100000, parts_to_throw_insert = 100000"
                )
        yield store
