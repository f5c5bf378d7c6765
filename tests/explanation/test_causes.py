from urllib.parse import parse_qsl, urlsplit

import pytest

from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.explanation import reading
from canaryloop.analysis.explanation.spans import SpanQuestion, explain_span
from canaryloop.analysis.explanation.versions import explained, find_leads
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import InputError
from canaryloop.settings import Settings
from tests.analysis.given import CANARY, CONTROL, NOW, SETTINGS, add, at, read_report, report_on
from tests.explanation.given import failing_tool, shop, visits


def explain(store, events, settings=SETTINGS, **options):
    return explained(store, settings, report_on(store, events, settings, **options), Options(**options), NOW)


def filter_of(cause):
    query = dict(parse_qsl(urlsplit(cause.link).query))
    return SessionFilter.model_validate({name: value for name, value in query.items() if name != "agent"})


def test_a_tool_its_error_and_its_scenario_are_one_cause(store):
    (cause,) = explain(store, failing_tool(3000)).causes
    assert (cause.kind, cause.value, cause.metric) == ("tool", "退款<b>", "completion")
    assert (cause.control, cause.canary) == (0.02, 0.26)
    assert cause.share_of_harm == pytest.approx(1, abs=0.1)
    assert [each.value for each in cause.related][:2] == ["Ledger timed out on order #", "refund"]
    assert filter_of(cause) == SessionFilter(version=CANARY, failing_tool="退款<b>")


def test_a_failing_tool_is_named_before_any_session_is_mature(store):
    report = explain(store, failing_tool(450), maturity_minutes=100_000)
    assert report.verdict == "wait"
    assert [(each.value, each.metric) for each in report.causes] == [("退款<b>", "tool_error")]


def test_identical_versions_have_no_cause_and_a_report_has_none_unless_asked(store):
    assert explain(store, visits(CONTROL, 600, shop(5)) + visits(CANARY, 600, shop(5))).causes == []
    assert "causes" not in read_report(store).model_dump()


def test_a_version_with_no_traffic_in_the_span_has_no_cause(store):
    assert explain(store, failing_tool(60), since=at(700)).causes == []


def test_one_heavy_user_makes_no_cause(store):
    robot = visits(CANARY, 300, lambda number: shop(50)(0) | {"user_id": "robot"}, first_minute=1)
    assert explain(store, visits(CONTROL, 3000, shop(1)) + visits(CANARY, 150, shop(1)) + robot).causes == []


@pytest.mark.parametrize("handoff_tools", [(), ("transfer",)])
def test_what_only_follows_a_failure_is_no_cause(store, handoff_tools):
    def made(every):
        failed = {"completed": False, "tools": ["transfer"], "attributes": {"ended": "badly"}}
        return lambda number: {"completed": True, "tools": []} if number % every else failed

    report = explain(
        store, visits(CONTROL, 800, made(10)) + visits(CANARY, 800, made(3)), Settings(handoff_tools=handoff_tools)
    )
    assert (report.verdict, report.causes) == ("rollback", [])


def test_a_new_model_in_every_session_is_a_lead_and_a_build_number_is_not(store):
    def made(name, every):
        return lambda number: {"model": name, "attributes": {"build": name}, "completed": number % every > 0}

    (cause,) = explain(store, visits(CONTROL, 500, made("old", 10)) + visits(CANARY, 500, made("new", 3))).causes
    assert (cause.kind, cause.value, cause.share_of_harm) == ("model", "new", None)


def test_an_error_is_kept_by_its_kind_and_loses_its_text_with_the_events(store):
    def made(every):
        return lambda number: {"error": "" if number % every else f"No quota for 'ann{number}'"}

    report = report_on(store, visits(CONTROL, 600, made(100)) + visits(CANARY, 600, made(6)))
    leads = find_leads(store, SETTINGS, report, Options(), NOW)
    assert "quota" not in repr(leads)
    assert leads.shown(store)[0].sentence.startswith("The error “No quota for #” occurs more often")
    with store.connection() as connection:
        connection.client.command("TRUNCATE TABLE events")
    assert leads.shown(store)[0].sentence.startswith("The error of kind ")


def test_a_late_harm_is_explained_from_its_onset(store):
    events = visits(CONTROL, 4000, shop(1)) + visits(CANARY, 3800, shop(1), minutes=570)
    report = explain(store, events + visits(CANARY, 200, shop(50), first_minute=570, minutes=30))
    assert filter_of(report.causes[0]).since == report.metrics[report.causes[0].metric].onset.since
    assert report.causes[0].canary > 0.7


def test_a_large_side_is_sampled_and_a_small_one_is_kept_whole(store, monkeypatch):
    monkeypatch.setattr(reading, "MOST_TURNS", 700)
    monkeypatch.setattr(reading, "_FEWEST_USERS", 100)
    cause = explain(store, visits(CONTROL, 4000, shop(1)) + visits(CANARY, 600, shop(13))).causes[0]
    assert (cause.value, cause.canary) == ("退款<b>", 0.26)
    with store.connection() as connection:
        scope = reading.Scope(read_report(store).agent, reading.Side(CONTROL), reading.Side(CANARY), NOW)
        assert reading.read_sides(connection, scope, []).turns.num_rows == pytest.approx(1300, abs=100)


def test_a_robot_cannot_make_the_sample_large(store, monkeypatch):
    monkeypatch.setattr(reading, "MOST_TURNS", 300)
    monkeypatch.setattr(reading, "_FEWEST_USERS", 1e-9)
    report = report_on(store, visits(CONTROL, 3000, lambda _: {"user_id": "robot"}) + visits(CANARY, 100, shop(1)))
    with store.connection() as connection:
        scope = reading.Scope(report.agent, reading.Side(CONTROL), reading.Side(CANARY), NOW)
        assert 0 < reading.read_sides(connection, scope, []).turns.num_rows < 600


def afternoon(store, made, usual):
    add(store, visits(CONTROL, 1500, usual, minutes=400) + visits(CONTROL, 750, made, first_minute=400, minutes=200))
    settle(store, SETTINGS)
    return explain_span(store, SETTINGS, SpanQuestion(since=at(400), until=at(600)), NOW)


def test_a_bad_afternoon_is_explained_against_the_week_before(store):
    found = afternoon(store, shop(25), shop(1))
    assert (found.baseline.since, found.baseline.rows, found.span.rows) == (at(400 - 7 * 1440), 1500, 750)
    assert [(each.value, each.control, each.canary) for each in found.causes] == [("退款<b>", 0.02, 0.5)]
    assert filter_of(found.causes[0]) == SessionFilter(since=at(400), until=at(600), failing_tool="退款<b>")


def test_a_change_in_the_mix_of_scenarios_is_a_cause_over_time(store):
    def made(every):
        def session(number):
            name = "easy" if number % every else "hard"
            return {"scenario": name, "tools": [name], "completed": number % 7 > (0 if name == "easy" else 3)}

        return session

    (cause,) = afternoon(store, made(2), made(10)).causes
    assert (cause.kind, cause.value, cause.change, cause.control, cause.canary) == (
        "scenario",
        "hard",
        "share",
        0.1,
        0.5,
    )


@pytest.mark.parametrize(
    "times", [{"since": at(5), "until": at(5)}, {"baseline_until": NOW}, {"baseline_since": NOW}, {"until": 0}]
)
def test_spans_that_are_empty_or_overlap_are_refused(store, times):
    with pytest.raises((InputError, ValueError), match="should"):
        explain_span(store, SETTINGS, SpanQuestion(**times), NOW)
