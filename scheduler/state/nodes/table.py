"""Nodes as arrays: one column a node, one row a resource."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import compress
from typing import TypeVar

import numpy as np

from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, excess, on_nodes, parse_amounts, total_of
from scheduler.manifests.kubernetes.node import Node, NodeImage, Taint
from scheduler.state.arrays import INT64_MAX, Ints, Mask, exact_sums
from scheduler.state.nodes.labels import LabelTable
from scheduler.state.shapes import UNSTATED, HostPort
from scheduler.state.tally import Tally, add_count
from scheduler.state.tasks import Status, Task

K = TypeVar("K")
_NO_NODE = Node()
_PIPELINED, _LEAVING = Status.PIPELINED, Status.LEAVING
UNSTATED_ROWS = [name for name, _ in UNSTATED.values()]


class Room(Enum):
    """A way to count what nodes have free."""

    #: Free now, and not promised to a pipelined pod.
    IDLE = "idle"
    #: Free once the leaving pods have gone and the pipelined ones have come.
    FUTURE = "future"
    #: Free if nothing ran.
    EMPTY = "empty"

    __hash__ = object.__hash__  # Enum's own is written in Python, and rooms are keys on every hot path


@dataclass(slots=True, eq=False)
class NodeRecord:
    """One node's exact sums. The arrays hold them too, saturated."""

    name: str
    index: int
    #: None while only pods name this node.
    manifest: Node | None = None
    allocatable: Amounts = field(default_factory=dict)
    #: Of bound and leaving pods.
    used: Tally = field(default_factory=lambda: Tally(with_unstated=True))
    #: What that changes by once the leaving pods have gone and the pipelined ones have come.
    coming: Tally = field(default_factory=lambda: Tally(with_unstated=True))
    tasks: dict[str, Task] = field(default_factory=dict)

    def requested(self) -> Amounts:
        """`used`, without what scoring assumes of pods that state no request."""
        requested = self.used.amounts().copy()
        for name in UNSTATED_ROWS:
            requested.pop(name, None)
        return requested


