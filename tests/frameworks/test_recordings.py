"""What each real library sent, replayed into the service, is what the same conversations are as plain events."""

import re
from datetime import timedelta
from itertools import zip_longest
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from canaryloop.clock import utc_now
from canaryloop.ingest.traces.messages.parts import structured
from tests.adoption.conversations import TOOL_RESULTS, assert_reports_agree, plain_events, report_of, send_reactions
from tests.frameworks.conversations import AGENT, TOOL_MILLISECONDS, TURNS
from tests.frameworks.framework import FRAMEWORKS, OTLP_VARIABLES
from tests.frameworks.receiver import application
from tests.frameworks.recording import encode_body, read_recording, recorded_text
from tests.support import ROOT, empty

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=FRAMEWORKS)

FAILING = [call["args"] for turn in TURNS for call in turn.tools if "error" in call]


@pytest.fixture(scope="module")
def service(module_store):
    with application(module_store) as app, TestClient(app, "http://127.0.0.1") as client:
        yield SimpleNamespace(client=client, settle=app.state.runtime.pipeline.settle)


def replay(service, framework):
    for request in read_recording(framework.recording, utc_now() - timedelta(minutes=1)):
        reply = service.client.request(
            request["method"], request["path"], headers=request["headers"], content=encode_body(request)
        )
        assert reply.is_success, (request["path"], reply.text)


def events_within_reach(framework):
    """Return the conversations as plain events, without the fields that the framework cannot send."""
    lacking = {name for names in framework.cannot_send.values() for name in names}
    events = []
    for event in plain_events("plain", framework.turns):
        gaps = lacking | {name.removeprefix("failed.") for name in lacking if event["error"]}
        calls = [call | {"latency_ms": TOOL_MILLISECONDS} for call in event["tools"]]
        event["tools"] = [{name: each for name, each in call.items() if f"tools.{name}" not in gaps} for call in calls]
        events.append({name: value for name, value in event.items() if name not in gaps})
    return events


def turns_of(store, agent):
    """Return the stored turns, without what may differ: the words of an error, exact times, and how JSON is spaced."""
    with store.connection() as connection:
        rows = connection.rows(
            """
            SELECT
                version, session_id, user_id, question, answer, model, input_tokens, ifNull(cached_input_tokens, 0),
                output_tokens, failed, tools.name, tools.args, tools.result, tools.error, tool_latencies_ms
            FROM events
            WHERE agent = {agent:String} AND content IN (SELECT content FROM turns FINAL)
            ORDER BY time
            LIMIT 1 BY turn_id
            """,
            agent=agent,
        )
    return [[*row[:-5], *(comparable(*call) for call in zip_longest(*row[-5:]))] for row in rows]


def comparable(name, args, result, error, latency_ms):
    return {
        "name": name,
        "args": structured(args),
        # Each library has its own words for telling the model that a tool failed.
        "result": None if error or structured(args) in FAILING else structured(result),
        "failed": bool(error),
        # A timer may fire a little early.
        "timed": name in TOOL_RESULTS and (latency_ms or 0) > TOOL_MILLISECONDS / 2,
    }


@pytest.fixture(scope="module")
def as_plain_events(service, module_store):
    """Gives a framework's turns and report as plain events. Most frameworks have the same, so they are kept."""
    known = {}

    def read(framework):
        key = repr((framework.turns, framework.cannot_send, framework.votes))
        if key not in known:
            assert service.client.post("/v1/events", json=events_within_reach(framework)).json()["rejected"] == []
            if framework.votes:
                send_reactions(service, "plain", map(str, range(len(TURNS))), TURNS)
            known[key] = report_of(service, "plain"), turns_of(module_store, "plain")
            empty(module_store)
        return known[key]

    return read


@pytest.mark.slow
@each_framework
def test_a_recording_reads_as_plain_events_and_the_doctor_finds_nothing_lost(
    framework, service, store, as_plain_events
):
    report, turns = as_plain_events(framework)
    replay(service, framework)
    assert_reports_agree(report_of(service, AGENT), report)
    assert (turns_of(store, AGENT), len(turns)) == (turns, len(TURNS))

    # Assembling writes some spans again, and the doctor would wait for a job to take them.
    service.settle()
    findings = service.client.get("/v1/doctor").json()["findings"]
    assert [each for each in findings if each["code"] == "dropped_spans" or each["fix"]["commands"]] == []
    if not framework.cannot_send:
        assert [each["message"] for each in findings if each["code"] == "missing_field"] == []


@each_framework
def test_a_recording_is_small_and_names_no_path_of_a_machine(framework):
    assert framework.recording.stat().st_size < 50_000
    assert re.findall(r"/(?:home|root|tmp|work|opt|Users|build)/\S*", recorded_text(framework.recording)) == []


def manual_rows():
    text = (ROOT / "docs/guides/frameworks.md").read_text(encoding="utf-8")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| ")]
    return {re.sub(r"\[(.*?)\]\(.*?\)", r"\1", title): cells for title, *cells in rows[1:]}


def test_the_manual_lists_the_recorded_frameworks_and_no_other():
    assert sorted(manual_rows()) == sorted(framework.title for framework in FRAMEWORKS.values())


@each_framework
def test_the_manual_shows_the_lines_of_the_program_and_what_it_cannot_send(framework):
    needs, cannot_send = manual_rows()[framework.title]
    variables = [f"{name}={value}" for name, value in (OTLP_VARIABLES | framework.variables).items()]
    used = "".join("".join([framework.program.read_text(encoding="utf-8"), *framework.packages, *variables]).split())
    shown = [part for code in re.findall(r"`(.+?)`", needs) for part in code.split("...")]
    assert [part for part in shown if "".join(part.split()) not in used] == []
    assert cannot_send == ". ".join(framework.cannot_send)
