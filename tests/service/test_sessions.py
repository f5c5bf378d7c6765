"""Sessions by route and command, and the turns that are sent from them to the review."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from canaryloop.analysis.sessions.settling.withdrawal import Withdrawn, withdraw_turns
from tests.service.in_process import invoke, local_service
from tests.service.traffic import lines

NOW = datetime.now(UTC)
TOOLS = [{"name": "find_order", "args": {"id": 7}, "error": "timeout", "latency_ms": 1250}]


def turn(session_id, turn_id="1", minutes=1, **fields):
    named = {"type": "turn", "agent": "shop", "version": "v1", "session_id": session_id, "turn_id": turn_id}
    said = {"user_id": f"user-{session_id}", "question": f"我的订单 {session_id} 在哪？", "answer": "It has shipped."}
    return named | said | {"time": (NOW - timedelta(minutes=minutes)).timestamp()} | fields


def reaction(type_name, session_id, **fields):
    return {"type": type_name, "agent": "shop", "session_id": session_id, "time": NOW.timestamp()} | fields


def send(service, *events):
    assert service.client.post("/v1/events", content=lines(events)).json()["rejected"] == []


def get(service, path, **query):
    return service.client.get(path, params=query).raise_for_status().json()


def post(service, path, session_id, **body):
    turn = {"agent": "shop", "session_id": session_id, "turn_id": "1", "reviewer": "ann"}
    return service.client.post(path, json=turn | body)


@pytest.fixture
def service(tmp_path):
    with local_service(tmp_path, review_sample=0) as running:
        yield running


def test_what_was_just_sent_is_listed_and_read_with_all_that_is_attached(service):
    assert get(service, "/v1/sessions", agent="shop")["sessions"] == []
    send(service, turn("a/b", tools=TOOLS), turn("other"), reaction("outcome", "a/b", completed=False))
    (row,) = get(service, "/v1/sessions", agent="shop", user_id="user-a/b")["sessions"]
    assert (row["session_id"], row["failing_tools"], row["outcome"]) == ("a/b", ["find_order"], "failed")
    send(service, reaction("feedback", "a/b", kind="thumbs_down"), reaction("score", "a/b", name="tone", value=0.5))
    (read,) = get(service, "/v1/sessions/a/b")["turns"]
    assert (read["tools"][0]["args"], read["tools"][0]["latency_ms"]) == ('{"id":7}', 1250)
    assert {each["kind"] for each in read["reactions"]} == {"thumbs_down", "score"}


def test_a_wrong_request_is_refused_with_its_reason(service):
    send(service, turn("a"), turn("a", agent="bank"))
    service.tick(only="settle")
    refused = {
        "/v1/sessions?agent=shop&user=u": (422, "'user': there is none of that name"),
        "/v1/sessions?agent=shop&user_id=": (422, "'user_id' is empty"),
        "/v1/sessions?agent=shop&limit=1001": (422, "1000"),
        "/v1/sessions?agent=shop&signal=sad": (422, "no signal 'sad'"),
        "/v1/sessions?agent=shop&format=csv&limit=5": (422, "whole list"),
        "/v1/sessions?agent=shop&around=9999-12-31T23:59:00Z": (422, "'around'"),
        "/v1/sessions?agent=shpo": (404, "'bank', 'shop'"),
        "/v1/sessions": (422, "several agents"),
        "/v1/sessions/a": (422, "Several agents"),
        "/v1/sessions/b?agent=shop": (404, "not stored here"),
        "/sessions?agent=shop&user=u": (422, "There is no filter"),
    }
    for path, (status, words) in refused.items():
        reply = service.client.get(path)
        assert (reply.status_code, words in reply.text) == (status, True), (path, reply.text)
    assert len(get(service, "/v1/sessions", agent="shop", until="9999-01-01")["sessions"]) == 1
    assert post(service, "/v1/review/turns", "a", turn_id="9").status_code == 404


def test_a_sent_turn_stays_in_the_queue_counts_for_nothing_and_goes_with_erasure(service):
    def queued():
        service.tick()
        return [(item["question"], item["reasons"]) for item in get(service, "/v1/review/items")["items"]]

    def figures():
        report = get(service, "/v1/compare", control="v1", canary="v2")
        return report["arms"], report["metrics"], get(service, "/v1/review/digest")["volume"]

    send(service, turn("old", minutes=40), turn("canary", minutes=40, version="v2"), turn("young"))
    assert queued() == []
    before = figures()
    item = post(service, "/v1/review/turns", "old").json()
    assert post(service, "/v1/review/turns", "old", reviewer="bob").json()["id"] == item["id"]
    assert post(service, "/v1/review/turns", "canary").json()["new_in_canary"] is False
    assert post(service, "/v1/review/turns", "young").json()["status"] == "open"
    assert (len(queued()), figures()) == (3, before)

    with service.runtime.store.connection() as connection:
        withdraw_turns(connection, [Withdrawn("shop", "canary", "1", NOW - timedelta(minutes=40), [])])
    assert len(queued()) == 2
    send(service, turn("old", minutes=40, question="Revised?", revision=2))
    send(service, reaction("feedback", "old", kind="thumbs_up"))
    service.client.post("/v1/rebuild").raise_for_status()
    service.tick(3600)
    assert sorted(queued()) == [("Revised?", ["by_hand"]), ("我的订单 young 在哪？", ["by_hand"])]

    service.client.delete("/v1/users/user-old?agent=shop").raise_for_status()
    assert [question for question, _ in queued()] == ["我的订单 young 在哪？"]
    with service.runtime.store.connection() as connection:
        assert {row[0] for row in connection.rows("SELECT session_id FROM sent_turns")} == {"canary", "young"}
    assert "was erased" in post(service, "/v1/review/turns", "old").text


def test_a_case_expects_nothing_of_a_wrong_answer_unless_it_is_chosen(service):
    send(service, *(turn(name, tools=TOOLS) for name in ("wrong", "good", "chosen")))
    wrong = post(service, "/v1/review/turns/case", "wrong", cause="tool").json()
    assert (wrong["case"]["expected"], wrong["case"]["expected_tools"], wrong["case"]["cause"]) == (None, [], "tool")
    assert post(service, "/v1/review/turns/case", "wrong", cause="tool").json()["changed"] is False
    good = post(service, "/v1/review/turns/case", "good", answer_was="good").json()["case"]
    assert (good["expected"]["answer"], good["provenance"]["session_id"]) == ("It has shipped.", "good")
    chosen = post(service, "/v1/review/turns/case", "chosen", expected={"type": "refusal"}).json()["case"]
    assert chosen["expected"]["type"] == "refusal"
    assert get(service, "/v1/review/digest")["signals"] == []


def test_the_commands_list_show_export_and_send(service, tmp_path):
    def run(*arguments, code=0):
        done = invoke("sessions", *arguments, "--url", service.url, cwd=tmp_path)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    send(service, turn("..", tools=TOOLS, answer="\x1b[2Jgone"), turn("b", minutes=120))
    assert "find_order failed" in run()
    assert "--cursor" in run("list", "--limit", "1")
    local = f"{NOW + timedelta(hours=6):%Y-%m-%d %H:%M}"
    listed = json.loads(run("--around", local, "--time-zone", "Asia/Shanghai", "--inferred", "--json"))
    assert [row["session_id"] for row in listed["sessions"]] == ["b"]
    shown = run("show", "..")
    assert ("find_order (1,250 ms)" in shown, "\x1b" in shown) == (True, False)
    run("export", "out.jsonl", "-q", "订单 B")
    assert json.loads((tmp_path / "out.jsonl").read_text())["session_id"] == "b"
    assert "overwrites nothing" in run("export", "out.jsonl", code=2)
    assert "no agent 'x'" in run("export", "none.csv", "--agent", "x", code=2)
    assert list(tmp_path.glob("none*")) == []
    assert "which is open" in run("review", "b", "1", "--reviewer", "ann")
    assert "Its case is shop-" in run("case", "b", "1", "--reviewer", "ann", "--include", "refund")


@pytest.mark.parametrize("field", ["agent", "session_id", "turn_id"])
def test_an_id_that_is_no_unicode_is_refused(service, field):
    send(service, turn("a"))
    body = json.dumps({"session_id": "a", "turn_id": "1", "reviewer": "ann", field: "\ud800"})
    for path in ("/v1/review/turns", "/v1/review/turns/case"):
        assert service.client.post(path, content=body, headers={"Content-Type": "application/json"}).status_code == 422


def test_a_rebuild_just_after_a_withdrawal_leaves_no_item_of_the_turn(service):
    thumbs_down = reaction("feedback", "flagged", kind="thumbs_down")
    send(service, turn("sent", minutes=40), turn("flagged", minutes=40), thumbs_down, turn("stays"))
    post(service, "/v1/review/turns", "sent").raise_for_status()
    service.tick()
    assert len(get(service, "/v1/review/items")["items"]) == 2
    with service.runtime.store.connection() as connection:
        time = NOW - timedelta(minutes=40)
        withdraw_turns(connection, [Withdrawn("shop", name, "1", time, []) for name in ("sent", "flagged")])
    service.client.post("/v1/rebuild").raise_for_status()
    service.tick(60)
    assert [item["session_id"] for item in get(service, "/v1/review/items")["items"]] == []
