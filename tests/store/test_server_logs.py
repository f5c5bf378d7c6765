"""What a ClickHouse server's log tables keep of canaryloop's statements."""

import shutil
from contextlib import closing

import pytest

from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.server import Server
from tests.clickhouse_server import running_clickhouse
from tests.retention.scene import SESSION, USER, WORD
from tests.retention.served import HERS, OTHERS, send
from tests.service.in_process import local_service
from tests.store.relay import relay
from tests.support import ROOT, rows

pytestmark = pytest.mark.slow

STATEMENT_LOGS = (
    "query_log", "query_thread_log", "query_views_log", "query_metric_log", "processors_profile_log",
    "opentelemetry_span_log",
)  # fmt: skip
LOGS = (*STATEMENT_LOGS, "part_log", "error_log", "text_log")
CONFIG = "".join(f"<{log}><database>system</database><table>{log}</table></{log}>" for log in LOGS)
TALKATIVE = """
    <log_query_threads>1</log_query_threads>
    <query_metric_log_interval>1</query_metric_log_interval>
    <opentelemetry_start_trace_probability>1</opentelemetry_start_trace_probability>
"""


def logged(clickhouse):
    """Return the text of each log table."""
    with clickhouse.administrator() as connection:
        connection.execute("SYSTEM FLUSH LOGS")
        return {
            log: connection.client.raw_query(f"SELECT * FROM system.{log}").decode(errors="replace") for log in LOGS
        }


def test_an_erased_user_is_in_no_log_table_and_in_no_url(tmp_path, caplog):
    requests = []
    with (
        running_clickhouse(tmp_path / "clickhouse", config=CONFIG, profile=TALKATIVE) as clickhouse,
        relay(clickhouse.port, on_request=requests.append) as port,
    ):
        with local_service(tmp_path, clickhouse_url=clickhouse.url(port=port)) as service:
            send(service, OTHERS + HERS)
            service.tick()
            assert service.client.delete(f"/v1/users/{USER}").json()["sessions"] == 1
        logs = logged(clickhouse)
    assert [log for log, text in logs.items() if any(value in text for value in (USER, SESSION, WORD))] == []
    # Only the statements that open a connection are logged, and they read none of our tables.
    assert "SELECT version()" in logs["query_log"]
    assert [log for log in STATEMENT_LOGS if "canaryloop.events" in logs[log] or "MergeTreeSelect" in logs[log]] == []
    sent = b"".join(requests)
    assert USER.encode() in sent
    assert [line for line in sent.splitlines() if b" HTTP/1.1" in line and USER.encode() in line] == []
    assert "query_log" not in caplog.text


@pytest.mark.parametrize("constraint", ["<const/>", "<min>1</min>", "<disallowed>0</disallowed>"])
def test_a_profile_that_insists_on_the_query_log_is_obeyed_with_a_warning(tmp_path, caplog, constraint):
    profile = f"<constraints><log_queries>{constraint}</log_queries></constraints>"
    with running_clickhouse(tmp_path, config=CONFIG, profile=profile) as clickhouse:
        with clickhouse.administrator() as connection:
            connection.execute("CREATE DATABASE canaryloop")
        with closing(Store(Server(clickhouse.url(), Settings()).connect)) as store, store.connection():
            assert rows(store, "SELECT 1 AS audited") == [(1,)]
        assert "AS audited" in logged(clickhouse)["query_log"]
    assert caplog.text.count("system.query_log") == 1


def test_the_logs_of_compose_s_server_expire_and_keep_no_messages(tmp_path):
    (tmp_path / "config.d").mkdir()
    shutil.copy(ROOT / "deploy/compose/clickhouse.xml", tmp_path / "config.d")
    with running_clickhouse(tmp_path, config=CONFIG) as clickhouse, clickhouse.administrator() as connection:
        connection.execute("SYSTEM FLUSH LOGS")
        engines = dict(connection.rows("SELECT name, engine_full FROM system.tables WHERE database = 'system'"))
    assert not {"text_log", "error_log"} & engines.keys()
    assert all("TTL event_date + toIntervalDay(7)" in engines[log] for log in ("query_log", "part_log"))
