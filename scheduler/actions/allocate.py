"""Places the pods that request resources."""

import functools

from scheduler.actions.enqueue import Enqueue
from scheduler.actions.health import broken, stalled
from scheduler.actions.health.release import release_when_due
from scheduler.actions.turns import Turns, is_placeable, placeable_jobs
from scheduler.framework.line import Line
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.framework.site import NOW
from scheduler.manifests.amounts import Amounts, add_to, total_of
from scheduler.placement.bounds import batches_of
from scheduler.placement.jobs import place_minimum
from scheduler.placement.models import charges_of
from scheduler.plan.plan import Ungating
from scheduler.reasons import Reason
from scheduler.reasons.queue import OverLimit, QueueLimit
from scheduler.state.jobs import Job
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status

#: How long a gang that was only partly bound may hold its nodes while the rest cannot be bound.
PARTIAL_GANG_SECONDS = 60.0
BIND_ATTEMPTS = 3
#: A gate that is still there after this long is lifted again.
UNGATE_AGAIN_S = 5.0


class Allocate(Action):
    name = "allocate"

    def run(self, session: Session) -> None:
        if not session.config.runs("enqueue"):
            Enqueue.consider(session, [job for job in session.jobs if job.is_queued and not job.admitted])
            for job in session.jobs:
                if not (job.admitted or job.is_queued):
                    session.admit(job)
        _lift_gates(session)
        turns = Turns(session, _requests_something)
        jobs = placeable_jobs(session, _requests_something)
        # A crash, a failed bind or a lost pod leaves a gang partly bound. What it holds is wasted until it is whole.
        partial = [job for job in jobs if (_partly_bound(job) or job.is_broken) and turns.lacks_minimum(job)]
        stuck = set()
        for job in sorted(partial, key=session.job_order):
            is_given_up = _partly_bound(job) and _binds_keep_failing(job) and _give_up(session, job)
            if is_given_up or not turns.give_minimum(job):
                stuck.add(job)
        holders = [job for job in session.nominated if job.tasks[Status.PIPELINED]]
        untried = [job for job in session.jobs if _may_only_keep_room(session, job)]
        session.lends = False
        wake = functools.partial(_wake, session)
        turns.run([job for job in dict.fromkeys([*jobs, *holders, *untried]) if job not in stuck], wake)
        session.lends = True
        jobs = list(dict.fromkeys([*jobs, *(job for job in session.jobs if job in session.woken)]))
        turns.lend([job for job in jobs if job not in stuck], wake)
        _lend_unused_shares(session, turns, jobs)
        for job in session.jobs:
            cannot_follow = job in stuck or job in session.unplaceable or (job.unbound and not job.admitted)
            if cannot_follow and _partly_bound(job) and turns.lacks_minimum(job):
                _give_up(session, job)
        stalled.make_way(session)

    def finish(self, session: Session) -> None:
        """By now a broken gang has had its chance to evict."""
        for job in session.broken:
            if broken.is_broken(session, job):
                broken.give_up(session, job)


def _lift_gates(session: Session) -> None:
    """A whole minimum at once, and then pod by pod. What a queue's ungated pods will take is no longer room."""
    gated = [
        job for job in session.jobs if job.admitted and any(t.awaits_quota for t in job.tasks[Status.HELD].values())
    ]
    lifted: dict[str, Amounts] = {}
    for job in sorted(gated, key=session.job_order):
        tasks = sorted((each for each in job.tasks[Status.HELD].values() if each.awaits_quota), key=session.task_order)
        taken = lifted.setdefault(job.queue, {})
        add_to(taken, charges_of(session, job, batches_of(job.tasks[Status.PENDING].values()), None))
        least = max(1, job.missing_pods() - job.count(Status.PENDING))
        for unit in (tasks[:least], *([task] for task in tasks[least:])):
            charges = charges_of(session, job, batches_of(unit), None)
            if session.queue_limits(job, total_of((taken, charges))):
                break
            add_to(taken, charges)
            session.plan.ungatings += [Ungating(job.namespace, task.name, task.pod.metadata.uid) for task in unit]
            session.wake_by(session.now + UNGATE_AGAIN_S)


def _lend_unused_shares(session: Session, turns: Turns, jobs: list[Job]) -> None:
    """A gang may pass its queue's weighted share to use room that nobody else can, or all might wait for ever."""
    over_share = [job for job in jobs if not job.has_minimum and any(map(_is_share, session.reasons.get(job.key, ())))]
    awaited = {job.queue for job in session.jobs if job.templates and job.awaits_pods} if over_share else set()
    session.soft_limits = False
    line = Line(session, (job for job in over_share if awaited <= {job.queue}))
    while line:
        job = line.pop()
        if not place_minimum(session, job, NOW):
            del session.reasons[job.key]
    session.soft_limits = True


def _wake(session: Session, job: Job) -> bool:
    if not session.wake(job):
        return False
    if not job.admitted:
        if job.is_queued or session.config.runs("enqueue"):
            Enqueue.consider(session, [job])
        else:
            session.admit(job)
    return is_placeable(session, job, _requests_something) or _may_only_keep_room(session, job)


def _may_only_keep_room(session: Session, job: Job) -> bool:
    """It has no pods yet, or admission may have refused it only because the cluster is full."""
    if job.admitted:
        is_in_line = bool(job.templates) and not any(job.tasks)
    else:
        refusals = session.refused.get(job, ())
        is_in_line = bool(refusals) and all(
            each.counts_others if isinstance(each, OverLimit) else job.runs_elsewhere and each.stage == "nodes"
            for each in refusals
        )
    return is_in_line and bool(session.keeps_room(job))


def _is_share(reason: Reason) -> bool:
    return isinstance(reason, QueueLimit) and any(each.limited_by == "share" for each in reason.shortfalls)


def _binds_keep_failing(job: Job) -> bool:
    return any(task.failed_binds >= BIND_ATTEMPTS for task in job.tasks[Status.PENDING].values())


def _requests_something(shape: Shape) -> bool:
    return not shape.best_effort


def _partly_bound(job: Job) -> bool:
    """A job that has run and then lost pods is another matter: its phase is Running or Unknown."""
    return job.phase in ("Pending", "Inqueue") and bool(job.tasks[Status.BOUND])


def _give_up(session: Session, job: Job) -> bool:
    bound = job.tasks[Status.BOUND].values()
    due = max(task.bound_at for task in bound) + PARTIAL_GANG_SECONDS
    message = f"Only {len(bound)} of the gang's {job.min_member} pods were bound, and the rest cannot follow."
    return release_when_due(session, job, due, "GangIncomplete", message)
