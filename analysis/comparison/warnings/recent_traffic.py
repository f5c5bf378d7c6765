"""Defines the recent part of a report's span. Only traffic that is left out of that part still blocks a promotion."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
from propcache import cached_property

from canaryloop.analysis.comparison.samples import Samples, Selection
from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.clock import EPOCH

# A fault stops blocking once the canary has had twice as much traffic after the fix as before it.
_EARLY_PART = 1 / 3
_MOST_LEFT_OUT = 0.02
FEWEST_LEFT_OUT = 5
"""Fewer sessions than this are strays, whatever their share."""


def is_too_many(left_out: float, counted: int) -> bool:
    """Return whether so much of a version's traffic is missing that it could hide a harm."""
    return left_out >= FEWEST_LEFT_OUT and left_out > _MOST_LEFT_OUT * (left_out + counted)


class RecentTraffic:
    """The span of the canary's latest two thirds of turns. Nothing is worked out until it is asked for."""

    def __init__(self, whole: Selection, samples: Samples, now: datetime) -> None:
        self.whole, self._samples, self._now = whole, samples, now

    @cached_property
    def selection(self) -> Selection:
        """The report's selection, with a later start."""
        turns = self._samples["turns"]
        seconds = turns.seconds[turns.rows.canary & (turns.seconds <= self._now.timestamp())]
        if seconds.size < FEWEST_USERS:
            return self.whole
        start = datetime.fromtimestamp(int(np.quantile(seconds, _EARLY_PART)), UTC)
        return replace(self.whole, since=max(start, self.whole.since or start))

    def count(self, table: str, version: str) -> int:
        """Return how many sessions or turns of a version are in that span, immature sessions included."""
        sample, arm = self._samples[table], version == self.whole.canary
        return sample.estimate_count(self._chosen(table, version))[arm] + sample.immature[arm]

    def duration(self, version: str) -> timedelta:
        """Return the time from a version's first turn in that span to its last."""
        seconds = self._samples["turns"].seconds[self._chosen("turns", version)]
        return timedelta(seconds=int(np.ptp(seconds)) if seconds.size else 0)

    def _chosen(self, table: str, version: str) -> Flags:
        sample, start = self._samples[table], self.selection.since or EPOCH
        chosen: Flags = sample.rows.canary == (version == self.whole.canary)
        return chosen & (sample.seconds >= int(start.timestamp()))
