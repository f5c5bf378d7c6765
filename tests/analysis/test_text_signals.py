"""Pushback, non-answers and the other facts that settling works out from a turn's fields."""

import pytest

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.signals import FAILURE_SIGNS
from tests.analysis.given import SETTINGS, add, feedback, outcome, signal, turn
from tests.support import empty

SALES, STOCK, THANKS = "What were the sales in the east last month?", "How much stock is left?", "Thanks!"
WRONG, WRONG_IN_CHINESE, REFUSAL = "No, that's wrong.", "不对，这不是我问的", "I'm sorry, but I can't help with that."

EXAMPLES = {}


def example(statement, *events, **expected):
    """A name in `expected` is a column of the session, `signs`, or `turn_<column>` for the turns that have it."""
    EXAMPLES[statement] = (events, expected)


def talk(*questions, **fields):
    """Return a session's turns, numbered from 1 and a minute apart."""
    fields = {"answer": "1,550"} | fields
    return [turn("a", str(place), place, question=each, **fields) for place, each in enumerate(questions, 1)]


# fmt: off
example(
    "pushback counts against the answer before it and ends completion",
    *talk(STOCK, SALES, WRONG),
    turn_pushback=["2"], turn_complaint=["3"], pushback=True, completed=False, signs={"pushback"},
)
example("pushback is read in Chinese too", *talk(SALES, WRONG_IN_CHINESE), turn_pushback=["1"], completed=False)
example("a first message is never pushback", *talk(WRONG), pushback=False, completed=True, seen_pushback=False)
example(
    "a first message is no pushback on the agent's greeting",
    *talk(None, WRONG),
    turn_pushback=[], turn_complaint=[], completed=True, seen_pushback=False,
)
example("thanks after a complaint is a recovery", *talk(SALES, WRONG, THANKS), pushback=True, completed=True)
example("a new question is a recovery", *talk(SALES, WRONG, STOCK), completed=True, seen_pushback=True)
example("a further message of the agent is no recovery", *talk(SALES, WRONG, None), signs={"pushback"})
example(
    "the same question after a complaint is a re-ask and no recovery",
    *talk(SALES, WRONG, SALES),
    turn_reasked=["1"], signs={"reask"},
)
example(
    "a thumbs-up on the reply to a complaint is a recovery",
    *talk(SALES, WRONG), feedback("thumbs_down", "a", "1"), feedback("thumbs_up", "a", "2"),
    pushback=True, completed=True,
)
example("a copy of the reply is a recovery", *talk(SALES, WRONG), signal("copy", "a", "2"), completed=True)
example(
    "a copy of the answer that is then complained about is no recovery",
    *talk(SALES, WRONG), signal("copy", "a", "1"),
    signs={"pushback"},
)
example(
    "complaints do not erase a thumbs-down or a correction",
    *talk(SALES, WRONG, WRONG_IN_CHINESE), feedback("thumbs_down", "a", "1"), feedback("correction", "a", "2"),
    signs={"pushback", "thumbs_down", "correction"},
)
example(
    "a complaint does not erase an error",
    turn("a", "1", 0, question=SALES, error="timeout"), turn("a", "2", 1, question=WRONG, answer="Sorry."),
    signs={"pushback", "error"}, turn_error_sent=["1"],
)
example("a complaint does not erase a re-ask", *talk(SALES, SALES, WRONG), signs={"pushback", "reask"})
example(
    "a complaint does not bring back a thumbs-down on an earlier question",
    *talk(STOCK, SALES, WRONG), feedback("thumbs_down", "a", "1"),
    signs={"pushback"},
)
example(
    "a repeated complaint is pushback and no re-ask",
    *talk(SALES, "That's wrong. I need the stock of fridges.", "That's wrong. I need the stock of fridges."),
    turn_pushback=["1", "2"], reasked=False,
)
example(
    "signs are worked out although an outcome decides",
    *talk(SALES, WRONG), signal("handoff", "a"), signal("manual_query", "a", "1"), outcome("a", True),
    completed=True, signs={"pushback", "handoff", "manual_query"},
)
example(
    "a later revision can take pushback away",
    *talk(SALES, WRONG), turn("a", "2", 2, question=THANKS, answer="Any time.", revision=1),
    pushback=False, completed=True,
)

