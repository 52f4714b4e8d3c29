"""Each node's load with the estimates of its unseen pods added."""

from typing import TYPE_CHECKING

import numpy as np

from scheduler.framework.journal import Move, PhaseChange
from scheduler.plugins.load.book import Gauges, LoadBook
from scheduler.plugins.load.estimates import Estimator, Pair, limits_of
from scheduler.state.arrays import Floats, Selection
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

if TYPE_CHECKING:
    from scheduler.framework.session import Session


class Shadow:
    """Serves one session.

    A pod's estimate depends on the load that it found. So nothing is ever subtracted: a node's sum is made anew from
    its pods, in the order of their coming. That makes a rollback exact, and a restart lose nothing.
    """

    def __init__(self, session: "Session", gauges: Gauges, estimator: Estimator, weights: Pair) -> None:
        self._session, self._estimator = session, estimator
        self._book, self._nodes = session.state.book(LoadBook), session.state.nodes
        self._measured, self._capacity = gauges.percent / 100, gauges.capacity
        self._shares = weights[0] / sum(weights), weights[1] / sum(weights)
        self._sums: Floats = np.zeros_like(self._measured)
        self._as_of: int | None = None
        self._estimates: dict[Task | Shape, tuple[Pair, Pair]] = {}
        #: The journal as last seen, and where in it each pod was placed.
        self._entries: list[Move | PhaseChange] = []
        self._turns: dict[Task, list[int]] = {}

    def load(self, shape: Shape, at: Selection, earlier: Floats | int) -> Floats:
        """From 0 to 1, once `earlier` more such pods are there. With a column of counts, a row for each."""
        self._catch_up()
        sums = self._sums[:, at]
        if not (most := int(np.max(earlier))):
            return self._mean(at, sums[0], sums[1])
        calm, risky = (self._estimator.estimate(shape, {}, at_risk=each) for each in (False, True))
        steps = np.arange(float(most))[:, None]
        found = self._mean(at, sums[0] + steps * calm[0], sums[1] + steps * calm[1])
        calmly = np.minimum(earlier, np.count_nonzero(found < self._estimator.risk_threshold, axis=0))
        return self._mean(at, *(sums[row] + calmly * calm[row] + (earlier - calmly) * risky[row] for row in (0, 1)))

    def _mean(self, at: Selection, cpu: Floats, memory: Floats) -> Floats:
        measured, capacity = self._measured[:, at], self._capacity[:, at]
        of_cpu = np.minimum(1.0, measured[0] + cpu / capacity[0])
        of_memory = np.minimum(1.0, measured[1] + memory / capacity[1])
        mean: Floats = self._shares[0] * of_cpu + self._shares[1] * of_memory
        return mean

    def _catch_up(self) -> None:
        self._nodes.free(Room.IDLE)  # which brings `touched` up to date
        touched = self._nodes.touched
        if self._as_of != len(touched):
            self._follow_journal()
            for column in self._book.newcomers if self._as_of is None else set(touched[self._as_of :]):
                self._sums[:, column] = self._sum(column)
            self._as_of = len(touched)

    def _follow_journal(self) -> None:
        seen, entries = self._entries, self._session.journal.entries
        while seen and (len(seen) > len(entries) or seen[-1] is not entries[len(seen) - 1]):
            for task in _placed_by(seen.pop()):
                self._turns[task].pop()
        for entry in entries[len(seen) :]:
            seen.append(entry)
            for task in _placed_by(entry):
                self._turns.setdefault(task, []).append(len(seen))

    def _sum(self, column: int) -> Pair:
        book = self._book
        now = self._session.now if book.held_at is None else book.held_at
        tasks = [t for t in book.newcomers.get(column, ()) if t.status is not Status.LEAVING and book.is_unseen(t, now)]
        (of_cpu, of_memory), (cpus, bytes_) = self._measured[:, column].tolist(), self._capacity[:, column].tolist()
        cpu = memory = 0.0
        for task in sorted(tasks, key=self._arrival):
            found = self._shares[0] * min(1.0, of_cpu + cpu / cpus)
            found += self._shares[1] * min(1.0, of_memory + memory / bytes_)
            adds = self._estimates_of(task)[found >= self._estimator.risk_threshold]
            cpu, memory = cpu + adds[0], memory + adds[1]
        return cpu, memory

    def _arrival(self, task: Task) -> tuple[int, float, str]:
        turns = self._turns.get(task)
        return (turns[-1], 0.0, task.key) if turns else (0, task.bound_at, task.key)

    def _estimates_of(self, task: Task) -> tuple[Pair, Pair]:
        """On a calm node, and on one at risk."""
        estimator = self._estimator
        key = task if estimator.reads_limits else task.shape
        if key not in self._estimates:
            limits = limits_of(task.pod.spec) if estimator.reads_limits else {}
            calm, risky = (estimator.estimate(task.shape, limits, at_risk=each) for each in (False, True))
            self._estimates[key] = calm, risky
        return self._estimates[key]


def _placed_by(entry: Move | PhaseChange) -> list[Task]:
    return list(entry.tasks) if isinstance(entry, Move) and entry.status is Status.PENDING else []
