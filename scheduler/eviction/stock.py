"""The pods that some claim might take. They are found once for many claims, so a hopeless one walks no pods."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection, Shares
from scheduler.manifests.booleans import is_preemptable
from scheduler.placement.bounds import Need
from scheduler.placement.topology.reach import reach_of
from scheduler.state.arrays import EVERY_NODE, Ints
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

H = TypeVar("H", bound=Hashable)
#: Floats are inexact past 2^53, so a sum that serves as an upper bound is raised by this factor.
ROUNDED_UP = 1 + 1e-12


class Stock:
    """An upper bound, which holds until something is evicted or placed."""

    def __init__(self, session: Session, jobs: Iterable[Job], *, reclaims: bool, by_gang: bool) -> None:
        self._session, self._by_gang = session, by_gang
        judges = session.plugins[Evictions.reclaimable if reclaims else Evictions.preemptable]
        self._protections = [each for each in judges if isinstance(each, Protection)]
        self._lenders = [
            each
            for each in session.plugins[Shares.lends]
            if reclaims and isinstance(each, Evictions) and each in judges
        ]
        self._lent: dict[tuple[str, Shape], bool] = {}
        self._slots: dict[Shape, Ints] = {}
        #: By queue, the jobs that have such pods.
        self.jobs: dict[str, list[Job]] = {}
        self.tasks: list[Task] = []
        together: dict[tuple[str, str], list[Job]] = defaultdict(list)
        for job in jobs:
            together[job.queue, job.namespace].append(job)
        for (queue, _), like in together.items():
            self._add(queue, like)

    @cached_property
    def resources(self) -> set[str]:
        return {name for shape in {task.shape for task in self.tasks} for name in shape.request}

    def could_hold(self, job: Job, needs: Sequence[Need]) -> bool:
        """Whether the counts would allow the job, were all these pods to go."""
        assert job.group
        slots = {shape: self._slots_for(shape) for need in needs for shape in need.pods}
        reach = reach_of(self._session.state.network, job.group.spec.network_topology)
        sums = [tier.sums for tier in reach.tiers] if reach else [np.sum]
        return all(
            any(np.any(sum(np.minimum(add(slots[shape]), pods[shape]) for shape in pods) >= least) for add in sums)
            for pods, least in needs
        )

    def stay(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        """Whether these pods of one namespace cannot all go, if those `beside` do."""
        return any(map(opts_out, tasks)) or any(each.protects(tasks, beside) for each in self._protections)

    def _slots_for(self, shape: Shape) -> Ints:
        if shape not in self._slots:
            nodes = self._session.state.nodes
            self._slots[shape] = slots_by_resource(nodes, Room.FUTURE, shape, EVERY_NODE, self._freed).min(axis=0)
        return self._slots[shape]

    @cached_property
    def _freed(self) -> Ints:
        nodes = self._session.state.nodes
        columns = np.array([nodes.records[task.node].index for task in self.tasks], np.int64)
        return freed_on(nodes, columns, *numbered([task.shape for task in self.tasks]))

    def _add(self, queue: str, jobs: list[Job]) -> None:
        """Of one queue and namespace. They are looked at one by one only if some pod of theirs may have to stay."""
        bound = Status.BOUND
        jobs = [job for job in jobs if job.tasks[bound]]
        tasks = [task for job in jobs for task in job.tasks[bound].values()]
        lent = [self._lends(queue, shape) for shape in {task.shape for task in tasks}]
        if not any(lent):
            return
        if not all(lent) or self.stay(tasks):
            takeable = {job: own for job in jobs if (own := self._takeable(job))}
            jobs, tasks = list(takeable), [task for own in takeable.values() for task in own]
        if jobs:
            self.jobs.setdefault(queue, []).extend(jobs)
            self.tasks += tasks

    def _takeable(self, job: Job) -> list[Task]:
        bound = list(job.tasks[Status.BOUND].values())
        if not any(self._lends(job.queue, task.shape) for task in bound):
            return []
        if not self.stay(bound):
            return bound
        goes_whole = self._by_gang and not job.subgroups.policies
        return [task for task in bound if (not goes_whole or job.can_spare([task])) and not self.stay([task])]

    def _lends(self, queue: str, shape: Shape) -> bool:
        if (queue, shape) not in self._lent:
            self._lent[queue, shape] = all(each.lends(queue, shape.request) for each in self._lenders)
        return self._lent[queue, shape]


def numbered(items: Sequence[H]) -> tuple[list[H], Ints]:
    """The distinct items in the order in which they come, and each item's number among those."""
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, items), np.int64, len(items))


def freed_on(nodes: NodeTable, columns: Ints, shapes: Sequence[Shape], shape_numbers: Ints) -> Ints:
    """Resources by nodes, of pods that are on those columns and have those of the shapes."""
    freed = np.zeros(nodes.free(Room.EMPTY).shape)
    for resource, row in nodes.rows.items():
        if (amounts := np.array([shape.request.get(resource, 0) for shape in shapes], float)).any():
            freed[row] = np.bincount(columns, amounts[shape_numbers], nodes.size)
    return np.minimum(freed * ROUNDED_UP, 2.0**62).astype(np.int64)


def opts_out(task: Task) -> bool:
    return not is_preemptable(task.pod.metadata, unmarked=True) and not task.fresh
