"""`canaryloop sql` and its route, embedded and on a server with the manual's grants."""

import csv
import io
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.resources import files

import pytest

from canaryloop.analysis.sql import functions, query
from canaryloop.analysis.sql.views import VIEWS
from canaryloop.store.tombstones import key_of
from tests.access.tokens import SETTING, bearer, secret
from tests.clickhouse_server import running_clickhouse
from tests.regression.made_runs import made_run
from tests.service.in_process import invoke, local_service
from tests.service.traffic import turn
from tests.support import ROOT

FORMULA = "=cmd|'退款'\x1b[2J"
TOOLS = [{"name": "find", "error": "No."}, {"name": "plot"}]
ENDLESS = (
    "SELECT sum(cityHash64(a.time, b.time, c.time, d.time, e.time)) FROM turns a, turns b, turns c, turns d, turns e"
)


@pytest.fixture(scope="module", params=["embedded", pytest.param("server", marks=pytest.mark.slow)])
def settings(request, tmp_path_factory):
    if request.param == "embedded":
        yield {}
    else:
        with running_clickhouse(tmp_path_factory.mktemp("server")) as server:
            yield {"clickhouse_url": server.url()}


@pytest.fixture(scope="module")
def service(settings, tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("sql"), tokens=SETTING, **settings) as running:
        running.client.headers.update(bearer("admin"))
        odd = [turn(0, "odd", scenario=FORMULA, tools=TOOLS), turn(1, "odd", attributes={"environment": "it's-test"})]
        send(running, [*map(turn, range(200)), *odd])
        running.client.post("/v1/runs", json=made_run("r", {"east": "P"}).model_dump(mode="json")).raise_for_status()
        yield running


def send(service, events):
    assert service.client.post("/v1/events", json=events).json()["rejected"] == []


def rows(service, text, **more):
    reply = service.client.post("/v1/sql", json={"query": text} | more)
    assert reply.status_code == 200, reply.text
    return [list(row.values()) for row in reply.json()["rows"]]


def refusal(service, text, **more):
    reply = service.client.post(
        "/v1/sql", content=json.dumps({"query": text} | more), headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == 422, reply.text
    return reply.json()["detail"]


def command(service, *arguments, **more):
    return invoke("sql", *arguments, "--url", service.url, token=secret("admin"), **more)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "SELECT version, count() FROM sessions WHERE agent = 'bi' GROUP BY ALL ORDER BY ALL",
            [["a", 100], ["b", 100]],
        ),
        ("select COUNT(*) from sessions final where agent = 'bi'; -- all", [[200]]),
        ("SELECT min(time), sum(cost_usd) FROM turns WHERE agent = 'bi'", [["2023-11-14T22:13:20.000000Z", 794 / 64]]),
        ("SELECT tool_failed, tool_latencies_ms FROM turns WHERE agent = 'odd'", [[[True, False], [None, None]]]),
        ("SELECT case_id, is_correct FROM eval_result AS a JOIN eval_result AS b USING (case_id)", [["east", 1]]),
        (
            "WITH odd AS (FROM turns SELECT * EXCEPT time WHERE agent IN ('odd')) SELECT count() AS `会话` FROM odd",
            [[1]],
        ),
        ("WITH sessions AS (SELECT agent FROM sessions WHERE agent = 'odd') SELECT * FROM sessions", [["odd"]]),
        ("(SELECT 1 AS n) UNION ALL (SELECT 1)", [[1], [1]]),
        ("SELECT rank() OVER (ORDER BY time DESC) FROM turns WHERE agent = 'bi' ORDER BY time LIMIT 1", [[200]]),
        ("SELECT arrayMap(x -> x + 1, [1]), sumIf(1, true), 0 / 0, 'a%' LIKE '%'", [[[2], 1, None, 1]]),
        ("SELECT agent, count() FROM turns WHERE agent = 'odd' GROUP BY agent WITH TOTALS", [["odd", 1], ["", 1]]),
    ],
)
def test_a_query_gives_its_rows(service, text, expected):
    assert rows(service, text) == expected


