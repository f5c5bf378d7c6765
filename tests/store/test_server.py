"""The client of a ClickHouse server, against ClickHouse's own HTTP handler."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pytest
from clickhouse_connect.driver.exceptions import DatabaseError
from urllib3 import HTTPConnectionPool, Timeout

from canaryloop.errors import ConflictError, InputError, UnavailableError
from canaryloop.settings import Settings
from canaryloop.store import server
from canaryloop.store.events import RowsRefusedError, insert_events
from canaryloop.store.migrate import FORMAT_VERSION
from canaryloop.store.opening import open_store
from tests.clickhouse_server import PASSWORD, documented_grants, running_clickhouse
from tests.retention import served
from tests.retention.scene import USER
from tests.service.in_process import local_service
from tests.service.running import wait_until
from tests.service.traffic import report_of, turns_in
from tests.store.relay import relay
from tests.support import make_certificate, rows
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
def away(clickhouse):
    clickhouse.kill()
    try:
        yield
    finally:
        clickhouse.start()


def test_the_password_may_be_given_apart_and_proxy_variables_are_ignored(clickhouse, monkeypatch):
    with relay(clickhouse.port, lose_reply_to=b"POST") as broken_proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{broken_proxy}")
        monkeypatch.setenv("no_proxy", "nothing")
        with opened(clickhouse.url("test_my-data", password=None), clickhouse_password=PASSWORD) as store:
            assert value(store, "SELECT currentDatabase()") == "test_my-data"


def test_a_wrong_password_is_named_and_not_shown(clickhouse, caplog):
    caplog.set_level(logging.DEBUG)
    message = refusal(clickhouse.url(password="hunter2"))
    assert "refused the user 'canaryloop' or its password" in message
    assert "hunter2" not in message + caplog.text


def test_settings_that_contradict_each_other_or_would_be_ignored_are_refused(url, tmp_path):
    (tmp_path / "ca.pem").write_text("no certificate")
    secure = url.replace("http:", "https:")
    assert "Give only one" in refusal(url, clickhouse_password="another")
    assert "no options" in refusal(secure + "?verify=false")
    assert "https://" in refusal(url, clickhouse_ca_file=tmp_path / "ca.pem")
    assert "PEM" in refusal(secure, clickhouse_ca_file=tmp_path / "ca.pem")


def test_a_certificate_is_trusted_only_from_the_authority_and_for_its_host(clickhouse, tmp_path):
    certificate = make_certificate(tmp_path, "clickhouse")
    with relay(clickhouse.port, certificate=certificate) as port:
        secure = clickhouse.url("test_secure", port=port).replace("http:", "https:")
        assert "not trusted: self-signed" in refusal(secure)
        assert "Hostname mismatch" in refusal(secure.replace("127.0.0.1", "localhost"), clickhouse_ca_file=certificate)
        with opened(secure, clickhouse_ca_file=certificate) as store:
            insert_events(store, ROW)
            assert value(store, "SELECT count() FROM events") == 1


def test_a_missing_privilege_is_named(clickhouse):
    message = refusal(clickhouse.url("not_granted"))
    assert "'canaryloop' lacks a privilege" in message
    assert "ON not_granted.*" in message


def test_a_user_with_no_grant_on_system_tables_is_served(tmp_path):
    grants = [grant for grant in documented_grants() if " ON system." not in grant]
    with (
        running_clickhouse(tmp_path / "clickhouse", grants=grants) as clickhouse,
        local_service(tmp_path, clickhouse_url=clickhouse.url()) as service,
    ):
        served.send(service, served.OTHERS + served.HERS)
        service.tick()
        assert service.client.delete(f"/v1/users/{USER}").json()["sessions"] == 1
        service.tick(3600)
        assert turns_in(report_of(service)) == 20
        for path in ("/readyz", "/metrics", "/doctor"):
            assert service.client.get(path).status_code == 200
        assert "storage_unchecked" in service.client.get("/v1/doctor").text


def test_a_patient_store_sets_itself_up_once_the_server_is_back(clickhouse, url):
    clickhouse.kill()
    with opened(url, patient=True) as store, opened(clickhouse.url(password="wrong"), patient=True) as locked_out:
        with pytest.raises(UnavailableError, match="does not answer"):
            insert_events(store, ROW)
        clickhouse.start()
        insert_events(store, ROW)
        with pytest.raises(UnavailableError, match="password"):
            locked_out.ping()
        with away(clickhouse), pytest.raises(UnavailableError, match="does not answer"):
            store.ping()
        assert value(store, "SELECT count() FROM events") == 1


def test_patience_does_not_extend_to_a_newer_format(clickhouse, url):
    with opened(url) as store, store.connection() as connection:
        connection.execute("INSERT INTO migrations (version) SELECT {version:UInt32}", version=FORMAT_VERSION + 1)
    with pytest.raises(ConflictError, match="upgrade"), opened(url, patient=True):
        pass
    clickhouse.kill()
    with opened(url, patient=True) as store:
        clickhouse.start()
        with pytest.raises(UnavailableError, match="upgrade"):
            insert_events(store, ROW)


def test_a_server_that_hangs_is_given_up_on_after_one_greeting(clickhouse, url, monkeypatch):
    monkeypatch.setattr(server, "_RECHECK_AFTER_SECONDS", 0)
    waits, send_request = [], HTTPConnectionPool._make_request

    def record_wait(pool, *arguments, timeout, **options):
        waits.append(timeout.read_timeout)
        return send_request(pool, *arguments, timeout=timeout, **options)

    with opened(url) as store:
        store.ping()
        monkeypatch.setattr(HTTPConnectionPool, "_make_request", record_wait)
        with clickhouse.frozen(), ThreadPoolExecutor(2) as pool:
            # One has the pooled connection and the other needs a new one.
            calls = [pool.submit(value, store, "SELECT 1") for _ in range(2)]
        assert all("does not answer: timed out" in str(call.exception()) for call in calls)
        assert waits == [5, 5]
        store.ping()


def test_a_session_that_is_still_at_work_is_not_lent_again(clickhouse, url):
    endless = "SELECT sum(sleepEachRow(0.1)) AS abandoned FROM numbers(9000) SETTINGS max_block_size = 1"
    running = "query LIKE 'SELECT sum(%abandoned%'"
    with opened(url) as store, clickhouse.administrator() as administrator:
        with pytest.raises(UnavailableError, match="timed out"), store.connection(timeout=0.5) as abandoned:
            # The server would end the query when it found that it cannot report its progress.
            abandoned.client.set_client_setting("send_progress_in_http_headers", 0)
            abandoned.value(endless)
        wait_until(lambda: administrator.rows(f"SELECT 1 FROM system.processes WHERE {running}"), 60)
        assert value(store, "SELECT 1") == 1
        abandoned.client.timeout = Timeout(60)
        with pytest.raises(DatabaseError, match="SESSION_IS_LOCKED"):
            abandoned.client.query("SELECT 1")
        administrator.execute(f"KILL QUERY WHERE {running}")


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
def test_an_insert_whose_reply_is_lost_is_not_sent_again(clickhouse, url, insert):
    with relay(clickhouse.port, lose_reply_to=b"once") as port, opened(url) as direct:
        with direct.connection() as connection:
            connection.execute("CREATE TABLE log (once Int64) ENGINE = Memory")
        lossy = url.replace(f":{clickhouse.port}/", f":{port}/")
        with opened(lossy) as store, pytest.raises(UnavailableError), store.connection() as connection:
            insert(connection)
        assert value(direct, "SELECT count() FROM log") == 1


def test_a_reply_that_is_cut_short_is_no_shorter_result(clickhouse, url):
    with (
        relay(clickhouse.port, most_bytes=3_000_000) as port,
        opened(url.replace(f":{clickhouse.port}/", f":{port}/")) as store,
        pytest.raises(UnavailableError, match="connection closed"),
        store.connection() as connection,
    ):
        list(connection.stream("SELECT sipHash64(number) FROM numbers(1000000)"))


@pytest.mark.parametrize(
    "call",
    [
        lambda connection, sql: connection.execute(f"INSERT INTO numbers {sql}"),
        lambda connection, sql: connection.rows(sql),
        lambda connection, sql: connection.table(sql),
        lambda connection, sql: list(connection.stream(sql)),
    ],
    ids=["execute", "rows", "table", "stream"],
)
def test_a_statement_that_fails_after_the_server_has_begun_its_reply_is_a_failure(clickhouse, call):
    """The server sends the status 200 with its first report of progress."""
    with (
        opened(clickhouse.url("test_late_failure")) as store,
        pytest.raises(UnavailableError, match="too late"),
        store.connection() as connection,
    ):
        connection.client.set_client_setting("http_headers_progress_interval_ms", 0)
        connection.execute("CREATE TEMPORARY TABLE numbers (number UInt64) ENGINE = Memory")
        call(connection, "SELECT sipHash64(number) + throwIf(number = 900000, 'too late') FROM numbers(1000000)")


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
