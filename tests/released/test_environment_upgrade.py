"""Test sessions that format 13 had queued leave the queue at the upgrade, and its rollouts have no filter."""

import tarfile

import pytest

from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.migrate import migrate
from canaryloop.store.opening import connect_embedded
from tests import backends
from tests.released.stored import HERE
from tests.support import rows

QUEUED = "SELECT DISTINCT version FROM failures FINAL WHERE agent = 'bi' AND sample_week = '' ORDER BY version"


@pytest.mark.skipif(bool(backends.SERVER), reason="It opens a data folder")
def test_stored_test_sessions_leave_the_queue_and_stay_out(tmp_path):
    with tarfile.open(HERE / "format-13" / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with connect_embedded(Settings(data_dir=tmp_path / "data")) as store:
        with store.connection() as connection:
            for table in ("events", "turns", "sessions"):
                connection.execute(
                    f"ALTER TABLE {table} UPDATE attributes = map('environment', 'qa') WHERE version = 'v2.3' "
                    "SETTINGS mutations_sync = 2"
                )
            migrate(connection)
            filters = [rollout.rules.where for log in read_logs(connection) for rollout in log.rollouts]
        assert filters == [{}] * len(filters) != []
        assert rows(store, QUEUED) == [("v2.2",), ("v2.3",)]

        take_in(store, Settings(), utc_now())
        assert rows(store, QUEUED) == [("v2.2",)]

        settle(store, Settings())
        take_in(store, Settings(), utc_now())
        assert rows(store, QUEUED) == [("v2.2",)]
