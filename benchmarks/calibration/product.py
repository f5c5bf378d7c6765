"""Takes a look at simulated traffic with the product's own code, either from samples or all the way from events."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from benchmarks.calibration.traffic import MATURITY_SECONDS, Traffic
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis.comparison.columns import known_name
from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.guard_tests import Tester
from canaryloop.analysis.comparison.guards import choose_guards, share_alpha
from canaryloop.analysis.comparison.measurements import Measurement, MetricSet
from canaryloop.analysis.comparison.options import Options, Rules
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.comparison.report import Report, ReportWarning, Verdict
from canaryloop.analysis.comparison.run_tests import expressions, run_tests
from canaryloop.analysis.comparison.samples import TIME_COLUMNS, Sample, Samples
from canaryloop.analysis.comparison.verdict import decide
from canaryloop.analysis.comparison.warnings import routing
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.analysis.statistics.arrays import Flags, Indexes
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.analysis.statistics.rows import Rows
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.signals import FAILURE_SIGNS, SIGNALS
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events

START = datetime(2026, 9, 1, tzinfo=UTC)
VERSIONS = ("control", "canary")
_RULES = Rules(guards=tuple(MARGINS), alpha=ALPHA, maturity_minutes=MATURITY_SECONDS / 60)
GUARDS = choose_guards(_RULES)
_METRIC_SET = MetricSet(
    [metric_named(key) for key in (*MARGINS, "declared_completion")],
    {"signal", "handoff", "cost", "latency"},
    GUARDS,
    ignore_time=False,
)


class Look(NamedTuple):
    """What the product's whole analysis makes of the traffic at one look."""

    verdict: Verdict
    guards: list[Measurement]
    warnings: list[ReportWarning]


def samples_at(traffic: Traffic, look: int) -> Samples:
    return {table: _sample_at(traffic, look, table) for table in TIME_COLUMNS}


def findings_at(traffic: Traffic, look: int) -> Look:
    mixed = [ReportWarning.block("mixed_sessions", "")] if mostly_mixed(traffic, np.array([look])).all() else []
    now = START + timedelta(seconds=int(traffic.turns.counted_until[look]))
    findings = run_tests(samples_at(traffic, look), _METRIC_SET, ALPHA, now, shares=_shares(traffic, look))
    return Look(decide(findings, mixed, overdue=False)[0], findings.guards, [*mixed, *findings.warnings])


def proves_harm(traffic: Traffic, look: int, key: str) -> bool:
    """Return whether the product's tests of one guard prove harm at a look."""
    metric = metric_named(key)
    sample = _sample_at(traffic, look, metric.table)
    tester = Tester(sample.trial(ignore_time=False), sample.known_values(metric.value))
    tested = tester.test(metric, replace(GUARDS[key], holds_promotion=False), share_alpha(GUARDS, ALPHA)[key])
    return tested is not None and tested.harm.proves_harm


def _sample_at(traffic: Traffic, look: int, name: str) -> Sample:
    table = traffic.turns if name == "turns" else traffic.sessions
    count = table.counts[look]
    own = {column: values[:count] for column, values in table.columns.items()}
    if name == "turns":
        values = {"latency_ms": own["latency_p95"]}
    else:
        completed, handoff = own["completion"] > 0, own["handoff"] > 0
        values = {"completed": completed, "outcome": completed & (own["declared"] > 0), "handoff": handoff}
        values |= {"cost_usd": own["cost"], "failure_signs": handoff * np.uint16(FAILURE_SIGNS["handoff"].bit)}
        values[known_name("outcome")] = own["declared"] > 0
    return sample_of(name, table.user[:count], table.second[:count], table.canary[:count], values)


def sample_of(table: str, user: Indexes, second: Indexes, canary: Flags, values: dict[str, np.ndarray]) -> Sample:
    """Return mature rows as the product reads them. A flag that `values` lacks is false throughout."""
    never = np.zeros_like(canary)
    flags = {signal.column for signal in SIGNALS if signal.counted_in == table} | expressions(_METRIC_SET, table)
    columns = {
        "unit": user,
        "second": (second + int(START.timestamp())).astype(np.uint32),
        "on_canary": canary,
        "mature": ~never,
    }
    return Sample.of(dict.fromkeys([*flags, "steps"], never) | columns | values, np.argsort(user << 32 | second))


def ran_apart(traffic: Traffic, look: int) -> bool:
    """Return whether `no_overlap` would be raised, which is the one warning here that holds back a rollback."""
    for table in (traffic.sessions, traffic.turns):
        rows = Rows(*(column[: table.counts[look]] for column in (table.user, table.bucket, table.canary)))
        if mostly_apart(rows, side_by_side(rows)):
            return True
    return False


def mostly_mixed(traffic: Traffic, looks: Indexes) -> Flags:
    """Return a mask of the looks that would get `mixed_sessions`, whose own rule needs SQL and a run from events."""
    if not traffic.mixed_from.size:
        return np.zeros(looks.size, dtype=bool)
    turns, until = traffic.turns, traffic.turns.counted_until[looks]
    touched_from = np.full(traffic.sessions.user.size, np.inf)
    np.minimum.at(touched_from, turns.columns["session"][turns.canary], turns.second[turns.canary].astype(float))
    mixed, touching = (np.searchsorted(np.sort(seconds), until) for seconds in (traffic.mixed_from, touched_from))
    return mixed > routing.MOST_MIXED * touching


def reports_from_events(store: Store, traffic: Traffic, agent: str, looks: list[int]) -> Iterator[Report]:
    """Yield a rollout's report at each look, after sending and settling what has happened by then."""
    settings, sent = Settings(), 0
    options = Options.model_validate(_RULES.model_dump())
    # An agent that has never handed off has no handoff guard, and these agents have a past.
    past = {"agent": agent, "session_id": "past", "time": START - timedelta(days=1)}
    events = [past | {"type": "turn", "turn_id": "0", "version": "old"}, past | {"type": "signal", "kind": "handoff"}]
    for look in looks:
        now = START + timedelta(seconds=int(traffic.turns.counted_until[look]) - 0.5)
        events += _events(traffic, agent, range(sent, traffic.turns.counts[look]))
        send(store, settings, events, now)
        yield assess(store, settings, Question(agent, *VERSIONS, options, _shares(traffic, look)), now)
        events, sent = [], traffic.turns.counts[look]


def send(store: Store, settings: Settings, events: list[dict[str, Any]], now: datetime) -> None:
    """Store events and settle them."""
    batch = check_events(events, now)
    if batch.rejected:
        raise ValueError(f"A simulated event was refused: {batch.rejected[0]}")
    insert_events(store, batch.rows)
    settle(store, settings)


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
            "version": VERSIONS[int(turns.canary[row])],
            "latency_ms": float(turns.columns["latency_p95"][row]),
            "cost_usd": float(sessions.columns["cost"][session] * first),
        }
        if first and sessions.columns["declared"][session]:
            yield common | {"type": "outcome", "completed": bool(sessions.columns["completion"][session])}
        if first and sessions.columns["handoff"][session]:
            yield common | {"type": "signal", "kind": "handoff"}


def _shares(traffic: Traffic, look: int) -> routing.Shares:
    """Return the canary's shares that have been declared by a look."""
    world = traffic.world
    starts = [number * world.seconds / len(world.shares) for number in range(len(world.shares))]
    return [
        (START + timedelta(seconds=start), share)
        for start, share in zip(starts, world.shares, strict=True)
        if start < traffic.turns.counted_until[look]
    ]
