import pytest

from canaryloop.errors import ConflictError, InputError
from canaryloop.settings import Settings
from canaryloop.store import server
from canaryloop.store.opening import open_store
from canaryloop.store.suitability import check_version, refuse_engines
from tests.clickhouse_server import running_clickhouse
from tests.store.relay import relay


def test_an_address_that_answers_as_two_servers_is_refused_and_neither_is_touched(clickhouse, tmp_path, monkeypatch):
    """The tests' servers have no UUID, so their ports tell them apart."""
    monkeypatch.setattr(server, "_IDENTITY", "getServerPort('http_port')")
    with running_clickhouse(tmp_path) as second, relay(clickhouse.port, second.port) as port:
        settings = Settings(clickhouse_url=clickhouse.url("test_balanced", port=port))
        with pytest.raises(InputError, match="different ClickHouse servers"), open_store(settings, patient=True):
            pass
        for each in (clickhouse, second):
            with each.administrator() as connection:
                assert not connection.value("EXISTS DATABASE test_balanced")


def test_engines_are_read_from_the_server_before_anything_is_created(clickhouse):
    causes = {"test_fleeting": "the Memory engine", "test_taken": r"test_taken\.events has the Null engine"}
    with clickhouse.administrator() as connection:
        connection.execute("CREATE DATABASE test_fleeting ENGINE = Memory")
        connection.execute("CREATE DATABASE test_taken")
        connection.execute("CREATE TABLE test_taken.events (agent String) ENGINE = Null")
        for database, cause in causes.items():
            settings = Settings(clickhouse_url=clickhouse.url(database))
            with pytest.raises(ConflictError, match=cause), open_store(settings):
                pass
        assert connection.value(f"SELECT count() FROM system.tables WHERE database IN {tuple(causes)}") == 1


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
    for version in ("26.11.1.558", "26.3.2.1", "26.3.1.1.altinitystable"):
        check_version(version)
    for version in ("26.1.2.1", "25.8.12.129", "18.16.1"):
        with pytest.raises(ConflictError, match=f"{version}.*26.3 or later"):
            check_version(version)
