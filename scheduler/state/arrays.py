"""Arrays with one entry for each node."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
#: Some nodes, by index, or all of them.
Selection = Ints | slice
EVERY_NODE = slice(None)

INT64_MAX = 2**63 - 1


def exact_sums(matrix: Ints) -> list[int]:
    """The sum of each row of non-negative numbers. Summing the halves apart keeps it from wrapping."""
    high, low = (matrix >> 32).sum(axis=1), (matrix & 0xFFFFFFFF).sum(axis=1)
    return [(upper << 32) + lower for upper, lower in zip(high.tolist(), low.tolist(), strict=True)]


def scaled_to_100(points: Floats, among: Mask) -> Floats:
    """The points as a percentage of the most that any of those nodes has."""
    most = points.max(where=among, initial=0.0)
    return points * (100 / most) if most else np.zeros_like(points)
