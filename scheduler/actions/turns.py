"""Jobs take turns: a gang's whole minimum in one, then one extra pod or subgroup in each."""

from collections import deque
from collections.abc import Callable, Hashable

from msgspec.structs import replace

from scheduler.eviction.outranking import take_kept_room
from scheduler.framework.line import Line
from scheduler.framework.session import Session
from scheduler.framework.site import NOW, SOON
from scheduler.framework.stages import Counting, OrderKey
from scheduler.placement.bounds import loose_templates
from scheduler.placement.holds import bind_on, nominations_of, take_up, waiting_for_room
from scheduler.placement.jobs import no_room, place_extras, place_minimum
from scheduler.placement.kept.keeping import keep_room_for
from scheduler.placement.lending import is_gone_in_time, kept_rooms, may_borrow
from scheduler.placement.models import admission_needs
from scheduler.placement.units import Unit, units_of
from scheduler.reasons import Reason
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.jobs import Job
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task
from scheduler.times.runs import RunBook


def placeable_jobs(session: Session, serves: Callable[[Shape], bool]) -> list[Job]:
    return [job for job in session.jobs if is_placeable(session, job, serves)]


def is_placeable(session: Session, job: Job, serves: Callable[[Shape], bool]) -> bool:
    """Whether it is admitted and valid, and has a pending pod of a shape that the action serves."""
    return (
        job.admitted
        and job not in session.unplaceable
        and not job.tasks[Status.PIPELINED]
        and any(serves(task.shape) for task in job.tasks[Status.PENDING].values())
        and not session.invalid(job)
    )


