"""When the pods that run are expected to leave their nodes, as arrays."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scheduler.manifests.amounts import on_nodes
from scheduler.state.arrays import Floats, Ints
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task
from scheduler.times.history import HistoryBook, Owner
from scheduler.times.limits import LimitBook
from scheduler.times.run_times import UNKNOWN, RunTime, Said, run_time_of, said_by

if TYPE_CHECKING:
    from scheduler.state.cluster import State

#: A job that has outlived its limit is about to go, and is expected to within this time.
GOING_S = 60.0
#: The rows of a pod's times, and one for its GPUs.
_BEGAN, _LIKELY, _LIMIT, _GPUS = range(4)


class Releases(NamedTuple):
    """Pods by their expected ends, which may be UNKNOWN or infinite."""

    ends: Floats
    columns: Ints
    #: Resources by pods, in the rows of the node table.
    requests: Floats

    def joined(self, other: "Releases") -> "Releases":
        if not len(other.ends):
            return self
        order = np.argsort(other.ends, kind="stable")
        at = np.searchsorted(self.ends, other.ends[order], side="right")
        return Releases(*(np.insert(own, at, more[..., order], axis=-1) for own, more in zip(self, other, strict=True)))


@dataclass(slots=True, eq=False)
class _Sort:
    """Jobs of one owner that are expected to run as long."""

    owner: Owner
    key: Hashable
    run_time: RunTime
    jobs: dict[Job, None]


class RunBook(Book):
    """Follows what has really happened, not a session's trials. It does its work only once it is asked."""

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        state.book(HistoryBook).on_change = self._relearn
        self._changed: dict[Job, None] = {}
        self._basis: tuple[int, ...] = ()
        self._said: dict[Job, Said] = {}
        self._sorts: dict[Owner, dict[Hashable, _Sort]] = {}
        self._sort_of: dict[Job, _Sort] = {}
        self._relearnt: set[Owner] = set()
        #: The jobs whose likeness was given: by owner, then by stem and whether the history knew that.
        self._named: dict[Owner, dict[tuple[str, bool], set[Job]]] = {}
        self._filed: dict[Job, tuple[Owner, tuple[str, bool]]] = {}
        #: Each running pod has a slot in these arrays. An empty slot has the column -1.
        self._slots: dict[Job, list[int]] = {}
        self._empty: list[int] = []
        self._columns: Ints = np.zeros(0, np.int64)
        self._times: Floats = np.zeros((4, 0))
        self._requests: Floats = np.zeros((0, 0))
        self._releases: tuple[float, Releases] | None = None

    def note(self, job: Job) -> None:
        self._changed[job] = None
        self._said.pop(job, None)
        if filed := self._filed.pop(job, None):
            owner, name = filed
            self._named[owner][name].remove(job)
            if not self._named[owner][name]:
                del self._named[owner][name]
            if not self._named[owner]:
                del self._named[owner]
        if sort := self._sort_of.pop(job, None):
            del sort.jobs[job]
            if not sort.jobs:
                del self._sorts[sort.owner][sort.key]
            if not self._sorts[sort.owner]:
                del self._sorts[sort.owner]
        if job.is_empty:
            del self._changed[job]
            self._vacate(job)

    def said_by(self, job: Job) -> Said:
        if (said := self._said.get(job)) is None:
            said = self._said[job] = said_by(job)
        return said

    def likeness(self, job: Job) -> Said:
        """Waiting jobs of one user, queue and limit that agree in this are expected to run as long."""
        said, owner = self.said_by(job), (job.namespace, job.user)
        is_known = self.state.book(HistoryBook).knows(owner, said.stem)
        self._named.setdefault(owner, {}).setdefault((said.stem, is_known), set()).add(job)
        self._filed[job] = owner, (said.stem, is_known)
        return said if is_known else said._replace(stem="")

    def run_time_of(self, job: Job) -> RunTime:
        self._follow_tables()
        if (sort := self._sort_of.get(job)) is None:
            owner, said = (job.namespace, job.user), self.said_by(job)
            sorts, key = self._sorts.setdefault(owner, {}), (said, job.queue, self.state.book(LimitBook).limit_of(job))
            if (sort := sorts.get(key)) is None:
                sort = sorts[key] = _Sort(owner, key, run_time_of(self.state, job, said), {})
            sort.jobs[job], self._sort_of[job] = None, sort
        return sort.run_time

    def end_of(self, job: Job, now: float) -> float:
        """Of the attempt that runs, or of one that would start now."""
        run_time = self.run_time_of(job)
        times = np.array([[began(job, now)], [run_time.likely], [run_time.limit]])
        return float(expected_ends(times, now)[0])

    def releases(self, now: float) -> Releases:
        """Of the pods that ran when the session began, and were not leaving."""
        self._catch_up(now)
        if not self._releases or self._releases[0] != now:
            used = np.flatnonzero(self._columns >= 0)
            ends = expected_ends(self._times[:, used], now)
            order = np.argsort(ends)
            self._releases = now, Releases(ends[order], self._columns[used[order]], self._requests[:, used[order]])
        return self._releases[1]

    def last_start(self, owner: Owner, now: float) -> float:
        """Of the owner's jobs that ran when the session began, or `now` if none did."""
        self._catch_up(now)
        jobs = (job for sort in self._sorts.get(owner, {}).values() for job in sort.jobs)
        slots = [self._slots[job][0] for job in jobs if job in self._slots]
        return float(self._times[_BEGAN, slots].max()) if slots else now

    def bystanders(self, now: float) -> Ints:
        """By column, how many of those pods have no end and hold no GPU."""
        self._catch_up(now)
        stays = (self._columns >= 0) & (self._times[_LIKELY] == math.inf) & (self._times[_GPUS] == 0)
        return np.bincount(self._columns[stays], minlength=self.state.nodes.size)

    def ends_on(self, columns: Ints, now: float) -> Floats:
        return expected_ends(self._times[:, self._slots_on(columns, now)], now)

    def coming_on(self, columns: Ints, moment: float, now: float) -> Floats:
        """Resources by those nodes: what is given back by then. Nothing is counted on for a moment that is unknown."""
        coming, slots = np.zeros((len(self.state.nodes.rows), len(columns))), self._slots_on(columns, now)
        if moment < UNKNOWN:
            slots, order = slots[expected_ends(self._times[:, slots], now) <= moment], np.argsort(columns)
            at = order[np.searchsorted(columns, self._columns[slots], sorter=order)]
            np.add.at(coming.T, at, self._requests[:, slots].T)
        return coming

    def _slots_on(self, columns: Ints, now: float) -> Ints:
        self._catch_up(now)
        is_wanted = np.zeros(self.state.nodes.size + 1, bool)  # the last stands for no node
        is_wanted[columns] = True
        return np.flatnonzero(is_wanted[self._columns])

    def running(self, now: float) -> dict[Job, float]:
        """The jobs of `releases`, with their ends."""
        self._catch_up(now)
        ends = expected_ends(self._times[:, [slots[0] for slots in self._slots.values()]], now)
        return dict(zip(self._slots, ends.tolist(), strict=True))

    def releases_of(self, tasks: list[Task], now: float) -> Releases:
        """Of pods that the session has placed."""
        jobs, records = self.state.jobs, self.state.nodes.records
        ends = {key: self.end_of(jobs[key], now) for key in {task.job for task in tasks}}
        columns = np.array([records[task.node].index for task in tasks], np.int64)
        return Releases(np.array([ends[task.job] for task in tasks]), columns, self._matrix(tasks))

    def free_at(self, now: float) -> Floats:
        """By column, when the last of Pumice's pods there is expected to end."""
        releases, at = self.releases(now), np.full(self.state.nodes.size, now)
        np.maximum.at(at, releases.columns, releases.ends)
        return at

    def request_of(self, shape: Shape) -> Floats:
        rows, request = self.state.nodes.rows, np.zeros(len(self.state.nodes.rows))
        for resource, amount in on_nodes(shape.request).items():
            if resource in rows:
                request[rows[resource]] = amount
        return request

    def _matrix(self, tasks: list[Task]) -> Floats:
        requests = {shape: self.request_of(shape) for shape in {task.shape for task in tasks}}
        return np.array([requests[task.shape] for task in tasks]).reshape(len(tasks), len(self.state.nodes.rows)).T

    def _relearn(self, owner: Owner) -> None:
        if owner in self._sorts:
            self._relearnt.add(owner)
        history = self.state.book(HistoryBook)
        for (stem, was_known), jobs in list(self._named.get(owner, {}).items()):
            for job in list(jobs) if history.knows(owner, stem) != was_known else ():
                self.state.note_change(job)

    def _follow_tables(self) -> None:
        """Queues set limits, a new resource adds a row, and the history corrects estimates."""
        if self._basis != (basis := (self.state.queue_epoch, len(self.state.nodes.rows))):
            self._basis, self._sorts, self._sort_of = basis, {}, {}
            self._changed |= dict.fromkeys(self._slots)
            self._requests = np.zeros((basis[1], len(self._columns)))
        while self._relearnt:
            for sort in self._sorts.get(self._relearnt.pop(), {}).values():
                job = next(iter(sort.jobs))
                if (run_time := run_time_of(self.state, job, self.said_by(job))) != sort.run_time:
                    slots = [slot for each in sort.jobs for slot in self._slots.get(each, ())]
                    sort.run_time, self._times[_LIKELY, slots], self._releases = run_time, run_time.likely, None

    def _catch_up(self, now: float) -> None:
        self._follow_tables()
        if not self._changed:
            return
        changed, self._changed = self._changed, {}
        tasks: list[Task] = []
        slots: list[int] = []
        times: list[tuple[float, float, float, int]] = []
        for job in changed:
            self._vacate(job)
            if own := _running(job):
                self._grow_by(len(own) - len(self._empty))
                self._slots[job], self._empty[-len(own) :] = self._empty[-len(own) :], []
                run_time = self.run_time_of(job)
                tasks += own
                slots += self._slots[job]
                start = began(job, now)
                times += [(start, run_time.likely, run_time.limit, task.holding.thousandths) for task in own]
        if tasks:
            records = self.state.nodes.records
            self._columns[slots] = [records[task.node].index for task in tasks]
            self._times[:, slots], self._requests[:, slots] = np.array(times).T, self._matrix(tasks)
            self._releases = None

    def _vacate(self, job: Job) -> None:
        if emptied := self._slots.pop(job, None):
            self._columns[emptied], self._releases = -1, None
            self._empty += emptied

    def _grow_by(self, least: int) -> None:
        if least > 0:
            size, added = len(self._columns), max(least, len(self._columns) // 2, 64)
            self._empty += range(size, size + added)
            self._columns = np.pad(self._columns, (0, added), constant_values=-1)
            self._times, self._requests = (np.pad(each, ((0, 0), (0, added))) for each in (self._times, self._requests))


def began(job: Job, now: float) -> float:
    """When its attempt began, or `now` if it has yet to."""
    return min(job.started(now)[0] or now, now)


def expected_ends(times: Floats, now: float) -> Floats:
    """A job that has outlived its estimate is expected to run to its limit or, without one, twice as long again."""
    elapsed, likely, limit = now - times[_BEGAN], times[_LIKELY], times[_LIMIT]
    if (outlived := times[_BEGAN] + likely <= now).any():
        likely, at = likely.copy(), np.flatnonzero(outlived)
        doubled = likely[at] * 2 ** (np.floor(np.log2(np.maximum(elapsed[at] / likely[at], 1))) + 1)
        overdue = limit[at] + GOING_S * (np.maximum(elapsed[at] - limit[at], 0) // GOING_S + 1)
        likely[at] = np.where(limit[at] == math.inf, doubled, np.where(elapsed[at] < limit[at], limit[at], overdue))
    # Rounding must not make a pod that still runs count as gone.
    ends: Floats = np.where(likely < UNKNOWN, np.maximum(times[_BEGAN] + likely, now + 1e-3), likely)
    return ends


def _running(job: Job) -> list[Task]:
    """Whatever the session under way has done."""
    bound = [task for task in job.tasks[Status.BOUND].values() if not task.fresh]
    if bound or job.tasks[Status.SUCCEEDED]:
        bound += job.pods_beside.values()
    leaving = job.tasks[Status.LEAVING].values()
    return bound + [task for task in leaving if task.assumed_at is None and not task.pod.metadata.deletion_timestamp]
