"""Refusals are counted at a bounded cost, and kept."""

from datetime import timedelta

import pytest

from canaryloop.analysis.doctor.examine import examine
from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.streams.intake.counters import MOST_AGENTS, IntakeCounters
from tests.doctor.sent import event, healthy
from tests.support import rows


def test_the_counts_of_several_processes_add_up_and_cease_to_be_a_problem(store):
    for _ in range(2):
        tally = IntakeCounters(store)
        tally.count_batch("client", check_events([event("turn", "bi", turn_id="1")] * 3, utc_now()))
        tally.flush()
        tally.flush()
    (finding,) = examine(store, Settings(), utc_now()).findings
    assert (finding.level, finding.agent, finding.subject, finding.count) == (
        "problem",
        "bi",
        "missing_field:version",
        6,
    )
    assert "Client(agent, version=" in finding.fix.text
    assert [f.level for f in examine(store, Settings(), utc_now() + timedelta(hours=2)).findings] == ["note"]
    assert examine(store, Settings(), utc_now() + timedelta(hours=25)).findings == []


def test_a_flood_of_names_is_counted_in_few_rows(store):
    tally = IntakeCounters(store)
    for number in range(5000):
        tally.refuse("browser", "invalid_value", f"\ud800{number}" + "x" * (number % 300), f"field{number}")
    tally.flush()
    assert rows(store, "SELECT count(), sum(count), max(field) FROM refusals") == [(MOST_AGENTS + 1, 5000, "")]


def test_counts_outlast_a_failure_of_clickhouse(store):
    tally = IntakeCounters(store)
    with store.connection() as connection:
        connection.execute("RENAME TABLE refusals TO away")
    tally.refuse("events", "unreadable")
    try:
        with pytest.raises(UnavailableError):
            tally.flush()
    finally:
        with store.connection() as connection:
            connection.execute("RENAME TABLE away TO refusals")
    tally.refuse("events", "unreadable")
    tally.flush()
    assert rows(store, "SELECT sum(count) FROM refusals") == [(2,)]


def test_steady_traffic_renews_its_sender_only_now_and_then(store):
    began = now = utc_now().replace(microsecond=0)
    tally, batch = IntakeCounters(store, lambda: now), check_events(healthy("bi"), utc_now())
    stored = []
    for seconds in (0, 100, 200, 400, 402):
        now = began + timedelta(seconds=seconds)
        tally.count_batch("client", batch)
        tally.flush()
        stored.append((rows(store, "SELECT max(time) FROM senders WHERE agent = 'bi'")[0][0] - began).seconds)
    assert stored == [0, 0, 0, 0, 402]
