import os
import socket
from pathlib import Path

import pytest

from canaryloop.errors import ConflictError, InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from canaryloop.store.migrate import FORMAT_VERSION, migrate
from canaryloop.store.opening import connect_embedded, open_store
from tests.service.running import run_command
from tests.support import ROOT

ROW = b'{"type": "turn", "agent": "bi", "time": "2026-01-01"}\n'


def contents(connection):
    return connection.rows(
        "SELECT name, create_table_query, total_rows FROM system.tables WHERE database = 'canaryloop'"
    )


def test_a_newer_format_is_refused_untouched(tmp_path):
    settings = Settings(data_dir=tmp_path)
    with open_store(settings) as store, store.connection() as connection:
        connection.execute("SYSTEM STOP MERGES")
        connection.execute("RENAME TABLE events TO events_of_the_future")
        connection.execute("INSERT INTO migrations (version) SELECT {version:UInt32}", version=FORMAT_VERSION + 1)
        before = contents(connection)
    with pytest.raises(ConflictError, match=f"format {FORMAT_VERSION + 1}.*upgrade"), open_store(settings):
        pass
    with connect_embedded(settings) as store, store.connection() as connection:
        assert contents(connection) == before


def test_migrations_that_ran_but_were_not_recorded_can_run_again(tmp_path):
    with open_store(Settings(data_dir=tmp_path)) as store, store.connection() as connection:
        insert_events(store, ROW)
        before = contents(connection)
        connection.execute("TRUNCATE TABLE migrations")
        migrate(connection)
        migrate(connection)
        assert contents(connection) == before


def test_a_second_process_is_told_who_holds_the_folder_and_what_to_do(tmp_path):
    with open_store(Settings(data_dir=tmp_path)):
        second = run_command("serve", "--data-dir", tmp_path, "--port", 0)
    assert second.returncode == 2
    assert f"held by process {os.getpid()}" in second.stderr
    assert "--url" in second.stderr
    assert "Traceback" not in second.stderr


@pytest.mark.parametrize("name", ["my 数据 it's #1 100%20 a&b", "file:data"])
def test_data_stays_in_a_folder_with_an_odd_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(Settings(data_dir=Path(name))) as store:
        insert_events(store, ROW)
    with open_store(Settings(data_dir=tmp_path / name)) as store, store.connection() as connection:
        assert connection.value("SELECT count() FROM events") == 1
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_question_mark_in_the_path_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match=r"'\?'"), open_store(Settings(data_dir=tmp_path / "why?" / "data")):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be used"), open_store(Settings(data_dir=tmp_path / "file")):
        pass


def test_a_server_that_is_away_is_named_without_its_password():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://me:hunter2@127.0.0.1:{not_listening.getsockname()[1]}/db"
        with pytest.raises(UnavailableError, match=r"127\.0\.0\.1") as caught, open_store(Settings(clickhouse_url=url)):
            pass
    assert "hunter2" not in str(caught.value)


def test_each_migration_has_a_number_of_its_own():
    numbers = sorted(int(script.name.partition("_")[0]) for script in (ROOT / "store" / "migrations").glob("*.sql"))
    assert numbers == list(range(1, FORMAT_VERSION + 1))
