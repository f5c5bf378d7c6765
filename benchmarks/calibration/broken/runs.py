"""Makes one seeded run of a broken canary's row, and the table of many runs."""

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.calibration.broken import events, settled
from benchmarks.calibration.broken.traffic import Traffic, simulate
from benchmarks.calibration.broken.worlds import Row, Target
from benchmarks.calibration.results import Runs, count, judged, median, rate_text, share, table_by_target
from benchmarks.calibration.runs import Run
from canaryloop.analysis.comparison.report import Verdict
from canaryloop.store.database import Store
from canaryloop.store.opening import single_use_store

# Each look has this many times the canary sessions of the one before. A look from events takes far longer.
_STEP, _STEP_FROM_EVENTS = 1.25, 1.8


def run(row: Row, seed: int, number: int, store: Store | None = None) -> Run:
    """Return the canary's sessions at the first rollback and promotion. For a late harm they count from its start."""
    traffic = simulate(row.world, (seed, zlib.crc32(row.key.encode()), number))
    if not row.from_events:
        looks = traffic.looks(_STEP)
        return _ending(row, traffic, looks, settled.verdicts(traffic, looks))
    if store is None:
        with single_use_store() as own:
            return run(row, seed, number, own)
    looks = traffic.looks(_STEP_FROM_EVENTS, first=100)
    return _ending(row, traffic, looks, events.verdicts(store, traffic, looks, f"{row.key}-{seed}-{number}"))


def _ending(row: Row, traffic: Traffic, looks: Sequence[int], verdicts: Iterable[Verdict]) -> Run:
    promotion = math.inf
    for second, verdict in zip(looks, verdicts, strict=True):
        if verdict == "rollback":
            # One that comes before the harm has caught nothing.
            caught = second > traffic.harm_second
            return Run(traffic.canary_sessions(second, traffic.harm_second) if caught else math.inf, promotion)
        if verdict == "promote" and (second == looks[-1] or not row.at_last_look):
            promotion = min(promotion, traffic.canary_sessions(second))
    return Run(math.inf, promotion)


@dataclass(frozen=True)
class Result(Runs):
    row: Row

    @property
    def median_sessions(self) -> float:
        return median(self.promotions if self.row.target is Target.PROMOTED else self.rollbacks)

    @property
    def is_met(self) -> bool:
        in_time = self.median_sessions <= self.row.most_sessions
        return in_time and self.row.target.is_met(share(self.rollbacks), share(self.promotions))


def table(results: Sequence[Result]) -> str:
    head = ("World", "Runs", "Canary sessions", "Rolled back", "Promoted", "Median sessions", "Target")
    return table_by_target(head, ((result.row.target, _cells(result)) for result in results))


def _cells(result: Result) -> list[str]:
    sizes = (count(len(result.runs)), count(result.row.world.sessions))
    rates = (rate_text(result.rollbacks), rate_text(result.promotions))
    return [result.row.label, *sizes, *rates, count(result.median_sessions), judged(result.is_met)]
