"""One look at simulated traffic through the product's own path: from its samples, or all the way from events."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from benchmarks.calibration.traffic import MATURITY_SECONDS, Table, Traffic
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis import traffic_warnings, warnings
from canaryloop.analysis.columns import Columns, known_name
from canaryloop.analysis.compare import Question, assess
from canaryloop.analysis.measure import Measurement, Yardstick
from canaryloop.analysis.metrics import metric_named
from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Report, ReportWarning, Verdict
from canaryloop.analysis.samples import Sample, Samples
from canaryloop.analysis.settling.settle import settle
from canaryloop.analysis.statistics.arrays import Flags, Indexes
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.analysis.statistics.rows import Rows
from canaryloop.analysis.verdict import decide
from canaryloop.ingest.batch import check_events
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events

START = datetime(2026, 9, 1, tzinfo=UTC)
_VERSIONS = ("control", "canary")
_YARDSTICK = Yardstick(
    [metric_named(key) for key in MARGINS], {"outcome", "handoff", "cost", "latency"}, MARGINS, False
)
# The product counts mixed sessions in SQL, so only a run from events reaches its own rule.
_MOST_MIXED = 0.05


def samples_at(traffic: Traffic, look: int) -> Samples:
    sessions = traffic.sessions.columns
    columns = {"completed": sessions["completion"], "handoff": sessions["handoff"], "cost_usd": sessions["cost"]}
    outcome = np.where(sessions["declared"] > 0, sessions["completion"], np.nan)
    return {
        "sessions": _sample(traffic.sessions, look, columns | {"outcome": outcome}),
        "turns": _sample(traffic.turns, look, {"latency_ms": traffic.turns.columns["latency_p95"]}),
    }


def verdict_at(traffic: Traffic, look: int) -> tuple[Verdict, list[Measurement]]:
    guards = _YARDSTICK.measure(samples_at(traffic, look), ALPHA)
    verdict, _ = decide(guards, [], warnings_at(traffic, look), span=timedelta(0))
    return verdict, guards


def warnings_at(traffic: Traffic, look: int) -> list[ReportWarning]:
    samples, shares = samples_at(traffic, look), _shares(traffic, look)
    mixed = mostly_mixed(traffic, np.array([look])).all()
    return [
        *warnings.no_overlap(samples, ignore_time=False),
        *traffic_warnings.canary_silent(samples["turns"], shares),
        *warnings.missing_signal(samples, ignore_time=False),
        *traffic_warnings.sample_ratio(samples["sessions"], shares),
        *([ReportWarning.block("mixed_sessions", "")] if mixed else []),
    ]


def ran_apart(traffic: Traffic, look: int) -> bool:
    """The condition of `no_overlap`, which is the one warning here that holds back a rollback."""
    for table in (traffic.sessions, traffic.turns):
        rows = Rows(*(column[: table.counts[look]] for column in (table.user, table.bucket, table.canary)))
        if mostly_apart(rows, side_by_side(rows)):
            return True
    return False


def mostly_mixed(traffic: Traffic, looks: Indexes) -> Flags:
    if not traffic.mixed_from.size:
        return np.zeros(looks.size, dtype=bool)
    turns, until = traffic.turns, traffic.turns.counted_until[looks]
    touched_from = np.full(traffic.sessions.user.size, np.inf)
    np.minimum.at(touched_from, turns.columns["session"][turns.canary], turns.second[turns.canary].astype(float))
    mixed, touching = (np.searchsorted(np.sort(seconds), until) for seconds in (traffic.mixed_from, touched_from))
    return mixed > _MOST_MIXED * touching


def reports_from_events(store: Store, traffic: Traffic, agent: str, looks: list[int]) -> Iterator[Report]:
    """Sends what has happened by each look, settles it, and asks what a rollout would ask."""
    settings, sent = Settings(), 0
    options = Options(alpha=ALPHA, maturity_minutes=MATURITY_SECONDS / 60)
    # An agent that has never handed off has no handoff guard, and these agents have a past.
    past = {"agent": agent, "session_id": "past", "time": START - timedelta(days=1)}
    events = [past | {"type": "turn", "turn_id": "0", "version": "old"}, past | {"type": "signal", "kind": "handoff"}]
    for look in looks:
        now = START + timedelta(seconds=int(traffic.turns.counted_until[look]) - 0.5)
        events += _events(traffic, agent, range(sent, traffic.turns.counts[look]))
        batch = check_events(events, now)
        if batch.rejected:
            raise ValueError(f"A simulated event was refused: {batch.rejected[0]}")
        insert_events(store, batch.rows)
        settle(store, settings)
        yield assess(store, settings, Question(agent, *_VERSIONS, options, _shares(traffic, look)), now)
        events, sent = [], traffic.turns.counts[look]


def _events(traffic: Traffic, agent: str, rows: range) -> Iterator[dict[str, Any]]:
    sessions, turns = traffic.sessions, traffic.turns
    for row in rows:
        session = turns.columns["session"][row]
        first = turns.second[row] == sessions.second[session]
        common = {
            "agent": agent,
            "session_id": f"s{session}",
            "time": START + timedelta(seconds=int(turns.second[row])),
        }
        yield common | {
            "type": "turn",
            "turn_id": "1" if first else "2",
            "user_id": f"u{turns.user[row]}",
            "version": _VERSIONS[int(turns.canary[row])],
            "latency_ms": float(turns.columns["latency_p95"][row]),
            "cost_usd": float(sessions.columns["cost"][session] * first),
        }
        if first and sessions.columns["declared"][session]:
            yield common | {"type": "outcome", "completed": bool(sessions.columns["completion"][session])}
        if first and sessions.columns["handoff"][session]:
            yield common | {"type": "signal", "kind": "handoff"}


def _sample(table: Table, look: int, values: dict[str, np.ndarray]) -> Sample:
    count = table.counts[look]
    order = np.argsort(table.user[:count] << 32 | table.second[:count])
    columns = {
        "unit": table.user,
        "second": (table.second + int(START.timestamp())).astype(np.uint32),
        "on_canary": table.canary,
        "mature": np.ones(count, dtype=bool),
    }
    known = {known_name(name): ~np.isnan(each) for name, each in values.items()}
    return Sample.of(Columns(columns | values | known), order)


def _shares(traffic: Traffic, look: int) -> traffic_warnings.Shares:
    """Those declared by that look."""
    world = traffic.world
    starts = [number * world.seconds / len(world.shares) for number in range(len(world.shares))]
    return [
        (START + timedelta(seconds=start), share)
        for start, share in zip(starts, world.shares, strict=True)
        if start < traffic.turns.counted_until[look]
    ]
