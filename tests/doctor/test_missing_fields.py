"""What the doctor says where some or all of the latest turns lack a field."""

import tomllib

import pytest

from canaryloop.analysis.doctor.examine import examine
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.retention.tables import apply
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from tests.analysis.given import NOW, SETTINGS, read_report, turn
from tests.doctor.sent import FULL
from tests.doctor.test_findings import diagnose, grave, healthy, of

CALL = {"name": "search", "args": {}}
LACKS = {
    "user": {"user_id": "Guest"},
    "question": {"question": None},
    "answer": {"answer": None},
    "arguments": {"tools": [{"name": "search"}]},
    "latency": {"latency_ms": None},
    "cost": {"cost_usd": None},
}


def served(version, lack=None, where=lambda number: True, count=20):
    """Return healthy traffic in which the chosen sessions lack a field."""
    events = healthy(version, count, tools=[CALL], handoff=0.01)
    turns = [each for each in events if each["type"] == "turn"]
    for number, each in enumerate(turns):
        if lack and where(number):
            each.update(LACKS[lack])
    return [{name: value for name, value in each.items() if value is not None} for each in events]


def test_an_agent_without_user_ids_is_told_what_that_costs(store):
    diagnosis = diagnose(store, served("v1", "user"))
    assert grave(diagnosis) == [("warning", "missing_field", "user")]
    finding = diagnosis.findings[0]
    assert finding.message == "A user id is missing from 20 of the latest 20 sessions."
    assert ("unit of every test" in finding.effect, "user_id" in finding.fix.snippet) == (True, True)
    assert diagnosis.agents[0].versions[0].signals["user"] == "never"


@pytest.mark.parametrize("lack", ["user", "arguments"])
def test_only_the_version_that_lacks_a_field_is_named(store, lack):
    diagnosis = diagnose(store, served("v1") + served("v2", lack))
    assert of(diagnosis, "missing_field")[lack].versions == ["v2"]
    assert {v.version: v.signals[lack] for v in diagnosis.agents[0].versions} == {"v1": "arrives", "v2": "absent"}


@pytest.mark.parametrize("lack", LACKS)
def test_a_field_that_half_of_the_turns_lack_is_a_warning(store, lack):
    diagnosis = diagnose(store, served("v1", lack, lambda number: number % 2 == 1))
    assert (grave(diagnosis), diagnosis.findings[0].count) == ([("warning", "missing_field", lack)], 10)


def test_a_field_that_came_once_does_not_arrive_for_ever(store):
    diagnosis = diagnose(store, served("v1", "latency", lambda number: number > 0, count=250))
    assert grave(diagnosis) == [("problem", "missing_field", "latency")]
    assert diagnosis.agents[0].versions[0].signals["latency"] == "absent"


def test_a_lack_that_has_ended_is_a_note(store):
    diagnosis = diagnose(store, served("v1", "user", lambda number: number < 15))
    assert (diagnosis.status, "has ended" in of(diagnosis, "missing_field")["user"].message) == ("healthy", True)


def test_a_user_on_one_turn_serves_its_session_and_a_failed_turn_needs_no_answer(store):
    failed = FULL | {"error": "timeout", "answer": None, "cost_usd": None}
    later = [turn(f"v1-{number}", "2", 700, **failed) for number in range(20)]
    assert of(diagnose(store, served("v1") + later), "missing_field") == {}


def test_a_user_id_that_a_setting_allows_counts_only_after_the_rebuild(store):
    diagnose(store, served("v1", "user"))
    changed = Settings(anonymous_users=())
    assert set(of(examine(store, changed, utc_now()), "missing_field")) == {"user"}
    rebuild(store, changed)
    assert examine(store, changed, utc_now()).status == "healthy"


def test_text_that_is_not_stored_is_no_fault(store):
    settings = Settings(stored_text="none")
    insert_events(store, passing_redactor(settings).rows(check_events(served("v1"), NOW).rows))
    settle(store, settings)
    diagnosis = examine(store, settings, utc_now())
    assert (diagnosis.status, of(diagnosis, "missing_field")) == ("healthy", {})


def test_text_that_has_expired_is_no_fault(store):
    diagnose(store, served("v1"))
    with store.connection() as connection:
        apply(connection, "text", ["events"], cutoff=connection.now_us(), came=connection.now_us())
        assert connection.value("SELECT countIf(NOT expired) FROM events") == 0
    rebuild(store, SETTINGS)
    diagnosis = diagnose(store)
    assert (diagnosis.status, of(diagnosis, "missing_field")) == ("healthy", {})


def test_the_doctor_and_the_report_agree_from_no_price_to_the_rebuild(store):
    tokens = {"cost_usd": None, "model": "in-house", "input_tokens": 10, "output_tokens": 5}
    diagnose(store, healthy("v1", 40) + healthy("v2", 40, **tokens))
    priced = Settings(prices={"in-house": {"input": 1, "output": 2}})

    def told(settings):
        findings = examine(store, settings, NOW).findings
        blocking = {each.message for each in read_report(store, settings).warnings if each.blocks}
        assert {each.message for each in findings if each.blocks} == blocking
        return [(each.examples, len(each.fix.commands)) for each in findings if each.code == "unpriced_model"]

    assert told(SETTINGS) == told(priced) == [(["in-house"], 1)]
    rebuild(store, priced)
    assert told(priced) == []


def test_a_price_is_asked_for_at_its_provider(store):
    local = {"cost_usd": None, "model": "deepseek-r1", "provider": "ollama", "input_tokens": 10, "output_tokens": 5}
    (finding,) = of(diagnose(store, healthy(**local)), "unpriced_model").values()
    priced = Settings(**tomllib.loads(finding.fix.snippet))
    assert list(priced.prices) == ["deepseek-r1 via ollama"]
    assert examine(store, priced, utc_now()).status == "problem"
    rebuild(store, priced)
    assert examine(store, priced, utc_now()).status == "healthy"


@pytest.mark.parametrize(("model", "tokens"), [("gpt-4.1", 0), ("text-embedding-3-small", 9)])
def test_no_rebuild_is_asked_for_a_cost_that_no_price_would_give(store, model, tokens):
    diagnosis = diagnose(store, healthy(cost_usd=None, model=model, input_tokens=tokens, output_tokens=tokens))
    assert grave(diagnosis) == [("problem", "missing_field", "cost")]
    assert diagnosis.agents[0].versions[0].signals["cost"] == "absent"
