from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Ceiling, Cohort, Rejection
from scheduler.framework.stages import Filtering, Granting, Scoring
from scheduler.plan.plan import Grant
from scheduler.plugins.numa.book import ChosenCpus, NumaBook, NumaWants
from scheduler.plugins.numa.fitting import Fit, fit, most_pods
from scheduler.plugins.numa.layout import POLICIES
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import EVERY_NODE, Floats, Mask
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

_TOO_SMALL = Cause(CauseCode.NUMA, detail="whose NUMA nodes could never hold its CPUs")
_TOO_FULL = Cause(CauseCode.NUMA, detail="with too few free CPUs on the NUMA nodes that its policy allows")


class NumaAware(Plugin[float], Filtering, Scoring, Granting):
    """Passes only the nodes whose kubelet would admit the pod's whole CPUs, and prefers the fewest NUMA nodes."""

    name = "numa-aware"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float:
        return arguments.number("weight", 1)

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        if not (wants := _wants(shape)):
            return
        tables = self.state.book(NumaBook).tables()
        if wants.policy:
            policy = POLICIES.index(wants.policy) if wants.policy in POLICIES else len(POLICIES)
            yield Rejection(tables.policy != policy, Cause(CauseCode.NUMA_POLICY, detail=wants.policy[:64]))
        yield Rejection((tables.policy >= 0) & ~self._fit(shape, Room.EMPTY).fits, _TOO_SMALL)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        if self.goes_pod_by_pod(cohort):
            static = self.state.book(NumaBook).tables().policy >= 0
            yield Rejection(static & ~self._fit(cohort.shape, room).fits, _TOO_FULL)

    def ceilings(self, shape: Shape, room: Room) -> Iterator[Ceiling]:
        book = self.state.book(NumaBook)
        if (wants := _wants(shape)) and wants.cpus and book.layouts:
            tables = book.tables()
            most = most_pods(tables.policy, tables.free[room], wants.cpus) * self._fit(shape, room).fits
            yield Ceiling(np.where(tables.policy >= 0, most, MAX_SLOTS), _TOO_FULL)

    def fits_without(self, cohort: Cohort, node: int, gone: Collection[Task]) -> bool:
        book, name = self.state.book(NumaBook), self.state.nodes.names[node]
        if not ((wants := _wants(cohort.shape)) and name in book.layouts and book.layouts[name].policy >= 0):
            return True
        tables, free = book.tables(), list(map(len, book.free_cpus(name, Room.FUTURE, gone))) or [0]
        sizes = tables.sizes[[node], : len(free)]
        return bool(fit(tables.policy[[node]], sizes, np.array([free]), wants.cpus).fits[0])

    def fits_back(self, victim: Task, grants: Sequence[Grant], node: int) -> bool:
        book, name = self.state.book(NumaBook), self.state.nodes.names[node]
        return not (name in book.layouts and book.is_promised(victim, grants, name))

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return _wants(cohort.shape) is not None and bool(self.state.book(NumaBook).layouts)

    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats | None:
        if not ((wants := _wants(cohort.shape)) and wants.policy):
            return None
        spans = np.count_nonzero(self._fit(cohort.shape, Room.FUTURE).taken, axis=1)
        points: Floats = 100 * self.settings * (1 - spans / spans.max(where=feasible, initial=1))
        return points

    def grants(self, task: Task, node: int, room: Room) -> Iterator[Grant]:
        book, name = self.state.book(NumaBook), self.state.nodes.names[node]
        if (wants := _wants(task.shape)) and wants.cpus and name in book.layouts and book.layouts[name].policy >= 0:
            taken = self._fit(task.shape, room, slice(node, node + 1)).taken[0].tolist()
            # Idle CPUs go first, so that as few victims as possible are counted on.
            by_numa_node = zip(book.free_cpus(name, room), book.free_cpus(name, Room.IDLE), taken, strict=False)
            chosen = ([*sorted(free & idle), *sorted(free - idle)][:count] for free, idle, count in by_numa_node)
            yield ChosenCpus(frozenset[int]().union(*chosen))

    def _fit(self, shape: Shape, room: Room, rows: slice = EVERY_NODE) -> Fit:
        tables = self.state.book(NumaBook).tables()
        return fit(tables.policy[rows], tables.sizes[rows], tables.free[room][rows], shape.wants[NumaBook].cpus)


def _wants(shape: Shape) -> NumaWants | None:
    return shape.wants.get(NumaBook)
