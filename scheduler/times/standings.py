"""Reports on Reservations: their phases, their nodes and the jobs in their way."""

import math
from collections.abc import Collection, Mapping

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.time.reservation import Reservation
from scheduler.plan.reservations import InTheWay, ReservationPhase, ReservationReport
from scheduler.reasons.base import counted, listed
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task, thousandths_of
from scheduler.times.limits import LimitBook
from scheduler.times.runs import began
from scheduler.times.windows import Window, WindowBook


class Standings:
    """Follows one state. It looks again only at the jobs that have changed, unless a window has."""

    def __init__(self) -> None:
        self._reports: dict[str, ReservationReport] = {}
        #: By name: what it was worked out for, and the jobs in the way by their keys.
        self._in_the_way: dict[str, tuple[tuple[object, ...], dict[str, InTheWay]]] = {}
        self._as_of: dict[str, tuple[object, ...]] = {}

    def changes(self, state: State, touched: Collection[str], now: float) -> dict[str, ReservationReport | None]:
        """`touched` are the keys of the jobs that have changed since the last call."""
        book = state.book(WindowBook)
        allotted = book.allotted(now)
        changes: dict[str, ReservationReport | None] = dict.fromkeys(self._reports.keys() - allotted.keys())
        for name in changes:
            del self._reports[name], self._as_of[name]
            self._in_the_way.pop(name, None)
        for name, window in allotted.items():
            reservation, phase = book.reservations[name], _phase(window, now)
            if isinstance(window, Window) and phase != "Ended":
                has_moved = self._follow(state, window, touched, now)
            else:
                has_moved = bool(self._in_the_way.pop(name, None))
            as_of = book.allotments, reservation.metadata.generation, phase
            if has_moved or self._as_of.get(name) != as_of:
                jobs = self._in_the_way[name][1] if name in self._in_the_way else {}
                self._as_of[name], report = as_of, _report(state, reservation, window, jobs, now)
                if report != self._reports.get(name):
                    changes[name] = self._reports[name] = report
        return changes

    def _follow(self, state: State, window: Window, touched: Collection[str], now: float) -> bool:
        """Whether the jobs in its way may be others now."""
        basis = window.hosts, window.start, window.queues, now >= window.start, state.queues.epoch
        known, jobs = self._in_the_way.get(window.name, ((), {}))
        if known != basis:
            self._in_the_way[window.name] = basis, _all_in_the_way(state, window, now)
            return True
        has_moved = False
        for key in touched:
            old, new = jobs.pop(key, None), (job := state.jobs.get(key)) and _in_the_way(state, window, job, now)
            has_moved |= old != new
            if new:
                jobs[key] = new
        return has_moved


def rehearse(state: State, reservation: Reservation, now: float) -> ReservationReport:
    """Where it would stand if it were stored now, beside the others. The state stays as it is."""
    window = state.book(WindowBook).try_out(reservation, now)
    jobs = _all_in_the_way(state, window, now) if isinstance(window, Window) and now < window.end else {}
    return _report(state, reservation, window, jobs, now)


def _phase(window: Window | ManifestError, now: float) -> ReservationPhase:
    if not isinstance(window, Window):
        return "Refused"
    return "Pending" if now < window.start else "Active" if now < window.end else "Ended"


def _report(
    state: State, reservation: Reservation, window: Window | ManifestError, jobs: Mapping[str, InTheWay], now: float
) -> ReservationReport:
    meta, phase = reservation.metadata, _phase(window, now)
    if not isinstance(window, Window):
        return ReservationReport(meta.name, meta.uid, meta.generation, phase, f"{window}.")
    lack = "" if phase == "Ended" else _lack(state, reservation, window)
    in_order = tuple(map(jobs.__getitem__, sorted(jobs)))
    return ReservationReport(meta.name, meta.uid, meta.generation, phase, lack, window.start, window.hosts, in_order)


def _lack(state: State, reservation: Reservation, window: Window) -> str:
    """What it has lost since it was accepted."""
    spec, has = reservation.spec, int(window.nodes.sum())
    wanted, notes = spec.count or len(set(spec.nodes)), []
    if has < wanted:
        notes.append(f"Only {has} of its {counted(wanted, 'node')} can be had.")
    elif not has:
        notes.append("It no longer matches any node.")
    if gone := sorted(window.queues - state.queues.records.keys()):
        notes.append(f"There is no longer a queue named {listed(gone, 'or')}.")
    return " ".join(notes)


def _all_in_the_way(state: State, window: Window, now: float) -> dict[str, InTheWay]:
    jobs = state.book(WindowBook).jobs_on(window)
    return {job.key: found for job in jobs if (found := _in_the_way(state, window, job, now))}


def _in_the_way(state: State, window: Window, job: Job, now: float) -> InTheWay | None:
    if not (tasks := state.book(WindowBook).uninvited_pods(window, job)):
        return None
    deadline = began(job, now) + state.book(LimitBook).limit_of(job)
    if now < window.start and deadline <= window.start:
        return None
    size, ends = (len(tasks), thousandths_of(tasks)), None if deadline == math.inf else deadline
    there = set(tasks)
    others = [task for task in going_with(job, tasks) if task not in there]
    return InTheWay(job.namespace, job.known_as, job.name, job.queue, *size, ends, len(others), thousandths_of(others))


def going_with(job: Job, tasks: list[Task]) -> list[Task]:
    """What a job loses if those pods are evicted: all of its gang, unless that can spare them."""
    if job.group and not job.can_spare(tasks):
        return [task for task in job.tasks[Status.BOUND].values() if not task.is_critical]
    return tasks
