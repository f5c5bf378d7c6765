"""Simulates rollouts through the product's statistics, and prints the tables of docs/evidence/calibration.md.

Exits 1 if a target is missed, or if the fast path and the product disagree.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

from benchmarks.calibration import growthbook, planning
from benchmarks.calibration.broken import runs as broken_runs
from benchmarks.calibration.broken import worlds as broken_worlds
from benchmarks.calibration.results import Result, count, judged, main_table, markdown, race, race_table, share
from benchmarks.calibration.runs import Run, agrees_from_events, run, traffic_of
from benchmarks.calibration.traffic import LOOKS
from benchmarks.calibration.worlds import BY_KEY, FROM_EVENTS, PLANNED, RACED, RACED_LATE, ROWS, Row
from canaryloop.store.opening import scratch_store

CONFIRM_ONE_IN = 50
# A broken canary's run takes the product's whole analysis at every look, and one from events its store too.
BROKEN_RUNS_ONE_IN, EVENT_RUNS_ONE_IN = 5, 50
KEYS = [*BY_KEY, *broken_worlds.BY_KEY]
MOST_OF_GBSTATS = 0.5
PLAN_TOLERANCE = 0.25


def numbered_run(row: Row, seed: int, number: int) -> Run:
    return run(row, seed, number, with_peers=row.has_peers, confirm=number % CONFIRM_ONE_IN == 0)


def check_from_events(keys: Sequence[str], seed: int) -> list[bool]:
    with scratch_store() as store:
        return [agrees_from_events(store, traffic_of(BY_KEY[key], seed, 0), key) for key in keys]


def check_gbstats(rows: Sequence[Row], seed: int) -> list[bool]:
    if not any(row.has_peers for row in rows):
        return []
    growthbook.install()
    traffics = (traffic_of(row, seed, 0) for row in rows if row.has_peers)
    return growthbook.agreements((traffic, look) for traffic in traffics for look in (LOOKS // 10, LOOKS // 2))


def run_broken(pool: Executor, rows: Sequence[broken_worlds.Row], runs: int, seed: int) -> list[broken_runs.Result]:
    counts = (max(1, runs // (EVENT_RUNS_ONE_IN if row.from_events else BROKEN_RUNS_ONE_IN)) for row in rows)
    pending = [
        pool.map(partial(broken_runs.run, row, seed), range(each)) for row, each in zip(rows, counts, strict=True)
    ]
    results = []
    for row, ended in zip(rows, pending, strict=True):
        results.append(broken_runs.Result(list(ended), row))
        print_progress(results[-1])
    return results


def print_progress(result: Result | broken_runs.Result) -> None:
    rates = f"{share(result.rollbacks):.1%} rolled back, {share(result.promotions):.1%} promoted"
    print(f"{result.row.key}: {rates}", file=sys.stderr)


def print_race(results: Sequence[Result]) -> bool:
    met = bool(race(results)[0] <= MOST_OF_GBSTATS)
    print(f"{race_table(results)}\n\nAt most {MOST_OF_GBSTATS} at its quickest setting: {judged(met)}.\n")
    return met


def print_plans(results: Sequence[Result], seed: int) -> bool:
    lines, all_met = [], True
    for result in results:
        traffic = traffic_of(result.row, seed, 0)
        planned = [planning.from_given_rates(traffic), planning.from_own_traffic(traffic)]
        errors = [users / result.median_users - 1 for users in planned]
        met = all(abs(error) <= PLAN_TOLERANCE for error in errors)
        all_met &= met
        cells = (f"{count(users)} ({error:+.0%})" for users, error in zip(planned, errors, strict=True))
        lines.append([result.row.label, count(result.median_users), *cells, judged(met)])
    head = ("World", "Simulated", "Plan from given rates", "Plan from its traffic", f"Within {PLAN_TOLERANCE:.0%}")
    print(markdown(head, lines), end="\n\n")
    return all_met


def print_checks(checks: dict[str, list[bool]]) -> bool:
    lines = ([name, f"{sum(agreed):,} of {len(agreed):,}"] for name, agreed in checks.items() if agreed)
    print(markdown(("Check", "Agreed"), lines))
    return all(all(agreed) for agreed in checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="for each row of the first table")
    parser.add_argument("--only", nargs="+", metavar="ROW", help=f"rows, or their beginnings: {', '.join(KEYS)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.seed < 0:
        parser.error("it needs at least one run, and a seed of 0 or more")
    wanted = set() if arguments.only else set(KEYS)
    for name in arguments.only or ():
        keys = [name] if name in KEYS else [key for key in KEYS if key.startswith(name)]
        wanted.update(keys or parser.error(f"there is no row {name!r}. The rows are {', '.join(KEYS)}"))
    rows, seed = [row for row in ROWS if row.key in wanted], arguments.seed

    results = {}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        from_events = pool.submit(check_from_events, [key for key in FROM_EVENTS if key in wanted], seed)
        gbstats = pool.submit(check_gbstats, rows, seed)
        pending = [pool.map(partial(numbered_run, row, seed), range(arguments.runs), chunksize=25) for row in rows]
        for row, runs in zip(rows, pending, strict=True):
            results[row.key] = Result(list(runs), row)
            print_progress(results[row.key])
        broken = run_broken(pool, [row for row in broken_worlds.ROWS if row.key in wanted], arguments.runs, seed)

    if results:
        print(f"{arguments.runs:,} runs a row, {LOOKS} looks, seed {seed}.\n\n{main_table(list(results.values()))}\n")
    if broken:
        print(broken_runs.table(broken), end="\n\n")
    passed = all(result.is_met for result in (*results.values(), *broken))
    if wanted.issuperset(RACED):
        passed &= print_race([results[key] for key in RACED])
    if wanted.issuperset(RACED_LATE):
        print(race_table([results[key] for key in RACED_LATE]), end="\n\n")
    if planned := [results[key] for key in PLANNED if key in wanted]:
        passed &= print_plans(planned, seed)
    confirmed = [each.confirmed for result in results.values() for each in result.runs if each.confirmed is not None]
    passed &= print_checks(
        {
            "Runs whose deciding looks were read again by the product": confirmed,
            "Runs from events, through the store": from_events.result(),
            f"Intervals worked out again by gbstats {growthbook.VERSION}": gbstats.result(),
        }
    )
    sys.exit(not passed)
