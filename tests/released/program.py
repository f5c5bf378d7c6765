"""A user's program, written against version 0.1. Every later release must run it unchanged.

It needs an empty service at CANARYLOOP_URL, `canaryloop` on the path, and a file of simulated events as its argument.
"""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

from canaryloop.errors import CanaryloopError
from canaryloop.regression.api import run
from canaryloop_client import Client, assign

URL = os.environ["CANARYLOOP_URL"]
NOON = datetime(2026, 9, 14, 12, tzinfo=UTC)


def call(path, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(URL + path, data, {"Content-Type": "application/json"}, method=method)
    with build_opener(ProxyHandler({})).open(request) as reply:
        text = reply.read().decode()
        return json.loads(text) if reply.headers.get_content_type() == "application/json" else text


def command(*arguments, exits=0):
    done = subprocess.run(["canaryloop", *arguments], capture_output=True, text=True)
    assert done.returncode == exits, done
    return done.stdout


def eventually(read):
    deadline = time.monotonic() + 90
    while not (found := read()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def send_conversations():
    loop = Client("shop", version="v1")
    for session in ("kept", "erased"):
        with loop.turn(session, f"订单 {session} 到哪了？电话13812345678", user_id=session, time=NOON) as turn:
            turn.tool("find_order", {"id": 42}, result={"status": "lost"})
            turn.set(answer="不知道。", cost_usd=0.01)
        loop.feedback("thumbs_down", session, turn.turn_id, time=NOON)
        loop.signal("handoff", session, turn.turn_id, time=NOON)
        loop.score("tone", 0.5, session, turn.turn_id, time=NOON)
        loop.outcome(False, session, time=NOON)
    assert loop.flush(30)
    assert (loop.counts().sent, loop.counts().refused) == (10, 0)
    assert [assign(user, 0.5, "release") for user in ("a", "b", "用户")] == ["control", "canary", "canary"]

    def pairs(attributes):
        return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]

    start = int(NOON.timestamp()) * 10**9
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "invoke_agent"}
    span |= {"startTimeUnixNano": start, "endTimeUnixNano": start + 10**9}
    known = {"gen_ai.operation.name": "invoke_agent", "session.id": "traced", "canaryloop.question": "Where is it?"}
    resource = {"attributes": pairs({"service.name": "shop", "service.version": "v2"})}
    spans = [{"spans": [span | {"attributes": pairs(known)}]}]
    assert call("/v1/traces", {"resourceSpans": [{"resource": resource, "scopeSpans": spans}]}) == {}
    assert call("/v1/sessions/erased?agent=shop", method="DELETE")["sessions"] == 1
    arms = call("/v1/compare?agent=shop&control=v1&canary=v2")["arms"]
    assert (arms["control"]["turns"], arms["canary"]["turns"]) == (1, 1)


def judge_a_canary(events):
    versions = ("--control", "v2.2", "--canary", "v2.3")
    from_file = json.loads(command("compare", events, *versions, "--json"))
    assert json.loads(command("import", events, "--json"))["rejected"] == 0
    assert call("/v1/compare?agent=bi&control=v2.2&canary=v2.3")["metrics"] == from_file["metrics"]
    assert (from_file["verdict"], from_file["metrics"]["completion"]["status"]) == ("rollback", "worse")

    command("rollout", "start", "first", "--agent", "bi", *versions, "--started-at", "2026-09-01")
    eventually(lambda: call("/v1/rollouts/first/gate?canary=v2.3")["verdict"] == "rollback")
    command("gate", "first", exits=1)
    standing = [
        (sample.labels["rollout"], sample.labels["verdict"])
        for family in text_string_to_metric_families(call("/metrics"))
        for sample in family.samples
        if sample.name == "canaryloop_rollout_verdict" and sample.value
    ]
    assert standing == [("first", "rollback")]
    call("/v1/rollouts/first/close", {})
    call("/v1/rollouts", {"name": "open", "agent": "shop", "control": "v1", "canary": "v2", "started_at": "2026-09-01"})


def make_and_run_a_case():
    (item,) = eventually(lambda: call("/v1/review/items?agent=shop&reason=thumbs_down")["items"])
    assert "13812345678" not in item["question"]
    command("review", "confirm", item["id"], "--reviewer", "quality", "--cause", "tool", "--exact", "在路上。")
    command("cases", "pull", "cases.jsonl", "--agent", "shop")
    calls = [{"name": "find_order", "args": {"id": 42}}]
    old = run("cases.jsonl", lambda request: {"answer": "在路上。", "tools": calls}, "old.jsonl", version="v1")
    new = run(
        "cases.jsonl", lambda request: {"answer": "不知道。", "tools": calls}, "new.jsonl", version="v2", repeat=2
    )
    assert (old.passed, new.complete, [case.result for case in new.cases]) == (True, True, ["failed"]), (old, new)
    assert "Right to wrong" in command("regress", "diff", "old.jsonl", "new.jsonl", exits=1)
    command("regress", "send", "new.jsonl")
    try:
        run("missing.jsonl", print, "none.jsonl")
    except CanaryloopError as error:
        assert "missing.jsonl" in str(error)
    else:
        raise AssertionError("A missing file was not refused")


if __name__ == "__main__":
    send_conversations()
    judge_a_canary(sys.argv[1])
    make_and_run_a_case()
    command("backup", "backup.zip", "--url", URL)
