"""What the doctor finds in stored events and traces."""

import tomllib
from datetime import timedelta

import msgspec
import pytest

from canaryloop.analysis.doctor import fixes
from canaryloop.analysis.doctor.examine import examine
from canaryloop.analysis.doctor.signals import SIGNALS
from canaryloop.analysis.sessions import orphans
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.ingest.one_agent import marked
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly.assembler import assemble
from tests.analysis.given import SETTINGS, add, feedback, outcome, read_report, score, sessions, signal, turn
from tests.doctor.sent import FULL, export, span
from tests.traces.assembling import send
from tests.traces.spans import evaluation, trace_id

TRACE = "0af7651916cd43dd8448eb211c80319c"


def diagnose(store, events=(), *, later=0, **asked):
    if events:
        add(store, events)
    settle(store, SETTINGS)
    return examine(store, SETTINGS, utc_now() + timedelta(minutes=later), **asked)


def grave(diagnosis):
    return [(f.level, f.code, f.subject) for f in diagnosis.findings if f.level != "note"]


def of(diagnosis, code):
    return {finding.subject: finding for finding in diagnosis.findings if finding.code == code}


def healthy(version="v1", count=3, **fields):
    return sessions(version, count, **{"completed": 0.9, "handoff": 0.2} | FULL | fields)


def trace(store, *spans, settings=SETTINGS, **resource):
    body = msgspec.json.encode(export(*spans, **resource))
    insert_rows(store, SpanReader(settings).read("traces", body, utc_now(), is_json=True).rows)
    assemble(store, settings, wait=False)


def test_an_empty_store_is_waiting_and_not_healthy(store):
    diagnosis = diagnose(store)
    assert (diagnosis.status, diagnosis.findings, diagnosis.agents) == ("waiting", [], [])


def test_an_agent_that_feeds_every_guard_is_healthy_until_it_falls_silent(store):
    diagnosis = diagnose(store, healthy())
    assert (diagnosis.status, grave(diagnosis)) == ("healthy", [])
    signals = diagnosis.agents[0].versions[0].signals
    assert [kind for kind, arrival in signals.items() if arrival == "arrives"] == [
        *(each.kind for each in SIGNALS[:8]),
        "user",
    ]
    silent = diagnose(store, later=25 * 60)
    assert (silent.status, silent.findings, silent.agents[0].other_versions) == ("waiting", [], 1)


def test_what_is_called_unmeasured_is_just_what_the_report_has_no_value_for(store):
    diagnosis = diagnose(store, sessions("v1", 3) + sessions("v2", 3))
    named = {key for finding in diagnosis.findings for key in finding.unmeasured}
    assert named == {key for key, metric in read_report(store).metrics.items() if metric.control is None}
    assert [subject for level, _, subject in grave(diagnosis) if level == "problem"] == ["outcome", "cost", "latency"]
    assert "The guard `cost` is unmeasured" in of(diagnosis, "never_sent")["cost"].effect


def test_completion_that_is_only_inferred_is_a_warning(store):
    diagnosis = diagnose(store, healthy(completed=None))
    assert (diagnosis.status, grave(diagnosis)) == ("warning", [("warning", "never_sent", "outcome")])
    assert diagnosis.findings[0].unmeasured == ["declared_completion", "declared_outcomes"]


def test_a_version_that_lacks_a_signal_is_named_once_that_is_no_accident(store):
    diagnosis = diagnose(store, healthy("v1", 40) + healthy("v2", 3, completed=None, latency_ms=None))
    assert {kind: f.versions for kind, f in of(diagnosis, "version_lacks").items()} == {"latency": ["v2"]}
    assert {v.version: v.signals["outcome"] for v in diagnosis.agents[0].versions} == {"v1": "arrives", "v2": "absent"}
    diagnosis = diagnose(store, healthy("v2", 20, completed=None, latency_ms=None))
    assert grave(diagnosis)[:2] == [("problem", "version_lacks", "outcome"), ("problem", "version_lacks", "latency")]
    assert [each.code for each in diagnosis.findings if each.blocks] == ["missing_signal"]


