"""One embedded ClickHouse for the whole test process, with a database for each data folder that a test names.

A process can have only one embedded engine open, and a new one takes most of a second to start and migrate. So the
databases here are emptied and used again, and they skip fsync. A test that opens a real data folder still can: this
engine closes for it, provided that none of its stores is in use.
"""

import re
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import clickhouse_connect

from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store import opening
from canaryloop.store.database import QUERY_SETTINGS, Connection, Store
from canaryloop.store.lock import hold_folder
from canaryloop.store.migrate import migrate
from tests.support import empty

_connect_embedded = opening.connect_embedded


class _UnsyncedConnection(Connection):
    def execute(self, sql, **parameters):
        super().execute(re.sub(r"(fsync_\w+) = 1", r"\1 = 0", sql), **parameters)


class SharedEngine:
    def __init__(self):
        self._folder = TemporaryDirectory(prefix="canaryloop-tests-")
        self._running = ExitStack()
        self._admin = None
        self._open_stores = 0
        self._by_folder, self._free = {}, []

    @contextmanager
    def store(self, settings):
        """Open the migrated database that stands for `settings.data_dir`. It is empty the first time."""
        with hold_folder(settings.data_dir):
            database = self._database(settings.data_dir.resolve())
            self._open_stores += 1
            try:
                with closing(self._connect(database, settings)) as store:
                    yield store
            finally:
                self._open_stores -= 1

    @contextmanager
    def scratch_store(self):
        with TemporaryDirectory() as folder, self.store(Settings(data_dir=Path(folder))) as store:
            yield store

    @contextmanager
    def standing_in(self):
        """During the block, the product gets these databases whenever it opens a data folder."""
        with patch.object(opening, "connect_embedded", self.store):
            yield

    @contextmanager
    def real_folder(self, settings):
        """Open a real data folder, after closing this engine to make room."""
        assert not self._open_stores, "A real data folder cannot be opened while a shared store or service is in use."
        self.stop()
        with _connect_embedded(settings) as store:
            yield store

    def forget_folders(self):
        self._free += self._by_folder.values()
        self._by_folder.clear()

    def stop(self):
        self._running.close()
        self._admin = None

    def close(self):
        self.stop()
        self._folder.cleanup()

    def _database(self, folder):
        if self._admin is None:
            self._admin = self._running.enter_context(_connect_embedded(Settings(data_dir=Path(self._folder.name))))
        if folder not in self._by_folder:
            for deleted in [each for each in self._by_folder if not each.exists()]:
                self._free.append(self._by_folder.pop(deleted))
            self._by_folder[folder] = self._reuse() if self._free else self._create()
        return self._by_folder[folder]

    def _reuse(self):
        database = self._free.pop()
        with closing(self._connect(database, Settings())) as store:
            empty(store)
            with store.connection() as connection:
                # A single-use store has stopped them.
                connection.execute("SYSTEM START MERGES")
        return database

    def _create(self):
        database = f"test_{len(self._by_folder)}"
        with self._admin.connection() as connection:
            connection.execute(f"CREATE DATABASE {database}")
        with closing(self._connect(database, Settings(), _UnsyncedConnection)) as store, store.connection() as unsynced:
            migrate(unsynced)
        return database

    def _connect(self, database, settings, kind=Connection):
        client = partial(
            clickhouse_connect.get_client,
            interface="chdb",
            path=str(Settings(data_dir=Path(self._folder.name)).engine_dir.resolve()),
            chdb_options=opening._ENGINE_OPTIONS,
            database=database,
            settings=QUERY_SETTINGS,
            tz_mode="aware",
        )
        return Store(lambda: kind(client()), shared=False, session_ids=SessionIds(settings))


ENGINE = SharedEngine()