class Turns:
    """Places the pods of the shapes that an action serves. A minimum may take the job's other pods too."""

    def __init__(self, session: Session, serves: Callable[[Shape], bool]) -> None:
        self._session = session
        self._serves = serves
        self._taken_up: set[Job] = set()
        self._extras: dict[Job, deque[Unit]] = {}
        #: By class, how long the journal was when such a job did not fit, why, and whether its pods were tried.
        self._failed: dict[Hashable, tuple[int, tuple[Reason, ...], bool]] = {}
        #: By class, how long the journal was and how many rooms were kept when such a job could keep none.
        self._unkept: dict[Hashable, tuple[int, int]] = {}

    def run(self, jobs: list[Job], wake: Callable[[Job], bool] | None = None) -> None:
        """With `wake`, jobs that are asleep have their turns too. It says whether such a job is to be tried."""
        line, asleep = Line(self._session, jobs), self._session.asleep
        unwoken: set[Job] = set()
        owners = None
        while True:
            # An owner that starts leaves its place, and maybe some of its room, to another.
            if wake and (owners is None or len(kept_rooms(self._session)) < owners):
                unwoken.update(sleepers := [job for job in asleep.that_may_move() if job not in line])
                line.push_later(sleepers, asleep.may_move)
            if not line:
                return
            self._session.give_way()
            job, owners = line.pop(), len(kept_rooms(self._session)) if wake else 0
            if wake and job in unwoken:
                unwoken.remove(job)
                if not (asleep.may_move(job) and wake(job)):
                    continue
            if not (job.admitted and any(job.tasks)):
                if self._admit_to_kept_room(job):
                    line.push(job)
                continue
            starts = self.lacks_minimum(job) or (job.tasks[Status.PIPELINED] and job not in self._taken_up)
            if self.give_minimum(job) if starts else self._give_extra(job, alone=not (line or self._session.kept)):
                line.push(job)

    def lacks_minimum(self, job: Job) -> bool:
        return self._session.keeps_gangs_whole and not job.has_minimum

    def give_minimum(self, job: Job) -> bool:
        """Returns whether the job has started and has more pods to place."""
        session = self._session
        if job.tasks[Status.PIPELINED]:
            take_up(session, job)
            self._taken_up.add(job)
        elif reasons := self._place_unless_known(job):
            session.reasons[job.key] = reasons
            self._keep_room_for(job)
            return False
        if job.tasks[Status.PIPELINED]:
            session.reasons[job.key] = (waiting_for_room(job),)
            return bool(job.tasks[Status.PENDING]) and job.ready >= max(1, job.min_member) and job.has_minimum
        session.reasons.pop(job.key, None)
        return bool(job.tasks[Status.PENDING])

    def lend(self, jobs: list[Job], wake: Callable[[Job], bool]) -> None:
        """Kept room goes to those of the jobs that will be gone in time, the shortest first."""
        session, book = self._session, self._session.state.book(RunBook)
        owners = [owner for owner, _ in kept_rooms(session)]
        sleepers = dict.fromkeys(session.asleep.that_may_move() if owners else ())
        short = [
            job
            for job in (*jobs, *sleepers)
            if any(is_gone_in_time(session, job, each) for each in owners if each is not job)
        ]
        self._failed.clear()

        def turn(job: Job) -> OrderKey:
            return -session.state.priority_of(job), book.run_time_of(job).at_most, session.job_order(job)

        for job in sorted(short, key=turn):
            if job in sleepers and not (session.asleep.may_move(job) and wake(job)):
                continue
            if is_placeable(session, job, self._serves) and may_borrow(session, job):
                self._extras.pop(job, None)
                session.reasons.pop(job.key, None)
                self.run([job])

    def _keep_room_for(self, job: Job) -> None:
        session = self._session
        like, rooms = session.classes.of_attempt(job), len(session.kept)
        as_of = len(session.journal.entries), rooms
        if job in session.kept or self._unkept.get(like) != as_of:
            if not keep_room_for(session, job):
                self._unkept[like] = as_of
            if len(session.kept) != rooms:
                self._failed.clear()

    def _admit_to_kept_room(self, job: Job) -> bool:
        """Its pods must exist by the time that its room is free. Returns whether it has some to try."""
        session = self._session
        if job not in session.kept:
            self._keep_room_for(job)
        if job.admitted or job not in session.kept:
            return False
        if job.runs_elsewhere and not self._may_be_resumed(job):
            return False
        del session.reasons[job.key]
        session.admit(job)
        return job.has_its_pods

    def _may_be_resumed(self, job: Job) -> bool:
        """Another scheduler waits neither for kept room nor for quota, so both must be free."""
        session = self._session
        if session.kept[job].start > session.now or session.queue_limits(job, admission_needs(session, job)):
            return False
        with session.counting_only(Counting.FIRM):
            return not (session.refusals_to_enqueue(job) or no_room(session, job, loose_templates(job)))

    def _place_unless_known(self, job: Job) -> tuple[Reason, ...]:
        like, moves = self._session.classes.of_attempt(job), len(self._session.journal.entries)
        known = self._failed.get(like)
        if known and known[0] == moves:
            if known[2]:
                self._session.tried.add(job)
            return known[1]
        if reasons := self._place_minimum(job):
            self._failed[like] = moves, reasons, job in self._session.tried
        return reasons

    def _place_minimum(self, job: Job) -> tuple[Reason, ...]:
        """Idle room beats room that is being freed, and that beats room that is kept for a lesser job."""
        session = self._session
        # A job that was admitted only in this session has no hold, but may have nominations.
        if (places := nominations_of(job)) and bind_on(session, job, places):
            return ()
        reasons = place_minimum(session, job, NOW)
        if job in session.held_back:
            return reasons
        if reasons and session.state.nodes.leaving_pods and not place_minimum(session, job, SOON):
            return ()
        return () if reasons and take_kept_room(session, job) else reasons

    def _give_extra(self, job: Job, alone: bool) -> bool:
        """Returns whether the job wants another turn. With nobody in line and no room kept, like pods go in one."""
        session = self._session
        if job not in self._extras:
            units = units_of(session, job, self._in_order(job))
            self._extras[job] = deque(unit for unit in units if any(self._serves(task.shape) for task in unit.tasks))
        extras = self._extras[job]
        like: list[Unit] = []
        while extras and (not like or (alone and extras[0][1:] == like[0][1:])):
            if (unit := extras.popleft()).is_due(job):
                like.append(unit)
        if like and (shortage := place_extras(session, job, like, NOW)):
            failed = next((unit for unit in like if unit.is_due(job)), like[0]).likeness
            self._extras[job] = extras = deque(unit for unit in extras if unit.likeness != failed)
            reason = shortage.reason
            if isinstance(reason, NodesUnfit):
                reason = replace(reason, extra=job.has_minimum)
                if len(like[0].tasks) == 1:
                    left = sum(task.shape is shortage.cohort.shape for task in job.tasks[Status.PENDING].values())
                    reason = replace(reason, needed=left, fit=0)
            session.reasons.setdefault(job.key, (reason,))
        return bool(extras)

    def _in_order(self, job: Job) -> list[Task]:
        return sorted(job.tasks[Status.PENDING].values(), key=self._session.task_order)
