"""The client against a running service."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from canaryloop_client import Client, Counts, current_turn
from tests.adoption.conversations import MODEL, TURNS, assert_same_report
from tests.service.running import environment, running_service
from tests.support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service"), maturity_minutes=0, buffer_bytes=200_000) as running:
        yield running


def report_of(service, agent, control="v1", canary="v2"):
    query = {"agent": agent, "control": control, "canary": canary}
    return service.client.get("/v1/compare", params=query).raise_for_status().json()


def replay(loop, event):
    """The call that an application would have made."""
    fields = {name: value for name, value in event.items() if name not in ("type", "agent")}
    if event["type"] != "turn":
        getattr(loop, event["type"])(**fields)
        return
    with loop.turn(fields.pop("session_id"), fields.pop("question", None)) as turn:
        for call in fields.pop("tools", ()):
            turn.tool(**call) if isinstance(call, dict) else turn.tool(call)
        turn.set(**fields)


def test_the_manuals_recipes_store_their_turns(service):
    recipes = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/client.md").read_text(encoding="utf-8"), re.DOTALL
    )
    runs = [
        subprocess.run([sys.executable, "-c", code], env=environment(url=service.url), capture_output=True, text=True)
        for code in recipes
    ]
    assert [(run.stdout, run.stderr) for run in runs] == [("", ""), ("It ships tomorrow.\n", "")]
    report = report_of(service, "shop")
    assert [arm["turns"] for arm in report["arms"].values()] == [1, 1]
    assert report["metrics"]["thumbs_up"]["canary"] == report["metrics"]["declared_outcomes"]["canary"] == 1
    assert report["metrics"]["cost"]["canary"] == pytest.approx((1200 * 2 + 90 * 8) / 1e6)


def test_the_shared_conversations_give_the_same_report_as_plain_events(service):
    loop = Client("shared", url=service.url, exit_seconds=30)

    @loop.record
    def answer(session_id, question, user_id, version, script):
        turn = current_turn()
        turn.set(model=MODEL, **script.usage)
        if script.answer is None:
            raise RuntimeError("The model failed")
        for call in script.tools:
            turn.tool(**call)
        if script.reaction:
            loop.feedback(script.reaction, session_id, turn.turn_id)
        yield from script.answer

    with closing(loop):
        for script in TURNS:
            with suppress(RuntimeError):
                list(answer(script.session_id, script.question, script.user_id, script.version, script))
    assert_same_report(service, "shared")


def test_every_type_of_event_gives_the_same_report_as_plain_events(service):
    events = [json.loads(line) for line in (ROOT / "examples/simulated-events.jsonl").read_bytes().splitlines()]
    for start in range(0, len(events), 100):
        service.client.post("/v1/events", json=events[start : start + 100]).raise_for_status()
    with closing(Client("by client", url=service.url)) as loop:
        for event in events:
            replay(loop, event)
        assert loop.flush(60)
    assert loop.counts() == Counts(len(events), 0, 0, 0)
    plain = report_of(service, "bi", "v2.2", "v2.3")
    assert plain["verdict"] == "rollback"
    assert rounded(report_of(service, "by client", "v2.2", "v2.3")) == rounded(plain | {"agent": "by client"})


def rounded(report):
    """The order in which ClickHouse adds changes a sum's last digits."""
    return json.loads(json.dumps(report), parse_float=lambda text: f"{float(text):.9g}")


def test_the_last_of_quick_votes_stands(service):
    with closing(Client("votes", url=service.url)) as loop:
        for session in range(100):
            version, votes = [("v1", ["thumbs_up", "thumbs_down"]), ("v2", ["thumbs_down", "thumbs_up"])][session % 2]
            with loop.turn(session, version=version) as turn:
                for vote in votes:
                    loop.feedback(vote, session, turn.turn_id)
    down = report_of(service, "votes")["metrics"]["thumbs_down"]
    assert (down["control"], down["canary"]) == (1, 0)


def test_refusals_and_unknown_fields_are_told_and_the_rest_is_stored(service, caplog):
    with closing(Client("faults", "v1", url=service.url, exit_seconds=30)) as loop:
        for session in range(10):
            with loop.turn(session, "长\u2028\n" * 10_000, latncy_ms=1):
                pass
        loop.feedback("thumb_up", 1)
        loop.score("quality", float("nan"), 1)
        loop.feedback("correction", 1, text="长" * 90_000)
    assert loop.counts() == Counts(10, 0, 0, 3)
    for told in ('The nearest is "thumbs_up"', 'Field "value"', 'The nearest is "latency_ms"', "answered 413"):
        assert caplog.text.count(told) == 1


def test_events_wait_for_a_service_that_starts_later(tmp_path):
    # The service can bind the port too, since this socket allows reuse and does not listen.
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        with closing(Client("late", url=f"http://127.0.0.1:{port}")) as loop:
            for version in ("v1", "v2"):
                with loop.turn(version=version, time=time.time() - 7200):
                    pass
            assert not loop.flush(0.3)
            with running_service(tmp_path, port=port) as service:
                assert loop.flush(30)
                assert [arm["turns"] for arm in report_of(service, "late")["arms"].values()] == [1, 1]