class NodeTable:
    """Columns are reused and some stand empty; `exists` tells which hold a node."""

    def __init__(self) -> None:
        self.records: dict[str, NodeRecord] = {}
        self.names: list[str] = []
        self.rows = {resource: row for row, resource in enumerate((PODS, CPU, MEMORY, *UNSTATED_ROWS))}
        self.exists: Mask = np.zeros(0, bool)
        self.ready: Mask = np.zeros(0, bool)
        self.cordoned: Mask = np.zeros(0, bool)
        self.labels = LabelTable()
        self.taints: dict[Taint, set[int]] = {}
        #: By type and status.
        self.conditions: dict[tuple[str, str], set[int]] = {}
        #: By port and protocol, then by address and whether the pods are leaving: how many on each node hold it.
        self.ports: dict[tuple[int, str], dict[tuple[str, bool], dict[int, int]]] = {}
        #: By name, the image's size on each node that has it.
        self.images: dict[str, dict[int, int]] = {}
        self.leaving_pods = 0
        #: By column, how many pipelined pods keep room there.
        self.kept: dict[int, int] = {}
        #: Rises whenever a node itself changes, as opposed to the pods on it.
        self.epoch = 0
        #: Rises only when a node comes, goes or is relabelled.
        self.layout_epoch = 0
        #: The columns whose room has changed, in order, since `start_session`.
        self.touched: list[int] = []
        self._room = {room: np.zeros((len(self.rows), 0), np.int64) for room in Room}
        #: The nodes that the node selector leaves out, and the columns that they have for their pods.
        self._outside: set[str] = set()
        self._is_outside: Mask = np.zeros(0, bool)
        self._free_columns: list[int] = []
        self._unwritten: dict[int, NodeRecord] = {}
        self._described_as_of = (0, 0)
        self._rank: Ints | None = None

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def rank(self) -> Ints:
        """Each node's place in the order of names, which breaks ties."""
        if self._rank is None:
            self._rank = np.empty(self.size, np.int64)
            self._rank[sorted(range(self.size), key=self.names.__getitem__)] = np.arange(self.size)
        return self._rank

    def free(self, room: Room) -> Ints:
        """Resources by nodes. Negative where a node has handed out more than it has."""
        if self._unwritten:
            self._write()
        return self._room[room]

    def mask_of(self, indexes: Iterable[int] | Ints) -> Mask:
        mask = np.zeros(self.size, bool)
        mask[indexes if isinstance(indexes, np.ndarray) else list(indexes)] = True
        return mask

    def totals(self) -> tuple[Amounts, Amounts]:
        """What the cluster has, and what is in use, of each resource that some node has.

        Room in use counts as had even on a node that has failed. Otherwise the pods stranded there would use up
        their queue's share of the healthy nodes.
        """
        allocatable = self.free(Room.EMPTY)
        used = allocatable - self.free(Room.IDLE)
        if self._outside:
            used[:, self._is_outside] = 0
        sums = zip(self.rows, exact_sums(np.maximum(allocatable * self.ready, used)), exact_sums(used), strict=True)
        real = list(compress(sums, allocatable.max(axis=1, initial=0).tolist()))
        return {name: has for name, has, _ in real}, {name: in_use for name, _, in_use in real}

    def outgrown_by(self, request: Amounts) -> Amounts:
        """For each resource of which the request is more than any node has, the most that one has."""
        most = dict(zip(self.rows, self.free(Room.EMPTY).max(axis=1, initial=0).tolist(), strict=True))
        return {name: most.get(name, 0) for name in excess(on_nodes(request), most)}

    def start_session(self) -> None:
        self._write()
        self.touched.clear()

    def put(self, node: Node) -> bool:
        """Returns whether anything that scheduling reads has changed. Raises ManifestError."""
        record = self.records.get(node.key)
        old = record.manifest if record else None
        if (
            record
            and old
            and (old.spec, old.status, old.metadata.labels) == (node.spec, node.status, node.metadata.labels)
        ):
            record.manifest = node
            return False
        allocatable = parse_amounts(node.status.allocatable, "status.allocatable")
        for resource in sorted(allocatable.keys() - self.rows.keys()):
            if allocatable[resource]:
                self._add_row(resource)
        self._describe(record or self._add_record(node.key), node, allocatable)
        return True

    def set_outside(self, name: str, is_outside: bool) -> bool:
        """What runs on such a node is no part of the cluster's totals. Returns whether that is news."""
        if is_outside == (name in self._outside):
            return False
        self._outside ^= {name}
        if record := self.records.get(name):
            self._is_outside[record.index] = is_outside
        return True

    def drop(self, name: str) -> None:
        if record := self.records.get(name):
            self._describe(record, None, {})
            self.release_if_unused(name)

    def count_tasks(self, tasks: Sequence[Task], sign: int) -> None:
        """Adds tasks of one shape and status to their nodes (1), or takes them off (-1)."""
        shape, status = tasks[0].shape, tasks[0].status
        pipelined, leaving = status is _PIPELINED, status is _LEAVING
        self.leaving_pods += sign * len(tasks) * leaving
        for task in tasks:
            record = self.records.get(task.node) or self._add_record(task.node)
            (record.coming if pipelined else record.used).add(shape, sign)
            if leaving:
                record.coming.add(shape, -sign)
            elif pipelined:
                add_count(self.kept, record.index, sign)
            for port in shape.ports:
                self._count_port(port, leaving, record.index, sign)
            self._unwritten[record.index] = record
            if sign > 0:
                record.tasks[task.key] = task
            else:
                del record.tasks[task.key]

    def release_if_unused(self, name: str) -> None:
        if (record := self.records.get(name)) and not record.manifest and not record.tasks:
            del self.records[record.name]
            self.names[record.index] = ""
            self._free_columns.append(record.index)
            if record.index in self._unwritten:
                self._unwritten[record.index] = NodeRecord("", record.index)

    def _count_port(self, port: HostPort, leaving: bool, index: int, sign: int) -> None:
        uses = self.ports.setdefault((port.port, port.protocol), {})
        add_count(uses.setdefault((port.address, leaving), {}), index, sign)
        if not uses[port.address, leaving]:
            del uses[port.address, leaving]
        if not uses:
            del self.ports[port.port, port.protocol]

    def _list_images(self, index: int, old: Iterable[NodeImage], new: Iterable[NodeImage]) -> None:
        for name in {name for image in old for name in image.names}:
            del self.images[name][index]
            if not self.images[name]:
                del self.images[name]
        for image in new:
            for name in image.names:
                self.images.setdefault(name, {})[index] = image.size_bytes

    def _describe(self, record: NodeRecord, node: Node | None, allocatable: Amounts) -> None:
        index, old, new = record.index, record.manifest or _NO_NODE, node or _NO_NODE
        self.layout_epoch += not (record.manifest and node) or old.metadata.labels != new.metadata.labels
        self.labels.relabel(index, old.metadata.labels, new.metadata.labels)
        if old.spec.taints != new.spec.taints:
            _refile(self.taints, index, set(old.spec.taints), set(new.spec.taints))
        if old.status.conditions != new.status.conditions:
            _refile(self.conditions, index, *({(c.type, c.status) for c in n.status.conditions} for n in (old, new)))
        if old.status.images != new.status.images:
            self._list_images(index, old.status.images, new.status.images)
        self.exists[index] = node is not None
        self.ready[index] = node is not None and node.ready
        self.cordoned[index] = new.spec.unschedulable
        record.manifest, record.allocatable = node, allocatable
        self._unwritten[index] = record
        self.epoch += 1

    def _add_record(self, name: str) -> NodeRecord:
        if not self._free_columns:
            self._grow()
        record = self.records[name] = NodeRecord(name, self._free_columns.pop())
        self.names[record.index] = name
        self._is_outside[record.index] = name in self._outside
        self._rank = None
        return record

    def _grow(self) -> None:
        added = max(8, self.size // 8)
        self._free_columns.extend(reversed(range(self.size, self.size + added)))
        self.names.extend([""] * added)
        self.exists, self.ready, self.cordoned, self._is_outside = (
            np.append(mask, np.zeros(added, bool))
            for mask in (self.exists, self.ready, self.cordoned, self._is_outside)
        )
        none = np.zeros((len(self.rows), added), np.int64)
        self._room = {room: np.hstack((free, none)) for room, free in self._room.items()}
        self.labels.resize(self.size)
        self.layout_epoch += 1
        self.epoch += 1

    def _add_row(self, resource: str) -> None:
        self.rows[resource] = len(self.rows)
        self._room = {room: np.pad(free, ((0, 1), (0, 0))) for room, free in self._room.items()}
        self._unwritten |= {each.index: each for each in self.records.values() if resource in each.used.amounts()}

    def _write(self) -> None:
        """Copies the exact sums of changed nodes into the arrays."""
        if not self._unwritten:
            return
        records, columns = self._unwritten.values(), list(self._unwritten)
        if self._described_as_of != (described := (self.epoch, len(self.rows))):
            # One less than the largest request, so that a request too large to count fits nowhere.
            self._room[Room.EMPTY][:, columns] = self._matrix([each.allocatable for each in records], INT64_MAX - 1)
            self._described_as_of = described
        at = np.array(columns)
        used, coming = [each.used.amounts() for each in records], [each.coming.amounts() for each in records]
        both = self._matrix(used + coming if any(coming) else used, INT64_MAX)
        allocatable = self._room[Room.EMPTY][:, at]
        idle = future = allocatable - both[:, : len(at)]
        if (change := both[:, len(at) :]).size:
            if both.max() < INT64_MAX // 2:
                future = idle - change
            else:
                sums = [total_of((each.used.amounts(), each.coming.amounts())) for each in records]
                future = allocatable - self._matrix(sums, INT64_MAX)
            idle = np.minimum(idle, future)
        self._room[Room.IDLE][:, at], self._room[Room.FUTURE][:, at] = idle, future
        self.touched += columns
        self._unwritten.clear()

    def _matrix(self, columns: list[Amounts], most: int) -> Ints:
        rows = tuple(self.rows)
        cells = [amounts.get(resource, 0) for amounts in columns for resource in rows]
        try:
            flat = np.minimum(np.array(cells, np.int64), most)
        except OverflowError:
            flat = np.array([max(-most, min(cell, most)) for cell in cells], np.int64)
        return flat.reshape(len(columns), len(rows)).T


def _refile(columns: dict[K, set[int]], index: int, old: set[K], new: set[K]) -> None:
    for key in old - new:
        columns[key].discard(index)
        if not columns[key]:
            del columns[key]
    for key in new - old:
        columns.setdefault(key, set()).add(index)
