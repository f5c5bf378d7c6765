"""A ClickHouse server, for which the HTTP front stands in."""

import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from canaryloop.errors import ConflictError, InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store import server
from canaryloop.store.events import RowsRefusedError, insert_events
from canaryloop.store.migrate import FORMAT_VERSION
from canaryloop.store.opening import open_store
from tests.clickhouse_front import PASSWORD, running_clickhouse
from tests.store.relay import relay
from tests.support import rows
from tests.traces.assembling import send, work
from tests.traces.spans import agent, chat, evaluation, whole_turn

pytestmark = pytest.mark.slow

ROW = b'{"type": "turn", "agent": "bi", "time": "2026-01-01"}\n'


def opened(url, patient=False, **settings):
    return open_store(Settings(clickhouse_url=url, **settings), patient=patient)


def value(store, sql, **parameters):
    with store.connection() as connection:
        return connection.value(sql, **parameters)


def refusal(url, **settings):
    with pytest.raises(InputError) as caught, opened(url, patient=True, **settings):
        pass
    return str(caught.value)


@contextmanager
def away(front):
    front.kill()
    try:
        yield
    finally:
        front.start()


def test_the_password_may_be_given_apart_and_proxy_variables_are_ignored(front, monkeypatch):
    with relay(front.port, lose_reply_to=b"POST") as broken_proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{broken_proxy}")
        monkeypatch.setenv("no_proxy", "nothing")
        with opened(front.url("my-data", password=None), clickhouse_password=PASSWORD) as store:
            assert value(store, "SELECT currentDatabase()") == "my-data"


def test_a_wrong_password_is_named_and_not_shown(front, caplog):
    caplog.set_level(logging.DEBUG)
    message = refusal(front.url(password="hunter2"))
    assert "refused the user 'canaryloop' or its password" in message
    assert "hunter2" not in message + caplog.text


def test_settings_that_contradict_each_other_or_would_be_ignored_are_refused(url, tmp_path):
    (tmp_path / "ca.pem").write_text("no certificate")
    secure = url.replace("http:", "https:")
    assert "Give only one" in refusal(url, clickhouse_password="another")
    assert "no options" in refusal(secure + "?verify=false")
    assert "https://" in refusal(url, clickhouse_ca_file=tmp_path / "ca.pem")
    assert "PEM" in refusal(secure, clickhouse_ca_file=tmp_path / "ca.pem")


def test_a_certificate_is_trusted_only_from_the_authority_and_for_its_host(tmp_path):
    with running_clickhouse(tmp_path, tls=True) as secure:
        assert "not trusted: self-signed" in refusal(secure.url())
        other_name = secure.url().replace("127.0.0.1", "localhost")
        assert "Hostname mismatch" in refusal(other_name, clickhouse_ca_file=secure.ca_file)
        with opened(secure.url(), clickhouse_ca_file=secure.ca_file) as store:
            insert_events(store, ROW)
            assert value(store, "SELECT count() FROM events") == 1


def test_a_missing_privilege_is_named(url):
    """The front has no privileges, so this is a reply in the server's words."""
    reply = DatabaseError("Not enough privileges: it's necessary to have the grant INSERT ON db.events", code=497)
    described = server.Server(url, Settings()).describe(reply)
    assert isinstance(described, server.ServerRefusedError)
    assert "'canaryloop' lacks a privilege" in str(described)
    assert "INSERT ON db.events" in str(described)


def test_a_patient_store_sets_itself_up_once_the_server_is_back(front, url):
    front.kill()
    with opened(url, patient=True) as store, opened(front.url(password="wrong"), patient=True) as locked_out:
        with pytest.raises(UnavailableError, match="does not answer"):
            insert_events(store, ROW)
        front.start()
        insert_events(store, ROW)
        with pytest.raises(UnavailableError, match="password"):
            locked_out.ping()
        with away(front), pytest.raises(UnavailableError, match="does not answer"):
            store.ping()
        assert value(store, "SELECT count() FROM events") == 1


def test_patience_does_not_extend_to_a_newer_format(front, url):
    with opened(url) as store, store.connection() as connection:
        connection.execute("INSERT INTO migrations (version) SELECT {version:UInt32}", version=FORMAT_VERSION + 1)
    with pytest.raises(ConflictError, match="upgrade"), opened(url, patient=True):
        pass
    front.kill()
    with opened(url, patient=True) as store:
        front.start()
        with pytest.raises(UnavailableError, match="upgrade"):
            insert_events(store, ROW)


def test_a_server_that_hangs_is_given_up_on_within_seconds(front, url, monkeypatch):
    monkeypatch.setattr(server, "_RECHECK_AFTER_SECONDS", 0)
    with opened(url) as store:
        store.ping()
        front.process.send_signal(signal.SIGSTOP)
        try:
            started = time.monotonic()
            # One has the pooled connection and the other needs a new one.
            with ThreadPoolExecutor(2) as pool:
                calls = [pool.submit(value, store, "SELECT 1") for _ in range(2)]
            waited = time.monotonic() - started
        finally:
            front.process.send_signal(signal.SIGCONT)
        assert all("does not answer: timed out" in str(call.exception()) for call in calls)
        assert waited < 9
        store.ping()


