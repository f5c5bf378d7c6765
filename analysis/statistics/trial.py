"""The part of some rows on which the versions can be tested against each other."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.arrays import Values
from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side
from canaryloop.analysis.statistics.rows import Rows


class Trial:
    """Metrics that are known on the same rows share one, and with it their designs."""

    def __init__(self, rows: Rows, *, ignore_time: bool) -> None:
        self.rows = rows
        self._timed = replace(rows, bucket=np.zeros_like(rows.bucket)) if ignore_time else rows
        self._inside = side_by_side(self._timed)
        self.ran_apart = mostly_apart(rows, self._inside)
        self._designs: dict[float, Design] = {}

    def tested(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of a value for each row, those of the rows that ran side by side."""
        return values if self._inside.all() else values[self._inside]

    def design(self, correlation: float, sizes: Values | None = None) -> Design | None:
        """None where too few rows ran side by side. `sizes` has one for each row."""
        rows = self.tested_rows
        sizes = None if sizes is None else self.tested(sizes)
        counted = rows.canary if sizes is None else rows.canary[sizes > 0]
        if self.ran_apart or counted.all() or not counted.any():
            return None
        if sizes is not None:
            return Design(rows, correlation, sizes)
        if correlation not in self._designs:
            self._designs[correlation] = Design(rows, correlation)
        return self._designs[correlation]

    @cached_property
    def tested_rows(self) -> Rows:
        return self._timed.where(self._inside)
