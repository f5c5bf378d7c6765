"""Defines the types of array that the statistics work on, and a few helpers for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Values = Floats | Flags | NDArray[np.uint32]


def in_order(numbers: Indexes) -> bool:
    return bool(np.all(numbers[:-1] <= numbers[1:]))


def mostly_set(values: Values) -> bool:
    """Return whether the values are flags of which most are set. Those are quicker to sum once they are negated."""
    return bool(values.dtype == bool and 2 * np.count_nonzero(values) > values.size)


def sum_of_products(*factors: Floats) -> float:
    """Return the sum of the factors' products. The last bit of `np.dot` would depend on the number of threads."""
    return float(np.einsum(",".join("i" * len(factors)), *factors))
