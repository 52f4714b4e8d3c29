"""The pods that some claim might take. They are found once for many claims, so a hopeless one walks no pods."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection, Shares
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.booleans import is_preemptable
from scheduler.manifests.names import PREEMPTABLE
from scheduler.placement.bounds import Need
from scheduler.placement.topology.reach import reach_of
from scheduler.state.arrays import EVERY_NODE, Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, held_by
from scheduler.times.limits import LimitBook

H = TypeVar("H", bound=Hashable)
#: Floats are inexact past 2^53, so a sum that serves as an upper bound is raised by this factor.
ROUNDED_UP = 1 + 1e-12


class VictimRules(NamedTuple):
    """How an action picks its victims."""

    reclaims: bool
    #: Whether a gang that would fall below its minimum goes whole, as opposed to pod by pod.
    by_gang: bool
    may_break_gangs: bool = True
    #: Whether it is for pods above a minimum, which take only from lower priorities in their queue.
    for_extras: bool = False
    #: Only for finding out whether shields are what is in the way.
    past_shields: bool = False
    #: Whether it takes idle jobs, of any queue, and no others.
    only_idle: bool = False


class Stock:
    """An upper bound, which holds until something is evicted or placed."""

    def __init__(self, session: Session, jobs: Iterable[Job], rules: VictimRules) -> None:
        self._session, self._rules, reclaims = session, rules, rules.reclaims
        judges = session.plugins[Evictions.reclaimable if reclaims else Evictions.preemptable]
        protections = [each for each in judges if isinstance(each, Protection)]
        self._shields = [each for each in protections if each.shield]
        self._protections = [each for each in protections if not each.shield]
        #: By queue, the jobs that have a shield.
        self.shielded: dict[str, list[Job]] = {}
        #: Those of them that have yet to have their queue's least run time, and when they will have had it.
        self.young: dict[Job, float] = {}
        self._limits = session.state.book(LimitBook)
        self._lenders = [
            each
            for each in session.plugins[Shares.lends]
            if reclaims and isinstance(each, Evictions) and each in judges
        ]
        self._lent: dict[tuple[str, Shape], bool] = {}
        self._slots: dict[tuple[Shape, Stock | None], Ints] = {}
        #: By queue, the jobs that have such pods.
        self.jobs: dict[str, list[Job]] = {}
        self.tasks: list[Task] = []
        together: dict[tuple[str, str], list[Job]] = defaultdict(list)
        for job in jobs:
            together[job.queue, job.namespace].append(job)
        for (queue, _), like in together.items():
            self._add(queue, like)

    @cached_property
    def amounts(self) -> Amounts:
        return held_by(self.tasks)

    def could_hold(self, job: Job, needs: Sequence[Need], beside: "Stock | None" = None) -> bool:
        """Whether the counts would allow the job, were all these pods to go, and those of the other stock."""
        assert job.group
        if not self.tasks:
            return False
        slots = {shape: self._slots_for(job.queue, shape, beside) for need in needs for shape in need.pods}
        reach = reach_of(self._session.state.network, job.group.spec.network_topology)
        sums = [tier.sums for tier in reach.tiers] if reach else [np.sum]
        return all(
            any(np.any(sum(np.minimum(add(slots[shape]), pods[shape]) for shape in pods) >= least) for add in sums)
            for pods, least in needs
        )

    def stay(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        """Whether anything protects some of these pods of one namespace, if those `beside` go."""
        return bool(self.shields(tasks, beside)) or self.are_protected(tasks, beside)

    def shields(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> list[str]:
        """Those protections that the pods' owner has chosen, as a user calls them."""
        found = [each.shield for each in self._shields if each.protects(tasks, beside)]
        return [*found, f'{PREEMPTABLE}: "false"'] if any(map(opts_out, tasks)) else found

    def are_protected(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        return any(each.protects(tasks, beside) for each in self._protections)

    def _slots_for(self, queue: str, shape: Shape, beside: "Stock | None") -> Ints:
        if (shape, beside) not in self._slots:
            freed = self._freed
            if beside:
                freed = np.minimum(freed, 2**61) + np.minimum(beside._freed, 2**61)
            slots = slots_by_resource(self._session.state.nodes, Room.FUTURE, shape, EVERY_NODE, freed)
            self._slots[shape, beside] = slots.min(axis=0)
        return self._slots[shape, beside] * self._session.placer.allowed(queue, shape)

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
        if not all(lent) or self._limits.policy_of(queue).min_runtime or self.stay(tasks):
            takeable = {job: own for job in jobs if (own := self._takeable(job))}
            jobs, tasks = list(takeable), [task for own in takeable.values() for task in own]
        if jobs:
            self.jobs.setdefault(queue, []).extend(jobs)
            self.tasks += tasks

    def _takeable(self, job: Job) -> list[Task]:
        bound = list(job.tasks[Status.BOUND].values())
        if not any(self._lends(job.queue, task.shape) for task in bound):
            return []
        if not self._rules.past_shields and (until := self._limits.sheltered_until(job)) > self._session.now:
            self._session.wake_by(until)
            self.shielded.setdefault(job.queue, []).append(job)
            self.young[job] = until
            return []
        stay: Callable[[Sequence[Task]], bool] = self.are_protected
        if not (self._rules.past_shields or self._rules.only_idle) and self.shields(bound):
            self.shielded.setdefault(job.queue, []).append(job)
            if not (self._rules.reclaims and self._session.state.queues.tenancy.tenant_of(job.namespace)):
                stay = self.stay
        if not stay(bound):
            return bound
        goes_whole = self._rules.by_gang and not job.subgroups.policies
        return [task for task in bound if (not goes_whole or job.can_spare([task])) and not stay([task])]

    def _lends(self, queue: str, shape: Shape) -> bool:
        if (queue, shape) not in self._lent:
            self._lent[queue, shape] = all(each.lends(queue, shape) for each in self._lenders)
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


def runs_on(state: State, job: Job, nodes: Mask) -> bool:
    return any(nodes[state.nodes.records[task.node].index] for task in job.tasks[Status.BOUND].values())


def opts_out(task: Task) -> bool:
    meta = task.pod.metadata
    is_marked = PREEMPTABLE in meta.annotations or PREEMPTABLE in meta.labels
    return is_marked and not is_preemptable(meta, unmarked=True) and not task.fresh


def stock_for(session: Session, job: Job, rules: VictimRules) -> Stock:
    """For reclaim it serves every job, and else those of this one's queue and priority."""
    state = session.state
    holders = state.charges.holders
    if rules.only_idle:
        jobs = state.book(LimitBook).idle_jobs()
    elif rules.reclaims:
        jobs = [each for queue, own in holders.items() if queue in state.queues.records for each in own.values()]
    else:
        highest = state.priority_of(job) - (rules.by_gang or rules.for_extras)
        jobs = [each for each in holders.get(job.queue, {}).values() if state.priority_of(each) <= highest]
    # A job that has just had room cleared for more pods is not evicted in the same breath.
    return Stock(session, (each for each in jobs if each not in session.taken), rules)
