"""One example for each definition. Each is an agent of its own, so that all are settled in one pass."""

import pytest

from canaryloop.analysis.sessions.inventory import count_orphans
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.settings import Price, Settings
from tests.analysis.given import CANARY, add, at, feedback, outcome, read_report, report_on, score, signal, turn
from tests.support import empty

SETTINGS = Settings(handoff_exempt_scenarios=("refund",), prices={"ours": Price(input=2, output=10, cached_input=1)})
NOW = at(120)
ASKED, AGAIN, OTHER = "上个月华东区的销售额是多少？", "上个月华东区销售额多少", "库存还有多少？"
TOKENS = {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 100}
REASKED = [turn("a", "1", 0, question=ASKED), turn("a", "2", 1, question=AGAIN)]
TWO_TURNS = [turn("a", "1", 0), turn("a", "2", 1)]
# It finds no turn, and makes completion measured.
STRAY_COPY = signal("copy", "nowhere")

EXAMPLES = {}


def example(statement, *events, **expected):
    """`expected` is control's side of the report: counts of its arm, metrics (`score_x` for score:x) and orphans."""
    EXAMPLES[statement] = (events, {key.replace("score_", "score:"): value for key, value in expected.items()})


# A line holds the events that belong together, which the formatter would pull apart.
# fmt: off

# Turns, sessions and users

example(
    "a session belongs to the version of its first turn and latency to that of its own turn",
    turn("a", "1", 0, latency_ms=100),
    turn("a", "2", 1, latency_ms=900, version=CANARY),
    turn("b", "1", 0, latency_ms=900, version=CANARY),
    turn("b", "2", 1, latency_ms=200),
    sessions=1, turns=2, latency_p95=200,
)
example(
    "at one time turn 9 comes before turn 10",
    turn("a", "10", version=CANARY), turn("a", "9"),
    sessions=1,
)
example(
    "the greater revision of a turn wins and then the later time",
    turn("a", minute=0, revision=1, latency_ms=1),
    turn("a", minute=1, revision=1, latency_ms=2),
    turn("a", minute=2, latency_ms=3),
    turns=1, latency_p50=2,
)
example(
    "a session counts after 30 minutes and its errors at once",
    turn("a", minute=90, error=False), turn("b", minute=90.1, error="timeout"),
    sessions=1, immature_sessions=1, turns=2, error=0.5,
)
example(
    "a session's user is its first real one and without one it is its own",
    turn("a", "1", user_id="anonymous"), turn("a", "2", user_id="li"), turn("a", "3", user_id="wu"),
    turn("b", user_id="li"),
    turn("c", user_id="Anonymous"), turn("d", user_id="Anonymous"),
    sessions=4, users=3,
)
example(
    "quantiles are by nearest rank",
    *[turn("a", number, latency_ms=number) for number in range(1, 21)],
    latency_p50=10, latency_p95=19,
)

# Targets, votes and scores

example(
    "a turn id alone counts only where it is unique",
    turn("a", "1"), turn("b", "1"), turn("c", "only"),
    signal("copy", turn_id="1"), signal("copy", turn_id="only"),
    copy=1 / 3, orphans=1,
)
example(
    "an event about a turn that its session lacks is one orphan however often it is sent",
    turn("a"), signal("copy", "a", "2"), signal("copy", "a", "2"),
    copy=0, orphans=1,
)
example(
    "a vote replaces that voter's last and is the session user's if it names none",
    turn("a", user_id="li"), feedback("thumbs_down", "a", "1", 1, user_id="li"), feedback("thumbs_up", "a", "1", 2),
    thumbs_up=1, thumbs_down=0, orphans=0,
)
example(
    "two voters have a vote each",
    turn("a", user_id="li"), feedback("thumbs_down", "a", "1", 1), feedback("thumbs_up", "a", "1", 2, user_id="wu"),
    thumbs_up=1, thumbs_down=1,
)
example(
    "a vote can be retracted and a correction cannot",
    turn("a"), feedback("thumbs_up", "a", "1", 1), feedback("retract", "a", "1", 2),
    turn("b"), feedback("correction", "b", "1", 1), feedback("retract", "b", "1", 2),
    thumbs_up=0, correction=0.5, feedback_coverage=0.5,
)
example(
    "a vote on a session lands on its last turn but is apart from a vote on that turn",
    *TWO_TURNS, feedback("thumbs_down", "a", minute=2), feedback("retract", "a", "2", 3),
    thumbs_down=1, completion=0,
)
example(
    "a score is averaged per session first",
    *TWO_TURNS, turn("b"), score("x", 0, "a", "1"), score("x", 2, "a", "2"), score("x", 4, "b"),
    score_x=2.5,
)
example(
    "a score moves under its id and null withdraws one",
    turn("a"), score("x", 10, "a", minute=1, score_id="s"),
    turn("b"), score("x", 2, "b", minute=2, score_id="s"),
    turn("c"), score("x", 30, "c", minute=1), score("x", None, "c", minute=2),
    score_x=2,
)

