"""Selects the rows on which the versions can be tested against each other, and builds their designs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from propcache import cached_property

from canaryloop.analysis.statistics.arrays import Flags, Values
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design, capped_weights, user_weights
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.analysis.statistics.rows import Rows


class Trial:
    """The rows that ran side by side, and their designs. Metrics that are known on the same rows share one trial."""

    def __init__(self, rows: Rows, *, ignore_time: bool) -> None:
        self.rows = rows
        self._timed = replace(rows, bucket=np.zeros_like(rows.bucket)) if ignore_time else rows
        inside = side_by_side(self._timed)
        self.ran_apart = mostly_apart(rows, inside)
        self._inside = None if inside.all() else inside
        self._capped: dict[float, Design] = {}

    @property
    def untested(self) -> Flags | None:
        """A mask of the rows that did not run side by side, or None if all did."""
        return None if self._inside is None else ~self._inside

    def tested(self, values: NDArray[Any]) -> NDArray[Any]:
        """Given a value for each row, return those of the rows that ran side by side."""
        return values if self._inside is None else values[self._inside]

    def design(self, correlation: float, sizes: Values | None = None) -> Design | None:
        """Return the design, or None where too few rows ran side by side. `sizes` has an entry for each row."""
        rows = self.tested_rows
        sizes = None if sizes is None else self.tested(sizes)
        if self.ran_apart or not all(rows.sizes if sizes is None else rows.count(sizes > 0)):
            return None
        if sizes is None and (correlation == USER_CORRELATION or rows.heaviest[0] == 1):
            return self._usual
        return Design(rows, user_weights(rows, correlation), sizes)

    def capped_design(self, cap: float, sizes: Values | None = None) -> Design:
        """Return the design in which no user counts for more than `cap` rows. There must be a usual design."""
        rows = self.tested_rows
        if sizes is not None:
            return Design(rows, capped_weights(rows, cap), self.tested(sizes))
        if (cap := min(cap, rows.heaviest[0])) not in self._capped:
            self._capped[cap] = Design(rows, capped_weights(rows, cap))
        return self._capped[cap]

    @cached_property
    def _usual(self) -> Design:
        return Design(self.tested_rows, user_weights(self.tested_rows, USER_CORRELATION))

    @cached_property
    def tested_rows(self) -> Rows:
        return self._timed if self._inside is None else self._timed.where(self._inside)
