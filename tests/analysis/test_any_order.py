"""A report is a function of the set of events. ANY_ORDER_SEEDS=100 tries more sets than the default."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise
from random import Random
from threading import Barrier

import pytest

from canaryloop.analysis.sessions.inventory import count_orphans
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.errors import UnavailableError
from canaryloop.signals import FAILURE_SIGNS
from canaryloop.store import follow
from canaryloop.store.database import Connection
from tests.analysis.awkward import AGENTS, CANARY, CONTROL, NOW, SETTINGS, awkward_events
from tests.analysis.given import add, read_report
from tests.analysis.recount import Recount, distinct
from tests.support import empty

SEEDS = range(int(os.environ.get("ANY_ORDER_SEEDS", "2")))
FEWER_SEEDS = SEEDS[::3]


def events_of(random, agents=AGENTS, *, ties=False):
    """The agents share their session, turn, user and score ids."""
    events = [event for agent in agents for event in awkward_events(random, agent, ties=ties)]
    random.shuffle(events)
    return events


def deliveries(random, events):
    """The events in batches, in any order, some of them more than once.

    The last batches are small: a session that settling should have touched and did not then stays wrong.
    """
    sent = events + random.choices(events, k=len(events) // 8)
    random.shuffle(sent)
    cuts = [*random.sample(range(1, len(sent) * 3 // 4), 2), len(sent) * 17 // 20, len(sent) * 19 // 20]
    return [sent[start:end] for start, end in pairwise([0, *sorted(cuts), len(sent)])]


def deliver(store, random, events):
    for batch in deliveries(random, events):
        add(store, batch, NOW)
        if random.random() < 0.2:
            merge(store)
        if random.random() < 0.8:
            settle(store, SETTINGS)
    settle(store, SETTINGS)


def merge(store):
    """Do now what ClickHouse does at a moment of its own choosing: fold copies and replaced rows."""
    with store.connection() as connection:
        for table in ("events", "turns", "sessions", "text_findings"):
            connection.execute("OPTIMIZE TABLE {table:Identifier} FINAL", table=table)


def results(store, agents=AGENTS):
    return {
        agent: read_report(store, SETTINGS, agent=agent, control=CONTROL, canary=CANARY, now=NOW).model_dump()
        | {"orphans": count_orphans(store, agent), "facts": facts(store, agent), "seen": seen(store, agent)}
        for agent in agents
    }


def facts(store, agent):
    select = """
        SELECT session_id, pushback, non_answer, asked, answered, tools_sent, unpriced, users, failure_signs
        FROM sessions FINAL WHERE agent = {agent:String}
    """
    with store.connection() as connection:
        sessions = {row.pop("session_id"): row for row in connection.records(select, agent=agent)}
    for row in sessions.values():
        row["failure_signs"] = {key for key, sign in FAILURE_SIGNS.items() if row["failure_signs"] & sign.bit}
    return sessions


def seen(store, agent):
    with store.connection() as connection:
        return set(map(tuple, connection.rows("SELECT version, kind FROM seen WHERE agent = {a:String}", a=agent)))


def assert_recounted(found, events):
    for agent, report in found.items():
        recount = Recount(events, agent, SETTINGS)
        reported, expected = {"orphans": report["orphans"]}, {"orphans": recount.orphans()}
        for arm, version in (("control", CONTROL), ("canary", CANARY)):
            reported |= plain(arm, report["arms"][arm] | {key: m[arm] for key, m in report["metrics"].items()})
            expected |= plain(arm, recount.arm(version, NOW) | recount.metrics(version, NOW))
        assert reported == pytest.approx(expected, rel=1e-9, abs=1e-9), agent
        assert report["facts"] == {session_id: recount.facts(session_id) for session_id in recount.sessions}, agent


def plain(arm, values):
    return {f"{arm} {key}": value for key, value in values.items() if value is not None}


@pytest.mark.parametrize("seed", SEEDS)
def test_any_delivery_gives_the_recount_and_so_does_a_rebuild(store, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(follow, "_ROWS_PER_PASS", 1000)
    random = Random(seed)
    events = events_of(random)
    deliver(store, random, events)
    piecemeal = results(store)
    assert_recounted(piecemeal, events)

    rebuild(store, SETTINGS)
    assert results(store) == piecemeal


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_arrival_does_not_decide_a_tie(store, seed):
    random = Random(f"ties {seed}")
    events = events_of(random, ties=True)
    add(store, events, NOW)
    settle(store, SETTINGS)
    at_once = results(store)

    empty(store)
    deliver(store, random, events)
    assert results(store) == at_once


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_a_pass_that_fails_part_way_leaves_its_events_to_the_next(store, monkeypatch, seed):
    random = Random(f"failures {seed}")
    events = distinct(events_of(random, AGENTS[:2]))
    add(store, events[:-150], NOW)
    settle(store, SETTINGS)
    add(store, events[-150:], NOW)

    statements, failing = count(), None

    def unreliable(method):
        def run(connection, statement, *arguments, **parameters):
            # Temporary tables are dropped after the work is done.
            if not statement.startswith("DROP") and next(statements) == failing:
                raise OSError("No space left on device")
            return method(connection, statement, *arguments, **parameters)

        return run

    for name in ("execute", "insert"):
        monkeypatch.setattr(Connection, name, unreliable(getattr(Connection, name)))
    # Each pass gets further than the one before, over what that one left behind.
    failures, failing = 0, random.randrange(4)
    while True:
        statements = count()
        try:
            settled = settle(store, SETTINGS)
            break
        except UnavailableError:
            failures, failing = failures + 1, failing + 4
    monkeypatch.undo()

    assert failures >= 3
    assert settled == 150
    assert_recounted(results(store, AGENTS[:2]), events)


@pytest.mark.parametrize("seed", FEWER_SEEDS)
def test_two_threads_may_settle_at_once(store, seed):
    random = Random(f"threads {seed}")
    events = events_of(random, AGENTS[:2])
    (first, *others), together = deliveries(random, events), Barrier(2, timeout=60)

    def work(own):
        for batch in own:
            together.wait()
            add(store, batch, NOW)
            settle(store, SETTINGS)

    add(store, first, NOW)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (others[::2], others[1::2])))
    assert_recounted(results(store, AGENTS[:2]), events)
