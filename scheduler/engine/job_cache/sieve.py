"""Which of many waiting jobs could start on the room that is free, or have room kept. It is array work.

It errs only towards letting a job through.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from scheduler.eviction.running import numbered
from scheduler.framework.session import Session
from scheduler.framework.site import Keeping
from scheduler.framework.stages import Keeps
from scheduler.manifests.amounts import is_gpu
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.gang import lineup_of
from scheduler.placement.kept.demand import minimum_of
from scheduler.placement.lending import kept_rooms, queue_priority, rank_of
from scheduler.placement.topology.reach import reach_of
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Batch, Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.table import Room
from scheduler.times.history import HistoryBook
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import RunBook

#: Every resource is compared only while the jobs times the nodes with room are no more than this.
MOST_COMPARED = 200_000


class _Kind(NamedTuple):
    """What many unlike jobs share."""

    #: The row of the dearest resource, and what one pod needs of it.
    row: int
    each: float
    #: The number of the mask of its nodes.
    hosts: int
    is_apart: bool
    #: It must lie in one domain of one of these.
    tiers: tuple[Tier, ...]


class _Entry(NamedTuple):
    """The largest set of like pods that a job cannot move without."""

    kind: _Kind
    request: Floats
    pods: int
    priority: int
    may_keep: bool


class Sieve:
    """Serves one state under one config."""

    def __init__(self) -> None:
        self._version: object = None
        self._entries: dict[Job, _Entry | None] = {}
        self._masks: dict[bytes, int] = {}
        self._hosts: list[Mask] = []
        self._table: JobTable | None = None

    def forget(self, job: Job) -> None:
        self._entries.pop(job, None)
        self._table = None

    def table_of(self, session: Session, jobs: Collection[Job]) -> "JobTable":
        """For the same jobs as last time, unless one was forgotten since."""
        state = session.state
        if self._version != (version := (session.placer.version, len(state.nodes.rows), state.queue_epoch)):
            self._version, self._entries, self._masks, self._hosts, self._table = version, {}, {}, [], None
        if self._table is None:
            for job in jobs:
                if job not in self._entries:
                    self._entries[job] = self._entry(session, job)
            oldest_first = sorted(jobs, key=lambda job: (job.created, job.key))
            self._table = JobTable({job: entry for job in oldest_first if (entry := self._entries[job])}, self._hosts)
        return self._table

    def _entry(self, session: Session, job: Job) -> _Entry | None:
        state, book = session.state, session.state.book(RunBook)
        if not (job.group and job.queue in state.queues.records and (batches := _needed(session, job))):
            return None
        _, shape, pods = max(batches, key=lambda each: (each.shape.gpus * each.size, each.size))
        request, names = book.request_of(shape), list(state.nodes.rows)
        row = max(np.flatnonzero(request).tolist(), key=lambda each: (is_gpu(names[each]), each == 1))
        hosts = session.placer.allowed(job.queue, shape)
        if (number := self._masks.setdefault(hosts.tobytes(), len(self._hosts))) == len(self._hosts):
            self._hosts.append(hosts)
        reach = reach_of(state.network, job.group.spec.network_topology)
        tiers = tuple(reach.tiers) if reach and reach.limit is not None else ()
        kind = _Kind(row, float(request[row]), number, session.placer.is_one_per_node(shape), tiers)
        return _Entry(kind, request, pods, state.priority_of(job), not job.ready)


def _needed(session: Session, job: Job) -> list[Batch]:
    """Where it has a choice of pods, none is certain."""
    if job.has_minimum or not session.keeps_gangs_whole:
        batches = unbound_batches(job, loosely=True)
        return [each._replace(size=int(len(batches) == 1)) for each in batches]
    has_choice = job.has_its_pods and lineup_of(session, job).has_choice
    return [batch._replace(size=0) if has_choice else batch for batch, *_ in minimum_of(session, job)]


class JobTable:
    """The jobs as arrays."""

    def __init__(self, entries: dict[Job, _Entry], hosts: list[Mask]) -> None:
        self.jobs, self._hosts = list(entries), hosts
        self.numbers = {job: number for number, job in enumerate(entries)}
        own = entries.values()
        self._kinds, self._kind_of = numbered([each.kind for each in own])
        self._queues, self._queue_of = numbered([job.queue for job in entries])
        self._requests = np.array([each.request for each in own])
        self._pods, self._priorities, may_keep = np.array([each[2:] for each in own]).reshape(-1, 3).T
        #: How long each may be counted on to run, as of which version of the history.
        self._lengths: tuple[int, Floats] = -1, np.zeros(0)
        self._may_keep = may_keep > 0
        self._rows = np.array([each.kind.row for each in own], np.int64)
        self._asked = self._pods * np.array([each.kind.each for each in own])

    def within_quota(self, session: Session, among: Mask) -> Mask:
        """By the capabilities for the dearest resource."""
        tree = session.state.queues

        def left(queue: str, name: str) -> float:
            capped = (key for key in tree.path(queue) if name in tree.records[key].capability)
            rests = (tree.records[key].capability[name] - tree.total(key).allocated.get(name, 0) for key in capped)
            return min(rests, default=math.inf)

        within: Mask = among & (self._asked <= self._by_queue(session, among, left))
        return within

    def could_start(self, session: Session, among: Mask) -> Mask:
        free, found = session.state.nodes.free(Room.FUTURE), np.zeros(len(self.jobs), bool)
        idle = [(owner, room) for owner, room in kept_rooms(session) if self._has_idle_room(free, room)]
        ranks = self._ranks(session, among) if idle else (among, self._pods)
        rooms = [(room, self._may_use(session, owner, room, *ranks)) for owner, room in idle]
        for number in np.unique(self._kind_of[among]).tolist():
            kind = self._kinds[number]
            if not len(at := np.flatnonzero((free[kind.row] >= kind.each) & self._hosts[kind.hosts])):
                found |= among & (self._kind_of == number) & (self._pods == 0)
                continue
            slots = np.zeros(free.shape[1])
            slots[at] = 1 if kind.is_apart else free[kind.row, at] // kind.each
            most = max((tier.sums(slots).max() for tier in kind.tiers), default=slots.sum())
            jobs = np.flatnonzero(among & (self._kind_of == number) & (self._pods <= most))
            if len(jobs) and len(jobs) * len(at) <= MOST_COMPARED:
                jobs = jobs[self._slots(jobs, kind, free, at, rooms).sum(axis=1) >= self._pods[jobs]]
            found[jobs] = True
        return found

    def could_keep(self, session: Session, among: Mask) -> Mask:
        """Of each pool and priority, the oldest whose time has come stands for the newer."""
        found, jobs = np.zeros(len(self.jobs), bool), np.flatnonzero(among & self._may_keep)
        pools = (
            np.array([each.hosts * 64 + each.row for each in self._kinds])[self._kind_of[jobs]] if len(jobs) else jobs
        )
        for pool, priority in set(zip(pools.tolist(), self._priorities[jobs].tolist(), strict=True)):
            like = jobs[(pools == pool) & (self._priorities[jobs] == priority)]
            for place, number in enumerate(like.tolist()):
                if (keeps := session.keeps_room(self.jobs[number])) is not Keeps.NOT_YET:
                    found[like[place:]] = bool(keeps)
                    break
        return found

    def _slots(self, jobs: Ints, kind: _Kind, free: Ints, at: Ints, rooms: list[tuple[Keeping, Mask]]) -> Floats:
        """Jobs by nodes."""
        requests = self._requests[jobs]
        slots = np.full((len(jobs), len(at)), 1.0 if kind.is_apart else np.inf)
        for row in np.flatnonzero(requests.any(axis=0)).tolist():
            asks = requests[:, row] > 0
            slots[asks] = np.minimum(slots[asks], np.floor(np.maximum(free[row, at], 0) / requests[asks, row, None]))
        for room, may_use in rooms:
            _, here, there = np.intersect1d(at, room.columns, assume_unique=True, return_indices=True)
            spare = free[kind.row, at[here]] + (room.coming - room.amounts)[kind.row, there]
            is_needed = (spare < kind.each) & (room.amounts[kind.row, there] > 0)
            slots[np.ix_(~may_use[jobs], here[is_needed])] = 0
        return slots

    def _has_idle_room(self, free: Ints, room: Keeping) -> bool:
        return any((free[row, room.columns] > 0).any() for row in {each.row for each in self._kinds})

    def _may_use(self, session: Session, owner: Job, room: Keeping, owed: Mask, queues: Floats) -> Mask:
        """As `lending` has it, by the dearest resource alone."""
        is_owed, its_queue, priority = rank_of(session, owner)
        outranks = np.where(
            owed != is_owed, owed, np.where(queues != its_queue, queues > its_queue, self._priorities > priority)
        )
        if owner.queue in self._queues:
            outranks = np.where(
                self._queue_of == self._queues.index(owner.queue), self._priorities > priority, outranks
            )
        is_lent = session.lends and room.start < UNKNOWN
        may_use: Mask = outranks | (is_lent & (session.now + self._at_most(session) <= room.start))
        return may_use

    def _at_most(self, session: Session) -> Floats:
        if self._lengths[0] != (version := session.state.book(HistoryBook).version):
            book = session.state.book(RunBook)
            self._lengths = version, np.array([book.run_time_of(job).at_most for job in self.jobs])
        return self._lengths[1]

    def _ranks(self, session: Session, among: Mask) -> tuple[Mask, Floats]:
        """Whether each may be within its queue's share, and that queue's priority."""
        tree = session.state.queues

        def left(queue: str, name: str) -> float:
            if name not in (deserved := session.queue_deserved(queue)):
                return -math.inf if is_gpu(name) or not deserved else math.inf
            return deserved[name] - tree.total(queue).allocated.get(name, 0)

        priorities = np.array([queue_priority(session, each) for each in self._queues], float)
        return self._asked <= self._by_queue(session, among, left), priorities[self._queue_of]

    def _by_queue(self, session: Session, among: Mask, amount: Callable[[str, str], float]) -> Floats:
        """For each job, that for its queue and its dearest resource."""
        names = list(session.state.nodes.rows)
        table = np.zeros((len(self._queues), len(names)))
        for cell in np.unique(self._queue_of[among] * len(names) + self._rows[among]).tolist():
            queue, row = divmod(cell, len(names))
            table[queue, row] = amount(self._queues[queue], names[row])
        return table[self._queue_of, self._rows]