# Implicit signals

example(
    "a handoff is a signal or a listed tool and fails the session",
    turn("a"), signal("handoff", "a"), turn("b", tools=["transfer_to_human_agents"]), turn("c", tools=["search"]),
    handoff=2 / 3, completion=1 / 3,
)
example(
    "a session in an exempt scenario is left out of handoff and still completes",
    turn("a", "1", scenario="refund"), turn("a", "2", tools=["转人工"]), turn("b", tools=["转人工"]), turn("c"),
    handoff=0.5, completion=2 / 3,
)
example(
    "a re-ask repeats the previous question and skips turns that have none",
    turn("a", "1", question=ASKED), turn("a", "2"), turn("a", "3", question=AGAIN),
    turn("b", "1", question=ASKED), turn("b", "2", question=OTHER), turn("b", "3", question=AGAIN),
    turn("c", "1", question=ASKED),
    reask=1 / 3,
)
example(
    "a manual query belongs to its user's turn for ten minutes with both ends included",
    turn("a", user_id="a"), signal("manual_query", user_id="a", minute=0),
    turn("b", user_id="b"), signal("manual_query", user_id="b", minute=10),
    turn("c", user_id="c"), signal("manual_query", user_id="c", minute=10.001),
    turn("d", user_id="d"), signal("manual_query", user_id="d", minute=-0.001),
    manual_query=0.5, completion=0.5, orphans=2,
)
example(
    "of rival turns a manual query takes the last and then the greatest session id",
    turn("z", minute=0, user_id="li", version=CANARY),
    turn("a", minute=1, user_id="li", version=CANARY),
    turn("b", minute=1, user_id="li"),
    signal("manual_query", user_id="li"),
    manual_query=1,
)
example(
    "a manual query that shares no table with the last turn is an orphan",
    turn("a", minute=0, user_id="li", sql="SELECT * FROM orders"),
    turn("b", minute=1, user_id="li", sql="SELECT * FROM stock"),
    signal("manual_query", user_id="li", text="SELECT count(*) FROM orders"),
    manual_query=0, orphans=1,
)

# Completion

example(
    "the latest declared outcome overrules what would be inferred",
    turn("a", error=True), outcome("a", False, 1), outcome("a", True, 2), turn("b"),
    completion=1, declared_outcomes=0.5,
)
example(
    "an error or a thumbs-down or a correction on the last turn fails a session",
    turn("a", error=True), turn("b"), feedback("thumbs_down", "b", "1"), turn("c"), feedback("correction", "c", "1"),
    completion=0,
)
example(
    "trouble before the last turn does not",
    turn("a", "1", error=True), turn("a", "2"), feedback("thumbs_down", "a", "1"), feedback("correction", "a", "1"),
    completion=1,
)
example("a session that ends in a re-ask fails", *REASKED, STRAY_COPY, reask=1, completion=0)
example("a re-ask that is then copied completes", *REASKED, signal("copy", "a", "2"), completion=1)
example("a re-ask that is then thumbed up completes", *REASKED, feedback("thumbs_up", "a"), completion=1)
example("a session that moves on from a re-ask completes", *REASKED, turn("a", "3", 2), STRAY_COPY, completion=1)
example(
    "a reask signal fails a session only from its last two turns",
    *[turn(session_id, number) for session_id in "abc" for number in "123"],
    signal("reask", "a", "1"), signal("reask", "b", "2"), signal("reask", "c", "3"),
    reask=1, completion=1 / 3,
)

# Cost and tools

