import pytest

from tests.analysis.given import CANARY, CONTROL, add, read_report, report_on, sessions
from tests.analysis.rolling import Process, codes


def tagged(tag, version, count, *, environment=None, **fields):
    """Sessions whose ids and users differ from those of any other tag."""
    fields |= {"attributes": {"environment": environment}} if environment else {}
    return [
        event | {name: f"{tag}-{event[name]}" for name in ("session_id", "user_id") if name in event}
        for event in sessions(version, count, **fields)
    ]


def healthy(tag="real", **fields):
    return tagged(tag, CONTROL, 300, completed=0.6, **fields) + tagged(tag, CANARY, 300, completed=0.9, **fields)


@pytest.mark.parametrize("production", ["production", None])
def test_failing_qa_sessions_do_not_roll_a_healthy_canary_back(store, production):
    process = Process(store)
    process.start()
    add(store, healthy(environment=production) + tagged("qa", CANARY, 300, completed=0, environment="QA"))
    report = process.evaluate()
    assert (report.verdict, report.rollback_at, codes(report)) == ("promote", None, ["test_traffic"])
    assert report.arms.canary.sessions == 300
    assert report.excluded.model_dump() == {
        "environments": ["QA"],
        "control": {"sessions": 0, "turns": 0},
        "canary": {"sessions": 300, "turns": 300},
    }


def test_a_filtered_report_is_the_report_on_that_traffic_alone(store):
    alone = report_on(store, healthy(scenario="退款 a=b"))
    assert report_on(store, tagged("faq", CANARY, 600, completed=0, scenario="faq")).verdict == "rollback"
    filtered = read_report(store, where="scenario=退款 a=b")
    assert filtered == alone.model_copy(update={"where": {"scenario": ("退款 a=b",)}})
