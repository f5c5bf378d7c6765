"""The doctor and the reports agree on what blocks promotion. The traffic is simulated."""

from datetime import timedelta

import pytest

from canaryloop.analysis.doctor import reports
from canaryloop.analysis.doctor.examine import examine
from tests.analysis.given import CANARY, CONTROL, SETTINGS, START, add, feedback, read_report, sessions, turn
from tests.analysis.rolling import Process
from tests.doctor.sent import FULL

NOW = START + timedelta(hours=11)
TOKENS = {"cost_usd": None, "model": "in-house", "input_tokens": 10, "output_tokens": 5}


def served(version, count=200, tag="", **fields):
    events = sessions(version, count, **{"completed": 0.9, "handoff": 0.2} | FULL | fields)
    return [event | {"session_id": event["session_id"] + tag} for event in events]


def under(session_id, version=CANARY):
    return [turn(session_id, f"m{n + 100}", 10 * n, version=version, user_id=f"u{n}", **FULL) for n in range(50)]


FAULTS = {
    "clock_skew": served(CANARY) + served(CANARY, 50, "ahead", first_minute=800),
    "shared_session": served(CANARY) + under("fallback"),
    "missing_signal": served(CANARY, completed=None),
    "unpriced_model": served(CANARY, **TOKENS),
    "mixed_sessions": served(CANARY) + [turn(f"v2-{n}", "2", 3 * n + 1, **FULL) for n in range(50)],
}


def diagnose(process, events=(), **asked):
    add(process.store, events)
    process.settle()
    process.evaluator.evaluate_due()
    # Arrival is by ClickHouse's clock, so the events have all arrived lately.
    return examine(process.store, SETTINGS, process.now, **asked)


def blocking(diagnosis):
    return {finding.code: finding for finding in diagnosis.findings if finding.blocks}


@pytest.mark.parametrize("rollout", [True, False])
@pytest.mark.parametrize("code", FAULTS)
def test_the_doctor_repeats_just_the_warnings_that_block(store, code, rollout):
    process = Process(store, NOW)
    if rollout:
        process.start()
    diagnosis = diagnose(process, served(CONTROL, 300) + FAULTS[code])
    report = process.report() if rollout else read_report(store, now=NOW)
    assert diagnosis.status == "problem"
    assert blocking(diagnosis)[code].subject == ("web" if rollout else "")
    assert sorted(each.message for each in diagnosis.findings if each.blocks) == sorted(
        each.message for each in report.warnings if each.blocks
    )


def test_a_blocking_unpriced_model_is_told_once_and_with_its_fix(store):
    diagnosis = diagnose(Process(store, NOW), served(CONTROL, **TOKENS) + served(CANARY, **TOKENS))
    (finding,) = (each for each in diagnosis.findings if each.code == "unpriced_model")
    assert (finding.blocks, finding.examples, "[prices." in finding.fix.snippet) == (True, ["in-house"], True)


def test_a_gap_in_outcomes_is_a_problem_for_just_as_long_as_it_blocks(store):
    process = Process(store, START + timedelta(hours=21))
    process.start()
    assert "missing_signal" in blocking(diagnose(process, served(CONTROL) + served(CANARY, completed=None)))
    process.now += timedelta(minutes=1)
    mended = [event for version in (CONTROL, CANARY) for event in served(version, 1000, "later", first_minute=600)]
    assert diagnose(process, mended).status == "healthy"
    assert not any(each.blocks for each in process.report().warnings)


def test_a_rollout_that_lacks_evidence_is_a_problem_unless_its_guards_need_none(store):
    bare = {"completed": None, "handoff": 0}
    process = Process(store, NOW)
    process.start()
    assert set(blocking(diagnose(process, served(CONTROL, **bare) + served(CANARY, **bare)))) == {"no_evidence"}
    process.rollouts.close("web")
    process.start(guards=["cost", "latency_p95"])
    assert blocking(diagnose(process)) == {}


def test_a_harmed_segment_is_no_finding(store):
    process = Process(store, NOW)
    process.start(by=["scenario"])
    events = served(CONTROL, 400, scenario="a") + served(CONTROL, 100, "b", scenario="b")
    events += served(CANARY, 400, scenario="a", completed=1) + served(CANARY, 100, "b", scenario="b", completed=0.3)
    diagnosis = diagnose(process, events)
    assert "segment_harm" in [each.code for each in process.report().warnings]
    assert diagnosis.status == "healthy"


def test_a_mistyped_agent_is_a_problem_and_a_limited_caller_learns_no_other_name(store):
    process = Process(store, NOW)
    process.start(agent="BI")
    assert "'bi'" in blocking(diagnose(process, served(CONTROL)))["unknown_agent"].message
    alone = diagnose(process, agent="BI", alone=True)
    assert (alone.status, "'bi'" in alone.model_dump_json()) == ("problem", False)
    assert diagnose(process, agent="bi").status == "healthy"


def test_an_only_version_has_its_ids_named_with_no_claim_of_a_block(store):
    lost = [feedback("thumbs_down", "Default", minute=500 + number) for number in range(20)]
    diagnosis = diagnose(Process(store, NOW), served(CONTROL) + under("Default", CONTROL) + lost)
    found = {each.code: each for each in diagnosis.findings if each.level != "note"}
    assert (set(found), blocking(diagnosis)) == ({"shared_session", "placeholder_session", "orphans"}, {})
    assert (found["placeholder_session"].count, found["placeholder_session"].examples) == (50, ['session "default"'])
    assert (found["orphans"].subject, found["orphans"].examples) == ("placeholder", ['feedback for session "default"'])


def test_an_ordinary_release_is_no_problem(store):
    diagnosis = diagnose(
        Process(store, START + timedelta(hours=21)), served(CONTROL) + served(CANARY, first_minute=610)
    )
    assert (diagnosis.status, set(blocking(diagnosis))) == ("warning", {"no_overlap"})


def test_only_the_latest_traffic_is_compared(store, monkeypatch):
    asked = []
    monkeypatch.setattr(reports, "assess", lambda *given, real=reports.assess: asked.append(given[2]) or real(*given))
    diagnose(Process(store, NOW), served(CONTROL) + served(CANARY), window=timedelta(hours=1))
    assert [(each.control, each.options.since) for each in asked] == [(CONTROL, START + timedelta(minutes=537))]
