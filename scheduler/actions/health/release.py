"""Takes its nodes from a gang that is below its minimum."""

from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


def release_when_due(session: Session, job: Job, due: float, reason: str, message: str) -> bool:
    """Whether the time has come."""
    if session.now < due:
        session.wake_by(due)
        return False
    for task in sorted(job.tasks[Status.BOUND].values(), key=session.task_order):
        if not session.protects([task]):
            session.journal.evict(task, reason, message)
    return True
