"""Settles the opening events of a module's tests in one pass, since a pass costs the same for few events as for many.

Each test is an agent of its own in a store that is never emptied, so it must read and write only that agent's rows.
"""

import zlib
from contextlib import contextmanager

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests import backends
from tests.analysis.given import SETTINGS, add
from tests.engine import ENGINE


def opening_with(events):
    """Give a test its opening events: a list, or a function of the test's parameters that returns one."""

    def decorate(test):
        test.opening_events = events
        return test

    return decorate


def agent_of(test):
    return f"agent-{zlib.crc32(test.nodeid.encode())}"


def sent_by(agent, events):
    return [event | {"agent": agent} for event in events]


@contextmanager
def settled_together(request):
    """Open a store in which the opening events of the module's selected tests are settled."""
    url = backends.SERVER and backends.database_url(request.path / "together")
    with open_store(Settings(clickhouse_url=url)) if url else ENGINE.scratch_store() as store:
        tests = [test for test in request.session.items if test.path == request.path]
        add(store, [event for test in tests for event in sent_by(agent_of(test), _opening_events(test))])
        settle(store, SETTINGS)
        yield store


def _opening_events(test):
    events = getattr(test.function, "opening_events", [])
    return events(**test.callspec.params) if callable(events) else events
