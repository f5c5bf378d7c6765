"""The kinds of array that the statistics work on."""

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
    """Flags are summed by visiting those that are set, so such as these are quicker to sum turned over."""
    return bool(values.dtype == bool and 2 * np.count_nonzero(values) > values.size)


def sum_of_products(*factors: Floats) -> float:
    """Not by a dot product, whose last bit depends on how many threads work it out."""
    return float(np.einsum(",".join("i" * len(factors)), *factors))
