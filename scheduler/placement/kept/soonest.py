"""Where and when a demand first fits, as the pods that run end."""

import math
from typing import NamedTuple

import numpy as np

from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.manifests.amounts import is_gpu
from scheduler.placement.kept.demand import Demand, Part
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.tasks import Status
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import Releases, RunBook


class Found(NamedTuple):
    start: float
    #: Resources by nodes: what it takes, and what will have come free.
    taken: Floats
    coming: Floats


class Ground(NamedTuple):
    """What does not change with time."""

    #: Resources by nodes.
    empty: Floats
    #: By row.
    is_gpu: Mask
    #: By column, too little to outweigh any cost.
    tie_break: Floats

    @classmethod
    def of(cls, nodes: NodeTable) -> "Ground":
        rows = np.array([is_gpu(name) for name in nodes.rows])
        return cls(nodes.free(Room.EMPTY).astype(float), rows, nodes.rank.astype(float) * 1e-9)

    def dearest(self, part: Part) -> Ints:
        """The rows of its GPUs or, if it has none, of all that it asks for, with the count of pods last."""
        return gpus if len(gpus := part.rows[self.is_gpu[part.rows]]) else np.roll(part.rows, -1)

    def share_of(self, demand: Demand, free: Floats) -> Floats:
        """How much of one pod's dearest resource each node has."""
        rows = self.dearest(part := demand.parts[0])
        share: Floats = (np.maximum(free[rows], 0) / part.request[rows, None]).min(axis=0)
        return share


class Prospect:
    """What each node has free from now on. It holds until a pod moves."""

    def __init__(
        self, ground: Ground, free: Floats, releases: Releases, now: float, bystanders: Ints | int = 0
    ) -> None:
        """`bystanders` counts, by node, the pods that have no end and hold no GPU."""
        self._bystanders = bystanders
        self.ground, self.free, self.releases, self._now = ground, free, releases, now
        self._known, self._finite = np.searchsorted(releases.ends, (UNKNOWN, math.inf)).tolist()
        self._sums: dict[int, Floats] = {0: np.zeros_like(free)}

    @classmethod
    def of(cls, session: Session) -> "Prospect":
        nodes, book = session.state.nodes, session.state.book(RunBook)
        moved = {task: None for each in session.journal.entries if isinstance(each, Move) for task in each.tasks}
        releases = book.releases(session.now)
        if placed := [task for task in moved if task.fresh or task.status is Status.PIPELINED]:
            releases = releases.joined(book.releases_of(placed, session.now))
        ground = session.memo.get("ground", None, (nodes.epoch, len(nodes.rows)), lambda: Ground.of(nodes))
        return cls(ground, nodes.free(Room.FUTURE).astype(float), releases, session.now, book.bystanders(session.now))

    def coming_by(self, moment: float) -> Floats:
        """Nothing is counted on for a moment that is unknown."""
        return self._released(self._count_by(moment) if moment < UNKNOWN else 0)

    def soonest(self, demand: Demand, others: Floats, *, only_known: bool, not_before: float = 0.0) -> Found | None:
        """`others` is what is kept for other jobs. Of the room that is free already, it takes the least that it can."""
        ends, whole = self.releases.ends, demand.open_now
        staying = 0 if demand.minds_every_pod else self._bystanders

        def free(count: int) -> Floats:
            room: Floats = np.minimum(self.free + self._released(count), self.ground.empty)
            if whole is not None:
                room = np.where(whole | (self._pods_left(count) <= staying), room, 0)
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
        taken = demand.lay_out(free(count), now, self.ground.share_of(demand, now) + self.ground.tie_break)
        start = max(self._now, not_before, float(ends[count - 1]) if count else 0.0)
        return None if taken is None else Found(start, taken, self._released(count))

    def _count_by(self, moment: float) -> int:
        return int(np.searchsorted(self.releases.ends, moment, side="right")) if moment > self._now else 0

    def _released(self, count: int) -> Floats:
        """What the first so many pods give back."""
        if count not in self._sums:
            known = max(each for each in self._sums if each < count)
            _, columns, requests = self.releases
            rows, size = self.free.shape
            cells = (np.arange(rows)[:, None] * size + columns[known:count]).ravel()
            more = np.bincount(cells, requests[:, known:count].ravel(), rows * size).reshape(rows, size)
            self._sums[count] = self._sums[known] + more
        return self._sums[count]

    def _pods_left(self, count: int) -> Ints:
        return np.bincount(self.releases.columns[count:], minlength=self.free.shape[1])

    def _time_to_clear(self, demand: Demand, free: Floats) -> Floats:
        """In mean run times, if a pod is as likely to end at one moment as at any other."""
        has, in_the_end = (
            self.ground.share_of(demand, free),
            self.ground.share_of(demand, free + self._released(self._finite)),
        )
        pods = self._pods_left(0)
        must_end = np.ceil(pods * np.clip((1 - has) / np.maximum(in_the_end - has, 1e-9), 0, 1))
        time: Floats = (
            np.log((pods + 0.5) / (pods - must_end + 0.5)) - np.minimum(has, 1) * 1e-3 + self.ground.tie_break
        )
        return time
