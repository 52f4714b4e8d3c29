"""A gang whose pods do not come up gives its room to a job that waits for it."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from scheduler.actions.health.release import is_service, must_stay
from scheduler.actions.health.timeouts import timeouts_by_queue
from scheduler.framework.line import Line
from scheduler.framework.session import Session
from scheduler.framework.site import SOON
from scheduler.manifests.duration import format_duration
from scheduler.manifests.health import is_widespread
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.holds import hold
from scheduler.placement.jobs import no_room, place_minimum
from scheduler.placement.models import admission_needs
from scheduler.plan.setbacks import Setback
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: How many stalled gangs, and how many waiting jobs, one session weighs against each other.
MOST_STALLED, MOST_WAITING = 64, 200
#: If the gangs of this many users stall at once on many nodes, the fault is not theirs.
MANY_USERS = 3


def make_way(session: Session) -> None:
    """For one waiting job in each session. The next follows."""
    stalled = _stalled(session)
    if not stalled or session.state.health.in_outage or _is_everyones_fault(session, stalled):
        return
    going = [
        each
        for each in stalled
        if not must_stay(session, list(each.tasks[Status.BOUND].values()), serves=is_service(each))
    ][:MOST_STALLED]
    waiting = (
        [job for job in islice(_in_line(session), MOST_WAITING) if not _would_start(session, job)] if going else []
    )
    if not (job := _first_to_start(session, waiting, going)):
        return
    for each in reversed(going[:]):
        if _first_to_start(session, [job], others := [other for other in going if other is not each]):
            going = others
    _evict(session, going)
    session.plan.setbacks |= {each.key: Setback(each.setback.attempts + 1, int(session.now)) for each in going}
    if job.admitted and job.has_its_pods:
        hold(session, job, {})


def _stalled(session: Session) -> list[Job]:
    """The longest stalled first."""
    health = session.state.health
    if not health.coming_up:
        return []
    timeouts = {key: each.ready or math.inf for key, each in timeouts_by_queue(session).items()}
    soonest = health.coming_up_since + min(timeouts.values(), default=math.inf)
    due = {}
    if session.now >= soonest:
        since = {job: _stalled_since(job, session.now) for job in health.coming_up.values() if job.is_coming_up}
        health.coming_up_since = min(since.values(), default=health.coming_up_since)
        due = {job: moment + timeouts.get(job.queue, math.inf) for job, moment in since.items()}
        soonest = min((moment for moment in due.values() if moment > session.now), default=math.inf)
    if soonest < math.inf:
        session.wake_by(soonest)
    return sorted((job for job in due if due[job] <= session.now), key=lambda job: (due[job], job.key))


def _stalled_since(job: Job, now: float) -> float:
    """Only pods that an API server shows as bound have a time."""
    waiting = (task for task in job.tasks[Status.BOUND].values() if task.pod.spec.node_name and not task.running)
    return min((task.bound_at or now for task in waiting), default=now)


def _is_everyones_fault(session: Session, stalled: list[Job]) -> bool:
    hosts = {task.node for job in stalled for task in job.tasks[Status.BOUND].values() if not task.running}
    users = {(job.namespace, job.user) for job in stalled}
    return len(users) >= MANY_USERS and is_widespread(len(hosts), int(session.state.nodes.exists.sum()))


def _in_line(session: Session) -> Iterator[Job]:
    line = Line(session, (job for job in session.jobs if not (job.has_minimum or job.hopeless or job.awaits_pods)))
    while line:
        yield line.pop()


def _first_to_start(session: Session, waiting: Iterable[Job], going: list[Job]) -> Job | None:
    with session.journal.statement():
        _evict(session, going)
        return next((job for job in waiting if _would_start(session, job)), None)


def _would_start(session: Session, job: Job) -> bool:
    """One that has no pods yet is judged by counting."""
    if job.has_its_pods:
        with session.journal.statement():
            return not (session.invalid(job) or place_minimum(session, job, SOON))
    return bool(job.templates and not job.admitted) and not (
        session.queue_limits(job, admission_needs(session, job))
        or no_room(session, job, unbound_batches(job, loosely=True))
    )


def _evict(session: Session, jobs: list[Job]) -> None:
    for job in jobs:
        waited = format_duration(timeouts_by_queue(session)[job.queue].ready)
        message = f"The gang's pods were not all running after {waited}, and another job waits for their room."
        session.journal.evict_all(
            sorted(job.tasks[Status.BOUND].values(), key=session.task_order), "NeverReady", message
        )
