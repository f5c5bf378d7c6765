"""Makes one seeded run of a row, and checks that the product would have said the same."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration import peers, product
from benchmarks.calibration.traffic import LOOKS, Traffic, simulate
from benchmarks.calibration.watching import Ending, Watcher
from benchmarks.calibration.worlds import Row
from canaryloop.analysis.comparison.report import MetricResult, Verdict
from canaryloop.store.database import Store


@dataclass(frozen=True)
class Run:
    """The number of canary users at each method's first verdict or alarm, or infinity where none came."""

    rollback: float
    promotion: float
    gbstats: tuple[float, ...] = ()
    t_test: float = math.inf
    kayenta: float = math.inf
    confirmed: bool | None = None
    """Whether the product's own path agreed, if it was asked."""


def traffic_of(row: Row, seed: int, number: int) -> Traffic:
    return simulate(row.world, (seed, zlib.crc32(row.key.encode()), number))


def run(row: Row, seed: int, number: int, *, with_peers: bool, confirm: bool) -> Run:
    """Simulate a row once. With `confirm`, the product's whole analysis checks the deciding looks."""
    traffic = traffic_of(row, seed, number)
    ending = Watcher(traffic).ending()
    users = [*traffic.canary_users.tolist(), math.inf]
    confirmed = None
    if confirm:
        confirmed = all(
            product.findings_at(traffic, look).verdict in allowed for look, allowed in _claims(ending).items()
        )
    if not with_peers:
        return Run(users[ending.rollback], users[ending.promotion], confirmed=confirmed)
    alarms = peers.alarms(traffic)
    gbstats = tuple(users[look] for look in alarms.gbstats)
    return Run(
        users[ending.rollback], users[ending.promotion], gbstats, users[alarms.t_test], users[alarms.kayenta], confirmed
    )


def agrees_from_events(store: Store, traffic: Traffic, agent: str) -> bool:
    """Return whether reports from events have the verdicts that the fast path claims, and the same numbers."""
    claims = _claims(Watcher(traffic).ending())
    for look, report in zip(claims, product.reports_from_events(store, traffic, agent, list(claims)), strict=True):
        findings = product.findings_at(traffic, look)
        verdict, guards = findings.verdict, findings.guards
        blocks = [
            {warning.code for warning in found if warning.blocks} for found in (report.warnings, findings.warnings)
        ]
        numbers = _numbers([report.metrics[guard.metric.key] for guard in guards])
        if not (
            report.verdict == verdict
            and verdict in claims[look]
            and blocks[0] == blocks[1]
            and np.allclose(numbers, _numbers([guard.result for guard in guards]), 1e-6, 1e-12, equal_nan=True)
        ):
            return False
    return True


def _claims(ending: Ending) -> dict[int, set[Verdict]]:
    """Return the verdicts that an ending allows at its deciding looks and just before, or else at the last look."""

    def allowed(look: int) -> set[Verdict]:
        if look in (ending.rollback, ending.promotion):
            return {"rollback" if look == ending.rollback else "promote"}
        return {"wait", "promote"} if look > ending.promotion else {"wait"}

    looks = {max(look - back, 0) for look in (ending.promotion, ending.rollback) for back in (0, 1)}
    return {look: allowed(look) for look in sorted(looks) if look <= min(ending.rollback, LOOKS - 1)}


def _numbers(results: Sequence[MetricResult]) -> np.ndarray:
    fields = [(each.control, each.canary, each.difference, *(each.interval or (None, None))) for each in results]
    return np.array(fields, dtype=float)
