"""Each node's GPUs by the mark that draws them, in one array: a domain's sums are one operation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controlplane.db.mirror.models import as_gpus
from controlplane.selectors.hardware.topology import Holder, MapDomain, MapNode
from dashboard.topology.hues import HUES
from scheduler.explain.room import JobRoom
from scheduler.manifests.gpus import ONE
from scheduler.reasons.redaction import IN_USE

Table = NDArray[np.int64]

#: What the map can be coloured by, and where a `Holder` has it.
COLOURINGS = {"tenant": 2, "queue": 1, "job": 0}

#: The columns, in the order in which they are drawn. `CHOSEN` is the selection, whatever its hue.
CHOSEN, FIRST_HUE = 0, 1
OTHER, HIDDEN, ROOM, FREE, TAINTED, DRAINING, UNAVAILABLE, _IDLE, _PODS, _DRAINED, _ALL = range(HUES + 1, HUES + 12)
_LOOKS = (
    *(f"held hue-{hue}" for hue in range(HUES)),
    *("held other", "held in-use", "room", "free", "tainted", "draining", "unavailable"),
)


class Highlight(NamedTuple):
    """The holders that have `value` at this place."""

    place: int
    value: str


@dataclass(frozen=True, slots=True)
class DomainSums:
    #: Thousandths of a GPU, by column.
    marks: list[int]
    #: Nodes that are untainted, with every GPU free.
    idle_nodes: int
    #: How many of the selected job's waiting pods fit.
    pods: int
    draining_nodes: int
    #: Less than the marks' sum where shares add up to more than their cards.
    thousandths: int

    @property
    def gpus(self) -> float:
        return as_gpus(self.thousandths)

    @property
    def allocated(self) -> float:
        return as_gpus(sum(self.marks[:ROOM]))

    @property
    def free(self) -> float:
        return as_gpus(sum(self.marks[ROOM:UNAVAILABLE]))

    @property
    def tainted(self) -> float:
        """Those of the free ones."""
        return as_gpus(self.marks[TAINTED])

    @property
    def untainted(self) -> float:
        """The other free ones."""
        return as_gpus(sum(self.marks[ROOM:UNAVAILABLE]) - self.marks[TAINTED])

    @property
    def unavailable(self) -> float:
        return as_gpus(self.marks[UNAVAILABLE])

    @property
    def chosen(self) -> float:
        return as_gpus(self.marks[CHOSEN])


def gpus_by_owner(nodes: Sequence[MapNode], domain: MapDomain, place: int) -> dict[str, float]:
    held: dict[str, float] = {}
    for index in domain.nodes:
        for holder in nodes[index].holders:
            owner = str(holder[place])
            held[owner] = held.get(owner, 0) + holder[3]
    return {owner: as_gpus(round(gpus * ONE)) for owner, gpus in held.items()}


class MapTally:
    def __init__(
        self,
        nodes: Sequence[MapNode],
        place: int,
        hues: Mapping[str, int],
        choice: Highlight | None,
        room: JobRoom | None,
    ) -> None:
        self.nodes, self._place, self._choice = nodes, place, choice or Highlight(0, "\0")
        self._columns: dict[object, int] = {owner: FIRST_HUE + hue for owner, hue in hues.items()}
        self._columns[IN_USE] = HIDDEN
        self._room, self._table = room, self._held()
        self._fill(self._table, room)
        self._sums: dict[MapDomain, DomainSums] = {}
        self.chosen_nodes: list[int] = np.flatnonzero(self._table[:, CHOSEN]).tolist()
        #: Whether all that is held but not selected recedes.
        self.dims = bool(self.chosen_nodes or room)
        holders = nodes[self.chosen_nodes[0]].holders if self.chosen_nodes else ()
        owner = next((str(each[place]) for each in holders if self.column_of(each) == CHOSEN), "")
        #: The classes of each column's shapes.
        self.looks = (f"held chosen hue-{hues[owner]}" if owner in hues else "held chosen", *_LOOKS)

    def column_of(self, holder: Holder) -> int:
        if holder[self._choice.place] == self._choice.value:
            return CHOSEN
        return self._columns.get(holder[self._place], OTHER)

    def of(self, domain: MapDomain) -> DomainSums:
        if domain not in self._sums:
            row = self._table[domain.nodes].sum(axis=0).tolist()
            # Unlike pods compete for nodes, so a domain's room is not the sum of its nodes'.
            if self._room and (domain.tier is not None or not domain.key):
                row[_PODS] = self._room.by_domain.get(domain.key, 0)
            self._sums[domain] = _sums(row)
        return self._sums[domain]

    def of_node(self, node: int) -> DomainSums:
        return _sums(self._table[node].tolist())

    def runs(self, nodes: Sequence[int]) -> int:
        """How many shapes it takes to draw each of these nodes as a stack."""
        return int(np.count_nonzero(self._table[list(nodes), :_IDLE]))

    def _held(self) -> Table:
        """A row for each node, with only the holders' columns filled."""
        nodes, column, place, (chosen_place, chosen) = self.nodes, self._columns.get, self._place, self._choice
        holders = [holder for node in nodes for holder in node.holders]
        rows = np.repeat(np.arange(len(nodes)), _array(len(node.holders) for node in nodes))
        # `column_of`, without 40,000 calls.
        columns = _array([CHOSEN if each[chosen_place] == chosen else column(each[place], OTHER) for each in holders])
        table = np.zeros((len(nodes), _ALL + 1), np.int64)
        gpus = np.fromiter([each[3] for each in holders], np.float64)
        np.add.at(table, (rows, columns), np.rint(gpus * ONE).astype(np.int64))
        return table

    def _fill(self, table: Table, room: JobRoom | None) -> None:
        gpus, free, tainted, unavailable, draining = (
            _array(map(attrgetter(name), self.nodes)) for name in ("gpus", "free", "tainted", "unavailable", "draining")
        )
        table[:, OTHER] += np.maximum(0, gpus - free - unavailable - table.sum(axis=1))
        if room:
            found = np.array([room.by_node.get(node.name, (0, 0)) for node in self.nodes], np.int64).reshape(-1, 2)
            table[:, _PODS], table[:, ROOM] = found[:, 0], np.minimum(free, found[:, 1])
        spare = np.select([draining > 0, tainted > 0], [DRAINING, TAINTED], FREE)
        table[np.arange(len(table)), spare] = free - table[:, ROOM]
        table[:, UNAVAILABLE], table[:, _DRAINED], table[:, _ALL] = unavailable, draining, gpus
        table[:, _IDLE] = (gpus > 0) & (gpus == free - tainted)


def _array(numbers: Iterable[int]) -> Table:
    return np.fromiter(numbers, np.int64)


def _sums(row: list[int]) -> DomainSums:
    return DomainSums(row[:_IDLE], *row[_IDLE:])