example(
    "cost is as sent or else priced from tokens",
    turn("a", "1", cost_usd=1, model="ours", **TOKENS), turn("a", "2", model="ours", **TOKENS),
    cost=1 + (600 * 2 + 400 * 1 + 100 * 10) / 1e6,
)
example(
    "a session with any turn of unknown cost is left out",
    turn("a", cost_usd=1), outcome("a", True), turn("b", cost_usd=3), outcome("b", False),
    turn("c", "1", cost_usd=50), turn("c", "2", model="no-such-model", **TOKENS),
    turn("d", model="ours", input_tokens=1000),
    cost=2, unknown_cost_share=0.5, cost_per_completion=4,
)
example(
    "a call repeats an earlier one of its session that has its name and arguments",
    turn("a", "1", tools=["find", {"name": "find", "args": {"x": 1, "y": 2}}]),
    turn("a", "2", tools=[{"name": "find"}, {"name": "find", "args": {"y": 2, "x": 1}}]),
    turn("b", tools=["find"]),
    steps=2.5, repeated_calls=0.5,
)
example(
    "recovery is completion among sessions with a failed call",
    turn("a", tools=[{"name": "find", "error": "timeout"}]), outcome("a", True),
    turn("b", tools=[{"name": "find", "error": True}]), outcome("b", False),
    turn("c", tools=[{"name": "find", "error": False}]), outcome("c", True),
    recovery=0.5,
)

# Unmeasured

example(
    "what an agent has never sent is null",
    turn("a"),
    **dict.fromkeys(("completion", "handoff", "cost", "latency_p95", "error", "reask", "steps", "declared_outcomes")),
)
example(
    "one event of a kind in any version makes that kind zero even if it is replaced or an orphan",
    turn("a"),
    turn("b", version=CANARY, error=False, tools=[]),
    turn("b", version=CANARY, revision=1),
    feedback("thumbs_up", "nowhere"),
    error=0, steps=0, thumbs_up=0, thumbs_down=None, completion=1,
)


# fmt: on


@pytest.fixture(scope="module")
def reported(module_store):
    empty(module_store)
    canary = turn("on the canary", "canary's", version=CANARY)
    sent = [event | {"agent": agent} for agent, (events, _) in EXAMPLES.items() for event in (*events, canary)]
    add(module_store, sent, NOW)
    settle(module_store, SETTINGS)
    found = {}
    for agent in EXAMPLES:
        report = read_report(module_store, SETTINGS, agent=agent, now=NOW)
        found[agent] = {key: metric.control for key, metric in report.metrics.items()}
        found[agent] |= report.arms.control.model_dump() | {"orphans": count_orphans(module_store, agent)}
    return found


@pytest.mark.parametrize("statement", EXAMPLES)
def test_definition(reported, statement):
    _, expected = EXAMPLES[statement]
    assert {key: reported[statement][key] for key in expected} == pytest.approx(expected)


def test_late_events_settle_the_sessions_that_they_take_something_from(store):
    def values(events):
        metrics = report_on(store, events).metrics
        return [metrics[key].control for key in ("copy", "manual_query", "score:x")]

    early = [
        *(turn("a", "unique"), signal("copy", turn_id="unique")),
        *(turn("b", user_id="li"), signal("manual_query", user_id="li")),
        *(turn("c"), score("x", 1, "c", minute=1, score_id="s")),
        *(turn("d", user_id="wu"), signal("manual_query", user_id="wu")),
        turn("e", minute=1, user_id="wu", version=CANARY),
    ]
    assert values(early) == [0.25, 0.25, 1]
    late = [
        turn("f", "unique", version=CANARY),
        turn("g", minute=1, user_id="li", version=CANARY),
        score("x", 1, "e", minute=2, score_id="s"),
    ]
    assert values(late) == [0, 0, None]
    # The turn that held the query moves to another day and user, and the query falls to the turn before.
    assert values([turn("e", minute=3000, user_id="zhao", version=CANARY)]) == [0, 0.25, None]


def test_a_rebuild_applies_new_prices_and_placeholders(store):
    events = [turn(session_id, user_id="kiosk", model="ours", **TOKENS) for session_id in "ab"]
    before = report_on(store, [*events, turn("c", version=CANARY)])
    assert (before.arms.control.users, before.metrics["cost"].control) == (1, None)

    settings = Settings(prices=SETTINGS.prices, anonymous_users=("kiosk",))
    rebuild(store, settings)
    after = read_report(store, settings)
    assert (after.arms.control.users, after.metrics["cost"].control) == (2, pytest.approx(0.0026))
