"""The registry of tables, and the ways in which their rows are changed."""

from datetime import UTC, datetime

from canaryloop.store.mutations import rewrite
from canaryloop.store.tables import TABLES, derived_by
from canaryloop.store.tombstones import key_of, key_sql
from tests.support import rows

STORED = "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"


def tables_with_column(store, *names):
    sql = f"SELECT table FROM system.columns WHERE database = currentDatabase() AND name IN {list(names)}"
    return {table for (table,) in rows(store, sql)}


def test_every_table_has_an_entry(store):
    assert {name for name, _ in rows(store, STORED)} == set(TABLES)


def test_a_table_that_names_sessions_is_erased_from(store):
    assert [name for name in tables_with_column(store, "session_id", "user_id") if not TABLES[name].erasure] == []


def test_a_table_that_is_erased_from_gives_up_its_old_files_at_once(store):
    slow = {name for name, engine in rows(store, STORED) if "old_parts_lifetime = 0" not in engine}
    assert {name for name in slow if TABLES[name].erasure} == {"marks", "origins"}


def test_a_table_that_settling_derives_has_the_stamp_by_which_a_rebuild_finds_old_rows(store):
    assert set(derived_by("settling")) <= tables_with_column(store, "settled")


def test_a_key_is_the_same_in_python_in_clickhouse_and_in_every_release(store):
    with store.connection() as connection:
        key = connection.value("SELECT " + key_sql("user", "{agent:String}", "{id:String}"), agent="导购", id="a/b'\\")
    assert key == key_of("user", "导购", "a/b'\\") == 0x589706A2E4CA762


def test_rewriting_a_row_keeps_its_other_values_exactly(store):
    time = datetime(2026, 1, 2, 3, 4, 5, 60, UTC)
    with store.connection() as connection:
        connection.execute(
            "INSERT INTO origins SELECT {agent:String}, 18446744073709551615, 1, {time:DateTime64(6, 'UTC')}, [1, 2]",
            agent='导购 "\\\n\u2028😀',
            time=time,
        )
        (before,) = connection.records("SELECT * FROM origins")
        rewrite(connection, "origins", "true", lambda row: row | {"user": 2})
        assert connection.records("SELECT * FROM origins") == [before | {"user": 2, "started": time}]
