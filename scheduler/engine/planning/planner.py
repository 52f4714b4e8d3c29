"""Plays the line forward in arrays: as pods end, waiting jobs start in their order, around the room that is kept.

It counts resources, quotas, network domains and reservations. It foresees no new job and no eviction.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from scheduler.engine.planning.line import PlannedLine
from scheduler.engine.planning.outlook import Outlook, QuotaKey, Running, User, Waiting
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import measure
from scheduler.placement.kept.demand import Demand
from scheduler.placement.kept.soonest import Prospect
from scheduler.plan.timetable import Basis, Stay, Timetable
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import Releases

#: After so many steps, each takes in all ends that lie within this part of the time so far.
EXACT_STEPS, RESOLUTION = 50, 0.03
#: For so many jobs that keep no room yet, it is foreseen that they will.
MOST_KEPT_LATER = 32
#: Jobs times nodes, up to which all resources are compared before any job is laid out.
MOST_COMPARED = 200_000
#: By what it rests on, how much shorter and longer than expected a run may well be.
_SPREAD: dict[Basis, tuple[float, float]] = {"declared": (0.8, 1.25), "history": (0.5, 2.0), "limit": (0.1, 1.0)}
_OUTLIVED = 2.4


class _End(NamedTuple):
    at: float
    serial: int
    earliest: float
    latest: float
    basis: Basis
    user: User
    held: Amounts
    accounts: tuple[QuotaKey, ...]
    columns: Ints


@dataclass(slots=True)
class _Room:
    owner: int
    start: float
    columns: Ints
    #: Resources by its nodes: what the owner takes, and what others may still take for good.
    amounts: Floats
    spare: Floats


def plan_ahead(outlook: Outlook, give_way: Callable[[], None] = lambda: None, until: str = "") -> Timetable:
    """`give_way` is called between steps, and may sleep. With `until`, the plan ends once that job has started."""
    stays = [_stay_of(each) for each in outlook.running]
    return Timetable(outlook.now, (*stays, *_Planner(outlook).run(give_way, until)))


def _stay_of(job: Running) -> Stay:
    limit, end = job.run_time.limit, job.end if job.end < UNKNOWN else None
    deadline = job.began + limit if limit < math.inf else None
    basis = "limit" if deadline and job.end >= deadline else job.run_time.basis
    return Stay(job.key, job.title, job.queue, "running", job.began, end, basis, deadline, job.gpus)


class _Planner:
    def __init__(self, outlook: Outlook) -> None:
        self._outlook, self._jobs, self._ground = outlook, outlook.waiting, outlook.prospect.ground
        self._now = outlook.now
        self._free, self._releases = outlook.prospect.free.copy(), outlook.prospect.releases
        self._left = {account: dict(amounts) for account, amounts in outlook.left.items()}
        self._serial, self._ends = count(), list[_End]()
        #: The range of the present moment, and what it rests on.
        self._range, self._bases = (outlook.now, outlook.now), set[Basis]()
        self._stays: list[Stay] = []
        self._started: list[Releases] = []
        self._rooms: list[_Room] = []
        self._kept_later = MOST_KEPT_LATER if outlook.keeping else 0
        #: By node, when the last of the pods that run now ends.
        self._cleared_at = np.zeros(self._free.shape[1])
        np.maximum.at(self._cleared_at, self._releases.columns, self._releases.ends)
        #: By node, the latest that the jobs which have ended there so far might really end.
        self._latest = np.zeros(self._free.shape[1])

        self._line = PlannedLine(outlook)
        self._waits = np.ones(len(self._jobs), bool)
        # What rules most jobs out at a glance: the dearest resource of their first part.
        parts = [each.demand.parts[0] for each in self._jobs]
        self._rows = np.array([self._ground.dearest(each)[0] for each in parts], np.int64)
        self._each = np.array([part.request[row] for part, row in zip(parts, self._rows, strict=True)])
        self._pods = np.array([each.pods for each in parts])
        self._most = np.array([each.most for each in parts], np.float32).reshape(len(parts), self._free.shape[1])
        self._hosts = self._most > 0
        self._requests = np.array([each.request for each in parts])
        self._lengths = np.array([each.run_time.at_most for each in self._jobs])

    def run(self, give_way: Callable[[], None], until: str) -> list[Stay]:
        if not self._jobs:
            return []
        column_of = {name: column for column, name in enumerate(self._outlook.names)}
        for each in self._outlook.running:
            columns = np.array([column_of[name] for name in each.gpus if name in column_of], np.int64)
            self._expect(each, each.began, (each.began, each.began), each.end, each.held, columns)
        for number, job in enumerate(self._jobs):
            if job.room:
                self._keep(number, job.room.start, job.room.columns, job.room.amounts, self._outlook.prospect)
        alarms = {each.not_before for each in self._jobs} | {w.end for each in self._jobs for w in each.windows}
        for step in count():
            give_way()
            planned = len(self._stays)
            self._start_what_fits(is_first=not step)
            if until and any(each.job == until for each in self._stays[planned:]):
                return self._stays
            if not ((self._waits.any() or self._rooms) and self._advance(step, alarms)):
                break
        for room in self._rooms:
            job, gpus = self._jobs[room.owner], self._gpus(self._jobs[room.owner], room.columns, room.amounts)
            self._stays.append(Stay(job.key, job.title, job.queue, "kept", None, None, "none", None, gpus))
        return self._stays

    def _advance(self, step: int, alarms: set[float]) -> bool:
        """Ends the next jobs. Returns False if nothing is known to happen any more."""
        self._take_in_the_started()
        ends, moments = self._ends, (*alarms, *(room.start for room in self._rooms))
        alarm = min((each for each in moments if each > self._now), default=math.inf)
        if (until := min(ends[0].at if ends else math.inf, alarm)) >= UNKNOWN:
            return False
        self._now, self._range = until, (until, until)
        if step >= EXACT_STEPS:
            until = min(until + (until - self._outlook.now) * RESOLUTION, alarm)
        while ends and ends[0].at <= until:
            end = heapq.heappop(ends)
            self._now, self._range = max(self._now, end.at), (end.earliest, end.latest)
            self._bases.add(end.basis)
            self._latest[end.columns] = np.maximum(self._latest[end.columns], end.latest)
            self._charge(end.user, end.accounts, end.held, -1)
        all_ends, columns, requests = self._releases
        due = int(np.searchsorted(all_ends, self._now, "right"))
        np.add.at(self._free.T, columns[:due], requests[:, :due].T)
        self._releases = Releases(all_ends[due:], columns[due:], requests[:, due:])
        return True

    def _take_in_the_started(self) -> None:
        if self._started:
            self._releases = self._releases.joined(Releases(*map(np.hstack, zip(*self._started, strict=True))))
            self._started = []

    def _start_what_fits(self, *, is_first: bool) -> None:
        for room in [each for each in self._rooms if each.start <= self._now]:
            self._rooms.remove(room)
            taken = np.zeros_like(self._free)
            taken[:, room.columns] = room.amounts
            self._start(room.owner, taken, self._jobs[room.owner].asked)
        left = self._may_fit(np.flatnonzero(self._waits))
        if self._kept_later and not (self._rooms or is_first):
            left = self._keep_for_the_first(left)
        while len(left):
            number, left = self._line.first_of(left, self._now)
            if not (found := self._lay_out(self._jobs[number])):
                continue
            if is_first and not self._jobs[number].is_due:
                # It would have started, so it lacks what is not counted here. Only quota comes back as jobs end.
                self._waits[number] = self._jobs[number].lacks_quota
                continue
            self._start(number, *found)
            left = self._may_fit(left)

    def _keep_for_the_first(self, may_fit: Ints) -> Ints:
        """Those before it start. Returns which of the others may still fit."""
        line = np.flatnonzero(self._waits)
        for _ in range(MOST_KEPT_LATER):
            if not len(line):
                break
            number, line = self._line.first_of(line, self._now)
            job = self._jobs[number]
            if number in may_fit and (laid := self._lay_out(job)):
                self._start(number, *laid)
            elif self._is_within(job.accounts, job.asked) and not (job.windows or job.by_model):
                self._take_in_the_started()
                prospect = Prospect(self._ground, self._free, self._releases, self._now)
                found = prospect.soonest(job.demand, 0 * self._free, only_known=True, not_before=job.not_before)
                self._kept_later -= 1
                if found and found.start > self._now:
                    columns = np.flatnonzero(found.taken.any(axis=0))
                    self._keep(number, found.start, columns, found.taken[:, columns], prospect)
                break
        return self._may_fit(may_fit[self._waits[may_fit]])

    def _keep(self, owner: int, start: float, columns: Ints, amounts: Floats, prospect: Prospect) -> None:
        spare = (self._free + prospect.coming_by(start))[:, columns] - amounts
        self._rooms.append(_Room(owner, start, columns, amounts, spare))
        self._waits[owner] = False

    def _may_fit(self, jobs: Ints) -> Ints:
        fits = np.zeros(len(jobs), bool)
        for row in set(self._rows[jobs].tolist()):
            own, free = np.flatnonzero(self._rows[jobs] == row), self._free[row]
            own = own[self._each[jobs[own]] * self._pods[jobs[own]] <= np.maximum(free, 0).sum()]
            for each in set(self._each[jobs[own]].tolist()):
                like, at = own[self._each[jobs[own]] == each], np.flatnonzero(free >= each)
                fits[like] = self._hosts[np.ix_(jobs[like], at)] @ np.floor(free[at] / each) >= self._pods[jobs[like]]
        return self._may_fit_closely(jobs[fits]) if fits.sum() > 1 else jobs[fits]

    def _may_fit_closely(self, jobs: Ints) -> Ints:
        """By every resource of their first parts and beside the kept room, while few nodes have any to spare."""
        rows, each = self._rows[jobs], self._each[jobs]
        spare = [self._free[row] >= each[rows == row].min() for row in set(rows.tolist())]
        at = np.flatnonzero(np.logical_or.reduce(spare))
        if len(at) * len(jobs) > MOST_COMPARED:
            return jobs
        free = np.repeat(self._free[None, :, at], len(jobs), axis=0)
        for room in self._rooms:
            against = np.flatnonzero((self._now + self._lengths[jobs] > room.start) | (room.start >= UNKNOWN))
            _, here, there = np.intersect1d(at, room.columns, assume_unique=True, return_indices=True)
            cells = np.ix_(against, np.arange(len(self._free)), here)
            free[cells] = np.minimum(free[cells], room.spare[:, there])
        requests = self._requests[jobs, :, None]
        slots = np.divide(free, requests, out=np.full(free.shape, np.inf), where=requests > 0).min(axis=1)
        slots = np.clip(np.floor(slots), 0, self._most[np.ix_(jobs, at)])
        fits: Mask = slots.sum(axis=1) >= self._pods[jobs]
        return jobs[fits]

    def _lay_out(self, job: Waiting) -> tuple[Floats, Amounts] | None:
        if self._now < job.not_before or not self._is_within(job.accounts, job.asked):
            return None
        free = self._free
        if rooms := self._rooms_against(job):
            free = free.copy()
            for room in rooms:
                free[:, room.columns] = np.minimum(free[:, room.columns], room.spare)
        demand: Demand = job.demand
        if demand.open_now is not None:
            demand = demand.on(demand.open_now | ((self._cleared_at > 0) & (self._cleared_at <= self._now)))
        for window in job.windows:
            if window.closes_at(job.run_time.limit) <= self._now < window.end:
                demand = demand.on(~window.nodes)
        ways = [(asked, demand.on(nodes)) for asked, nodes in job.by_model if self._is_within(job.accounts, asked)]
        for asked, own in ways if job.by_model else [(job.asked, demand)]:
            # The fullest nodes first, as the engine packs them.
            taken = own.lay_out(free, None, self._ground.share_of(own, free) + self._ground.tie_break)
            if taken is not None:
                return taken, asked
        return None

    def _rooms_against(self, job: Waiting) -> list[_Room]:
        end = self._now + job.run_time.at_most
        return [each for each in self._rooms if each.start >= UNKNOWN or end > each.start]

    def _start(self, number: int, taken: Floats, asked: Amounts) -> None:
        job, now, columns = self._jobs[number], self._now, np.flatnonzero(taken.any(axis=0))
        length, limit, basis = job.run_time.likely, job.run_time.limit, job.run_time.basis
        end = now + length if length < UNKNOWN else length
        self._waits[number] = False
        self._free[:, columns] -= taken[:, columns]
        for room in self._rooms_against(job):
            room.spare -= taken[:, room.columns]
        self._started.append(Releases(np.full(len(columns), end), columns, taken[:, columns]))
        self._charge(job.user, job.accounts, asked, 1)
        within = self._range[0], float(self._latest[columns].max(initial=self._range[1]))
        self._expect(job, now, within, end, asked, columns)
        self._stays.append(
            Stay(
                *(job.key, job.title, job.queue, "kept" if job.room else "planned", now),
                *(end if end < UNKNOWN else None, basis, now + limit if limit < math.inf else None),
                self._gpus(job, columns, taken[:, columns]),
                *within,
                tuple(sorted(self._bases)),
            )
        )

    def _expect(
        self,
        job: Running | Waiting,
        start: float,
        within: tuple[float, float],
        end: float,
        held: Amounts,
        columns: Ints,
    ) -> None:
        if end >= UNKNOWN:
            return
        run = job.run_time
        length, has_outlived = end - start, end - start > run.likely + 1
        basis = "limit" if length >= run.limit else run.basis
        least, most = (0.0, _OUTLIVED) if has_outlived else _SPREAD[basis]
        earliest = max(self._outlook.now, within[0] + length * least)
        latest = max(end, within[1] + min(max(length * most, run.at_most), run.limit))
        ending = _End(end, next(self._serial), earliest, latest, basis, job.user, held, job.accounts, columns)
        heapq.heappush(self._ends, ending)

    def _is_within(self, accounts: tuple[QuotaKey, ...], asked: Amounts) -> bool:
        return all(asked[name] <= most for each in accounts for name, most in self._left[each].items() if name in asked)

    def _charge(self, user: User, accounts: tuple[QuotaKey, ...], amounts: Amounts, sign: int) -> None:
        for left in (self._left[each] for each in accounts):
            for name in left:
                left[name] -= sign * amounts.get(name, 0)
        self._line.charge(user, sign * measure(amounts), self._now)

    def _gpus(self, job: Waiting, columns: Ints, amounts: Floats) -> dict[str, int]:
        """Its GPUs, spread as its dearest resource is."""
        spread, names = amounts[self._ground.dearest(job.demand.parts[0])[0]], self._outlook.names
        gpus = measure(job.asked) * spread / max(spread.sum(), 1)
        return {names[column]: round(each) for column, each in zip(columns.tolist(), gpus.tolist(), strict=True)}
