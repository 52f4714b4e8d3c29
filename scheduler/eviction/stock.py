"""The pods that some claim might take. They are found once for many claims, so a hopeless one walks no pods."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from scheduler.arrays import EVERY_NODE, Ints
from scheduler.framework.plugin import Protection
from scheduler.framework.session import Session
from scheduler.manifests.names import PREEMPTABLE
from scheduler.placement.bounds import Need
from scheduler.placement.ranking import slots_by_resource
from scheduler.state.jobs import Job
from scheduler.state.nodes import NodeTable, Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task
from scheduler.topology.reach import reach_of


class Stock:
    """An upper bound, which holds until something is evicted or placed."""

    def __init__(self, session: Session, jobs: Iterable[Job], *, reclaims: bool, by_gang: bool) -> None:
        self._session, self._by_gang = session, by_gang
        judges = session.plugins["reclaimable" if reclaims else "preemptable"]
        self._protections = [each for each in judges if isinstance(each, Protection)]
        self._lenders = [each for each in session.plugins["lends"] if reclaims and each in judges]
        self._lent: dict[tuple[str, Shape], bool] = {}
        self._slots: dict[Shape, Ints] = {}
        #: By queue, the jobs that have such pods.
        self.jobs: dict[str, list[Job]] = {}
        self.tasks: list[Task] = []
        for job in jobs:
            if tasks := self._takeable(job):
                self.jobs.setdefault(job.queue, []).append(job)
                self.tasks += tasks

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

    def _slots_for(self, shape: Shape) -> Ints:
        if shape not in self._slots:
            nodes = self._session.state.nodes
            self._slots[shape] = slots_by_resource(nodes, Room.FUTURE, shape, EVERY_NODE, self._freed).min(axis=0)
        return self._slots[shape]

    @cached_property
    def _freed(self) -> Ints:
        return freed_by(self._session.state.nodes, [self.tasks])[0]

    def _takeable(self, job: Job) -> list[Task]:
        bound = list(job.tasks[Status.BOUND].values())
        if not any(self._lends(job.queue, task.shape) for task in bound):
            return []
        if not self._stay(bound):
            return bound
        goes_whole = self._by_gang and not job.subgroups.policies
        return [task for task in bound if (not goes_whole or job.can_spare([task])) and not self._stay([task])]

    def _stay(self, tasks: Sequence[Task]) -> bool:
        return any(map(opts_out, tasks)) or any(each.protects(tasks, ()) for each in self._protections)

    def _lends(self, queue: str, shape: Shape) -> bool:
        if (queue, shape) not in self._lent:
            self._lent[queue, shape] = all(each.lends(queue, shape.request) for each in self._lenders)
        return self._lent[queue, shape]


def freed_by(nodes: NodeTable, groups: Iterable[Iterable[Task]], most: int = 1) -> list[Ints]:
    """Resources by nodes: of the first group of pods, of the first two, and so on. The last of `most` counts all."""
    freed = np.zeros(nodes.free(Room.EMPTY).shape)
    sums: list[Ints] = []
    for tasks in groups:
        columns: dict[Shape, list[int]] = {}
        for task in tasks:
            columns.setdefault(task.shape, []).append(nodes.records[task.node].index)
        for shape, own in columns.items():
            for resource in shape.request.keys() & nodes.rows.keys():
                np.add.at(freed[nodes.rows[resource]], own, float(shape.request[resource]))
        # Rounded up, since it is a bound and floats are inexact past 2^53.
        sums[most - 1 :] = [np.minimum(freed * (1 + 1e-12), 2.0**62).astype(np.int64)]
    return sums or [freed.astype(np.int64)]


def opts_out(task: Task) -> bool:
    """As in Volcano, a value that is no boolean means false."""
    meta = task.pod.metadata
    value = meta.annotations.get(PREEMPTABLE, meta.labels.get(PREEMPTABLE))
    return value is not None and value.lower() not in ("true", "t", "1") and not task.fresh
