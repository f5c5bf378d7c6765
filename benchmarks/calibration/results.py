"""Summarises runs as the manual's tables, in Markdown."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
from scipy.stats import binomtest

from benchmarks.calibration.peers import GBSTATS_DEFAULT, GBSTATS_SETTINGS
from benchmarks.calibration.runs import Run
from benchmarks.calibration.worlds import RateTarget, Row, Target


@dataclass(frozen=True)
class Runs:
    runs: Sequence[Run]

    @property
    def rollbacks(self) -> list[float]:
        return [run.rollback for run in self.runs]

    @property
    def promotions(self) -> list[float]:
        return [run.promotion for run in self.runs]


@dataclass(frozen=True)
class Result(Runs):
    row: Row

    @property
    def median_users(self) -> float:
        """The median of canary users at the first verdict or, for a canary that must be caught, at its rollback."""
        caught = self.row.target is Target.CAUGHT
        return median(self.rollbacks if caught else np.minimum(self.rollbacks, self.promotions))

    @property
    def is_met(self) -> bool:
        return self.row.target.is_met(share(self.rollbacks), share(self.promotions))

    @property
    def gbstats_setting(self) -> int:
        """The setting of gbstats to compare with: for a harm the quickest with hindsight, and otherwise the default."""
        if self.row.target is not Target.CAUGHT:
            return GBSTATS_DEFAULT
        return int(np.median([run.gbstats for run in self.runs], axis=0).argmin())

    @property
    def gbstats(self) -> list[float]:
        setting = self.gbstats_setting
        return [run.gbstats[setting] for run in self.runs]

    @property
    def against_gbstats(self) -> tuple[float, float]:
        """Our median users over gbstats', at its quickest setting and at its default."""
        default = median([run.gbstats[GBSTATS_DEFAULT] for run in self.runs])
        return self.median_users / median(self.gbstats), self.median_users / default


def share(users: Sequence[float]) -> float:
    """Return the share of the runs in which a verdict came at all."""
    return float(np.isfinite(users).mean())


def median(users: Sequence[float]) -> float:
    """Return the median, in which a run with no verdict counts as the slowest."""
    return float(np.median(users))


def count(users: float) -> str:
    return f"{users:,.0f}" if math.isfinite(users) else "none"


def judged(met: bool) -> str:
    return "met" if met else "**MISSED**"


def markdown(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = ("| " + " | ".join(cells) + " |" for cells in lines)
    return "\n".join(["| " + " | ".join(head) + " |", "|---" * len(head) + "|", *body])


def table_by_target(head: Sequence[str], rows: Iterable[tuple[RateTarget, list[str]]]) -> str:
    """Return a table in which each run of rows with one target stands under that target's heading."""
    lines = []
    for target, group in groupby(rows, itemgetter(0)):
        lines += [[f"**{target.heading}**", *[""] * (len(head) - 1)], *(cells for _, cells in group)]
    return markdown(head, lines)


def main_table(results: Sequence[Result]) -> str:
    head = ("World", "Rolled back", "Promoted", "Canary users", "Target", "gbstats", "t-test", "Kayenta")
    return table_by_target(head, ((result.row.target, _cells(result)) for result in results))


def race_table(results: Sequence[Result]) -> str:
    def cells(result: Result) -> list[str]:
        kind, tuning = GBSTATS_SETTINGS[result.gbstats_setting]
        return [result.row.label, f"{kind}, {tuning:,}", *(f"{ratio:.2f}" for ratio in result.against_gbstats)]

    head = ("Harm", "gbstats' quickest setting", "Our canary users over its", "Over its at the default setting")
    return markdown(head, [*map(cells, results), ["Geometric mean", "", *(f"{mean:.2f}" for mean in race(results))]])


def race(results: Sequence[Result]) -> list[float]:
    """Return the geometric means of `against_gbstats`."""
    return list(np.prod([result.against_gbstats for result in results], axis=0) ** (1 / len(results)))


def _cells(result: Result) -> list[str]:
    row = result.row
    cells = [row.label, rate_text(result.rollbacks), rate_text(result.promotions), count(result.median_users)]
    cells.append(judged(result.is_met))
    if not row.has_peers:
        return [*cells, "", "", ""]
    for users in (result.gbstats, [run.t_test for run in result.runs], [run.kayenta for run in result.runs]):
        cells.append(f"{share(users):.1%}" + (f", {count(median(users))}" if row.target is Target.CAUGHT else ""))
    return cells


def rate_text(users: Sequence[float]) -> str:
    """Return the share of the runs in which a verdict came, with its 95% confidence interval."""
    low, high = binomtest(int(np.isfinite(users).sum()), len(users)).proportion_ci(0.95)
    return f"{share(users):.1%} ({low * 100:.1f}–{high * 100:.1f})"
