from canaryloop.retention.tables import DECISIONS, Keep
from canaryloop.store.tombstones import key_of, key_sql
from tests.support import rows

TABLES = "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase() AND engine != 'View'"


def test_every_table_has_a_decision(store):
    assert {name for name, _ in rows(store, TABLES)} == set(DECISIONS)


def test_a_table_that_names_sessions_is_erased_from(store):
    named = "SELECT table FROM system.columns WHERE database = currentDatabase() AND name IN ('session_id', 'user_id')"
    assert [table for (table,) in rows(store, named) if isinstance(DECISIONS[table].erasure, Keep)] == []


def test_a_table_that_is_erased_from_gives_up_its_old_files_at_once(store):
    slow = {name for name, engine in rows(store, TABLES) if "old_parts_lifetime = 0" not in engine}
    assert {name for name in slow if not isinstance(DECISIONS[name].erasure, Keep)} == {"marks", "origins"}


def test_a_key_is_the_same_in_python_in_clickhouse_and_in_every_release(store):
    with store.connection() as connection:
        key = connection.value("SELECT " + key_sql("user", "{agent:String}", "{id:String}"), agent="导购", id="a/b'\\")
    assert key == key_of("user", "导购", "a/b'\\") == 0x589706A2E4CA762
