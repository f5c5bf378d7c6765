"""Backups within one process. Two databases are open at once, so these run on a server."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from itertools import count
from random import Random
from uuid import uuid4
from zipfile import ZipFile

import pytest

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.rollouts.evaluations import last_evaluation
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.backup import archive, snapshot
from canaryloop.backup.operations import read_backup, restore_backup, save_backup
from canaryloop.clock import utc_now
from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.ingest.events.batch import check_events
from canaryloop.review.models import Filters, SplitRequest
from canaryloop.review.queue.intake import take_in
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.store.database import Connection
from canaryloop.store.events import insert_events
from canaryloop.store.migrate import FORMAT_VERSION, apply_migrations, stored_format
from canaryloop.store.opening import connect_unmigrated, open_store
from tests.analysis import awkward
from tests.analysis.given import NOW, add, feedback, turn
from tests.analysis.rolling import Process, traffic
from tests.backends import REDACTION_KEY
from tests.clickhouse_server import running_clickhouse
from tests.review.failing import disliked, many

LEFT_OUT = {"migrations", "claims", "heartbeats", "trend_days", "notifications", "deliveries"}


@pytest.fixture(scope="module")
def unused(tmp_path_factory):
    """Gives the settings of a database that does not exist yet."""
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield lambda key=REDACTION_KEY: Settings(clickhouse_url=server.url(f"test_{uuid4().hex}"), redaction_key=key)


@pytest.fixture(scope="module")
def original(unused):
    with open_store(settings := unused()) as store:
        add(store, awkward.awkward_events(Random(0), awkward.AGENTS[0], ties=True), awkward.NOW)
        add(store, many(3))
        catch_up(store, settings)
        yield store, settings


@pytest.fixture(scope="module")
def file(original, tmp_path_factory):
    save_backup(read_backup(*original), path := tmp_path_factory.mktemp("backup") / "backup.zip")
    return path


def catch_up(store, settings):
    return settle(store, settings), take_in(store, settings, max(NOW, awkward.NOW))


def rows_of(store, tables, columns="*"):
    with store.connection() as connection:
        select = "SELECT DISTINCT toString(tuple({})) AS row FROM {} FINAL ORDER BY row"
        return {table: connection.rows(select.format(columns, table)) for table in tables}


def derived(store):
    return rows_of(store, ["turns", "sessions", "failures"], "* EXCEPT settled") | rows_of(
        store, ["items"], "if(size > 0, id, ''), size, users, reasons"
    )


def with_manifest(file, path, change):
    with ZipFile(file) as old, ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(change(json.loads(content))) if name == "manifest.json" else content)
    return path


def assert_untouched(settings):
    with pytest.raises(NotFoundError, match="no database"), connect_unmigrated(settings, create=False):
        pass


@contextmanager
def repeating(*steps):
    stop = threading.Event()

    def repeat(step):
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def test_every_table_and_stored_column_is_in_the_backup_unless_it_is_left_out_on_purpose(original, file):
    with original[0].connection() as connection, archive.open_archive(file) as opened:
        stored = connection.rows(
            "SELECT table, name FROM system.columns WHERE database = currentDatabase() AND table IN "
            "(SELECT name FROM system.tables WHERE database = currentDatabase() AND engine != 'View')"
        )
        saved = {(name, column) for name, table in opened.manifest.tables.items() for column in table.columns}
    assert saved == {(table, column) for table, column in stored if table not in LEFT_OUT}


def test_rows_in_many_pieces_keep_their_stamps_and_stay_settled(original, unused, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_PIECE_BYTES", 20_000)
    monkeypatch.setattr(snapshot, "_SETTINGS", snapshot._SETTINGS.replace("8192", "100"))
    manifest = save_backup(read_backup(*original), tmp_path / "backup.zip")
    assert len(manifest.tables["events"].pieces) > 1
    restore_backup(tmp_path / "backup.zip", settings := unused())
    with open_store(settings) as store:
        for tables, columns in ((["events", "sessions"], "*, received"), (["turns", "items", "settled_batches"], "*")):
            assert rows_of(store, tables, columns) == rows_of(original[0], tables, columns)
        assert catch_up(store, settings) == (0, 0)


@pytest.mark.slow
def test_whole_passes_between_the_reading_of_two_tables_leave_nothing_wrong(unused, tmp_path, monkeypatch):
    """The milliseconds between two tables are drawn out. The truth is derived from the restored events alone."""
    monkeypatch.setattr(snapshot, "_SETTINGS", snapshot._SETTINGS + ", merge_tree_storage_snapshot_sleep_ms = 120")
    numbers, acknowledged = count(), []

    def write():
        number = next(numbers)
        events = disliked(f"s{number}", f"Show the orders of store {number % 7}")
        revised = turn(f"s{number // 2}", question=f"What did shop {number} earn?", revision=number)
        add(store, [*events, revised, feedback("correction", f"s{number // 3}", "1", text="No.")])
        acknowledged.append(f"s{number}")

    with open_store(settings := unused()) as store:
        write()
        with repeating(write, lambda: catch_up(store, settings)):
            before = list(acknowledged)
            save_backup(read_backup(store, settings), tmp_path / "backup.zip")
    restore_backup(tmp_path / "backup.zip", settings := unused())
    with open_store(settings) as restored, open_store(unused()) as afresh:
        assert min(catch_up(restored, settings)) > 0
        with restored.connection() as connection:
            assert {row[0] for row in connection.rows("SELECT session_id FROM events")} > set(before)
            insert_events(afresh, connection.client.raw_query("SELECT * FROM events", fmt="JSONEachRow"))
        catch_up(afresh, settings)
        found, truth = derived(restored), derived(afresh)
    for each in (found, truth):
        each["items"] = [row for row in each["items"] if not row[0].startswith("(''")]
    assert found == truth


@pytest.mark.slow
def test_rollbacks_between_the_reading_of_two_tables_are_restored_with_their_proof(unused, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_SETTINGS", snapshot._SETTINGS + ", merge_tree_storage_snapshot_sleep_ms = 120")
    with open_store(settings := unused()) as store:
        traffic(store, completed=0.2)
        process, numbers = Process(store, settings=settings), count()
        rollout = process.start().rollout
        process.evaluate()
        with store.connection() as connection:
            proof = last_evaluation(connection, process.rollouts.get(rollout.name))

        def roll_back():
            process.rollouts.record(process.start(f"web-{next(numbers)}").rollout, proof)

        with repeating(roll_back):
            save_backup(read_backup(store, settings), tmp_path / "backup.zip")
    restore_backup(tmp_path / "backup.zip", settings := unused())
    with open_store(settings) as store, store.connection() as connection:
        kept = [log.latest for log in read_logs(connection) if log.latest.rollback]
        assert len(kept) > 5
        assert [each.name for each in kept if last_evaluation(connection, each) is None] == []


def test_a_split_that_was_caught_half_done_is_finished(unused, tmp_path, monkeypatch):
    with open_store(settings := unused()) as store:
        add(store, many(3))
        catch_up(store, settings)
        review_service = ReviewService(store, settings, lambda: NOW)
        (item,) = review_service.items(Filters(), "open").items
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("canaryloop.review.decisions.splits.sum_up_items", lambda *_: 1 / 0)
            review_service.split(item.id, SplitRequest(reviewer="Li", sessions=["s0"]))
        save_backup(read_backup(store, settings), tmp_path / "backup.zip")
    restore_backup(tmp_path / "backup.zip", settings := unused())
    with open_store(settings) as store:
        assert sorted(
            each.group_size for each in ReviewService(store, settings, lambda: NOW).items(Filters(), "open").items
        ) == [1, 2]


def test_an_older_format_is_backed_up_as_it_is_and_migrated_when_restored(unused, tmp_path):
    with connect_unmigrated(settings := unused(), create=True) as store:
        with store.connection() as connection:
            apply_migrations(connection, 1)
            connection.insert_json("events", check_events(many(3), NOW).rows)
        assert save_backup(read_backup(store, settings), tmp_path / "old.zip").format == 1
    restore_backup(tmp_path / "old.zip", settings := unused())
    with connect_unmigrated(settings, create=False) as store, store.connection() as connection:
        assert stored_format(connection) == FORMAT_VERSION
        assert catch_up(store, settings) == (6, 3)


def test_a_newer_format_is_refused_whatever_else_its_manifest_says(file, unused, tmp_path):
    newer = with_manifest(file, tmp_path / "newer.zip", lambda _: {"format": FORMAT_VERSION + 1})
    with pytest.raises(ConflictError, match=f"is in format {FORMAT_VERSION + 1}.*upgrade canaryloop"):
        restore_backup(newer, settings := unused())
    assert_untouched(settings)


def test_a_clock_that_is_behind_the_backup_is_refused(file, unused, tmp_path):
    later = {"taken": (utc_now() + timedelta(hours=1)).isoformat()}
    with pytest.raises(ConflictError, match="Set the clock right"):
        restore_backup(with_manifest(file, tmp_path / "later.zip", lambda manifest: manifest | later), unused())


def test_a_table_that_the_format_lacks_is_refused(file, unused, tmp_path):
    odd = {"tables": {"system.one": {"columns": {"dummy": "UInt8"}}}}
    with pytest.raises(InputError, match="does not have the columns of format"):
        restore_backup(with_manifest(file, tmp_path / "odd.zip", lambda manifest: manifest | odd), unused())


def test_a_cut_is_always_noticed_and_a_changed_byte_unless_it_changes_no_content(file, unused, tmp_path):
    def content_of(path):
        with archive.open_archive(path) as opened:
            tables = opened.manifest.tables.values()
            return opened.manifest, [bytes(opened.rows(piece)) for table in tables for piece in table.pieces]

    whole, bad, sound, noticed = file.read_bytes(), tmp_path / "bad.zip", content_of(file), 0
    places = [0, *Random(0).sample(range(len(whole)), 100), *range(len(whole) - 300, len(whole))]
    for place in places:
        bad.write_bytes(whole[:place])
        with pytest.raises(InputError, match="cut off, damaged or not a backup"):
            content_of(bad)
        bad.write_bytes(whole[:place] + bytes([whole[place] ^ (1 << place % 8)]) + whole[place + 1 :])
        try:
            assert content_of(bad) == sound
        except InputError:
            noticed += 1
    assert noticed > len(places) / 2
    middle = whole.index(b"events/") + 100
    bad.write_bytes(whole[:middle] + bytes(10) + whole[middle + 10 :])
    with pytest.raises(InputError, match="Bad CRC"):
        restore_backup(bad, settings := unused())
    assert_untouched(settings)


def test_a_backup_that_lacks_rows_or_its_end_leaves_no_file(original, file, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="What was received is cut off"):
        save_backup([file.read_bytes()[:-1]], tmp_path / "backup.zip")
    stream = Connection.stream
    monkeypatch.setattr(Connection, "stream", lambda *given: list(stream(*given))[:-1])
    with pytest.raises(UnavailableError, match="did not send all rows"):
        save_backup(read_backup(*original), tmp_path / "backup.zip")
    assert list(tmp_path.iterdir()) == []


def test_neither_a_used_database_nor_a_file_is_overwritten(original, file):
    store, settings = original
    before = derived(store), file.read_bytes()
    with pytest.raises(ConflictError, match="a restore overwrites nothing"):
        restore_backup(file, settings)
    with pytest.raises(ConflictError, match="a backup overwrites nothing"):
        save_backup(read_backup(store, settings), file)
    with open_store(settings) as again:
        assert (derived(again), file.read_bytes()) == before


def test_a_database_that_is_half_restored_can_be_neither_opened_nor_backed_up(file, unused, tmp_path):
    with pytest.raises(ZeroDivisionError):
        restore_backup(file, settings := unused(), lambda done, total: 1 / (done - 3))
    with pytest.raises(ConflictError, match="did not finish"), open_store(settings):
        pass
    with pytest.raises(ConflictError, match="did not finish"), connect_unmigrated(settings, create=False) as store:
        save_backup(read_backup(store, settings), tmp_path / "backup.zip")
    with pytest.raises(ConflictError, match="drop the database"):
        restore_backup(file, settings)


def test_a_key_from_the_settings_stays_out_of_the_file_and_is_asked_for(file, unused):
    assert REDACTION_KEY.encode() not in file.read_bytes()
    for key, word in ((None, "none"), ("k" * 32, "another")):
        with pytest.raises(InputError, match=f"and {word} is set here"):
            restore_backup(file, settings := unused(key))
        assert_untouched(settings)
    restore_backup(file, settings, other_key=True)
    with open_store(settings) as store:
        assert rows_of(store, ["events"])["events"]
