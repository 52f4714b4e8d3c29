"""Where and when a demand first fits, as the pods that run end."""

import math
from typing import NamedTuple

import numpy as np

from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.manifests.amounts import is_gpu
from scheduler.placement.kept.demand import Demand
from scheduler.state.arrays import Floats, Ints
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import Releases, RunBook


class Found(NamedTuple):
    start: float
    #: Resources by nodes: what it takes, and what will have come free.
    taken: Floats
    coming: Floats


class Prospect:
    """What each node has free from now on. It holds until a pod moves."""

    def __init__(self, session: Session) -> None:
        nodes, book = session.state.nodes, session.state.book(RunBook)
        moved = {task: None for each in session.journal.entries if isinstance(each, Move) for task in each.tasks}
        placed = [task for task in moved if task.fresh or task.status is Status.PIPELINED]
        self._now, self._nodes = session.now, nodes
        self._releases: Releases = book.releases(session.now)
        if placed:
            self._releases = self._releases.joined(book.releases_of(placed, session.now))
        self._free, self._empty = nodes.free(Room.FUTURE).astype(float), nodes.free(Room.EMPTY).astype(float)
        self._known, self._finite = np.searchsorted(self._releases.ends, (UNKNOWN, math.inf)).tolist()
        self._sums: dict[int, Floats] = {0: np.zeros_like(self._free)}

    def soonest(self, demand: Demand, others: Floats, *, only_known: bool, not_before: float = 0.0) -> Found | None:
        """`others` is what is kept for other jobs. Of the room that is free already, it takes the least that it can."""
        ends, whole = self._releases.ends, demand.devices_free

        def free(count: int) -> Floats:
            room: Floats = np.minimum(self._free + self._released(count), self._empty)
            if whole is not None:
                room = np.where(whole | (self._pods_left(count) == 0), room, 0)
            return room - others

        low, high = self._count_by(not_before), self._known
        if demand.fits(free(low)):
            high = low
        elif high <= low or not demand.fits(free(high)):
            if only_known or self._finite == high:
                return None
            taken = demand.lay_out(free(self._finite), self._sums[0], self._time_to_clear(demand, free(0)))
            return None if taken is None else Found(UNKNOWN, taken, self._sums[0])
        # Pods that end together count together.
        counts = low + 1 + np.flatnonzero(np.diff(ends[low:high], append=math.inf))
        first, last = 0, len(counts) - 1
        while first < last:
            middle = min((first + last) // 2, 4 * first + 3)
            first, last = (first, middle) if demand.fits(free(int(counts[middle]))) else (middle + 1, last)
        count = int(counts[last]) if len(counts) else low
        now = free(0)
        taken = demand.lay_out(free(count), now, self._share_of(demand, now) + self._tie_break)
        start = max(self._now, not_before, float(ends[count - 1]) if count else 0.0)
        return None if taken is None else Found(start, taken, self._released(count))

    @property
    def _tie_break(self) -> Floats:
        return self._nodes.rank.astype(float) * 1e-9

    def _count_by(self, moment: float) -> int:
        return int(np.searchsorted(self._releases.ends, moment, side="right")) if moment > self._now else 0

    def _released(self, count: int) -> Floats:
        """What the first so many pods give back."""
        if count not in self._sums:
            known = max(each for each in self._sums if each < count)
            _, columns, requests = self._releases
            rows, size = self._free.shape
            cells = (np.arange(rows)[:, None] * size + columns[known:count]).ravel()
            more = np.bincount(cells, requests[:, known:count].ravel(), rows * size).reshape(rows, size)
            self._sums[count] = self._sums[known] + more
        return self._sums[count]

    def _pods_left(self, count: int) -> Ints:
        """Of those that will end."""
        return np.bincount(self._releases.columns[count : self._finite], minlength=self._nodes.size)

    def _share_of(self, demand: Demand, free: Floats) -> Floats:
        """How much of one pod's dearest resource each node has."""
        part = demand.parts[0]
        names = list(self._nodes.rows)
        rows = [row for row in part.rows.tolist() if is_gpu(names[row])] or part.rows
        share: Floats = (np.maximum(free[rows], 0) / part.request[rows, None]).min(axis=0)
        return share

    def _time_to_clear(self, demand: Demand, free: Floats) -> Floats:
        """In mean run times, if a pod is as likely to end at one moment as at any other."""
        has, in_the_end = self._share_of(demand, free), self._share_of(demand, free + self._released(self._finite))
        pods = self._pods_left(0)
        must_end = np.ceil(pods * np.clip((1 - has) / np.maximum(in_the_end - has, 1e-9), 0, 1))
        time: Floats = np.log((pods + 0.5) / (pods - must_end + 0.5)) - np.minimum(has, 1) * 1e-3 + self._tie_break
        return time
