"""Prints how often `regress diff` blocks simulated runs, as the table in docs/evidence/regression.md."""

from collections.abc import Sequence

import numpy as np

from canaryloop.regression.diff.chance import LEVEL, Counts, fallen, pooled_p_value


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


# Cases that always pass or always fail change neither test, and are left out for speed.
WAVERING = np.linspace(0.5, 0.95, 20)
SCENES = {
    "Nothing changed, 20 cases waver": (WAVERING, WAVERING),
    "Nothing changed, 200 cases waver": (np.tile(WAVERING, 10), np.tile(WAVERING, 10)),
    "20 waver, and one more falls from 100% to 0%": ([*WAVERING, 1], [*WAVERING, 0]),
    "20 waver, and one more falls from 100% to 20%": ([*WAVERING, 1], [*WAVERING, 0.2]),
    "20 waver, and ten more fall from 100% to 60%": ([*WAVERING, *[1] * 10], [*WAVERING, *[0.6] * 10]),
}


def main() -> None:
    for scene, rates in SCENES.items():
        blocked = (alarms(*rates, repeats, 2000)[0] for repeats in (1, 3, 5, 10))
        print(f"| {scene} | {' | '.join(f'{share:.1%}' for share in blocked)} |")


if __name__ == "__main__":
    main()