def test_the_views_have_the_columns_of_the_manual(service):
    manual = (ROOT / "docs/guides/sql.md").read_text()
    tables = {name: manual.split(f"### {name}\n")[1].split("\n#")[0] for name in ("sessions", "turns")}
    tables["eval_result"] = (ROOT / "docs/guides/runs.md").read_text().split("## SQL")[1]
    for view in VIEWS:
        listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", tables[view], re.MULTILINE)))
        reply = service.client.post("/v1/sql", json={"query": f"SELECT * FROM {view}"}).json()
        assert sorted(column["name"] for column in reply["columns"]) == sorted(listed)


def test_replaced_erased_and_half_erased_rows_are_hidden(service):
    send(service, [turn(number, "gone") for number in range(3)])
    send(service, [turn(0, "gone", time=1_700_200_000, revision=2)])
    service.client.delete("/v1/sessions/s1", params={"agent": "gone"}).raise_for_status()
    with service.runtime.store.connection() as connection:
        connection.execute("INSERT INTO marks SELECT 1, 'erasure', {key:UInt64}", key=key_of("session", "gone", "s2"))
    for view in ("sessions", "turns"):
        assert rows(service, f"SELECT session_id, day FROM {view} WHERE agent = 'gone'") == [["s0", "2023-11-17"]]


def test_test_environments_are_left_out_unless_asked_for(service):
    for view in ("sessions", "turns"):
        text = f"SELECT count() FROM {view} WHERE agent = 'odd'"
        assert (rows(service, text), rows(service, text, all_environments=True)) == ([[1]], [[2]])


