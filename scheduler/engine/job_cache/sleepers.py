"""On a long line of unlike jobs, a session looks only at those that could move, and a sweep goes over the rest.

Free room wakes its takers at once, in their order. What only a full look can find follows with the sweep: a changed
reason, or a new chance to evict. The front of a queue that holds less than before, or was edited, goes first.
"""

import math
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from scheduler.engine.job_cache.sieve import JobTable, Sieve
from scheduler.framework.session import Asleep, Session
from scheduler.manifests.amounts import Amounts, excess
from scheduler.state.arrays import Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.tasks import Status
from scheduler.times.history import HistoryBook

#: With fewer jobs that could sleep, none does.
FEWEST, FEWEST_UNSWEPT = 64, 3
#: The sweep looks at so many jobs at a time, so often.
SLICE, SLICE_EVERY_S = 24, 0.5
#: A job's pods come right behind its PodGroup, so a slice waits for such a pause. News puts it off no longer than that.
PAUSE_S, LONGEST_PUT_OFF_S = 0.1, 1.0
#: Once a session has woken so many jobs in vain, it wakes none for kept room alone. The sweep finds those.
MOST_FRUITLESS = 32


def can_sleep(job: Job) -> bool:
    """It has no timer of its own running, and holds nothing but a whole minimum."""
    if job.troubled or job.stranded or job.count(Status.HELD, Status.LEAVING) or job.is_coming_up:
        return False
    if job.tasks[Status.BOUND] and not job.has_minimum:
        return False
    return not any(task.nominated for task in job.tasks[Status.PENDING].values())


class Sleepers:
    def __init__(self, state: State, *, sweeps: bool) -> None:
        self._state, self._sieve, self._sweeps = state, Sieve(), sweeps
        self.jobs: dict[Job, None] = {}
        #: Those for which waiting cannot help.
        self._hopeless: set[Job] = set()
        self._sweep: dict[Job, None] = {}
        self._sweeps_again = False
        self._slice_size = SLICE
        self._slice_at, self._last_session, self._put_off_since = 0.0, 0.0, math.inf
        #: Those that do not wait for the sweep.
        self._urgent: dict[Job, None] = {}
        self._must_sift = True
        #: As the last session left them.
        self._free: Ints = np.zeros((0, 0), np.int64)
        self._held: dict[str, Amounts] = {}
        self._records: dict[str, QueueRecord] = {}
        self._structure: object = None
        self._learnt = 0

    @property
    def are_asleep(self) -> bool:
        return len(self.jobs) >= (FEWEST if self._sweeps else FEWEST_UNSWEPT)

    @property
    def are_due(self) -> bool:
        """Whether the next session has to follow at once."""
        return self.are_asleep and self._must_sift

    @property
    def are_urgent(self) -> bool:
        return self.are_asleep and bool(self._urgent)

    @property
    def wake_at(self) -> float:
        if self.are_urgent:
            return self._last_session + PAUSE_S
        is_sweeping = self.are_asleep and (self._sweep or self._sweeps_again)
        return max(self._slice_at, self._last_session + PAUSE_S) if is_sweeping else math.inf

    @property
    def can_give_way(self) -> bool:
        return self._slice_size > 1

    def note_slice(self, *, gave_way: bool) -> None:
        """Slices shrink until they fit between arrivals, and a smaller one is due sooner."""
        self._slice_at -= SLICE_EVERY_S * (1 if gave_way else 1 - self._slice_size / SLICE)
        self._slice_size = self._slice_size // 2 if gave_way else min(SLICE, 2 * self._slice_size)

    def add(self, job: Job, *, is_hopeless: bool) -> None:
        self.jobs[job] = None
        self._sweep.pop(job, None)
        self._urgent.pop(job, None)
        self._sieve.forget(job)
        (self._hopeless.add if is_hopeless else self._hopeless.discard)(job)

    def hurry(self, jobs: Iterable[Job]) -> None:
        """Their claims were put off, so they come first in the next slices."""
        self._urgent = (
            dict.fromkeys(job for job in jobs if job in self.jobs and job not in self._hopeless) | self._urgent
        )

    def remove(self, job: Job) -> None:
        if job in self.jobs:
            del self.jobs[job]
            self._sweep.pop(job, None)
            self._urgent.pop(job, None)
            self._hopeless.discard(job)
            self._sieve.forget(job)

    def disturb(self, *, frees_room: bool = False) -> None:
        """Something has happened that any of them might notice."""
        self._sweeps_again = self._sweeps
        self._must_sift |= frees_room

    def open(self, now: float, *, has_news: bool) -> tuple[list[Job], "Sifting | None"]:
        """Those that the session is to look at in full, and what it needs to wake others, if any room has come free."""
        state = self._state
        structure = state.nodes.epoch, state.queues.epoch, state.network.epoch, state.storage.epoch
        is_restructured, self._structure = structure != self._structure, structure
        self._must_sift |= self._learnt != state.book(HistoryBook).version
        free, self._learnt = state.nodes.free(Room.FUTURE), state.book(HistoryBook).version
        if not (is_restructured or self._must_sift or free.shape != self._free.shape or (free > self._free).any()):
            return self._next_slice(now, has_news=has_news), None
        self._must_sift = False
        if self._sweeps:
            self._note_queues()
        sifting = Sifting(self.jobs, self._sieve, set() if is_restructured else self._hopeless)
        return self._next_slice(now, has_news=True), sifting

    def sifting(self) -> "Sifting":
        return Sifting(self.jobs, self._sieve, self._hopeless)

    def _next_slice(self, now: float, *, has_news: bool) -> list[Job]:
        """Binds wait for a session's end, so a slice waits for a pause in the news, though not for ever."""
        is_pause = not has_news and not 0 <= now - self._last_session < PAUSE_S / 2
        is_wanted = self._urgent or not now < self._slice_at <= now + SLICE_EVERY_S
        self._last_session = now
        if not is_wanted or not (self._urgent or self._sweep or self._sweeps_again):
            self._put_off_since = math.inf
            return []
        self._put_off_since = min(self._put_off_since, now)
        if not is_pause and now < self._put_off_since + LONGEST_PUT_OFF_S:
            return []
        self._put_off_since = math.inf
        if self._urgent:
            queue = next(iter(self._urgent)).queue
            return self._in_order(job for job in self._urgent if job.queue == queue)[: self._slice_size]
        if not self._sweep and self._sweeps_again:
            self._sweep, self._sweeps_again = dict.fromkeys(self._in_order(self.jobs)), False
        self._slice_at = now + SLICE_EVERY_S
        return list(islice(self._sweep, self._slice_size))

    def close(self, free: Ints) -> None:
        """`free` is what the session has left."""
        self._free = free

    def _in_order(self, jobs: Iterable[Job]) -> list[Job]:
        return sorted(jobs, key=lambda job: (job.queue, -self._state.priority_of(job), job.created, job.key))

    def _note_queues(self) -> None:
        tree, queues = self._state.queues, {job.queue for job in self.jobs}
        held = {queue: dict(tree.own(queue).allocated) for queue in queues}
        for queue in sorted(queues & self._held.keys()):
            is_edited = any(tree.records.get(key) is not self._records.get(key) for key in tree.path(queue))
            if is_edited or excess(self._held[queue], held[queue]):
                self._urgent |= dict.fromkeys(self._in_order(job for job in self.jobs if job.queue == queue)[:SLICE])
        self._held, self._records = held, dict(tree.records)