def test_a_session_that_is_still_at_work_is_not_lent_again(url):
    with opened(url) as store:
        with pytest.raises(UnavailableError, match="timed out"), store.connection(timeout=0.5) as abandoned:
            abandoned.value("SELECT sleep(3)")
        assert value(store, "SELECT 1") == 1
        with pytest.raises(DatabaseError, match="SESSION_IS_LOCKED"):
            abandoned.client.query("SELECT 1")


def test_many_threads_each_have_their_own_temporary_tables(url, caplog):
    together = Barrier(12, timeout=60)

    def work(number):
        with store.connection() as connection:
            connection.execute("CREATE TEMPORARY TABLE mine (number Int64) ENGINE = Memory")
            connection.insert("mine", {"number": [number]})
            together.wait()
            return connection.value("SELECT sum(number) + sleep(0.3) FROM mine")

    with opened(url) as store, ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, range(12))) == list(range(12))
    assert "pool is full" not in caplog.text


@pytest.mark.parametrize(
    "insert",
    [
        lambda connection: connection.insert("log", {"once": [1]}),
        lambda connection: connection.insert_json("log", b'{"once": 1}'),
        lambda connection: connection.execute("INSERT INTO log (once) SELECT 1"),
    ],
    ids=["columns", "json", "select"],
)
def test_an_insert_whose_reply_is_lost_is_not_sent_again(front, url, insert):
    with relay(front.port, lose_reply_to=b"once") as port, opened(url) as direct:
        with direct.connection() as connection:
            connection.execute("CREATE TABLE log (once Int64) ENGINE = Memory")
        lossy = url.replace(f":{front.port}/", f":{port}/")
        with opened(lossy) as store, pytest.raises(UnavailableError), store.connection() as connection:
            insert(connection)
        assert value(direct, "SELECT count() FROM log") == 1


def test_a_reply_that_is_cut_short_is_no_shorter_result(front, url):
    with (
        relay(front.port, most_bytes=3_000_000) as port,
        opened(url.replace(f":{front.port}/", f":{port}/")) as store,
        pytest.raises(UnavailableError, match="IncompleteRead"),
        store.connection() as connection,
    ):
        list(connection.stream("SELECT sipHash64(number) FROM numbers(1000000)"))


def test_parameters_beyond_the_servers_limits_arrive_whole(url):
    words = [f"第{number}个 'question'\\\n" for number in range(40_000)]
    text = "".join(words[:10_000])
    with opened(url) as store, store.connection() as connection:
        connection.execute(
            "CREATE TABLE words ENGINE = Memory AS SELECT arrayJoin({all:Array(String)}) AS w", all=words
        )
        assert connection.table("SELECT w FROM words")["w"].to_pylist() == words
        assert connection.value("SELECT count() FROM words WHERE w IN {some:Array(String)}", some=words[::2]) == 20_000
        assert connection.records("SELECT {text:String} AS text", text=text) == [{"text": text}]
        with pytest.raises(DatabaseError, match="Field value too long"):
            connection.client.query("SELECT {text:String}", {"text": text})


@pytest.mark.parametrize("neighbours", [[], ["a", "b"]], ids=["alone", "among others"])
def test_one_member_of_an_array_may_be_beyond_the_servers_limit(url, neighbours):
    ids = [*neighbours[:1], "长 'id'\\" * 30_000, *neighbours[1:]]
    with opened(url) as store, store.connection() as connection:
        connection.execute("CREATE TABLE ids ENGINE = Memory AS SELECT arrayJoin({ids:Array(String)}) AS id", ids=ids)
        found = connection.rows("SELECT id FROM ids WHERE id IN {ids:Array(String)}", ids=ids)
        assert [row[0] for row in found] == ids


def test_a_span_with_huge_ids_does_not_stop_assembling(url):
    huge = "长" * 50_000
    with opened(url) as store:
        send(store, agent(0), chat(0, 2, gen_ai__response__id=huge), *whole_turn(1), agent(2, session__id=huge))
        send(store, evaluation("tone", 0.5, response=huge))
        work(store)
        assert rows(store, "SELECT scores.value FROM turns FINAL ORDER BY turn_id") == [([0.5],), ([],)]
        assert value(store, "SELECT countIf(fate = 'refused') FROM traces FINAL") == 1


def test_only_rows_that_cannot_be_read_count_as_refused(url):
    with opened(url) as store:
        for row in (b'{"type": "none"}', b'{"time": "soon"}', b'{"input_tokens": -1}', b'{"tools": 3}', b'{"age'):
            with pytest.raises(RowsRefusedError):
                insert_events(store, ROW + row + b"\n")
        assert value(store, "SELECT count() FROM events") == 0
        with store.connection() as connection:
            connection.execute("DROP TABLE events")
        with pytest.raises(UnavailableError) as caught:
            insert_events(store, ROW)
        assert not isinstance(caught.value, RowsRefusedError)
