"""The latest readings as arrays, and the pods that are too new to show in them."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.quantity import QuantityError, to_amount
from scheduler.state.arrays import Floats, Mask
from scheduler.state.books import Book
from scheduler.state.readings import FRESH_S, Measurement

if TYPE_CHECKING:
    from scheduler.state.cluster import State
    from scheduler.state.nodes.table import NodeRecord
    from scheduler.state.tasks import Task

#: The rows of every array here.
MEASURED = (CPU, MEMORY)


class Gauges(NamedTuple):
    """A column for each node."""

    percent: Floats
    capacity: Floats
    #: Whether the node has a reading that still counts, and until when it does.
    fresh: Mask
    until: Floats


class LoadBook(Book):
    """It does nothing until it is given readings."""

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self.measurement = Measurement()
        #: If set, time stands still for the readings: a forecast cannot know the next ones.
        self.held_at: float | None = None
        #: By column, at least the pods that `is_unseen` holds of.
        self.newcomers: dict[int, set[Task]] = {}
        #: By plugin, when its last round of evictions was.
        self.rounds: dict[str, float] = {}
        self._capacity: Floats = np.ones((2, 0))
        #: By period: a row each for CPU, memory and the time.
        self._tables: dict[int, Floats] = {}

    def measure(self, measurement: Measurement, held_at: float | None = None) -> None:
        before, self.measurement, self.held_at = self.measurement, measurement, held_at
        if not (before.means or measurement.means):
            return
        self.state.version += 1
        self.follows_every_pod = bool(measurement.means)
        records = [each for each in self.state.nodes.records.values() if self.follows_every_pod]
        if before.means and measurement.at - measurement.interval >= before.at - before.interval:
            known = self.newcomers if self.follows_every_pod else {}
        else:
            known = {each.index: set(each.tasks.values()) for each in records}
        self.newcomers = {
            column: kept
            for column, tasks in known.items()
            if (kept := {task for task in tasks if self.is_unseen(task, measurement.at)})
        }
        self._tables = {period: np.zeros((3, 0)) for period in measurement.means}
        self._widen()
        for record in records:
            self._write_readings(record)
            if not before.means:
                self._write_capacity(record)

    def gauges(self, period: int, now: float) -> Gauges | None:
        """None if no node has a reading that still counts."""
        if period not in self._tables:
            return None
        self._widen()
        table = self._tables[period]
        until = table[2] + FRESH_S
        fresh = self.state.nodes.exists & (until > (now if self.held_at is None else self.held_at))
        return Gauges(table[:2] * fresh, self._capacity, fresh, until) if fresh.any() else None

    def is_unseen(self, task: "Task", now: float) -> bool:
        """Whether the pod has not run for long enough to be in the readings."""
        status = task.pod.status
        started = status.start_time.timestamp() if status.start_time else task.bound_at
        return status.phase != "Running" or now - started < self.measurement.interval

    def next_round(self, plugin: str, period: float) -> float:
        return self.rounds.get(plugin, -math.inf) + period

    def note_round(self, plugin: str, period: float, now: float) -> None:
        """After a session. If the clock has gone back, the period starts anew."""
        if not self.rounds.get(plugin, math.inf) <= now < self.next_round(plugin, period):
            self.rounds[plugin] = now

    def put_node(self, node: Node) -> bool:
        if self._tables:
            self._widen()
            record = self.state.nodes.records[node.key]
            self._write_readings(record)
            self._write_capacity(record)
        return False

    def count(self, task: "Task", column: int, sign: int) -> None:
        if sign > 0:
            if self.is_unseen(task, self.measurement.at):
                self.newcomers.setdefault(column, set()).add(task)
        elif tasks := self.newcomers.get(column):
            tasks.discard(task)
            if not tasks:
                del self.newcomers[column]

    def _write_readings(self, record: "NodeRecord") -> None:
        for period, table in self._tables.items():
            reading = self.measurement.means[period].get(record.name)
            table[:, record.index] = (reading.cpu, reading.memory, reading.at) if reading else (0, 0, -math.inf)

    def _write_capacity(self, record: "NodeRecord") -> None:
        stated = record.manifest.status.capacity if record.manifest else {}
        for row, resource in enumerate(MEASURED):
            amount = record.allocatable.get(resource, 0)
            with suppress(KeyError, QuantityError):
                amount = to_amount(resource, stated[resource]) or amount
            self._capacity[row, record.index] = max(1, amount)

    def _widen(self) -> None:
        size = self.state.nodes.size
        if more := size - self._capacity.shape[1]:
            self._capacity = np.pad(self._capacity, ((0, 0), (0, more)), constant_values=1)
        for period, table in self._tables.items():
            if more := size - table.shape[1]:
                self._tables[period] = np.hstack([table, np.tile([[0], [0], [-math.inf]], more)])
