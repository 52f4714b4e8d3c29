"""How full nodes would be with more pods of one shape."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from scheduler.state.arrays import Floats, Selection
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import UNSTATED, Shape


class Load:
    """With one pod added, arrays have an entry for each selected node. With `added` as a column of counts, they
    have a row for each count.
    """

    def __init__(self, nodes: NodeTable, room: Room, shape: Shape, at: Selection, added: Floats | int = 1) -> None:
        self._rows = nodes.rows
        self._allocatable = nodes.free(Room.EMPTY)
        self._free = nodes.free(room)
        self._shape = shape
        self.room = room
        self.at = at
        self.added = added
        self._fractions: dict[tuple[str, bool], Floats] = {}

    def fraction(self, resource: str, *, with_unstated: bool = False) -> Floats:
        """From 0 to 1, for a resource that some node has.

        `with_unstated` counts a nominal amount for each pod that requests no CPU or no memory.
        """
        key = resource, with_unstated and resource in UNSTATED
        if key not in self._fractions:
            allocatable = self._allocatable[self._rows[resource], self.at]
            used = self._used(resource)
            if key[1]:
                used = used + self._used(UNSTATED[resource][0])
            self._fractions[key] = np.minimum(used / np.maximum(allocatable, 1), 1.0)
        return self._fractions[key]

    def mean_fraction(self, weights: Mapping[str, float]) -> Floats | None:
        """The weighted mean over those resources that some node has. None if none of them has any weight."""
        counted = [(resource, weight) for resource, weight in weights.items() if weight and resource in self._rows]
        if not counted:
            return None
        whole = sum(weight for _, weight in counted)
        return reduce(np.add, (self.fraction(resource) * (weight / whole) for resource, weight in counted))

    def left(self, resource: str, pods: Floats | int) -> Floats:
        """What would be free of a resource that some node has, with that many pods added."""
        free = self._free[self._rows[resource], self.at]
        left: Floats = np.maximum(free - pods * float(self._shape.request.get(resource, 0)), 0.0)
        return left

    def _used(self, resource: str) -> Floats:
        row = self._rows[resource]
        now = self._allocatable[row, self.at] - self._free[row, self.at]
        return now + self.added * float(self._shape.footprint.get(resource, 0))
