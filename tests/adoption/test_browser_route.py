"""The browser's route on a running service, and what it makes of a body."""

import json
import time
from datetime import datetime

import pytest

from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.events.browser import TokenError, read_submission
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings, load_settings
from canaryloop_client import Client
from tests.adoption.browser_tokens import ORIGIN, SECRET, UP, token
from tests.service.in_process import local_service


def read(signed, *events):
    now = utc_now()
    body = json.dumps({"token": signed, "events": events}).encode()
    batch = read_submission(body, SECRET, now, lambda lines: read_body(lines, now), SessionIds(Settings()))
    return [json.loads(row) for row in batch.rows.splitlines()], batch.rejected


def test_the_clients_token_says_whose_event_it_is():
    signed = Client("商店", browser_secret=SECRET + "\n").browser_token(7, "用户")
    (row,), _ = read(signed, {"kind": "correction", "turn_id": 1, "text": "\ud83d" + "长" * 9000})
    assert (row["agent"], row["session_id"], row["user_id"], row["turn_id"]) == ("商店", "7", "用户", "1")
    assert (len(row["text"]), row["text"][-5:]) == (8000, "[cut]")


@pytest.mark.parametrize(
    "changes",
    [
        {"secret": SECRET[::-1]},
        {"secret": None, "algorithm": "none"},
        {"algorithm": "HS512"},
        {"exp": 1},
        {"exp": None},
        {"exp": time.time() * 1000},
        {"exp": float("nan")},
        {"aud": None},
        {"aud": "another-service"},
        {"agent": None},
        {"session_id": None},
        {"session_id": " \x1c"},
        {"signals": ["outcome"]},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_wrong_token_is_refused(changes):
    with pytest.raises(TokenError):
        read(token(**changes), UP)


@pytest.mark.parametrize("field", ["agent", "session_id", "sessionId", "user_id", "revision", "type"])
def test_an_event_that_sets_what_is_not_its_own_is_refused_alone(field):
    rows, rejected = read(token(), UP, UP | {field: 1}, 5, {}, UP | {"time": float("inf")}, UP)
    assert len(rows) == 2
    assert [(each.position, each.field) for each in rejected] == [(1, field), (2, None), (3, "kind"), (4, "time")]


def test_a_signal_that_counts_against_a_guard_has_to_be_granted():
    events = [{"kind": kind} for kind in ("copy", "handoff", "reask", "manual_query", "outcome")]
    assert [row["kind"] for row in read(token(), *events)[0]] == ["copy"]
    assert [row["kind"] for row in read(token(signals=["handoff"]), *events)[0]] == ["handoff"]


def test_no_claimed_time_outranks_a_later_vote():
    claims = [{"time": -1e300}, {"age_ms": 5000}, {"time": 1e300}, {"age_ms": -1e9}, {}]
    rows = read(token(), *[UP | claim for claim in claims])[0] + read(token(), UP)[0]
    times = [datetime.fromisoformat(row["time"]) for row in rows]
    assert (len(times), times) == (6, sorted(set(times)))
    assert times[-1] < utc_now()


def test_origins_are_spelt_as_a_browser_sends_them():
    given = ["HTTPS://Shop.Example.com:443/", " http://localhost:3000", "https://商店.example"]
    wanted = (ORIGIN, "http://localhost:3000", "https://xn--czrs0t.example")
    assert load_settings(browser_origins=given).browser_origins == wanted


@pytest.mark.parametrize("origin", ["*", "null", "shop.example.com", f"{ORIGIN}/chat", "http://a:b"])
def test_a_wrong_origin_in_the_settings_is_refused(origin):
    with pytest.raises(InputError, match="browser_origins"):
        load_settings(browser_origins=[origin])


def test_a_short_secret_is_refused():
    with pytest.raises(InputError, match="browser_secret"):
        load_settings(browser_secret="short")


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    settings = {"browser_secret": SECRET, "browser_origins": json.dumps([ORIGIN])}
    with local_service(tmp_path_factory.mktemp("service"), **settings) as service:
        yield service.client


def post(http, signed, *events, origin=ORIGIN):
    body = json.dumps({"token": signed, "events": events})
    return http.post("/v1/browser/events", content=body, headers={"Origin": origin} if origin else {})


def test_an_allowed_origin_can_read_every_reply_of_this_route_and_of_no_other(http):
    replies = [
        post(http, token(), UP),
        post(http, token()),
        post(http, "令牌", UP),
        post(http, token(), UP | {"text": "x" * 70_000}),
        post(http, token(), {"kind": "handoff"}),
        post(http, token(), *[UP] * 51),
        http.post("/v1/browser/events", content=b"\xff[", headers={"Origin": ORIGIN}),
        http.options("/v1/browser/events", headers={"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 401, 413, 422, 422, 422, 200]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {ORIGIN}
    assert "Access-Control-Allow-Origin" not in http.get("/v1/rollouts", headers={"Origin": ORIGIN}).headers


@pytest.mark.parametrize("origin", [None, "null", "http://shop.example.com", f"{ORIGIN}.example.net"])
def test_another_origin_is_refused(http, origin):
    reply = post(http, token(), UP, origin=origin)
    assert (reply.status_code, "Access-Control-Allow-Origin" in reply.headers) == (403, False)


def test_a_turn_id_does_not_reach_another_session(http):
    turn = {"type": "turn", "agent": "apart", "time": time.time() - 7200}
    http.post("/v1/events", json=[turn | {"version": name, "session_id": name, "turn_id": name} for name in "ab"])
    votes = [{"kind": "thumbs_down", "turn_id": name} for name in "ab"]
    assert post(http, token(agent="apart", session_id="a"), *votes).json()["accepted"] == 2
    down = http.get("/v1/compare?agent=apart&control=a&canary=b").json()["metrics"]["thumbs_down"]
    assert (down["control"], down["canary"]) == (1, 0)


def test_it_is_off_until_a_secret_is_set(tmp_path):
    with local_service(tmp_path, browser_origins=json.dumps([ORIGIN])) as service:
        reply = post(service.client, token(), UP)
    assert (reply.status_code, "Access-Control-Allow-Origin" in reply.headers) == (404, False)
    assert "browser_secret" in reply.json()["detail"]