@pytest.mark.parametrize("token", ["read", "release", "admin-ours"])
def test_only_an_admin_of_all_agents_may_query(service, token):
    assert service.client.post("/v1/sql", json={"query": "SELECT 1"}, headers=bearer(token)).status_code == 403


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT * FROM file('FILE', 'LineAsString')", "table function file"),
        ("SELECT * FROM url('ADDRESS', 'LineAsString')", "table function url"),
        ("SELECT * FROM turns, merge('events')", "table function merge"),
        ("SELECT * FROM 'FILE'", "only the views"),
        ("SELECT * FROM default.`FILE`", "only the views"),
        ("SELECT * FROM events", "table events"),
        ("SELECT * FROM `\\x65vents` AS sessions", "table events"),
        ("SELECT * FROM canaryloop.sessions", "without a database"),
        ("SELECT * FROM system.tables", "only the views"),
        ("SELECT (SELECT count() FROM events)", "table events"),
        ("SELECT * FROM (WITH events AS (SELECT 1) SELECT 1) AS a, events", "table events"),
        ("SELECT 1 IN tombstones", "IN takes"),
        ("WITH tombstones AS t SELECT notIn(1, (t))", "IN takes"),
        ("SELECT 1 IN tuple(tombstones)", "Unknown"),
        ("SELECT 1 GLOBAL IN tombstones", "function globalIn"),
        ("SELECT 'a' IN url('ADDRESS', 'LineAsString')", "function url"),
        ("SELECT file('FILE')", "function file"),
        ("SELECT arrayMap(file, ['FILE'])", "written out"),
        ("SELECT * APPLY file FROM (SELECT 'FILE')", "APPLY"),
        ("SELECT * REPLACE (file('FILE') AS a) FROM (SELECT 1 AS a)", "cannot use"),
        ("SELECT count() OVER w WINDOW w AS (ORDER BY file('FILE'))", "WINDOW"),
        ("SELECT count() OVER (ORDER BY 1 ROWS length(file('FILE')) PRECEDING)", "function file"),
        ("SELECT 1 AS a, '' AS b ORDER BY a WITH FILL TO 3 INTERPOLATE (b AS file('FILE'))", "cannot use"),
        ("SELECT 1 AS a ORDER BY a WITH FILL TO length(file('FILE'))", "function file"),
        ("SELECT quantile(length(file('FILE')))(1) LIMIT 1", "function file"),
        ("SELECT 1 AS `a)\\n Literal 1 (alias b`", "line break"),
        ("SELECT getSetting('max_threads')", "function getSetting"),
        ("SELECT @@max_threads", "function globalVariable"),
        ("SELECT dictGet('d', 'a', 1), joinGet('events', 'a', 1)", "function dictGet"),
        ("SELECT hasColumnInTable('canaryloop', 'events', 'text')", "function hasColumnInTable"),
        ("SELECT sleep(1)", "function sleep"),
        ("SELECT 1 SETTINGS max_execution_time = 0", "SETTINGS"),
        ("SELECT * FROM (SELECT 1 SETTINGS max_threads = 1)", "SETTINGS"),
        ("SELECT 1 INTO OUTFILE 'FILE' TRUNCATE", "one SELECT"),
        ("SELECT 1 FORMAT Template", "one SELECT"),
        ("SELECT 1) INTO OUTFILE 'FILE' TRUNCATE --", "Syntax error"),
        ("SELECT 1; DROP TABLE events", "Multi-statements"),
        ("SELECT 1 PARALLEL WITH DROP TABLE events", "one SELECT"),
        ("DROP TABLE events", "one SELECT"),
        ("INSERT INTO FUNCTION file('FILE', 'CSV') SELECT 1", "one SELECT"),
        ("SET readonly = 0", "SETTINGS"),
        ("SHOW TABLES", "one SELECT"),
        ("DESCRIBE events", "only the views|one SELECT"),
        ("EXPLAIN SELECT * FROM events", "only the views|one SELECT"),
    ],
)
def test_a_query_reaches_no_file_address_or_other_table(service, tmp_path, text, cause):
    file = tmp_path / "private.csv"
    file.write_text("unread")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        text = text.replace("'FILE'", f"'{file}'").replace("`FILE`", f"`{file}`")
        detail = refusal(service, text.replace("ADDRESS", f"http://127.0.0.1:{listener.getsockname()[1]}/"))
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert re.search(cause, detail) and "unread" not in detail, detail
    assert file.read_text() == "unread"


def test_a_time_zone_is_no_path_of_a_file(service, tmp_path):
    zone = tmp_path / "zone"
    zone.write_bytes(files("tzdata").joinpath("zoneinfo/Asia/Shanghai").read_bytes())
    for name in (zone, f"../../../../..{zone}", f"file:{zone}"):
        assert "zone" in refusal(service, f"SELECT toHour(now(), '{name}')").lower()


def test_a_parameter_is_only_ever_a_value(service):
    hostile = {"a": "'; DROP TABLE events; --", "t": "events"}
    assert rows(service, "SELECT {a:String}", parameters=hostile) == [[hostile["a"]]]
    assert rows(service, "SELECT '%(a)s', '{a:String}'", parameters=hostile) == [["%(a)s", "{a:String}"]]
    assert "table events" in refusal(service, "SELECT * FROM {t:Identifier}", parameters=hostile)
    assert "IN takes" in refusal(service, "SELECT 1 IN {t:Identifier}", parameters=hostile)
    assert rows(service, "SELECT 7 IN {v:Array(UInt8)}, {n:UInt8} + 1", parameters={"v": "[7]", "n": "1"}) == [[1, 2]]


def test_the_allowed_functions_exist_and_take_no_other_name(service):
    with service.runtime.store.connection() as connection:
        known = connection.records("SELECT * FROM system.functions")
        of_tables = [name for (name,) in connection.rows("SELECT name FROM system.table_functions")]
    assert list(filter(functions.is_allowed, of_tables)) == []
    higher = {each["name"].lower() for each in known if each.get("higher_order") and functions.is_allowed(each["name"])}
    assert higher <= functions.HIGHER_ORDER
    listed = functions._ORDINARY | functions._AGGREGATES | functions.HIGHER_ORDER
    assert listed - {each["name"].lower() for each in known} <= {"lambda", "exists", "grouping"}


