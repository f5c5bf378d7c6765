"""Reads how often a version's sessions or turns fail, to tell whether a part of its traffic is clearly worse."""

from typing import NamedTuple

import numpy as np

from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.comparison.warnings.recent_traffic import FEWEST_LEFT_OUT
from canaryloop.analysis.statistics.arrays import Flags, Floats
from canaryloop.signals import SIGNALS
from canaryloop.store.database import Connection

_CLEARLY = 1e-4
_LEAST_GAP = 0.05

FAILURES = {
    table: [*more, *(each.column for each in SIGNALS if each.better == "lower" and each.counted_in == table)]
    for table, more in (("sessions", ["NOT completed", "failure_signs != 0"]), ("turns", []))
}
"""By table, SQL for each kind of failure."""


class FailureRates(NamedTuple):
    """For each kind of failure, the number of rows that have it and the number on which it is known."""

    failed: Floats
    known: Floats

    def exceed(self, other: "FailureRates") -> Flags:
        """Return which kinds of failure are clearly more common here, by Fisher's exact test."""
        from scipy.stats import hypergeom  # It takes half a second to import, and few reports get here.

        known, other_known = np.maximum(self.known, 1), np.maximum(other.known, 1)
        chance = hypergeom.sf(self.failed - 1, known + other_known, self.failed + other.failed, known)
        clear: Flags = (chance < _CLEARLY) & (self.failed / known - other.failed / other_known >= _LEAST_GAP)
        return clear & (np.minimum(self.known, other.known) >= FEWEST_LEFT_OUT)


def read_failure_rates(
    connection: Connection, selection: Selection, table: str, version: str, condition: str = "true"
) -> FailureRates:
    """Return the rates among a version's rows in the selection that meet an SQL condition."""
    failed, known = (", ".join(f"{total}({sql})" for sql in FAILURES[table]) for total in ("countIf", "count"))
    row = connection.rows(
        f"SELECT [{failed}], [{known}] {selection.rows(table)} AND version = {{version:String}} AND {condition}",
        version=version,
        **selection.parameters,
    )[0]
    return FailureRates(*(np.array(each, float) for each in row))
