"""Whose turn it is: the best queue, then its best job."""

import heapq
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from scheduler.framework.session import Session
from scheduler.framework.stages import Ordering, OrderKey
from scheduler.state.jobs import Job

T = TypeVar("T")
_Owner = tuple[str, str]


class _Heap(Generic[T]):
    """For unique keys that may rise while their item waits. To lower one, push its item again."""

    def __init__(self, key: Callable[[T], OrderKey]) -> None:
        self._key = key
        self._keys: dict[T, OrderKey] = {}
        self._entries: list[tuple[OrderKey, T]] = []

    def __len__(self) -> int:
        return len(self._keys)

    def push(self, item: T) -> None:
        key = self._keys[item] = self._key(item)
        heapq.heappush(self._entries, (key, item))

    def first(self) -> T:
        while True:
            known, item = self._entries[0]
            if self._keys.get(item) is not known:
                heapq.heappop(self._entries)
            elif len(self._keys) == 1 or (current := self._key(item)) == known:
                return item
            else:
                self._keys[item] = current
                heapq.heapreplace(self._entries, (current, item))

    def remove(self, item: T) -> None:
        self._keys.pop(item, None)


class _QueueLine:
    """One queue's jobs. They stand by namespace and user, so that a change in the rank of either moves few entries."""

    def __init__(self, session: Session) -> None:
        self._order = session.order_for_one_user
        self._by_user = any(plugin.orders_users for plugin in session.plugins[Ordering.job_order])
        self._jobs: dict[_Owner, _Heap[Job]] = {}
        self._owners = _Heap[_Owner](lambda owner: session.job_order(self._jobs[owner].first()))
        self._unranked: set[_Owner] = set()

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def push(self, job: Job) -> None:
        owner = (job.namespace, job.user) if self._by_user else ("", "")
        if owner not in self._jobs:
            self._jobs[owner] = _Heap(self._order)
        self._jobs[owner].push(job)
        self._unranked.add(owner)

    def pop(self) -> Job:
        while len(self._jobs) > 1 and self._unranked:
            self._owners.push(self._unranked.pop())
        owner = self._owners.first() if len(self._jobs) > 1 else next(iter(self._jobs))
        jobs = self._jobs[owner]
        jobs.remove(job := jobs.first())
        if not jobs:
            del self._jobs[owner]
            self._owners.remove(owner)
            self._unranked.discard(owner)
        return job


class Line:
    """Queues and jobs are judged afresh at each turn, so that shares stay fair as pods are placed."""

    def __init__(self, session: Session, jobs: Iterable[Job]) -> None:
        self._session = session
        self._queues = _Heap(session.queue_order)
        self._lines: dict[str, _QueueLine] = {}
        self._waiting: set[Job] = set()
        self._later: dict[str, tuple[list[Job], Callable[[Job], bool]]] = {}
        for job in jobs:
            self.push(job)

    def __bool__(self) -> bool:
        while self._later and (queue := self._queues.first()) in self._later:
            jobs, is_wanted = self._later.pop(queue)
            self._waiting.difference_update(jobs)
            for job in filter(is_wanted, jobs):
                self.push(job)
            self._drop_if_empty(queue)
        return bool(self._lines)

    def __contains__(self, job: Job) -> bool:
        return job in self._waiting

    def push_later(self, jobs: Iterable[Job], is_wanted: Callable[[Job], bool]) -> None:
        """Each joins when its queue's turn first comes, if it is still wanted then."""
        for job in jobs:
            if job.queue not in self._later:
                self._later[job.queue] = [], is_wanted
                self._line_of(job.queue)
            self._later[job.queue][0].append(job)
            self._waiting.add(job)

    def push(self, job: Job) -> None:
        self._line_of(job.queue).push(job)
        self._waiting.add(job)

    def pop(self) -> Job:
        """Ask first whether the line has any."""
        queue = self._queues.first()
        self._waiting.discard(job := self._lines[queue].pop())
        self._drop_if_empty(queue)
        return job

    def _line_of(self, queue: str) -> _QueueLine:
        if queue not in self._lines:
            self._lines[queue] = _QueueLine(self._session)
            self._queues.push(queue)
        return self._lines[queue]

    def _drop_if_empty(self, queue: str) -> None:
        if not self._lines[queue]:
            del self._lines[queue]
            self._queues.remove(queue)