def test_a_retired_version_is_not_held_against_its_agent(store):
    diagnosis = diagnose(
        store, sessions("v0", 3, first_minute=-5000, model="x", input_tokens=1, output_tokens=1) + healthy()
    )
    assert (diagnosis.status, diagnosis.agents[0].other_versions) == ("healthy", 1)


def test_the_fix_for_an_unpriced_model_loads_as_settings_and_cures_it_only_with_the_rebuild(store):
    model = 'in-house "7b"\\\x7f 模型😀'
    diagnosis = diagnose(store, healthy(cost_usd=None, model=model, input_tokens=10, output_tokens=5))
    assert grave(diagnosis) == [("problem", "unpriced_model", "")]
    assert diagnosis.findings[0].examples == [model]
    fixed = Settings(**tomllib.loads(diagnosis.findings[0].fix.snippet))
    (waiting,) = (each for each in examine(store, fixed, utc_now()).findings if each.level != "note")
    assert (waiting.level, waiting.examples, waiting.fix.snippet) == ("problem", [model], "")
    assert examine(store, fixed, utc_now()).agents[0].versions[0].signals["cost"] == "never"
    rebuild(store, fixed)
    assert examine(store, fixed, utc_now()).status == "healthy"


def test_each_orphan_has_its_likely_cause(store):
    turns = [turn("s1"), turn("s2"), turn("s3", "t3", user_id="u"), turn("s4", TRACE), turn("s5", agent="other")]
    attached = [feedback("thumbs_up", "s1", "1"), outcome("s2", True), score("x", 1, None, "t3")]
    attached.append(signal("manual_query", user_id="u"))
    lost = [
        feedback("thumbs_up", None, "1"),
        feedback("thumbs_up", "wrong", "t3"),
        feedback("thumbs_up", "s1", "9"),
        outcome("t3", True),
        score("x", 1, None, "0x" + TRACE.upper()),
        score("x", 1, None, str(int(TRACE, 16))),
        signal("copy", "s5", "1"),
        signal("manual_query", user_id="nobody"),
        outcome("gone", False),
    ]
    found = of(diagnose(store, turns + attached + lost, agent="bi"), "orphans")
    assert {cause: sorted(finding.examples)[0] for cause, finding in found.items()} == {
        "ambiguous_turn": 'feedback for turn "1"',
        "other_session": 'feedback for session "wrong", turn "t3"; the turn\'s session is "s3"',
        "unknown_turn": 'feedback for session "s1", turn "9"; the session has the turn "1"',
        "swapped_ids": 'outcome for session "t3"; that turn\'s session is "s3"',
        "respelt_id": f'score for turn "0x{TRACE.upper()}"; the turn is "{TRACE}"',
        "other_agent": 'signal for session "s5", turn "1"; the turn\'s agent is "other"',
        "unknown_user": "signal for a user",
        "no_turn": 'outcome for session "gone"',
    }
    assert sum(finding.count for finding in found.values()) == len(lost)
    with store.connection() as connection:
        assert orphans.count_recent_orphans(connection) == {"bi": len(lost) - 1}


def test_feedback_may_come_before_its_turn(store):
    assert of(diagnose(store, [*healthy(), outcome("soon", True)]), "orphans")["no_turn"].level == "note"
    assert grave(diagnose(store, later=6)) == [("problem", "orphans", "no_turn")]
    assert diagnose(store, [turn("soon", user_id="u", **FULL)], later=6).status == "healthy"


def test_only_the_latest_events_are_examined(store):
    add(store, [outcome("gone", True), turn("s")])
    diagnosis = diagnose(store, [score(f"n{number}", 1, "s") for number in range(orphans.MOST_EXAMINED)], later=6)
    assert of(diagnosis, "orphans") == {}


