"""The pods that some claim might take. They are found once for many claims, so a hopeless one walks no pods."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from scheduler.eviction import running
from scheduler.eviction.running import COLUMN, FOOTPRINT, JOB, REQUEST, Pods, heads_of, opts_out, running_in
from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection, Shares
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import folded
from scheduler.manifests.names import PREEMPTABLE
from scheduler.placement.bounds import Need
from scheduler.placement.topology.reach import reach_of
from scheduler.state.arrays import EVERY_NODE, Floats, Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, held_by
from scheduler.times.limits import LimitBook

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

    def __init__(self, session: Session, claimant: Job, rules: VictimRules) -> None:
        """For reclaim it serves every job, and else those of the claimant's queue and priority."""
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
        self._slots: dict[tuple[Shape, Stock | None], Ints] = {}
        #: The queues that lend, the bound pods of those of their jobs that have such pods, and each pod's queue.
        self.queues, pods, queue_of = self._in_reach(claimant)
        is_takeable = self._unprotected(pods, queue_of)
        kept = _by_job(pods, is_takeable)
        self.pods, self.queue_of, self._is_takeable = pods.only(kept), queue_of[kept], is_takeable[kept]

    def __bool__(self) -> bool:
        return bool(self.pods.tasks)

    @cached_property
    def amounts(self) -> Amounts:
        return held_by(compress(self.pods.tasks, self._is_takeable.tolist()))

    def holds(self, resource: str) -> bool:
        row = self._session.state.nodes.rows.get(resource)
        is_asked = row is not None and self.pods.facts[self._is_takeable, FOOTPRINT + REQUEST + row].any()
        return bool(is_asked) or resource in folded(self.amounts, frozenset())

    def could_hold(self, job: Job, needs: Sequence[Need], beside: "Stock | None" = None) -> bool:
        """Whether the counts would allow the job, were all these pods to go, and those of the other stock."""
        assert job.group
        if not self:
            return False
        slots = {shape: self._slots_for(job.queue, shape, beside) for need in needs for shape in need.pods}
        reach = reach_of(self._session.state.network, job.group.spec.network_topology)
        sums = [tier.sums for tier in reach.tiers] if reach else [np.sum]
        return all(
            any(np.any(sum(np.minimum(add(slots[shape]), pods[shape]) for shape in pods) >= least) for add in sums)
            for pods, least in needs
        )

    def is_lent(self, queue: str, shape: Shape, to: str) -> bool:
        return all(each.lends(queue, shape, to) for each in self._lenders)

    def stay(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        """Whether anything protects some of these pods of one namespace, if those `beside` go."""
        return bool(self.shields(tasks, beside)) or self.are_protected(tasks, beside)

    def shields(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> list[str]:
        """Those protections that the pods' owner has chosen, as a user calls them."""
        found = [each.shield for each in self._shields if each.protects(tasks, beside)]
        return [*found, f'{PREEMPTABLE}: "false"'] if any(map(opts_out, tasks)) else found

    def are_protected(self, tasks: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        return any(task.is_guest for task in tasks) or any(each.protects(tasks, beside) for each in self._protections)

    def _slots_for(self, queue: str, shape: Shape, beside: "Stock | None") -> Ints:
        if (shape, beside) not in self._slots:
            freed = self._freed
            if beside is not None:
                freed = np.minimum(freed, 2**61) + np.minimum(beside._freed, 2**61)
            slots = slots_by_resource(self._session.state.nodes, Room.FUTURE, shape, EVERY_NODE, freed)
            self._slots[shape, beside] = slots.min(axis=0)
        return self._slots[shape, beside] * self._session.placer.allowed(queue, shape)

    @cached_property
    def _freed(self) -> Ints:
        return freed_on(self._session.state.nodes, self.pods.facts[:, FOOTPRINT:], self._is_takeable)

    def _in_reach(self, claimant: Job) -> tuple[list[str], Pods, Ints]:
        session, state, rules = self._session, self._session.state, self._rules
        table = running_in(session)
        idle = self._limits.idle_jobs() if rules.only_idle else []
        names: Iterable[str] = [claimant.queue]
        if rules.only_idle:
            names = dict.fromkeys(job.queue for job in idle)
        elif rules.reclaims:
            names = filter(state.queues.records.__contains__, state.charges.holders)
        held = table.of(session, names)
        lent = {queue: pods for queue, own in held.items() if (pods := self._lent(queue, own))}
        parts = list(lent.values()) or [table.nothing]
        pods = parts[0]
        if len(parts) > 1:
            tasks = list(chain.from_iterable(each.tasks for each in parts))
            pods = Pods(tasks, np.concatenate([each.facts for each in parts]))

        def are_of(jobs: Iterable[Job]) -> Mask:
            numbers = [held[job.queue].numbers.get(job, -1) for job in jobs if job.queue in lent]
            return np.isin(pods.facts[:, JOB], [each for each in numbers if each >= 0])

        # A job for whose further pods room is being cleared is not evicted before they have come.
        growing = [job for job in session.nominated if job.tasks[Status.BOUND] and job.tasks[Status.PIPELINED]]
        kept = ~are_of(growing) if growing else np.ones(len(pods.tasks), bool)
        if rules.only_idle:
            kept &= are_of(idle)
        elif not rules.reclaims:
            kept &= pods.facts[:, running.PRIORITY] <= state.priority_of(claimant) - (rules.by_gang or rules.for_extras)
        return list(lent), pods.only(kept), np.arange(len(parts)).repeat([len(each.tasks) for each in parts])[kept]

    def _lent(self, queue: str, own: running.QueuePods) -> Pods | None:
        sorts = [sort for sort, shape in own.samples.items() if all(each.lends(queue, shape) for each in self._lenders)]
        if 0 < len(sorts) < len(own.samples):
            return own.pods.only(_by_job(own.pods, np.isin(own.pods.facts[:, running.SORT], sorts)))
        return own.pods if sorts else None

    def _unprotected(self, pods: Pods, queue_of: Ints) -> Mask:
        """Jobs are looked at one by one only if some pod of their queue and namespace may have to stay."""
        facts, jobs = pods.facts, self._session.state.jobs
        is_takeable = np.ones(len(facts), bool)
        is_doubtful = facts[:, running.IS_GUARDED] > 0
        if any(least := [self._limits.policy_of(queue).min_runtime or 0 for queue in self.queues]):
            shelter = np.array(least, float)[queue_of]
            is_recent = facts[:, running.LAST_START] + shelter > self._session.now
            is_doubtful |= (shelter > 0) & (is_recent | (facts[:, running.RUNS] == 0))
        together: dict[tuple[int, str], list[int]] = {}
        heads = np.flatnonzero(is_doubtful & heads_of(facts[:, JOB]))
        for head, queue in zip(heads.tolist(), queue_of[heads].tolist(), strict=True):
            together.setdefault((queue, pods.tasks[head].pod.metadata.namespace), []).append(head)
        for (queue, _), like in together.items():
            own = [jobs[pods.tasks[head].job] for head in like]
            if least[queue] or self.stay([task for job in own for task in job.tasks[Status.BOUND].values()]):
                for head, job in zip(like, own, strict=True):
                    if len(free := set(self._takeable(job))) < (size := len(job.tasks[Status.BOUND])):
                        is_takeable[head : head + size] = [task in free for task in pods.tasks[head : head + size]]
        return is_takeable

    def _takeable(self, job: Job) -> list[Task]:
        bound = list(job.tasks[Status.BOUND].values())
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


def _by_job(pods: Pods, some: Mask) -> Mask:
    """All pods of the jobs that have any of those."""
    if some.all():
        return some
    job = heads_of(pods.facts[:, JOB]).cumsum()
    found: Mask = np.bincount(job, some)[job] > 0
    return found


def freed_on(nodes: NodeTable, footprints: Floats, among: Mask) -> Ints:
    """Resources by nodes."""
    freed, columns = np.zeros(nodes.free(Room.EMPTY).shape), footprints[:, COLUMN].astype(np.int64)
    for row, amounts in enumerate(footprints[:, REQUEST:].T):
        freed[row] = np.bincount(columns, amounts * among, nodes.size)
    return np.minimum(freed * ROUNDED_UP, 2.0**62).astype(np.int64)


def runs_on(state: State, job: Job, nodes: Mask) -> bool:
    return any(nodes[state.nodes.records[task.node].index] for task in job.tasks[Status.BOUND].values())
