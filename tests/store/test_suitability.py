from contextlib import closing, contextmanager

import pytest

from canaryloop.errors import ConflictError, InputError
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.opening import open_store
from canaryloop.store.server import Server
from canaryloop.store.suitability import check_version, refuse_engines
from tests.clickhouse_front import running_clickhouse
from tests.store.relay import relay


@contextmanager
def administrator(url):
    with closing(Store(Server(url, Settings()).connect_bare)) as store, store.connection() as connection:
        yield connection


def test_an_address_that_answers_as_two_servers_is_refused_and_neither_is_touched(front, tmp_path):
    with running_clickhouse(tmp_path) as second, relay(front.port, second.port) as port:
        settings = Settings(clickhouse_url=front.url("balanced").replace(f":{front.port}/", f":{port}/"))
        with pytest.raises(InputError, match="different ClickHouse servers"), open_store(settings, patient=True):
            pass
        for each in (front, second):
            with administrator(each.url()) as connection:
                assert not connection.value("EXISTS DATABASE balanced")


def test_engines_are_read_from_the_server_before_anything_is_created(front):
    with administrator(front.url()) as connection:
        connection.execute("CREATE DATABASE fleeting ENGINE = Memory")
        connection.execute("CREATE DATABASE taken")
        connection.execute("CREATE TABLE taken.events (agent String) ENGINE = Null")
        for database, cause in (("fleeting", "the Memory engine"), ("taken", r"taken\.events has the Null engine")):
            with pytest.raises(ConflictError, match=cause), open_store(Settings(clickhouse_url=front.url(database))):
                pass
        assert connection.value("SELECT count() FROM system.tables WHERE database IN ('fleeting', 'taken')") == 1


@pytest.mark.parametrize(
    ("database", "table"),
    [
        ("Replicated", "MergeTree"),
        ("Shared", "MergeTree"),
        ("Atomic", "ReplicatedReplacingMergeTree"),
        ("Atomic", "SharedMergeTree"),
        ("Atomic", "Distributed"),
    ],
)
def test_the_engines_of_a_cluster_are_refused_for_our_tables_only(database, table):
    with pytest.raises(ConflictError, match="one node"):
        refuse_engines("ours", database, {"sessions": table})
    refuse_engines("ours", "Atomic", {"sessions": "ReplacingMergeTree", "their_own": table})


def test_a_version_is_compared_by_its_numbers():
    for version in ("25.11.1.558", "26.3.2.1", "26.3.1.1.altinitystable"):
        check_version(version)
    for version in ("25.8.12.129", "18.16.1"):
        with pytest.raises(ConflictError, match=f"{version}.*25.11 or later"):
            check_version(version)