def test_traces_that_lack_a_name_a_version_or_a_session_get_opentelemetrys_words(store):
    trace(store, span(1), span(2, {"gen_ai.agent.name": "bi"}))
    trace(
        store, span(3), span(4, {"session.id": "s"}), span(5, {"canaryloop.offline": "true"}), name="bi", version="v1"
    )
    diagnosis = diagnose(store, [score("x", 1, None, f"{number:032x}") for number in (2, 5)])
    found = of(diagnosis, "traces")
    assert {fault: (f.level, f.agent, f.examples) for fault, f in found.items()} == {
        "no_agent": ("problem", None, [f"trace {1:032x}"]),
        "no_version": ("problem", "bi", [f"trace {2:032x}"]),
        "no_session": ("warning", "bi", [f"trace {3:032x}"]),
        "offline": ("note", "bi", [f"trace {5:032x}"]),
    }
    assert "service.version" in found["no_version"].fix.snippet
    assert {cause: f.count for cause, f in of(diagnosis, "orphans").items()} == {"unusable_trace": 1}
    assert of(diagnosis, "never_sent")["cost"].fix.route == "opentelemetry"


def test_a_trace_that_a_later_span_has_mended_is_no_finding(store):
    trace(store, span(1), name="bi")
    assert set(of(diagnose(store), "traces")) == {"no_version"}
    late = span(1, {"canaryloop.version": "v1", "session.id": "s"}, spanId="f" * 16, parentSpanId=f"{1:016x}")
    trace(store, late, name="bi")
    assert of(diagnose(store), "traces") == {}


def langfuse_scores(store, *scores, settings=SETTINGS):
    insert_rows(store, ScoreReader(settings).read_scores(msgspec.json.encode(scores), utc_now()).rows)
    assemble(store, settings)


def test_a_score_or_an_evaluation_whose_trace_never_comes_is_an_orphan(store):
    trace(store, span(1, {"session.id": "s", "gen_ai.response.id": "r"}), name="bi", version="v1")
    trace(store, span(2, {"canaryloop.offline": "true"}), name="bi", version="v1")
    found = [{"traceId": trace_id(0)}, {"traceId": trace_id(1)}, {"sessionId": "s"}, {"observationId": f"{1:016x}"}]
    lost = [{"traceId": trace_id(8)}, {"sessionId": "gone"}, {"observationId": f"{9:016x}"}]
    send(store, evaluation("tone", 1, trace=7, response="r"), evaluation("tone", 1, trace=8, response="gone"))
    langfuse_scores(store, *({"name": "tone", "value": 1} | aim for aim in found + lost))
    assert of(diagnose(store), "orphans")["no_trace"].level == "note"
    finding = of(diagnose(store, later=6), "orphans")["no_trace"]
    assert (finding.level, finding.agent, "4 of the latest 9 " in finding.message) == ("problem", None, True)
    assert finding.examples[:2] == [f'"tone" for trace {trace_id(8)}', '"tone" for session "gone"']
    trace(store, span(9, {"session.id": "gone", "gen_ai.response.id": "gone"}), name="bi", version="v1")
    assert of(diagnose(store, later=6), "orphans") == {}


def test_stars_under_the_name_of_a_vote_are_a_problem_whose_fix_loads_as_settings(store):
    trace(store, span(1), name="bi", version="v1")
    sent = [("用户反馈", 4), ("user_feedback", 1), ("tone", 4), ("like", 0.5)]
    langfuse_scores(store, *({"traceId": trace_id(0), "name": name, "value": value} for name, value in sent))
    send(store, evaluation("feedback", 5, trace=0), evaluation("vote", 5, "thumbs_up", trace=0))
    found = of(diagnose(store), "scale")
    assert {name: (f.level, f.agent, f.fix.route) for name, f in found.items()} == {
        "用户反馈": ("problem", "bi", "langfuse"),
        "like": ("warning", "bi", "langfuse"),
        "feedback": ("problem", "bi", "opentelemetry"),
    }
    assert of(diagnose(store, agent="other"), "scale") == {}
    reader = ScoreReader(Settings(**tomllib.loads(found["用户反馈"].fix.snippet)))
    star = msgspec.json.encode({"traceId": trace_id(0), "name": "用户反馈", "value": 1})
    assert b"thumbs_down" in reader.read_scores(star, utc_now()).rows