@pytest.mark.parametrize(
    ("limit", "text", "said"),
    [
        ({"seconds": 0.3}, ENDLESS, "more than 0.3 seconds"),
        ({"seconds": 0.3}, f"SELECT ({ENDLESS})", "more than 0.3 seconds"),
        (
            {"memory_bytes": 2**25},
            "SELECT groupArray(a.time) FROM turns a, turns b, turns c, turns d",
            "32 MiB of memory",
        ),
        ({"rows": 100}, "SELECT * FROM turns LIMIT 101", "more than 100 rows"),
        ({"result_bytes": 2**10}, "SELECT groupArray(time) FROM turns", "or 1 KiB"),
    ],
)
def test_a_query_past_a_limit_fails_and_leaves_the_service_as_it_was(service, monkeypatch, limit, text, said):
    monkeypatch.setattr(query, "LIMITS", replace(query.LIMITS, **limit))
    assert said in refusal(service, text)
    with service.runtime.store.connection() as connection:
        assert connection.value("SELECT getSetting('readonly')") == 0
        assert connection.value("SELECT count(settled) FROM sessions") > 0


def test_no_constant_may_hold_many_rows_since_searching_it_cannot_be_stopped(service):
    held = "WITH many AS (SELECT groupArray(time) FROM turns), (SELECT * FROM many) AS a"
    assert "as a value" in refusal(service, f"{held} SELECT arrayCount(x -> has(a, x), a)")
    assert rows(service, "SELECT (SELECT max(position) FROM turns)") == [[1]]
    assert rows(service, "SELECT groupArray(n) FROM (SELECT 1 AS n) WHERE n IN (SELECT 1)") == [[[1]]]


