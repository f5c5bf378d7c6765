"""Measures how often an explanation puts a planted cause first, and how often it names one where there is none.

python -m benchmarks.causes [--runs N] [--seed FIRST] [--from-events N] [FAULT ...]
"""

import argparse
from typing import NamedTuple

from benchmarks.planted.product import explain, judge, report_from_events
from benchmarks.planted.releases import FAULTS, Release, simulate
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.store.database import Store
from canaryloop.store.opening import single_use_store

_FIRST_LOOK, _LAST_LOOK, _GROWTH = 200, 20_000, 1.1
_SIZES_WITH_NO_CAUSE = (600, 2_000, 6_000)
_FIRST_AT_ROLLBACK, _FIRST_LATER, _MOST_FALSE = 0.8, 0.95, 0.05


class Run(NamedTuple):
    sessions: int
    """How many there were at the rollback."""
    first: bool
    first_later: bool
    """Whether the cause was first with four times as many."""


def rolled_back(release: Release) -> Release | None:
    """Return the release as it was at the first look that rolls back. Each look has a tenth more sessions."""
    size = _FIRST_LOOK
    while size <= _LAST_LOOK:
        if judge(seen := release.first(size))[0] == "rollback":
            return seen
        size = int(size * _GROWTH)
    return None


def causes_of(release: Release) -> list[Cause]:
    return explain(release, judge(release)[1])


def is_first(fault: str, release: Release, causes: list[Cause]) -> bool:
    return bool(causes) and (causes[0].kind, causes[0].value) == (FAULTS[fault].kind, release.culprit)


def run_planted(fault: str, seed: int) -> Run | None:
    """Return None if the release is never rolled back."""
    release = simulate(fault, 4 * _LAST_LOOK, seed)
    if (seen := rolled_back(release)) is None:
        return None
    size = seen.sessions["user"].size
    first, later = (is_first(fault, release, causes_of(each)) for each in (seen, release.first(4 * size)))
    return Run(size, first, later)


def names_any(fault: str, seed: int) -> bool:
    return bool(causes_of(simulate(fault, _SIZES_WITH_NO_CAUSE[seed % len(_SIZES_WITH_NO_CAUSE)], seed)))


def agrees_from_events(store: Store, fault: str, seed: int) -> bool:
    """Return whether events that are stored, settled and compared give the verdict and causes that the arrays do."""
    release = simulate(fault, 4 * _LAST_LOOK, seed)
    seen = rolled_back(release) or release.first(_LAST_LOOK)
    report = report_from_events(store, seen, f"{fault}-{seed}")
    one, other = ([(each.kind, each.value) for each in causes] for causes in (report.causes or [], causes_of(seen)))
    return one == other and report.verdict == judge(seen)[0]


def _measure(fault: str, seeds: range) -> bool:
    """Print a fault's row, and return whether it meets its targets."""
    label = FAULTS[fault].label
    if FAULTS[fault].kind is None:
        named = sum(names_any(fault, seed) for seed in seeds) / len(seeds)
        print(f"| {label} | {len(seeds)} | {named:.1%} |", flush=True)
        return named <= _MOST_FALSE
    runs = [run for seed in seeds if (run := run_planted(fault, seed))]
    first, later = (sum(run[place] for run in runs) / len(runs) for place in (1, 2))
    median = sorted(run.sessions for run in runs)[len(runs) // 2]
    print(f"| {label} | {len(runs)} | {median:,} | {first:.0%} | {later:.0%} |", flush=True)
    return first >= _FIRST_AT_ROLLBACK and later >= _FIRST_LATER


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"Any of {', '.join(FAULTS)}. By default, all.")
    parser.add_argument("--runs", type=int, default=100, help="Of each fault. Worlds with no cause get twice as many.")
    parser.add_argument("--seed", type=int, default=1000, help="The first run's.")
    parser.add_argument("--from-events", type=int, default=1, help="Runs of each fault to repeat through ClickHouse.")
    given = parser.parse_args()
    faults, met = given.faults or list(FAULTS), []
    planted = [fault for fault in faults if FAULTS[fault].kind]
    if given.runs:
        print("| Planted cause | Runs rolled back | Median sessions then | First | First with four times the data |")
        met += [_measure(fault, range(given.seed, given.seed + given.runs)) for fault in planted]
        print("| World | Runs | Runs that name any cause |")
        seeds = range(given.seed, given.seed + 2 * given.runs)
        met += [_measure(fault, seeds) for fault in faults if fault not in planted]
    if given.from_events:
        with single_use_store() as store:
            seeds = range(given.seed, given.seed + given.from_events)
            agreed = [agrees_from_events(store, fault, seed) for fault in planted for seed in seeds]
        print(f"From events, {sum(agreed)} of {len(agreed)} runs give the same verdict and causes.")
        met += agreed
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
