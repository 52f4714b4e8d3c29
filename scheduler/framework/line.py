"""Whose turn it is: the best queue, then its best job."""

import heapq
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from scheduler.framework.plugin import OrderKey
from scheduler.framework.session import Session
from scheduler.state.jobs import Job

T = TypeVar("T")


class _Heap(Generic[T]):
    """For unique keys that may rise while their item waits."""

    def __init__(self, key: Callable[[T], OrderKey]) -> None:
        self._key = key
        self._entries: list[tuple[OrderKey, T]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def push(self, item: T) -> None:
        heapq.heappush(self._entries, (self._key(item), item))

    def first(self) -> T:
        while len(self._entries) > 1:
            known, item = self._entries[0]
            current = self._key(item)
            if current == known:
                break
            heapq.heapreplace(self._entries, (current, item))
        return self._entries[0][1]

    def remove_first(self) -> None:
        heapq.heappop(self._entries)


class Line:
    """Queues and jobs are judged afresh at each turn, so that shares stay fair as pods are placed."""

    def __init__(self, session: Session, jobs: Iterable[Job]) -> None:
        self._job_order = session.job_order
        self._queues = _Heap(session.queue_order)
        self._jobs: dict[str, _Heap[Job]] = {}
        for job in jobs:
            self.push(job)

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def push(self, job: Job) -> None:
        if job.queue not in self._jobs:
            self._jobs[job.queue] = _Heap(self._job_order)
            self._queues.push(job.queue)
        self._jobs[job.queue].push(job)

    def pop(self) -> Job:
        queue = self._queues.first()
        jobs = self._jobs[queue]
        job = jobs.first()
        jobs.remove_first()
        if not jobs:
            del self._jobs[queue]
            self._queues.remove_first()
        return job