def test_the_caller_does_not_wait_for_a_query_that_will_not_stop(service, monkeypatch):
    stopped = threading.Event()
    monkeypatch.setattr(query, "LIMITS", replace(query.LIMITS, seconds=0.1))
    monkeypatch.setattr(query, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(query, "_run", lambda *_: stopped.wait(60))
    assert "more than 0.1 seconds" in refusal(service, "SELECT 1")
    assert query._RUNNING.locked()
    stopped.set()


def test_the_limit_on_rows_is_only_for_the_result(service, monkeypatch):
    monkeypatch.setattr(query, "LIMITS", replace(query.LIMITS, rows=100))
    text = (
        "SELECT count() FROM (SELECT * FROM turns) WHERE agent = 'bi' AND session_id IN (SELECT session_id FROM turns)"
    )
    assert rows(service, text) == [[200]]


def test_events_are_taken_while_a_query_runs_and_a_second_query_is_refused(service, monkeypatch):
    monkeypatch.setattr(query, "LIMITS", replace(query.LIMITS, seconds=4))
    monkeypatch.setattr(query, "_WAIT_SECONDS", 0)
    with query._RUNNING:
        pass  # An earlier test's query gives up its turn just after its reply.
    with ThreadPoolExecutor() as pool:
        running = pool.submit(refusal, service, ENDLESS)
        while not query._RUNNING.locked():
            assert not running.done()
        assert service.client.post("/v1/sql", json={"query": "SELECT 1"}).status_code == 503
        assert service.client.post("/v1/events", json=[turn(0, "meanwhile")]).json()["accepted"] == 1
        assert not running.done()
        assert "seconds" in running.result()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SELECT agnt FROM turns", "Maybe you meant: ['agent']"),
        ("SELECT * FROM turn", "only the views"),
        ("SELEC 1", "Syntax error"),
        ("-- nothing", "Empty query"),
        ("SELECT {a:String}", "`a` is not set"),
        ("SELECT 1 FROM turns WHERE intDiv(1, position - 1) = 1", "Division by zero"),
        ("SELECT '\ud800'", "query"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "query"),
        ("SELECT 1" + " " * 20_000, "20000 characters"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_query_gets_a_short_reason_and_is_not_taken_for_damage(service, text, said):
    detail = refusal(service, text)
    assert said in detail and len(detail) < 700 and "http://" not in detail, detail
    assert not service.runtime.store.met_damage.is_set()


def test_the_command_prints_a_table_json_or_csv_and_text_stays_text(service):
    text = "SELECT scenario, day, -1 AS n, outcome, called_tools FROM sessions WHERE agent = {agent:String}"
    table, as_json, as_csv = (
        command(service, "-", "--param", "agent=odd", *flag, stdin=text).stdout for flag in ([], ["--json"], ["--csv"])
    )
    assert "\x1b" not in table + as_json + as_csv
    assert "NULL" in table and '["find", "plot"]' in table
    assert json.loads(as_json)["rows"][0]["scenario"] == FORMULA
    assert list(csv.reader(io.StringIO(as_csv))) == [
        ["\ufeffscenario", "day", "n", "outcome", "called_tools"],
        ["'=cmd|'退款'\\x1b[2J", "2023-11-14", "-1", "", '["find", "plot"]'],
    ]


def test_a_long_result_is_separated_by_tabs(service):
    shown = command(service, "SELECT a.agent AS x, 'a\\tb' AS y FROM turns a, turns b WHERE x = 'bi' LIMIT 2001").stdout
    assert shown.splitlines() == ["x\ty", *["bi\ta\\tb"] * 2001]


def test_the_command_says_what_is_wrong(service):
    assert command(service, "SELECT 1 WHERE false").stdout == "No rows.\n"
    for arguments, said in [
        (["SELECT * FROM events"], "only the views"),
        (["SELECT 1", "--csv", "--json"], "not both"),
    ]:
        done = command(service, *arguments)
        assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "SELECT toTimeZone(now(), 'ZONE')",
        "SELECT now(concat('', 'ZONE'))",
        "WITH 'ZONE' AS zone SELECT dateDiff('day', now(), now(), zone)",
        "SELECT toString(*) FROM (SELECT now(), 'ZONE')",
        "SELECT toHour(now(), {zone:String})",
        "SELECT 0::DateTime('ZONE')",
        "SELECT CAST(0, concat('DateTime(''', 'ZONE', ''')'))",
        "SELECT CAST(0, 'DateTime(x''HEX'')')",
        "SELECT {time:DateTime('ZONE')}",
        "SELECT { time : DateTime(x'HEX') }",
    ],
)
def test_a_time_zone_is_never_read_from_a_file(service, tmp_path, text):
    (tmp_path / "zone").write_bytes(files("tzdata").joinpath("zoneinfo/Asia/Tokyo").read_bytes())
    zone = f"file:{tmp_path / 'zone'}"
    text = text.replace("ZONE", zone).replace("HEX", zone.encode().hex())
    assert "plain name" in refusal(service, text, parameters={"zone": zone, "time": "2026-01-01 00:00:00"})


def test_a_time_zone_may_be_a_plain_name(service):
    text = """
        WITH {time:DateTime('UTC')} AS t
        SELECT
            toHour(t, 'Asia/Shanghai'), toHour(t, {zone:String}), toHour(t::Nullable(DateTime64(3, 'Etc/GMT+2'))),
            toHour(toStartOfInterval(t, INTERVAL 2 HOUR, toDateTime('2025-01-01 01:00:00', 'UTC'))), toWeek(t, 1)
    """
    assert rows(service, text, parameters={"zone": "Asia/Tokyo", "time": "2026-01-01 00:00:00"}) == [[8, 9, 22, 23, 1]]
