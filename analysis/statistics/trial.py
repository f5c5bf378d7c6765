"""The part of some rows on which the versions can be tested against each other."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from propcache import cached_property

from canaryloop.analysis.statistics.arrays import Values
from canaryloop.analysis.statistics.design import USER_CORRELATION, Design
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.analysis.statistics.rows import Rows


class Trial:
    """Metrics that are known on the same rows share one, and with it the design that most of them have."""

    def __init__(self, rows: Rows, *, ignore_time: bool) -> None:
        self.rows = rows
        self._timed = replace(rows, bucket=np.zeros_like(rows.bucket)) if ignore_time else rows
        inside = side_by_side(self._timed)
        self.ran_apart = mostly_apart(rows, inside)
        self._inside = None if inside.all() else inside

    def tested(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of a value for each row, those of the rows that ran side by side."""
        return values if self._inside is None else values[self._inside]

    def design(self, correlation: float, sizes: Values | None = None) -> Design | None:
        """None where too few rows ran side by side. `sizes` has one for each row."""
        rows = self.tested_rows
        sizes = None if sizes is None else self.tested(sizes)
        if self.ran_apart or not all(rows.sizes if sizes is None else rows.count(sizes > 0)):
            return None
        return self._usual if sizes is None and correlation == USER_CORRELATION else Design(rows, correlation, sizes)

    @cached_property
    def _usual(self) -> Design:
        return Design(self.tested_rows, USER_CORRELATION)

    @cached_property
    def tested_rows(self) -> Rows:
        return self._timed if self._inside is None else self._timed.where(self._inside)