example(
    "a refusal is a non-answer and no sign of failure",
    *talk(SALES, answer=REFUSAL),
    turn_non_answer=["1"], non_answer=True, completed=True,
)
example("an empty answer was sent and is a non-answer", *talk(None, answer=""), answered=True, non_answer=True)
example("a question with no answer is a non-answer", *talk(SALES, answer=None), answered=False, non_answer=True)
example("a turn with no text is no non-answer", turn("a"), asked=False, answered=False, non_answer=False)
example("an ordinary answer is none either", *talk(SALES), asked=True, answered=True, non_answer=False)
example("a turn that failed is no non-answer", *talk(SALES, answer="", error=True), non_answer=False)
example(
    "a turn that hands off is no non-answer",
    *talk(SALES, answer=REFUSAL, tools=[SETTINGS.handoff_tools[0]]),
    non_answer=False, tools_sent=True,
)
example("an error of false was sent", turn("a", "1", error=False), turn("a", "2"), turn_error_sent=["1"])
example("an empty list of tools was sent", turn("a", "1", tools=[]), turn("a", "2"), tools_sent=True)
example("tokens of a model with no price are unpriced", turn("a", model="ours", input_tokens=5), unpriced=True)
example("tokens with a cost are priced", turn("a", input_tokens=5, cost_usd=1), unpriced=False, tools_sent=False)
example("a turn with neither tokens nor a cost is not unpriced", turn("a", model="ours"), unpriced=False, users=0)
example(
    "users are counted over all revisions and without placeholders",
    turn("a", "1", user_id="li"), turn("a", "1", user_id="wu", revision=1), turn("a", "2", user_id="wu"),
    turn("a", "3", user_id="anonymous"),
    users=2,
)
# fmt: on


@pytest.fixture(scope="module")
def settled(module_store):
    """Each example is an agent of its own, so that all are settled in one pass."""
    empty(module_store)
    add(module_store, [event | {"agent": statement} for statement, (events, _) in EXAMPLES.items() for event in events])
    settle(module_store, SETTINGS)
    return module_store


@pytest.mark.parametrize("statement", EXAMPLES)
def test_that(settled, statement):
    with settled.connection() as connection:
        select = "SELECT * FROM {table:Identifier} FINAL WHERE agent = {agent:String}"
        (session,), turns, seen = (
            connection.records(select, table=table, agent=statement) for table in ("sessions", "turns", "seen")
        )
    found = session | {f"turn_{name}": sorted(each["turn_id"] for each in turns if each[name]) for name in turns[0]}
    found["signs"] = {key for key, sign in FAILURE_SIGNS.items() if session["failure_signs"] & sign.bit}
    found["seen_pushback"] = any(row["kind"] == "pushback" for row in seen)
    _, expected = EXAMPLES[statement]

    assert {name: found[name] for name in expected} == expected
    assert session["completed"] == (not found["signs"] if session["outcome"] is None else session["outcome"])
    assert session["answered"] == any(row["kind"] == "answer" for row in seen)


@pytest.mark.parametrize("answers", [("", None), (None, "")])
def test_a_turn_with_an_empty_answer_and_its_twin_with_none_settle_alike_in_either_order(store, answers):
    for answer in answers:
        add(store, [turn("a", answer=answer)])
    with store.connection() as connection:
        connection.execute("OPTIMIZE TABLE events FINAL")
        settle(store, SETTINGS)

        assert connection.rows("SELECT answered, non_answer FROM sessions FINAL") == [(True, True)]
