"""From stored spans to settled sessions."""

from datetime import timedelta
from random import Random

import pytest

from canaryloop.analysis.sessions import backlog
from canaryloop.analysis.sessions.inventory import count_orphans, versions_by_agent
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.retention.service import RetentionService
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly import assembler as traces
from canaryloop.streams.assembly.assembler import assemble
from tests.support import empty, rows
from tests.traces.assembling import HASTY, PATIENT, send, work
from tests.traces.spans import START, agent, chat, evaluation, said, span, tool, trace_id, whole_turn


def thumbs_down(store):
    """One on the third trace of each copy, named only by its turn id."""
    vote = {"type": "feedback", "kind": "thumbs_down", "agent": "shop", "time": START + 30}
    votes = [vote | {"turn_id": trace_id(10 * copy + 2)} for copy in range(COPIES)]
    insert_rows(store, check_events(votes, utc_now()).rows)


def results(store):
    return [
        rows(store, "SELECT * EXCEPT (settled, content, attached, reactions) FROM turns FINAL ORDER BY turn_id"),
        rows(store, "SELECT * EXCEPT settled FROM sessions FINAL ORDER BY agent, session_id"),
        rows(store, "SELECT trace_id, agent, session_id, version, fate, has_session FROM traces FINAL ORDER BY 1"),
    ]


COPIES = 6


def awkward(copy):
    """Six traces that share no id with those of another copy."""
    n, s0, s2, r1 = 10 * copy, f"s{10 * copy}", f"s{10 * copy + 2}", f"r{10 * copy + 1}"
    return [
        *whole_turn(n),
        evaluation("relevance", 0.5, response=f"r{n}"),
        evaluation("user_feedback", 1, trace=n),
        # Its agent and version come with the root, and its session with a server's span above that.
        span(n + 1, 9, None, (19, 40), service="web", session__id=s0, user__id="u"),
        agent(n + 1, 1, 8, (20, 30), gen_ai__agent__name="bi", gen_ai__agent__version="b"),
        chat(n + 1, 2, at=(21, 22), model="gpt-4o-mini", gen_ai__response__id=r1),
        chat(n + 1, 3, at=(23, 24), error="Timeout", tokens=()),
        evaluation("relevance", 1, response=r1),
        # A child names a session that exists, and the root another.
        chat(n + 2, 2, at=(41, 42), gen_ai__conversation__id=s0),
        agent(n + 2, at=(40, 50), session__id=s2),
        # Its root never comes.
        chat(n + 3, 2, at=(61, 62), session__id=s2, gen_ai__input__messages=said("user", "And now?")),
        tool(n + 3, 3, "search", at=(63, 64)),
        chat(n + 4, 2),
        agent(n + 4, canaryloop__offline=True),
        agent(n + 5, version=None),
    ]


@pytest.fixture(scope="module")
def at_once(module_store):
    empty(module_store)
    send(module_store, *(item for copy in range(COPIES) for item in awkward(copy)))
    thumbs_down(module_store)
    work(module_store, HASTY)
    sessions = """
        SELECT agent, session_id, version, steps, thumbs_up, thumbs_down, scores
        FROM sessions FINAL WHERE session_id IN ('s0', 's2') ORDER BY 1, 2
    """
    assert rows(module_store, sessions) == [
        ("bi", "s0", "b", 0, False, False, {"relevance": 1}),
        ("shop", "s0", "a", 1, True, False, {"relevance": 0.5}),
        ("shop", "s2", "a", 1, False, True, {}),
    ]
    assert [row[4] for row in results(module_store)[2]] == (["turn"] * 4 + ["offline", "no_version"]) * COPIES
    return results(module_store)


@pytest.mark.parametrize("seed", range(2))
def test_order_splits_and_repeats_change_nothing(at_once, store, seed):
    """With no wait, so that every premature turn is really made. Each copy comes in an order of its own."""
    random = Random(seed)
    unsent = [items + random.choices(items, k=6) for items in map(awkward, range(COPIES))]
    for items in unsent:
        random.shuffle(items)
    thumbs_down(store)
    while any(unsent):
        send(store, *(items.pop() for items in unsent for _ in range(min(len(items), random.randint(1, 7)))))
        if random.random() < 0.8:
            assemble(store, HASTY)
        if random.random() < 0.6:
            settle(store, HASTY)
    work(store, HASTY)
    assert results(store) == at_once
    assert (count_orphans(store, "shop"), count_orphans(store, "bi")) == (0, 0)


def test_half_a_trace_waits_for_its_root_or_for_the_time_to_pass(store):
    send(store, chat(0, 2, session__id="s", error="Retried later"), chat(1, 2, session__id="s"))
    work(store)
    assert rows(store, "SELECT count() FROM events") == [(0,)]
    send(store, agent(0), chat(0, 3, at=(3, 4)))
    work(store)
    assert rows(store, "SELECT turn_id, failed FROM turns FINAL") == [(trace_id(0), False)]
    work(store, HASTY)
    assert rows(store, "SELECT count() FROM turns FINAL") == [(2,)]


