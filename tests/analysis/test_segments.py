import pytest

from canaryloop.analysis.comparison import compare
from canaryloop.analysis.sessions.settling.settle import settle
from tests.analysis.given import CANARY, CONTROL, SETTINGS, add, read_report, report_on, sessions, turn


def scenario_of(number):
    return "退款" if number % 20 == 3 else "rare" if number % 500 == 0 else None if number % 20 == 7 else "faq"


def test_a_harm_in_one_segment_blocks_promotion_though_the_total_is_fine(store):
    fields = {"scenario": scenario_of, "attributes": lambda number: {"tier": "ab"[number // 20 % 2]}}
    events = sessions(CONTROL, 2000, cost_usd=0.01, **fields)
    events += sessions(CANARY, 2000, cost_usd=lambda number: 0.02 if number % 20 == 3 else 0.01, **fields)
    report = report_on(store, events, guards="cost")
    assert {segment.value: segment.status for segment in report.segments} == {
        "faq": "within_margin",
        None: "within_margin",
        "退款": "harmed",
        "rare": "too_small",
    }
    refunds = next(segment for segment in report.segments if segment.value == "退款")
    assert (refunds.metrics["cost"].canary, refunds.arms.canary.sessions) == (pytest.approx(0.02), 100)
    assert refunds.metrics.keys() == report.metrics.keys()
    (warning,) = report.warnings
    assert (report.verdict, warning.code, warning.blocks) == ("wait", "segment_harm", True)
    assert warning.message.startswith("Where scenario is '退款', cost is proven worse")
    assert warning.message in report.reason

    # More segments share the same alpha, so each one's interval is wider.
    finer = read_report(store, by="scenario,attributes.tier", guards="cost")
    assert [segment.value for segment in finer.segments if segment.by != "scenario"] == ["a", "b"]
    again = next(segment for segment in finer.segments if segment.value == "退款")
    assert again.metrics["cost"].interval[0] < refunds.metrics["cost"].interval[0]


def test_a_turn_without_a_value_takes_its_sessions(store):
    events = [turn("a", user_role="boss", attributes={"it's": "x"}), turn("a", "2", 1), turn("b", version=CANARY)]
    report = report_on(store, events, by=["user_role", "it's"])
    assert [(each.by, each.value, each.arms.control.turns, each.arms.canary.sessions) for each in report.segments] == [
        ("user_role", "boss", 2, 0),
        ("user_role", None, 0, 1),
        ("it's", "x", 2, 0),
        ("it's", None, 0, 1),
    ]


def test_an_unknown_or_too_fine_segmentation_is_named(store):
    fields = {"attributes": lambda number: {"order": str(number)}}
    report = report_on(store, sessions(CONTROL, 40, **fields) + sessions(CANARY, 40, **fields), by="order,ordre")
    assert [warning.code for warning in report.warnings] == ["many_segments", "unknown_segment"]
    assert "'order'" in report.warnings[1].message
    assert len(report.segments) == 30
    assert read_report(store, by="").segments == []


def test_of_too_many_values_the_commonest_are_judged(store):
    events = [turn(f"{value}-{each}", scenario=f"s{value}") for value in range(1, 36) for each in range(value)]
    report = report_on(store, [*events, turn("other", version=CANARY, scenario="s35")])

    assert [(each.value, each.arms.control.turns) for each in report.segments] == [
        (f"s{value}", value) for value in range(35, 5, -1)
    ]
    assert "scenario has 35 values" in next(each.message for each in report.warnings if each.code == "many_segments")


@pytest.mark.parametrize("count", [2, 30])
def test_a_value_that_was_revised_away_has_no_segment(store, count):
    def turns(**fields):
        return [turn(f"{each}", version=(CONTROL, CANARY)[each % 2], **fields) for each in range(count)]

    with store.connection() as connection:
        connection.execute("SYSTEM STOP MERGES turns")
        try:
            report_on(store, turns(scenario="old"))
            revised = [event | {"scenario": f"s{each:02}"} for each, event in enumerate(turns(revision=1))]
            report = report_on(store, revised)
            assert connection.value("SELECT uniqExact(scenario) FROM turns") == count + 1
        finally:
            connection.execute("SYSTEM START MERGES turns")

    assert [each.value for each in report.segments] == [f"s{each:02}" for each in range(count)]
    assert "many_segments" not in [each.code for each in report.warnings]


@pytest.mark.parametrize(("arriving", "shown"), [(["b"], ["a", "b"]), (["b", "c", "d", "e"], ["a", "b", "c"])])
def test_a_value_that_is_settled_during_a_report_has_its_segment(store, monkeypatch, arriving, shown):
    """A report still ends if they keep coming."""
    find_segment_field, waiting = compare.find_segment_field, list(arriving)

    def find_then_settle(*given):
        cut = find_segment_field(*given)
        if waiting:
            add(store, [turn(waiting[0], scenario=waiting.pop(0))])
            settle(store, SETTINGS)
        return cut

    monkeypatch.setattr(compare, "find_segment_field", find_then_settle)
    report = report_on(store, [turn("a", scenario="a"), turn("other", version=CANARY, scenario="a")])

    assert [each.value for each in report.segments] == shown
