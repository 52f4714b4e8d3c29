"""For one shape: how many more pods each node has resources for, and how each scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework.load import Load
from scheduler.framework.nodes.shortlist import Shortlist
from scheduler.framework.site import Rejection
from scheduler.framework.stages import Scoring
from scheduler.state.arrays import EVERY_NODE, Floats, Ints, Mask, Selection
from scheduler.state.nodes.fit import slots_in
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import Shape

#: Scores that differ only by rounding error are a tie, which the name decides.
SCORE_DIGITS = 6


class StaticVerdict(NamedTuple):
    """What holds for a shape whatever runs."""

    allowed: Mask
    rejections: tuple[Rejection, ...]
    points: Floats


def slots_by_resource(nodes: NodeTable, room: Room, shape: Shape, at: Selection, freed: Ints | None = None) -> Ints:
    """A row for each resource of the request: how many such pods each selected node has enough of it for."""
    free = nodes.free(room) if freed is None else np.minimum(nodes.free(room), nodes.free(Room.EMPTY) - freed) + freed
    return slots_in(free, nodes.rows, shape.request, at)


class Ranking:
    """Follows the session: only the nodes whose room has changed are looked at again."""

    def __init__(
        self, nodes: NodeTable, room: Room, shape: Shape, verdict: StaticVerdict, scorers: Sequence[Scoring]
    ) -> None:
        self._nodes, self._room, self._shape, self._verdict, self._scorers = nodes, room, shape, verdict, scorers
        self._slots: Ints = np.zeros(nodes.size, np.int64)
        self._scores: Floats = np.zeros(nodes.size)
        self._slots_as_of = self._scores_as_of = -1
        self._shortlist = Shortlist(nodes)

    def slots(self) -> Ints:
        if (at := self._changed_since(self._slots_as_of)) is not None:
            enough = slots_by_resource(self._nodes, self._room, self._shape, at).min(axis=0)
            self._slots[at] = enough * self._verdict.allowed[at]
            self._slots_as_of = len(self._nodes.touched)
        return self._slots

    def scores(self) -> Floats:
        """For the next pod. Only meaningful for a node that has a slot."""
        if (at := self._changed_since(self._scores_as_of)) is not None:
            self._scores[at] = self.score(at)
            self._scores_as_of = len(self._nodes.touched)
        return self._scores

    def leaders(self, count: int) -> Ints:
        """Nodes with a slot, among which are the `count` that score best."""
        if not self._shortlist and not self.slots().any():
            return np.zeros(0, np.int64)
        return self._shortlist.candidates(self.slots(), self.scores(), count)

    def score(self, at: Selection, added: Floats | int = 1) -> Floats:
        load = Load(self._nodes, self._room, self._shape, at, added)
        total = self._verdict.points[at] + 0 * added
        for plugin in self._scorers:
            if (points := plugin.score_load(self._shape, load)) is not None:
                total = total + points
        return total.round(SCORE_DIGITS)

    def _changed_since(self, position: int) -> Selection | None:
        nodes = self._nodes
        nodes.free(self._room)
        if position == len(nodes.touched):
            return None
        if position < 0 or len(nodes.touched) - position > nodes.size // 4:
            return EVERY_NODE
        return np.array(nodes.touched[position:])