def test_a_turn_under_a_wrong_identity_leaves_no_trace(store):
    send(store, chat(0, 2, error="Retried later"))
    work(store, HASTY)
    take_in(store, HASTY, utc_now())
    assert rows(store, "SELECT agent FROM failures FINAL") == [("shop",)]
    send(store, agent(0, gen_ai__agent__name="bi", session__id="s"), chat(0, 3, at=(3, 4)))
    work(store)
    take_in(store, HASTY, utc_now())
    assert rows(store, "SELECT agent, session_id FROM sessions FINAL") == [("bi", "s")]
    assert rows(store, "SELECT agent FROM failures FINAL") == []
    with store.connection() as connection:
        assert versions_by_agent(connection) == {"bi": ["a"]}


def test_a_crash_before_the_events_are_stored_loses_nothing(store, monkeypatch):
    send(store, chat(0, 2))
    assemble(store, PATIENT)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(traces, "insert_events", None)
        assemble(store, HASTY)
    work(store, HASTY)
    assert rows(store, "SELECT count() FROM turns FINAL") == [(1,)]


def test_a_slow_pass_of_another_process_does_not_strand_its_turn(store, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        monkeypatch.setattr(store, "shared", True)
        send(store, agent(0, session__id="s"))
        assemble(store, HASTY)

    send(store, chat(0, 2))
    monkeypatch.setattr(traces, "withdraw_turns", overtaken)
    work(store, HASTY)
    assert rows(store, "SELECT session_id FROM turns FINAL") == [("s",)]


def test_assembling_again_applies_new_prices(store):
    send(store, agent(0), chat(0, 2, model="x"), chat(0, 3, model="y"))
    for price in (1, 2, 3):
        work(store, Settings(prices={name: {"input": price, "output": 0} for name in "xy"}), again=True)
        assert rows(store, "SELECT cost_usd FROM turns FINAL") == [(pytest.approx(0.002 * price),)]


def test_only_the_plain_roots_of_agents_are_kept_from_expiring(store):
    send(store, span(0, 1), chat(0, 2), span(1, 1))
    assemble(store, PATIENT)
    assert rows(store, "SELECT DISTINCT trace_id FROM spans WHERE kept") == [(trace_id(0),)]


def test_spans_that_wait_are_a_backlog(store, monkeypatch):
    def is_backlog(name="shop", maturity=timedelta(minutes=30)):
        with store.connection() as connection:
            return backlog.measure_lag(connection, name, utc_now(), maturity, None).is_backlog

    send(store, chat(0, 2))
    assert not is_backlog()
    monkeypatch.setattr(backlog, "NORMAL_WAIT", timedelta(0))
    assert (is_backlog(), is_backlog("other")) == (True, False)
    work(store)
    assert (is_backlog(), is_backlog("other"), is_backlog(maturity=timedelta(days=9000))) == (True, False, False)
    send(store, agent(0))
    work(store)
    assert not is_backlog()


def test_traces_are_read_a_limited_number_of_bytes_at_a_time(store, monkeypatch):
    real, read = traces.read_stored, []
    monkeypatch.setattr(traces, "read_stored", lambda connection, ids: read.append(len(ids)) or real(connection, ids))
    monkeypatch.setattr("canaryloop.streams.assembly.trace_sizes.TEXT_BYTES_AT_ONCE", 30_000)
    result = {"gen_ai__tool__call__result": "row " * 2500}
    send(store, *(each for number in range(1, 7) for each in (agent(number), tool(number, 2, "search", **result))))
    work(store)
    assert (read, rows(store, "SELECT count() FROM turns FINAL")) == ([2, 2, 2], [(6,)])


def test_a_trace_past_the_limit_is_refused_and_holds_up_no_other(store, monkeypatch):
    monkeypatch.setattr("canaryloop.streams.assembly.trace_sizes.MOST_SPANS", 5)
    send(store, agent(1), *(tool(1, number, "search") for number in range(2, 7)), agent(2), tool(2, 2, "search"))
    work(store)
    assert rows(store, "SELECT turn_id FROM turns FINAL") == [(trace_id(2),)]
    [(name, reason)] = rows(store, "SELECT DISTINCT agent, reason FROM traces FINAL WHERE fate = 'refused'")
    assert (name, "limit of 5 spans" in reason) == ("shop", True)


@pytest.mark.parametrize(("subject", "attribute"), [("session", "gen_ai__conversation__id"), ("user", "user__id")])
def test_a_trace_past_the_limit_is_erased_like_any_other(store, monkeypatch, subject, attribute):
    monkeypatch.setattr("canaryloop.streams.assembly.trace_sizes.MOST_SPANS", 5)
    send(store, *(tool(1, number, "search") for number in range(2, 5)))
    work(store)
    send(store, agent(1, **{attribute: "hers"}), *(tool(1, number, "search") for number in range(5, 8)))
    work(store)
    assert rows(store, "SELECT DISTINCT fate FROM traces FINAL") == [("refused",)]
    RetentionService(store, HASTY).erase(subject, "hers", "shop", "")
    assert rows(store, "SELECT count() FROM spans") == [(0,)]
