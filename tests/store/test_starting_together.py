import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from canaryloop.settings import Settings
from canaryloop.store.migrate import FORMAT_VERSION
from canaryloop.store.opening import open_store
from canaryloop.store.tables import TABLES

pytestmark = pytest.mark.slow

# Waits for a line, so that all start at once. Given a table, it dies just after creating that one.
STARTER = """
import os, signal, sys
from canaryloop.settings import Settings
from canaryloop.store import server
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store

url, fatal = sys.argv[1:]
execute = server._ServerConnection.execute

def execute_and_die(connection, sql, **parameters):
    execute(connection, sql, **parameters)
    if f"IF NOT EXISTS {fatal}\\n" in sql:
        os.kill(os.getpid(), signal.SIGKILL)

server._ServerConnection.execute = execute_and_die
print("ready", flush=True)
input()
with open_store(Settings(clickhouse_url=url)) as store:
    insert_events(store, b'{"type": "turn", "session_id": "%d"}' % os.getpid())
"""


def start_together(url, count, fatal="none"):
    command = [sys.executable, "-c", STARTER, url, fatal]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(count)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write(b"\n")
        return [process.wait(120) for process in processes]


def found(url):
    """The tables' definitions, the format and the number of events."""
    with open_store(Settings(clickhouse_url=url)) as store, store.connection() as connection:
        tables = connection.rows(
            "SELECT name, replaceOne(create_table_query, database, '') FROM system.tables "
            "WHERE database = currentDatabase() AND engine != 'View'"
        )
        versions = connection.value("SELECT arraySort(groupUniqArray(version)) FROM migrations")
        return dict(tables), versions, connection.value("SELECT count() FROM events")


def test_processes_that_start_together_make_the_same_tables_as_one_alone(clickhouse, url):
    assert start_together(url, 5) == [0] * 5
    alone, _, _ = found(clickhouse.url("test_alone"))
    assert alone.keys() == TABLES.keys()
    assert found(url) == (alone, list(range(1, FORMAT_VERSION + 1)), 5)


def test_what_a_killed_process_left_half_done_is_finished_by_the_next(clickhouse, url):
    assert start_together(url, 1, fatal="sessions") == [-signal.SIGKILL]
    assert start_together(url, 4) == [0] * 4
    alone, versions, _ = found(clickhouse.url("test_alone"))
    assert found(url) == (alone, versions, 4)
