"""Jobs that every rule judges alike, so that a backlog of them costs one attempt."""

from collections.abc import Hashable

from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


def likeness_of(session: Session, job: Job) -> Hashable:
    """Equal for jobs whose minimums fit or fail alike. A job with anything of its own is like no other."""
    assert job.group
    state, spec, pending = session.state, job.group.spec, job.tasks[Status.PENDING].values()
    is_plain = not (
        spec.sub_group_policy or spec.topology_affinity or len(job.min_roles) > 1 or session.config.has_extender
    )
    if not is_plain or len(pending) < sum(map(len, job.tasks)) or job in session.drained or job in session.cooling_off:
        return job
    shapes = {(task.shape, task.role in job.min_roles) for task in pending}
    if len(shapes) != 1 or any(task.nominated or state.neighbours.terms_picking(task) for task in pending):
        return job
    if any(task.shape.wants and session.judges_alone(task) for task in pending):
        return job
    return (
        job.queue,
        state.priority_of(job),
        spec.network_topology,
        job.min_member,
        len(pending),
        tuple(job.min_roles.values()),
        shapes.pop(),
    )
