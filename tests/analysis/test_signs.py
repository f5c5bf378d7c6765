"""Every sign of failure is watched by default, and none counts against a canary that is only the first to report it."""

import pytest

from tests.analysis.given import (
    CANARY,
    CONTROL,
    every,
    feedback,
    outcome,
    reactions,
    read_report,
    report_on,
    sessions,
    turn,
)

COUNT = 1000
HEALTHY = {"completed": 1, "cost_usd": 0.01}
TEXTS = {"question": "Where is my order?", "answer": "On its way."}
CALL, FAILED_CALL = [{"name": "search"}], [{"name": "search", "error": "timeout"}]


def version(name, **fields):
    return sessions(name, COUNT, **HEALTHY | fields)


def with_sign(key, name, nth):
    if key == "non_answer":
        return version(name, **TEXTS | {"answer": every(nth, "抱歉，我无法回答这个问题。", "周一发出。")})
    if key == "tool_error":
        return version(name, tools=every(nth, FAILED_CALL, CALL))
    if key == "pushback":
        complaint = {"version": name, "question": "no, that's wrong", "answer": "Sorry. Monday.", "cost_usd": 0}
        complaints = [turn(f"{name}-{each}", "2", 600 * each / COUNT + 1, **complaint) for each in range(0, COUNT, nth)]
        return version(name, **TEXTS) + complaints
    return version(name) + reactions(key, name, COUNT, 1 / nth)


def codes(report):
    return [warning.code for warning in report.warnings]


@pytest.mark.parametrize(
    "key", ["thumbs_down", "correction", "pushback", "reask", "manual_query", "non_answer", "tool_error"]
)
def test_a_large_rise_in_a_sign_rolls_back_though_outcomes_are_equal(store, key):
    report = report_on(store, with_sign(key, CONTROL, 20) + with_sign(key, CANARY, 4))
    assert (report.verdict, report.metrics[key].watched) == ("rollback", True)
    assert report.reason.startswith(f"{key} is proven worse")
    assert read_report(store, guards="completion,cost").verdict == "promote"
    assert read_report(store, margins={key: "30pt"}).verdict == "promote"


def test_a_small_rise_in_a_common_sign_is_promoted(store):
    assert (
        report_on(store, with_sign("non_answer", CONTROL, 5) + with_sign("non_answer", CANARY, 4)).verdict == "promote"
    )


def test_a_sign_that_looks_far_worse_holds_promotion_before_it_is_proven(store):
    report = report_on(store, with_sign("tool_error", CONTROL, 50) + with_sign("tool_error", CANARY, 22))
    assert (report.verdict, report.metrics["tool_error"].status) == ("wait", "undecided")
    assert report.reason.startswith("tool_error looks worse on the canary")


def test_voters_who_turn_against_the_canary_roll_it_back_however_few_vote(store):
    events = version(CONTROL) + reactions("thumbs_up", CONTROL, COUNT, 0.05)
    events += version(CANARY) + reactions("thumbs_up", CANARY, COUNT, 0.005)
    events += reactions("thumbs_down", CANARY, COUNT, 0.045, skip=0.5)
    report = report_on(store, events)
    assert (report.verdict, report.metrics["approval"].status) == ("rollback", "worse")


def test_empty_answers_roll_back_and_answers_that_are_not_sent_hold(store):
    control = sessions(CONTROL, 100, cost_usd=0.01, **TEXTS)
    silent = sessions(CANARY, 100, cost_usd=0.01, **TEXTS | {"answer": ""})
    assert report_on(store, control + silent).verdict == "rollback"
    report = report_on(store, sessions("v3", 100, cost_usd=0.01, **TEXTS | {"answer": None}), canary="v3")
    assert (report.verdict, codes(report)) == ("wait", ["missing_signal"])
    assert "The canary sends no answers" in report.reason
    assert (report.metrics["non_answer"].control, report.metrics["non_answer"].canary) == (0, None)


FIRSTS = {
    "error": lambda name: version(name, error=every(10, "timeout", False)),
    "thumbs_down": lambda name: with_sign("thumbs_down", name, 10),
    "correction": lambda name: with_sign("correction", name, 10),
    **{key: lambda name, key=key: with_sign(key, name, 10) for key in ("tool_error", "pushback", "non_answer")},
}


