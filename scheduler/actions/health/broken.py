"""A gang that has run and then lost pods is repaired first, and released if that takes too long."""

from collections.abc import Iterator

from scheduler.actions.health.release import is_service, release_when_due
from scheduler.actions.health.timeouts import timeouts_by_queue
from scheduler.framework.session import Session
from scheduler.manifests.duration import format_duration
from scheduler.manifests.health import PODS_LOST, Timeouts
from scheduler.plan.setbacks import Setback
from scheduler.reasons import Reason
from scheduler.reasons.health import GangBroken, NodeNotReady
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: The conditions of a PodGroup that date from when it fell below its minimum.
_SHORT = ("Unschedulable", PODS_LOST)
#: How long the nodes that a gang's pods have left are kept for successors that do not exist yet.
SUCCESSION_S = 10.0
#: The longest that a pod's shutdown adds to that.
LONGEST_SHUTDOWN_S = 60.0
#: A kubelet also rejects pods while its device plugin restarts.
FORGIVEN_REJECTIONS = 1


def is_broken(session: Session, job: Job) -> bool:
    return job.is_broken and session.keeps_gangs_whole


def keep_vacated_nodes(session: Session, job: Job) -> None:
    """Its controller makes the successors within moments, and would find the room gone."""
    nodes = session.state.nodes
    if job.has_its_pods or not job.vacated or not _has_lost_pods(job):
        return
    deadlines = [task.pod.metadata.deletion_timestamp for task in job.tasks[Status.LEAVING].values()]
    since = _broken_since(session, job)
    gone = min(max([since, *(each.timestamp() for each in deadlines if each)]), since + LONGEST_SHUTDOWN_S)
    if session.now < gone + SUCCESSION_S:
        session.wake_by(gone + SUCCESSION_S)
        session.vacated[job] = nodes.mask_of(nodes.records[each].index for each in job.vacated if each in nodes.records)


def shun_rejecting_nodes(session: Session, job: Job) -> None:
    """Each bind there would make the gang look whole for a moment, and so put its release off for ever."""
    count, at, names, _ = job.rejections
    if count > FORGIVEN_REJECTIONS:
        until = Setback(count - FORGIVEN_REJECTIONS, at).until + _timeout(session, job)
        if session.now < until:
            session.wake_by(until)
            nodes = session.state.nodes
            session.shunned[job] = nodes.mask_of(nodes.records[each].index for each in names if each in nodes.records)


def give_up(session: Session, job: Job) -> None:
    if due := _release_at(session, job):
        waited = format_duration(_timeout(session, job))
        message = f"The gang has had fewer than its {job.min_member} pods for {waited}, and waits to start again whole."
        release_when_due(session, job, due, "GangBroken", message)


def troubles(session: Session, job: Job) -> Iterator[Reason]:
    health = session.state.health
    if job.stranded and (pods := health.stranded_pods(job)):
        is_lost = pods[0].status is not Status.BOUND
        yield NodeNotReady(len(pods), pods[0].name, pods[0].node, is_lost, health.in_outage)
    if is_broken(session, job) and job.running and _has_lost_pods(job):
        yield GangBroken(job.ready, job.min_member, int(_release_at(session, job)))


def _timeout(session: Session, job: Job) -> float:
    return timeouts_by_queue(session).get(job.queue, Timeouts()).repair


def _release_at(session: Session, job: Job) -> float:
    """0 for never."""
    timeout = _timeout(session, job)
    is_left_alone = not (timeout and _has_lost_pods(job)) or is_service(job) or session.state.health.in_outage
    return 0 if is_left_alone else _broken_since(session, job) + timeout


def _has_lost_pods(job: Job) -> bool:
    """As opposed to one that is finishing, whose pods go once they have succeeded."""
    if job.count(Status.PENDING, Status.HELD, Status.PIPELINED) or job.stranded:
        return True
    # Pods that went before a restart have left no other trace.
    told = job.group and any((each.type, each.status) == (PODS_LOST, "True") for each in job.group.status.conditions)
    return bool(job.owner) or (bool(job.vacated or told) and not job.tasks[Status.SUCCEEDED])


def _broken_since(session: Session, job: Job) -> float:
    """The PodGroup's condition says so across a restart. A gang that was never whole since cannot reset it."""
    assert job.group
    if job.phase == "Running":
        # Pods above the minimum may have waited since long before the failure.
        made = min(task.pod.metadata.created for task in job.tasks[Status.PENDING].values())
        failed = max(task.pod.finished_at or task.bound_at for task in job.tasks[Status.FAILED].values())
        return max(made, failed) or session.now
    told = (each for each in job.group.status.conditions if each.type in _SHORT and each.status == "True")
    stored = (each.last_transition_time.timestamp() for each in told if each.last_transition_time)
    is_current = job.group.status.phase == "Unknown"
    return job.broken_at or max(min([session.now, *(stored if is_current else ())]), job.started(session.now)[0])
