"""Room that another scheduler has cleared is kept from all but more urgent pods, as kube-scheduler keeps it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scheduler.framework.session import Session
from scheduler.framework.site import NOW
from scheduler.placement.jobs import place_minimum
from scheduler.state.cluster import State
from scheduler.state.tasks import Status, Task


def outrank_nominees(session: Session) -> None:
    """Starts the jobs that found no idle room, and fit into that of nominees of a lower priority."""
    state = session.state
    lowest = min(map(_priority, state.nominees))
    urgent = [
        job
        for job in session.jobs
        if job.admitted and not (job.has_minimum or job.tasks[Status.PIPELINED]) and state.priority_of(job) > lowest
        if job.tasks[Status.PENDING] and job not in session.unplaceable and not session.invalid(job)
    ]
    for job in sorted(urgent, key=session.job_order):
        outranked = [task for task in state.nominees if _priority(task) < state.priority_of(job)]
        with _without(state, outranked), session.journal.statement() as statement:
            if not place_minimum(session, job, NOW):
                statement.commit()
                session.reasons.pop(job.key, None)


def _priority(task: Task) -> int:
    return task.pod.spec.priority or 0


@contextmanager
def _without(state: State, tasks: Sequence[Task]) -> Iterator[None]:
    """Not through the journal, whose readers take every move for one of a job."""
    nodes = {task: task.node for task in tasks}
    for task in tasks:
        state.move([task], Status.PENDING, [""], (), None)
    try:
        yield
    finally:
        for task, node in nodes.items():
            state.move([task], Status.PIPELINED, [node], (), None)
