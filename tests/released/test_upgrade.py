"""History that format 13 stored gets the newer signals with no step by the user."""

import tarfile
from datetime import timedelta

import pytest

from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS
from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.backlog import measure_lag
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.retention.expiry import expire_text
from canaryloop.retention.service import RetentionService
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from canaryloop.store.migrate import apply_migrations, migrate
from canaryloop.store.opening import connect_embedded
from canaryloop.streams.assembly.assembler import assemble
from tests import backends
from tests.analysis.given import AGENT, add, turn
from tests.released.stored import HERE
from tests.review.failing import SALES
from tests.service.running import wait_until
from tests.support import rows

pytestmark = pytest.mark.skipif(bool(backends.SERVER), reason="It opens a data folder")

OLD = [
    turn("old-complained", "1", question=SALES, answer="42"),
    turn("old-complained", "2", question="No, that's wrong.", answer="41"),
    turn("old-declined", question=SALES, answer="I'm sorry, but I can't help with that."),
    turn("old-fine", "1", question=SALES, answer="42"),
    turn("old-fine", "2", question="How much stock is left?", answer="7"),
]
EXPIRED = b"""{"type": "turn", "agent": "bi", "version": "v1", "session_id": "old-gone", "turn_id": "1",
    "time": "2026-09-14T08:00:00Z", "asked": true, "expired": true}"""
FACTS = """
    SELECT session_id, pushback, non_answer, reasked, asked, answered, completed
    FROM sessions FINAL WHERE startsWith(session_id, 'old-') ORDER BY session_id
"""
FOUND = [
    ("old-complained", True, False, False, True, True, False),
    ("old-declined", False, True, False, True, True, True),
    ("old-fine", False, False, False, True, True, True),
    # Its answer had expired before anything read it, which does not make it a non-answer.
    ("old-gone", False, False, False, True, False, True),
]
# As that release marks a batch, and as it keeps a pair that its rules take for a re-ask.
MARK_ALL = (
    "INSERT INTO settled_batches (received, size, settled) SELECT received, count(), now64(6) FROM events GROUP BY 1"
)
OLD_REASK = """
    INSERT INTO reasks (agent, session_id, earlier, later, settled)
    SELECT 'bi', 'old-fine', argMin(content, turn_id), argMax(content, turn_id), now64(6)
    FROM events WHERE session_id = 'old-fine'
"""


@pytest.fixture
def upgraded(tmp_path):
    """Return the released data folder with the sessions above in its old parts, migrated and not yet settled."""
    with tarfile.open(HERE / "format-13" / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with connect_embedded(Settings(data_dir=tmp_path / "data")) as store:
        add(store, OLD)
        insert_events(store, EXPIRED.replace(b"\n", b""))
        with store.connection() as connection:
            connection.execute(OLD_REASK)
            connection.execute(MARK_ALL)
            migrate(connection)
        yield store


def is_backlog(store):
    with store.connection() as connection:
        return measure_lag(connection, AGENT, utc_now(), timedelta(minutes=30), None).is_backlog


def test_history_is_a_backlog_until_it_has_the_new_signals_and_reviews_keep_their_items(upgraded):
    reviewed = (
        "SELECT id, session_id, turn_id, size FROM items FINAL WHERE id IN (SELECT item FROM reviews) ORDER BY id"
    )
    disagreeing = "SELECT session_id FROM sessions FINAL WHERE completed != coalesce(outcome, failure_signs = 0)"
    before = rows(upgraded, reviewed)
    # A process of the old release is still at work, as in a rolling upgrade.
    with upgraded.connection() as connection:
        connection.execute(MARK_ALL)
    assert is_backlog(upgraded)
    assert rows(upgraded, disagreeing) == []

    assemble(upgraded, Settings())
    settle(upgraded, Settings())
    take_in(upgraded, Settings(), utc_now())

    assert (rows(upgraded, FACTS), is_backlog(upgraded), settle(upgraded, Settings())) == (FOUND, False, 0)
    assert rows(upgraded, "SELECT min(asked), max(failure_signs) < 32768 FROM sessions FINAL WHERE agent = 'bi'") == [
        (True, True)
    ]
    assert rows(upgraded, "SELECT reasons FROM failures FINAL WHERE session_id = 'old-complained'") == [(["pushback"],)]
    assert before == rows(upgraded, reviewed) != []

    expire_text(upgraded, Settings(), utc_now(), utc_now())
    rebuild(upgraded, Settings())
    assert rows(upgraded, FACTS) == FOUND


def test_text_that_is_due_to_expire_at_the_upgrade_is_read_first(upgraded):
    # At so short a period, a row is left alone for only a second.
    retention = RetentionService(upgraded, Settings(text_retention_days=1e-6))
    wait_until(lambda: retention.expire() or not rows(upgraded, "SELECT 1 FROM events WHERE NOT expired LIMIT 1"))
    rebuild(upgraded, Settings())

    assert rows(upgraded, FACTS) == FOUND


def test_only_open_rollouts_with_the_old_default_guards_get_the_new_ones(tmp_path):
    old = "completion,handoff,cost,latency_p95,error"
    asked = {"default": old, "more": f"{old},reask", "named": "cost,latency_p95", "closed": old, "replaced": old}
    with connect_embedded(Settings(data_dir=tmp_path)) as store, store.connection() as connection:
        apply_migrations(connection, 13)
        rollouts = Rollouts(store, Settings())
        for name, guards in asked.items():
            request = RolloutRequest(name=name, agent=AGENT, control="v1", canary="v2", guards=guards)
            rollouts.start(request)
        rollouts.start(request.model_copy(update={"canary": "v3"}))
        rollouts.close("closed")
        migrate(connection)
        guards = {name: rollouts.get(name, 1).rules.guards for name in asked}
        assert guards == {name: tuple(each.split(",")) for name, each in asked.items()} | dict.fromkeys(
            ("default", "more"), DEFAULT_GUARDS
        )
        assert rollouts.get("replaced", 2).rules.guards == DEFAULT_GUARDS