@pytest.mark.parametrize("key", FIRSTS)
def test_the_first_to_report_a_sign_is_promoted_with_a_note(store, key):
    events = [event for event in version(CONTROL) + FIRSTS[key](CANARY) if event["type"] != "outcome"]
    # Completion is inferred, so the new sign would lower it too.
    events += reactions("manual_query", CONTROL, COUNT, 0.04, skip=0.5)
    events += reactions("manual_query", CANARY, COUNT, 0.04, skip=0.5)
    report = report_on(store, events, margins="completion=20pt")
    assert (report.verdict, codes(report)) == ("promote", ["first_reported"])
    assert report.metrics[key].canary == pytest.approx(0.1)
    assert (report.metrics[key].difference, report.metrics["completion"].difference) == (
        None,
        pytest.approx(0, abs=1e-9),
    )


def test_errors_that_are_sent_only_when_they_happen_roll_back_against_a_control_that_has_none(store):
    assert report_on(store, version(CONTROL) + version(CANARY, error=every(10, "timeout", None))).verdict == "rollback"


def test_the_first_to_report_a_sign_is_not_promoted_with_much_of_it(store):
    report = report_on(store, version(CONTROL) + version(CANARY, tools=every(2, FAILED_CALL, CALL)))
    assert (report.verdict, codes(report)) == ("wait", ["missing_signal"])
    assert "tool_error in 50.0% of the canary's sessions cannot be compared" in report.reason


def test_the_first_to_report_tool_calls_is_not_rolled_back_for_its_handoff_tool(store):
    report = report_on(store, version(CONTROL) + version(CANARY, tools=every(10, ["transfer_to_human"], CALL)))
    assert (report.verdict, report.metrics["handoff"].difference) == ("wait", None)


@pytest.mark.parametrize(("later_share", "verdict"), [(0.1, "promote"), (0.01, "rollback")])
def test_votes_are_compared_from_when_control_has_them_too(store, later_share, verdict):
    events = version(CONTROL) + reactions("thumbs_down", CONTROL, COUNT, later_share, first=COUNT // 2)
    events += version(CANARY) + reactions("thumbs_down", CANARY, COUNT, 0.1 if verdict == "promote" else 0.19)
    assert report_on(store, events).verdict == verdict


def test_a_canary_that_begins_to_send_its_answers_is_not_rolled_back_for_the_time_before(store):
    canary = version(CANARY, **TEXTS | {"answer": lambda number: "On its way." if number > 300 else None})
    assert report_on(store, version(CONTROL, **TEXTS) + canary).verdict == "promote"


def test_a_canary_on_which_more_users_vote_alike_is_not_rolled_back(store):
    events = version(CONTROL) + version(CANARY)
    for name, share in ((CONTROL, 0.03), (CANARY, 0.15)):
        events += reactions("thumbs_down", name, COUNT, share) + reactions(
            "thumbs_up", name, COUNT, 2 * share, skip=0.5
        )
    assert report_on(store, events).verdict == "promote"


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"error": False}, "`error`"), ({"tools": CALL}, "tool calls"), ({"question": "Why?"}, "questions")],
)
def test_a_canary_that_stops_reporting_what_a_guard_is_made_of_waits(store, fields, words):
    first_half = {name: lambda number, value=value: value if number < 400 else None for name, value in fields.items()}
    report = report_on(store, version(CONTROL, **fields) + version(CANARY, **first_half))
    assert (report.verdict, f"has stopped sending {words}" in report.reason) == ("wait", True)


def test_a_canary_that_loses_its_thumbs_downs_is_not_promoted_on_inferred_completion(store):
    events = sessions(CONTROL, COUNT) + reactions("thumbs_down", CONTROL, COUNT, 0.1) + sessions(CANARY, COUNT)
    report = report_on(store, events)
    assert (report.verdict, "sends no thumbs-downs" in report.reason) == ("wait", True)


