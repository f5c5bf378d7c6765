"""A running service is sent personal values by every route, and then all that it wrote is searched."""

import json
import logging
import re
import socket
import stat

import pytest

from canaryloop.clock import utc_now
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.service.cli.commands.event_files import settled_files
from canaryloop.settings import Settings
from tests import backends
from tests.planted import (
    ROUTES,
    SETTINGS,
    VALUES,
    WORD,
    all_tables,
    found_in,
    full_trace,
    full_turn,
    send_by_every_route,
)
from tests.service.in_process import invoke, local_service
from tests.service.traffic import lines, report_of, turn
from tests.traces.spans import request


def fill(service, folder):
    """Send by every route, and return the queue's items."""
    send_by_every_route(service, folder)
    service.client.post("/v1/events", content=lines([turn(1, "shop")]))
    service.tick()
    items = service.client.get("/v1/review/items").json()["items"]
    assert sum(item["group_size"] for item in items) == len(ROUTES)
    return items


def stored(store, *queries):
    with store.connection() as connection:
        return all_tables(store), *(connection.rows(query) for query in queries)


def test_no_value_is_in_any_table_or_the_log(tmp_path, caplog):
    caplog.set_level(logging.INFO, "canaryloop")
    with local_service(tmp_path, **SETTINGS) as service:
        fill(service, tmp_path)
        tables, texts, args = stored(
            service.runtime.store,
            "SELECT DISTINCT session_id, question || text FROM events",
            "SELECT DISTINCT arrayJoin(tools.args) AS args FROM events WHERE args != ''",
        )
    assert found_in(tables | {"log": caplog.text}) == set()
    assert {"events", "spans", "failures", "items"} <= {table for table, _ in found_in(tables, [WORD])}
    assert {session for session, text in texts if text} == set(ROUTES)
    (text,) = {text for _, text in texts if text}
    placeholders = re.findall(r"\[\w+\]", text)
    assert len(set(placeholders)) == len(VALUES)
    assert {json.loads(each)["to"] for (each,) in args} == {placeholders[0]}


def test_with_no_text_the_numbers_and_the_pages_remain(tmp_path, caplog):
    caplog.set_level(logging.INFO, "canaryloop")
    with local_service(tmp_path, **SETTINGS, stored_text="none") as service:
        item = fill(service, tmp_path)[0]["id"]
        metrics = report_of(service, "shop")["metrics"]
        assert service.client.post(
            "/v1/rollouts", json={"name": "r", "agent": "shop", "control": "a", "canary": "b"}
        ).is_success
        service.client.cookies["canaryloop_reviewer"] = "first"
        explaining = ("/review", f"/review/items/{item}", "/doctor")
        for path in (*explaining, "/", "/digest", "/rollouts/r", "/cases"):
            page = service.client.get(path)
            assert (path, page.status_code, "No text is stored" in page.text) == (path, 200, path in explaining)
        diagnosis = service.client.get("/v1/doctor").json()
        (tables,) = stored(service.runtime.store)
    assert found_in(tables | {"log": caplog.text}, [*VALUES, WORD]) == set()
    # Two sessions have three calls, one of them a handoff, and four have two. Each repeats one.
    expected = {"error": 1, "handoff": 2 / 6, "steps": 14 / 6, "repeated_calls": 6 / 12}
    assert {name: metrics[name]["control"] for name in expected} == pytest.approx(expected)
    assert metrics["reask"]["control"] is None
    found = [(each["code"], each["level"]) for each in diagnosis["findings"] if each["subject"] == "question"]
    assert found == [("no_text", "note")]
    assert "question" not in diagnosis["agents"][0]["versions"][0]["signals"]


def test_the_temporary_store_of_compare_holds_no_value(tmp_path):
    files = [tmp_path / "events.jsonl", tmp_path / "spans.jsonl"]
    files[0].write_bytes(lines([full_turn("events")]))
    files[1].write_bytes(request(full_trace(0, "traces")))
    settings = Settings(redaction_patterns=json.loads(SETTINGS["redaction_patterns"]))
    with settled_files(files, FieldMap(), settings, utc_now()) as store:
        tables = all_tables(store)
    assert found_in(tables) == set()
    assert {"events", "spans"} <= {table for table, _ in found_in(tables, [WORD])}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "control", "canary"), [("tau-airline", "run-a", "run-b"), ("intercode-sql", "gpt-3.5", "gpt-4")]
)
def test_on_real_traffic_redaction_changes_no_report_and_no_text_costs_only_its_signals(
    real_data, name, control, canary
):
    asked = ("compare", real_data(f"{name}.jsonl"), "--control", control, "--canary", canary, "--json")
    verbatim, redacted, bare = (
        json.loads(invoke(*asked, stored_text=mode).stdout) for mode in ("verbatim", "redacted", "none")
    )
    assert redacted == verbatim
    for key in ("reask", "pushback", "non_answer"):
        assert bare["metrics"].pop(key)["control"] is None is not verbatim["metrics"].pop(key)["control"]
    # With fewer guards, each has more of alpha, which narrows its interval.
    for metric in (*bare["metrics"].values(), *verbatim["metrics"].values()):
        if metric["guard"]:
            del metric["interval"]
    assert (bare["verdict"], bare["metrics"]) == (verbatim["verdict"], verbatim["metrics"])


@pytest.mark.skipif(bool(backends.SERVER), reason="With a server the key is a setting")
def test_the_key_outlives_a_restart_and_others_cannot_read_it(tmp_path):
    for session in ("before", "after"):
        with local_service(tmp_path) as service:
            assert service.client.post("/v1/events", content=lines([full_turn(session)])).is_success
            _, counts = stored(service.runtime.store, "SELECT count(), uniqExact(question) FROM events")
    assert counts == [(2, 1)]
    assert stat.S_IMODE((tmp_path / "data" / "redaction.key").stat().st_mode) == 0o600


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_processes_that_share_a_store_do_not_start_without_a_key(command, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        settings = {"kafka_servers": address, "clickhouse_url": f"http://{address}/db"}
        done = invoke(command, "--port", 0, cwd=tmp_path, **settings)
    assert (done.returncode, "CANARYLOOP_REDACTION_KEY" in done.stderr) == (2, True)
