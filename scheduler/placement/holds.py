"""Room that is held for a job, because it is being freed for it."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from scheduler.framework.session import Session
from scheduler.framework.site import NOW, SOON, Cohort, Site
from scheduler.framework.stages import Filtering
from scheduler.placement.confinement import confined
from scheduler.placement.domains import keeps_its_limits
from scheduler.placement.jobs import place_minimum
from scheduler.placement.pods import put_on
from scheduler.reasons import Reason
from scheduler.reasons.nodes import RoomBeingFreed, RoomTaken
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task, requests_of

Places = Mapping[Task, str]


def restore_holds(session: Session) -> None:
    """Pipelines nominated pods again. A job whose minimum no longer fits loses its nominations."""
    nominated = {
        job: places
        for job in session.jobs
        if job.admitted and job not in session.unplaceable and job not in session.held_back
        if (places := nominations_of(job))
    }
    valid = [job for job in sorted(nominated, key=session.job_order) if not session.invalid(job)]
    # Those that must look for other room come last, so that they take nobody's.
    for job in [job for job in valid if not hold(session, job, nominated[job], elsewhere=False)]:
        hold(session, job, nominated[job])


def is_owed_its_room(session: Session, job: Job) -> bool:
    """Whether pods were evicted from the nodes that are kept for it, or those nodes are ready for it by now."""
    records = session.state.nodes.records
    hosts = {task.node for task in job.tasks[Status.PIPELINED].values()}
    leaving = [task for name in hosts for task in records[name].tasks.values() if task.status is Status.LEAVING]
    return not leaving or any(task.is_victim for task in leaving)


def hold(session: Session, job: Job, places: Places, *, elsewhere: bool = True) -> bool:
    """Keeps room for the job's minimum, or for pods above it, on those nodes as far as they still have it."""
    with session.journal.statement() as statement:
        _place_on(session, job, places, SOON)
        if not job.has_minimum and (not elsewhere or place_minimum(session, job, SOON)):
            return False
        if not job.tasks[Status.PIPELINED]:
            return False
        statement.commit()
    session.nominated[job] = None
    session.reasons[job.key] = (waiting_for_room(job),)
    return True


def loose_holders(session: Session) -> list[Job]:
    """The jobs that wait for room which is being freed, and to which nothing has been promised."""
    return [job for job in session.jobs if job.tasks[Status.PIPELINED] and job not in session.nominated]


def hold_loosely(session: Session, job: Job, places: Places) -> None:
    """Gives a loose holder its places back, or others, if there still are any."""
    if hold(session, job, places):
        del session.nominated[job]
    else:
        session.reasons[job.key] = (RoomTaken("That job ranks higher."),)


def release(session: Session, job: Job) -> Places:
    places = {task: task.node for task in job.tasks[Status.PIPELINED].values()}
    session.journal.unplace_all(list(places))
    return places


def take_up(session: Session, job: Job) -> bool:
    """Binds a job that holds room, if that room is free by now or there is idle room elsewhere.

    Pods above its minimum are bound one by one, as their own room comes free.
    """
    with session.journal.statement() as statement:
        places = release(session, job)
        if job.has_minimum:
            for site in (NOW, SOON):
                _place_on(session, job, {t: node for t, node in places.items() if t.status is Status.PENDING}, site)
        elif not bind_on(session, job, places) and place_minimum(session, job, NOW):
            return False
        statement.commit()
    return True


def bind_on(session: Session, job: Job, places: Places) -> bool:
    """Binds the job's minimum on just those nodes, or nothing."""
    with session.journal.statement() as statement:
        _place_on(session, job, places, NOW)
        if is_whole := job.has_minimum:
            statement.commit()
    return is_whole


def nominations_of(job: Job) -> Places:
    return {task: task.nominated for task in job.tasks[Status.PENDING].values() if task.nominated}


def waiting_for_room(job: Job) -> Reason:
    held = job.tasks[Status.PIPELINED].values()
    return RoomBeingFreed(pods=len(held), nodes=len({task.node for task in held}))


def _place_on(session: Session, job: Job, places: Places, site: Site) -> None:
    """Places those that fit, unless they would no longer lie within the job's network limits."""
    records, site = session.state.nodes.records, confined(session, job, site)
    left = sorted((task for task, node in places.items() if node in records), key=session.task_order)
    if session.queue_limits(job, requests_of(left)):
        return
    with session.journal.statement() as statement:
        while left:
            unplaced = [
                task
                for cohort, like in groupby(left, session.cohort_of)
                for task in _place_like_on(session, job, cohort, list(like), places, site)
            ]
            # A pod that must join others gets another try once those are there.
            left = unplaced if len(unplaced) < len(left) else []
        # What they are charged by model, and for parts of GPUs, shows only once they have their nodes.
        beside = {key: 0 for task in places if task.node for key in task.holding.request}
        is_within = not (beside and session.queue_limits(job, beside))
        if (
            is_within
            and keeps_its_limits(session, job)
            and not any(0 < each.placed < each.policy.sub_group_size for each in job.subgroups.all.values())
        ):
            statement.commit()


def _place_like_on(
    session: Session, job: Job, cohort: Cohort, tasks: list[Task], places: Places, site: Site
) -> list[Task]:
    """Returns those that do not fit."""
    records, placer = session.state.nodes.records, session.placer
    one_by_one = placer.goes_pod_by_pod(cohort) or session.plugins[Filtering.group_shortfalls]
    unplaced: list[Task] = []
    for together in ([task] for task in tasks) if one_by_one else (tasks,):
        slots = placer.slots(job.queue, cohort, site)
        fitting: list[Task] = []
        asked: Counter[str] = Counter()
        for task in together:
            asked[node := places[task]] += 1
            (fitting if asked[node] <= slots[records[node].index] else unplaced).append(task)
        if fitting:
            put_on(session, fitting, [places[task] for task in fitting], site.room)
    return unplaced
