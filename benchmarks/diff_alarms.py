"""Prints how often `regress diff` blocks simulated runs, as the tables in docs/evidence/regression.md."""

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import numpy as np

from canaryloop.regression.diff.chance import LEVEL, Counts, fallen, pooled_p_value
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.runs.confirming import Confirmation, FurtherCalls, Recheck
from canaryloop.regression.runs.models import Attempt, Check, Run, RunCase
from canaryloop.regression.runs.replies import Reply


def alarms(old_rates: Sequence[float], new_rates: Sequence[float], repeats: int, rounds: int) -> tuple[float, float]:
    """Return the shares of comparisons that are blocked: by anything, and by the two tests with no outright fall."""
    random, blocked, tested = np.random.default_rng(7), 0, 0
    for _ in range(rounds):
        drawn = zip(*(random.binomial(repeats, rates).tolist() for rates in (old_rates, new_rates)), strict=True)
        cases = {str(n): Counts(old, repeats, new, repeats) for n, (old, new) in enumerate(drawn)}
        found, pooled = fallen(cases), pooled_p_value(list(cases.values())) <= LEVEL
        blocked += bool(found) or pooled
        tested += pooled or any(not cases[name].fell_outright for name in found)
    return blocked / rounds, tested / rounds


class Gated(NamedTuple):
    """The shares of comparisons that are blocked, and that list the last case as right to wrong.

    `calls` is the mean number of calls to both versions, as a share of what five repeats of both runs take.
    """

    blocked: float
    named: float
    calls: float


def gated(
    old_rates: Sequence[float],
    new_rates: Sequence[float],
    rounds: int,
    repeats: tuple[int, int] = (1, 1),
    recheck: bool = False,
) -> Gated:
    """Simulate `regress run --against`, any `--recheck`, and `regress diff`. Only the agent's calls are made up."""
    random, blocked, named, calls = np.random.default_rng(7), 0, 0, 0
    # A recheck draws from a stream of its own, so that it follows the very same runs.
    random_again = np.random.default_rng(8)
    cases = [RunCase(case_id=str(n), revision="1", wordings=["?"]) for n in range(len(old_rates))]
    given = {case.case_id for case in cases}

    def call(rates: Sequence[float], case_id: str, repeat: int, stream: np.random.Generator) -> Attempt:
        return _attempt(case_id, repeat, bool(stream.random() < rates[int(case_id)]))

    def run(name: str, rates: Sequence[float], count: int) -> Run:
        attempts = [call(rates, case.case_id, repeat, random) for case in cases for repeat in range(count)]
        return Run(run_id=name, started_at=datetime.now(UTC), repeats=count, cases=cases, attempts=attempts)

    def settle(further: FurtherCalls, rates: Sequence[float], stream: np.random.Generator) -> Run:
        while wanted := further.next_round():
            further.record(call(rates, each.case_id, each.repeat, stream) for each, _ in wanted)
        return further.run

    for _ in range(rounds):
        old, new = run("old", old_rates, repeats[0]), run("new", new_rates, repeats[1])
        new = settle(Confirmation(old, new, given), new_rates, random)
        if recheck:
            old = settle(Recheck(old, new, given), old_rates, random_again)
        diff = compare_runs(old, new)
        blocked += diff.verdict != "pass"
        named += any(case.case_id == cases[-1].case_id for case in diff.cases["right_to_wrong"])
        calls += sum(len(each.attempts) + len(each.confirmations) for each in (old, new))
    return Gated(blocked / rounds, named / rounds, calls / rounds / (10 * len(cases)))


@cache
def _attempt(case_id: str, repeat: int, passed: bool) -> Attempt:
    check = Check(layer="result", name="exact", status="passed" if passed else "failed")
    return Attempt(case_id=case_id, repeat=repeat, reply=Reply(answer=""), checks=[check])


# Cases that always pass or always fail change neither test, and are left out for speed.
WAVERING = np.linspace(0.5, 0.95, 20)
SCENES = {
    "Nothing changed, 20 cases waver": (WAVERING, WAVERING),
    "Nothing changed, 200 cases waver": (np.tile(WAVERING, 10), np.tile(WAVERING, 10)),
    "20 waver, and one more falls from 100% to 0%": ([*WAVERING, 1], [*WAVERING, 0]),
    "20 waver, and one more falls from 100% to 20%": ([*WAVERING, 1], [*WAVERING, 0.2]),
    "20 waver, and ten more fall from 100% to 60%": ([*WAVERING, *[1] * 10], [*WAVERING, *[0.6] * 10]),
}
# The worst case that the confirming rule's guarantee covers, and worlds in which one old trial says too little.
HARD_SCENES = {
    "Nothing changed, 20 cases pass exactly half the time": ([0.5] * 20,) * 2,
    "Nothing changed, 20 waver, and one more passes 20% of the time": ([*WAVERING, 0.2],) * 2,
    "Nothing changed, 20 cases pass between 5% and 95% of the time": (np.linspace(0.05, 0.95, 20),) * 2,
    "20 waver, and one more falls from 90% to 0%": ([*WAVERING, 0.9], [*WAVERING, 0]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diff_alarms", description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    rounds = parser.parse_args().rounds
    print("With --against: blocked and calls, alone, with --recheck, and with five repeats in OLD")
    for scene, rates in (SCENES | HARD_SCENES).items():
        found = [gated(*rates, rounds), gated(*rates, rounds, recheck=True), gated(*rates, rounds, (5, 1))]
        print(f"| {scene} | {' | '.join(f'{each.blocked:.1%} | {each.calls:.0%}' for each in found)} |", flush=True)
    print("Without --against: blocked, with 1, 3, 5 and 10 repeats")
    for scene, rates in SCENES.items():
        blocked = (alarms(*rates, repeats, rounds)[0] for repeats in (1, 3, 5, 10))
        print(f"| {scene} | {' | '.join(f'{share:.1%}' for share in blocked)} |")


if __name__ == "__main__":
    main()