class Sifting(Asleep):
    """One session's view of the sleepers."""

    def __init__(self, sleepers: Collection[Job], sieve: Sieve, hopeless: set[Job]) -> None:
        self._sleepers, self._sieve, self._hopeless = sleepers, sieve, hopeless

    def begin(self, session: Session, awake: Iterable[Job]) -> None:
        self._session = session
        self._table: JobTable = self._sieve.table_of(session, self._sleepers)
        numbers = self._table.numbers
        self._left: Mask = np.ones(len(numbers), bool)
        self._left[[numbers[job] for job in (*awake, *self._hopeless) if job in numbers]] = False
        self._passing, self._as_of, self._fruitless = self._left.copy(), (-1, -1, False, False), 0
        self._last: Job | None = None

    def that_may_move(self) -> list[Job]:
        return [self._table.jobs[number] for number in np.flatnonzero(self._sift()).tolist()]

    def may_move(self, job: Job) -> bool:
        return bool(self._sift()[self._table.numbers[job]])

    def take(self, job: Job) -> None:
        number = self._table.numbers[job]
        self._left[number] = self._passing[number] = False
        self._last = job

    def _sift(self) -> Mask:
        session, table = self._session, self._table
        if (last := self._last) and not (last.placed_tasks() or last in session.kept):
            self._fruitless += 1
        self._last = None
        may_keep = self._fruitless < MOST_FRUITLESS and not session.lends
        as_of = session.journal.moves, len(session.kept), may_keep, session.lends
        if as_of != self._as_of:
            among = table.within_quota(session, self._left)
            self._as_of, self._passing = as_of, table.could_start(session, among)
            if may_keep:
                self._passing |= table.could_keep(session, among)
        return self._passing