@pytest.mark.parametrize("key", FIRSTS)
@pytest.mark.parametrize("mixed", [1, 20])
def test_sessions_that_move_to_the_canary_do_not_make_control_a_reporter(store, key, mixed):
    moved = {"version": CANARY, "cost_usd": 0, "error": False, "tools": CALL} | TEXTS
    events = version(CONTROL) + FIRSTS[key](CANARY)
    for number in range(0, COUNT, COUNT // mixed):
        name, minute = f"{CONTROL}-{number}", 600 * number / COUNT
        events += [turn(name, "2", minute + 1, **moved), feedback("thumbs_down", name, "2")]
    assert report_on(store, events).verdict != "rollback"


def test_a_stray_report_does_not_make_control_a_reporter(store):
    control = version(CONTROL, error=lambda number: False if number == 3 else None)
    assert report_on(store, control + FIRSTS["error"](CANARY)).verdict == "promote"


def test_the_first_to_report_errors_is_not_promoted_once_its_latest_sessions_fail(store):
    report = report_on(store, version(CONTROL) + version(CANARY, error=lambda number: number >= COUNT - 60))
    assert (report.verdict, "error in 60% of the canary's latest sessions" in report.reason) == ("wait", True)


def test_a_canary_is_not_rolled_back_because_control_stops_reporting(store):
    calls = every(10, FAILED_CALL, CALL)
    control = version(CONTROL, tools=lambda number: calls(number) if number < 600 else None)
    assert report_on(store, control + version(CANARY, tools=calls)).verdict == "promote"


@pytest.mark.parametrize("control_calls", [1, 25])
def test_a_failing_tool_rolls_back_however_few_sessions_report_or_call_it(store, control_calls):
    def tools(one_in, failing):
        return lambda number: None if number % one_in else FAILED_CALL if number // one_in % 40 < failing else CALL

    events = sessions(CONTROL, 3000, **HEALTHY, tools=tools(control_calls, 1))
    assert report_on(store, events + sessions(CANARY, 3000, **HEALTHY, tools=tools(25, 16))).verdict == "rollback"


def test_outcomes_that_are_sent_only_on_failure_roll_back_against_a_control_that_has_none(store):
    failures = [outcome(f"{CANARY}-{number}", False) for number in range(0, COUNT, 6)]
    assert report_on(store, sessions(CONTROL, COUNT) + sessions(CANARY, COUNT) + failures).verdict == "rollback"


def test_more_voters_do_not_hide_far_more_thumbs_downs(store):
    events = []
    for name, up, down in ((CONTROL, 0.2, 0.006), (CANARY, 0.28, 0.036)):
        events += sessions(name, 3000) + reactions("thumbs_down", name, 3000, down)
        events += reactions("thumbs_up", name, 3000, up, skip=0.5)
    assert report_on(store, events).verdict == "rollback"


def test_a_chance_dip_in_thumbs_ups_does_not_count_new_thumbs_downs(store):
    events = version(CONTROL) + reactions("thumbs_up", CONTROL, COUNT, 0.1)
    events += version(CANARY) + reactions("thumbs_up", CANARY, COUNT, 0.07)
    assert report_on(store, events + reactions("thumbs_down", CANARY, COUNT, 0.04, skip=0.5)).verdict == "promote"


def test_a_canary_that_sends_no_signal_at_all_is_not_promoted_on_controls(store):
    events = sessions(CONTROL, COUNT) + sessions(CANARY, COUNT)
    # No one kind is common enough to be overdue.
    for place, kind in enumerate(("manual_query", "correction", "thumbs_down")):
        events += reactions(kind, CONTROL, COUNT, 0.008, skip=place / 3)
    report = report_on(store, events)
    assert (report.verdict, "sends no feedback or signals, though control does" in report.reason) == ("wait", True)


@pytest.mark.parametrize("declaring", [0, 0.6])
@pytest.mark.parametrize("kind", ["manual_query", "correction"])
def test_a_canary_that_loses_one_kind_of_failure_waits_though_its_votes_arrive(store, kind, declaring):
    events = reactions(kind, CONTROL, COUNT, 0.12)
    for name in (CONTROL, CANARY):
        events += sessions(name, COUNT) + reactions("thumbs_down", name, COUNT, 0.04, skip=0.5)
        events += [outcome(f"{name}-{number}", True) for number in range(COUNT) if number % 5 < 5 * declaring]
    report = report_on(store, events)
    assert (report.verdict, f"The canary sends no `{kind}`, though control does" in report.reason) == ("wait", True)
    assert report_on(store, reactions(kind, CANARY, COUNT, 0.04)).verdict == "promote"


def test_a_sign_that_is_named_as_the_only_guard_can_promote(store):
    events = with_sign("manual_query", CONTROL, 5) + with_sign("manual_query", CANARY, 5)
    assert report_on(store, events, guards="manual_query").verdict == "promote"
