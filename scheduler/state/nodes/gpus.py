"""Measures the GPUs that each placed pod holds, and that each node has."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from scheduler.manifests.amounts import Amounts, add_to, is_gpu, total_of
from scheduler.manifests.annotations import count_in
from scheduler.manifests.gpus import (
    MIG_RESOURCE,
    NO_GPUS,
    ONE,
    TIME_SLICED,
    GpuTable,
    Holding,
    mig_part,
    model_of,
    part_key,
    shares_its_key,
    whole_gpus,
    whole_key,
)
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.names import GPU, MODEL_KEY
from scheduler.state.arrays import Ints
from scheduler.state.books import Book
from scheduler.state.nodes.table import NodeTable
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

REPLICAS = "nvidia.com/gpu.replicas"


class Make(NamedTuple):
    """What a node's labels say of its GPUs."""

    model: str = ""
    #: How much of a card one `nvidia.com/gpu` is, which is less where they are all MIG slices or time-sliced.
    unit: int = ONE
    replicas: int = 1

    @classmethod
    def of(cls, node: Node) -> "Make":
        labels = node.metadata.labels
        return cls._read(model_of(labels), labels.get(REPLICAS, ""))

    @classmethod
    @lru_cache(maxsize=256)
    def _read(cls, model: str, text: str) -> "Make":
        replicas = min(count_in(text, digits=8) or 1, ONE)
        unit = (mig_part(model, model) if "-MIG-" in model else None) or ONE
        return cls(model, max(1, unit // replicas) if model.endswith("-SHARED") else unit, replicas)


UNKNOWN = Make()


class GpuMeter:
    def __init__(self, nodes: NodeTable, books: dict[type[Book], Book]) -> None:
        self._nodes, self._books = nodes, books
        self.table = GpuTable()
        #: Whether any pod has ever been measured that holds anything but whole GPUs.
        self.has_parts = False
        #: By number. The first is that of nodes that name none.
        self.models = [""]
        self._makes: dict[str, Make] = {}
        self._numbers: Ints = np.zeros(0, np.int64)
        self._known: WeakKeyDictionary[Shape, dict[Make, Holding] | None] = WeakKeyDictionary()
        self._offered: tuple[object, dict[str, Amounts]] = None, {}
        self._totals: tuple[object, Amounts] = None, {}
        self._has_slices = False
        self._rows_have_parts: tuple[object, bool] = None, False
        self._capacities: dict[object, Amounts] = {}

    @property
    def numbers(self) -> Ints:
        """By column, the number of the node's model."""
        if lacking := self._nodes.size - len(self._numbers):
            self._numbers = np.append(self._numbers, np.zeros(lacking, np.int64))
        return self._numbers

    @property
    def has_other_cards(self) -> bool:
        """Whether any node has GPUs that its allocatable does not count as whole ones."""
        if self._rows_have_parts[0] != (version := (len(self._nodes.rows), self.table)):
            self._rows_have_parts = version, bool(self._parts(dict.fromkeys(self._nodes.rows, 1), UNKNOWN))
        return self._rows_have_parts[1] or bool(self._in_books())

    def model_on(self, node: str) -> str:
        return self._makes.get(node, UNKNOWN).model

    def set_table(self, table: GpuTable) -> None:
        self.table, self._offered, self._totals = table, (None, {}), (None, {})
        self._known.clear()
        self._capacities.clear()

    def put_node(self, node: Node) -> None:
        """Comes once the node has its column."""
        name = node.key
        make = self._makes[name] = Make.of(node)
        if make.model not in self.models:
            self.models.append(make.model)
        self.numbers[self._nodes.records[name].index] = self.models.index(make.model)
        self._has_slices |= make.unit != ONE

    def forget_if_gone(self, name: str) -> None:
        """Pods that are left on a deleted node keep their model."""
        if name not in self._nodes.records:
            self._makes.pop(name, None)

    def may_hold(self, shape: Shape) -> bool:
        return self._holdings(shape) is not None

    def may_hold_parts(self, shape: Shape) -> bool:
        is_sliced = self._has_slices and GPU in shape.request
        return is_sliced or self._is_booked(shape) or bool(self._parts(shape.request, UNKNOWN))

    def measure(self, tasks: Sequence[Task]) -> None:
        """Gives tasks of one shape their holdings, on the nodes that they name."""
        shape = tasks[0].shape
        if (known := self._holdings(shape)) is None:
            tasks[0].holding = NO_GPUS  # in case the table has changed, when each is measured alone
            return
        is_booked = self._is_booked(shape)
        for task in tasks:
            make = self._makes.get(task.node, UNKNOWN)
            if is_booked:
                task.holding = self._holding(shape, make, (book.gpus_of(task) for book in self._books_of(shape)))
            else:
                task.holding = known.get(make) or known.setdefault(make, self._holding(shape, make, ()))

    def estimate(self, shape: Shape, column: int) -> Holding:
        """What such a pod is likely to hold on that node."""
        name = self._nodes.names[column]
        booked = (book.gpus_likely(shape, name) for book in self._books_of(shape))
        return self._holding(shape, self._makes.get(name, UNKNOWN), booked)

    def capacity(self, name: str) -> Amounts:
        """By whole-GPU key, the thousandths that the node has."""
        allocatable, booked = self._nodes.records[name].allocatable, self._in_books().get(name, {})
        # Where a book knows the cards, a resource of the same name only counts them again, or their shares.
        whole = tuple([each for each in allocatable.items() if "/" in each[0] and each[0] not in booked])
        if (like := (whole, self._makes.get(name, UNKNOWN))) not in self._capacities:
            found = self._capacities[like] = {key: amount * ONE for key, amount in whole if amount and is_gpu(key)}
            for key, amount in self._parts(dict(whole), like[1]).items():
                add_to(found, {whole_key(key): amount})
        return total_of((booked, self._capacities[like])) if booked else self._capacities[like]

    def thousandths_on(self, names: Iterable[str]) -> Iterator[int]:
        """All the GPUs that each of these nodes has."""
        records, booked = self._nodes.records, self._in_books()
        last: dict[Make, tuple[Amounts, int]] = {}
        for name in names:
            make, allocatable = self._makes.get(name, UNKNOWN), records[name].allocatable
            if name in booked:
                yield sum(self.capacity(name).values())
                continue
            if make not in last or last[make][0] != allocatable:
                last[make] = allocatable, sum(self.capacity(name).values())
            yield last[make][1]

    def totals(self) -> Amounts:
        """What the ready nodes have: thousandths by model's key, and by whole-GPU key whole cards of every kind."""
        version = self._nodes.epoch, *(book.epoch for book in self._books.values())
        if self._totals[0] != version:
            models: Amounts = {}
            cards: Amounts = {}
            for name, record in self._nodes.records.items():
                if self._nodes.ready[record.index] and (own := self.capacity(name)):
                    add_to(cards, own)
                    add_to(models, {MODEL_KEY + self.model_on(name): sum(own.values())} if self.model_on(name) else {})
            self._totals = version, models | {key: whole_gpus(amount) for key, amount in cards.items()}
        return self._totals[1]

    def _holdings(self, shape: Shape) -> dict[Make, Holding] | None:
        try:
            return self._known[shape]
        except KeyError:
            may_hold = shape.gpus or self.may_hold_parts(shape)
            return self._known.setdefault(shape, {} if may_hold else None)

    def _holding(self, shape: Shape, make: Make, booked: Iterable[Amounts]) -> Holding:
        parts = self._parts(shape.request, make)
        for own in booked:
            add_to(parts, own)
            # A share of an NPU is requested under the whole one's key.
            add_to(parts, {key: shape.request.get(whole_key(key), 0) for key in own if shares_its_key(key)}, -ONE)
        self.has_parts |= bool(parts)
        return Holding.of(shape.request, parts, make.model)

    def _parts(self, request: Amounts, make: Make) -> Amounts:
        """Of the resources that are GPUs, and not whole ones by their name."""
        parts, listed = {}, dict(self.table.resources)
        for key, count in request.items():
            if key == GPU and make.unit != ONE:
                parts[part_key(GPU, GPU)] = count * (make.unit - ONE)
            elif key == TIME_SLICED:
                parts[part_key(GPU, key)] = count * (ONE // make.replicas)
            elif key.startswith(MIG_RESOURCE):
                parts[part_key(GPU, key)] = count * (mig_part(key, make.model) or ONE)
            elif key in listed and not is_gpu(key):
                parts[part_key(listed[key], key)] = count * ONE
        return {key: amount for key, amount in parts.items() if amount}

    def _is_booked(self, shape: Shape) -> bool:
        return bool(shape.wants) and any(book.HOLDS_GPUS for book in shape.wants)

    def _books_of(self, shape: Shape) -> list[Book]:
        return [self._books[book] for book in shape.wants if book.HOLDS_GPUS]

    def _in_books(self) -> dict[str, Amounts]:
        version = [book.epoch for book in self._books.values()]
        if self._offered[0] != version:
            self._offered = version, {}
            for book in self._books.values():
                for name, key, amount in book.gpus_offered():
                    add_to(self._offered[1].setdefault(name, {}), {key: amount})
        return self._offered[1]
