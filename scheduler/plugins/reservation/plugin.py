"""The plugin that keeps room for the first jobs in line, and lets waiting earn a better turn."""

import math
from typing import NamedTuple

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.session import Session
from scheduler.framework.stages import Admission, Keeps, Ordering, OrderKey, Shares
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.manifests.gpus import measure
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.kept.reasons import room_kept
from scheduler.placement.lending import binds, is_gone_in_time, kept_rooms
from scheduler.placement.models import hosts_of_shape
from scheduler.plugins.reservation.service import Service
from scheduler.reasons import Reason
from scheduler.reasons.queue import QueueLimit
from scheduler.state.jobs import Job
from scheduler.times.limits import LimitBook
from scheduler.times.runs import RunBook

#: A wait earns nothing before it is this long, so that fairshare orders the jobs that come together.
EARNS_AFTER_S = 60.0
_OWNER, _OVERDUE, _OTHER = range(3)
_NOTHING = _OTHER, 0.0
_RULES = ("room is kept for it", "it is older", "it has waited longer against its run time")


class ReservationSettings(NamedTuple):
    """Times are in seconds."""

    #: How many jobs keep room at once.
    most_jobs: int
    #: No further job keeps room once this share of the nodes that it could use is kept.
    share: float
    #: For the queues that set none.
    reserve_after: float
    #: A job that has waited this long goes before all that have waited less.
    overdue_after: float
    #: How many times its guessed run time a job with a limit waits before it keeps room.
    patience: float


class Reservations(Plugin[ReservationSettings], Ordering, Admission):
    name = "reservation"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> ReservationSettings:
        return ReservationSettings(
            most_jobs=arguments.integer("reservation.maxJobs", 8),
            share=arguments.number("reservation.nodeShare", 0.1, most=1),
            reserve_after=arguments.duration("reservation.reserveAfter", 3600.0) or 0.0,
            overdue_after=arguments.duration("reservation.overdueAfter", 86400.0) or math.inf,
            patience=arguments.number("reservation.patience", 2),
        )

    def __init__(self, session: Session, settings: ReservationSettings, switches: frozenset[str]) -> None:
        super().__init__(session, settings, switches)
        self._turns: dict[Job, tuple[float, OrderKey]] = {}
        self._service = Service(session)

    def job_order(self, job: Job) -> OrderKey:
        if room := self.state.kept.get(job.key):
            return _OWNER, room.since
        if job.ready or not job.created or self.session.now - job.created < EARNS_AFTER_S:
            return _NOTHING
        since = max(job.created, self._service.last_served(job))
        if (known := self._turns.get(job)) is None or known[0] != since:
            known = self._turns[job] = since, self._earned(job, since)
        return known[1]

    def why_ahead(self, first: Job) -> str:
        return _RULES[int(self.job_order(first)[0])]

    def keeps_room(self, job: Job) -> Keeps:
        session = self.session
        if job.key not in self.state.kept and session.now < (due := self._patient_until(job)):
            session.wake_by(due)
            return Keeps.NOT_YET
        if not self._is_within_bounds(job):
            return Keeps.NEVER
        if job in session.kept or session.now >= (due := job.created + self._reserve_after(job)):
            return Keeps.ALWAYS
        session.wake_by(due)
        return Keeps.IF_KNOWN

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        """The quota that an owner will need is kept along with its room."""
        session, tree = self.session, self.state.queues
        if not session.kept or job in session.kept or job in session.nominated or job.is_broken:
            return None
        for queue in (key for key in tree.path(job.queue) if tree.records[key].capability):
            owners = {
                owner: room.asked
                for owner, room in kept_rooms(session)
                if queue in tree.path(owner.queue) and binds(session, owner, job)
                if not (session.lends and is_gone_in_time(session, job, owner))
            }
            is_taken = owners and self._passes(job, total_of((asked, *owners.values())), queue)
            if is_taken and not self._passes(job, asked, queue):
                return room_kept(session, min(owners, key=lambda each: (session.kept[each].start, each.key)), 0)
        return None

    def _passes(self, job: Job, asked: Amounts, queue: str) -> bool:
        limits = (each for p in self.session.plugins[Shares.every_limit] for each in p.every_limit(job, asked, False))
        return any(isinstance(each, QueueLimit) and each.queue == queue for each in limits)

    def _patient_until(self, job: Job) -> float:
        """A limit that history has cut down is a guess. Such a job first waits a multiple of that."""
        run_time = self.state.book(RunBook).run_time_of(job)
        if run_time.basis != "history" or run_time.limit == math.inf:
            return 0.0
        own = self.state.book(LimitBook).policy_of(job.queue).reserve_after
        longest = self.settings.overdue_after if own is None else own
        return job.created + min(self.settings.patience * run_time.likely, longest)

    def _is_within_bounds(self, job: Job) -> bool:
        """A long line must not empty the cluster. One that has room loses it only to jobs of a higher priority."""
        session, priority_of = self.session, self.state.priority_of
        rooms = kept_rooms(session)
        if job in session.kept:
            ahead = [(owner, room) for owner, room in rooms if priority_of(owner) > priority_of(job)]
        else:
            ahead = [(owner, room) for owner, room in rooms if priority_of(owner) >= priority_of(job)]
        if len(ahead) >= self.settings.most_jobs:
            return False
        if not ahead or not (batches := unbound_batches(job)):
            return True
        shape = max(batches, key=lambda each: (each.shape.gpus, each.size)).shape
        hosts, has_gpus = hosts_of_shape(session, job.queue, shape).nodes, self.state.gpus.may_hold(shape)
        rivals = (room for owner, room in ahead if bool(measure(room.asked) or room.with_devices) == has_gpus)
        kept = sum(np.count_nonzero(hosts[room.columns]) for room in rivals)
        return not kept or bool(kept < self.settings.share * np.count_nonzero(hosts))

    def _earned(self, job: Job, since: float) -> OrderKey:
        if (waited := self.session.now - since) < EARNS_AFTER_S:
            return _NOTHING
        if waited >= self.settings.overdue_after:
            return _OVERDUE, since
        if (run_time := self.state.book(RunBook).run_time_of(job)).is_known:
            return _OTHER, -waited / run_time.likely
        return (_OTHER, -waited / self.settings.overdue_after) if waited >= self._reserve_after(job) else _NOTHING

    def _reserve_after(self, job: Job) -> float:
        own = self.state.book(LimitBook).policy_of(job.queue).reserve_after
        return self.settings.reserve_after if own is None else own
