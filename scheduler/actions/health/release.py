"""Takes its nodes from a gang that can do no work."""

from collections.abc import Sequence

from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection
from scheduler.manifests.kubernetes.operators import LWS_NAME
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

#: The pods of these serve on, however few they are.
_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet", "RayCluster")


def release_when_due(session: Session, job: Job, due: float, reason: str, message: str) -> bool:
    """Whether the time has come."""
    if session.now < due:
        session.wake_by(due)
        return False
    serves = is_service(job)
    for task in sorted(job.tasks[Status.BOUND].values(), key=session.task_order):
        if not must_stay(session, [task], serves=serves):
            session.journal.evict(task, reason, message)
    return True


def must_stay(session: Session, tasks: Sequence[Task], *, serves: bool) -> bool:
    """An owner's shield guards work, and only a service does any below its minimum."""
    judges = session.plugins[Evictions.protects]
    return any(task.is_guest for task in tasks) or any(
        each.protects(tasks, ()) for each in judges if serves or not (isinstance(each, Protection) and each.shield)
    )


def is_service(job: Job) -> bool:
    pods = (task.pod.metadata for task in job.tasks[Status.BOUND].values())
    return all(each.controller and each.controller.kind in _SERVICES and LWS_NAME not in each.labels for each in pods)