@pytest.mark.parametrize(("seen", "bad", "good"), [(0.5, -1, 1), (9, 4, 10), (80, 5, 100)])
def test_the_lines_for_a_scale_fit_its_range(store, seen, bad, good):
    trace(store, span(1), name="bi", version="v1")
    rating = {"traceId": trace_id(0), "name": "feedback"}
    langfuse_scores(store, rating | {"value": seen})
    meanings = ScoreReader(Settings(**tomllib.loads(of(diagnose(store), "scale")["feedback"].fix.snippet))).meanings
    assert [meanings.read("feedback", value) for value in (bad, good)] == ["thumbs_down", "thumbs_up"]


def test_a_rating_that_does_not_count_for_an_agent_shows_no_scale_of_that_agent_s(store):
    trace(store, span(1), span(2, {"canaryloop.offline": "true"}), name="bi", version="v1")
    foreign = msgspec.json.encode({"traceId": trace_id(0), "name": "feedback", "value": 5})
    insert_rows(store, marked(ScoreReader(SETTINGS).read_scores(foreign, utc_now()).rows, "desk"))
    langfuse_scores(store, {"traceId": trace_id(1), "name": "vote", "value": 5})
    diagnosis = diagnose(store)
    assert of(diagnosis, "scale") == {}
    assert of(diagnosis, "orphans")["no_trace"].count == 1


def test_a_trace_that_holds_several_turns_is_named(store):
    def under(root, number, **attributes):
        own = {f"canaryloop.{name}": value for name, value in attributes.items()}
        return span(number, own, traceId=f"{root:032x}", parentSpanId="f" * 16)

    questions = [under(1, 1, question="Hi"), under(1, 2, question="And now?")]
    sessions_apart = [under(2, 3, session_id="a"), under(2, 4, session_id="b")]
    pipeline = [under(3, 5, agent="bi", question="Plan"), under(3, 6, agent="writer", question="Write")]
    retry = [under(4, 7, question="Hi"), under(4, 8, question="Hi")]
    roots = [span(root, spanId="f" * 16) | {"attributes": []} for root in range(1, 5)]
    trace(store, *questions, *sessions_apart, *pipeline, *retry, *roots, name="bi", version="v1")
    assert of(diagnose(store), "traces")["several_turns"].examples == [f"trace {root:032x}" for root in (1, 2)]


def test_unsettled_events_are_said_to_be_so(store):
    add(store, healthy())
    assert grave(examine(store, SETTINGS, utc_now())) == [("warning", "backlog", "")]


def test_one_agent_is_not_failed_by_another_and_a_wrong_name_lists_the_right_ones(store):
    assert diagnose(store, [*healthy(), turn("s", agent="bare")]).status == "problem"
    assert diagnose(store, agent="bi").status == "healthy"
    wrong = diagnose(store, agent="BI")
    assert wrong.status == "waiting"
    assert "'bare', 'bi'" in wrong.summary


@pytest.mark.parametrize("kind", [each.kind for each in SIGNALS if each.in_session])
def test_the_event_in_a_fix_makes_its_signal_arrive(store, kind):
    text = fixes.for_signal(kind, ["events"]).snippet
    for blank, value in {"AGENT": '"bi"', "SESSION_ID": '"s"', "NAME": '"n"', "NOW": '"2026-09-14T09:00:00Z"'}.items():
        text = text.replace(blank, value)
    insert_rows(store, check_events([text.encode()], utc_now()).rows)
    assert diagnose(store, [turn("s")]).agents[0].versions[0].signals[kind] == "arrives"
