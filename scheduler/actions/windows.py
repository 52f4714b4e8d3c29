"""Empties the nodes of a Reservation that says `evict`. Every session sees to it, whatever its actions."""

from scheduler.framework.session import Session
from scheduler.placement.windows import name_as_seen
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task
from scheduler.times.standings import going_with
from scheduler.times.windows import Window, WindowBook


def open_windows(session: Session) -> None:
    book, now = session.state.book(WindowBook), session.now
    if not book.allotted(now, session.config.sick_when):
        return
    for window in book.windows(now):
        session.wake_by(window.start if now < window.start else window.end)
        if not (window.evict and now >= window.start and (there := book.uninvited(window))):
            continue
        if book.vouched_for < window.start:
            session.plan.opening = session.plan.opening or window.start
        else:
            for job, tasks in there.items():
                _evict(session, window, job, tasks)


def _evict(session: Session, window: Window, job: Job, tasks: list[Task]) -> None:
    """No shield or disruption budget holds: those are the job's own, and the Reservation is an admin's."""
    tasks = going_with(job, tasks)
    purpose = "other queues" if window.queues else "maintenance"
    message = f"Reservation {name_as_seen(session, window, job)} has nodes of this job for {purpose} {window.span}."
    session.journal.evict_all(sorted(tasks, key=lambda task: task.position), "NodeReserved", message)
