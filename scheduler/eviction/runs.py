"""A job's bound pods in the order in which they are taken, with like neighbours together."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from operator import attrgetter

from scheduler.framework.session import Session
from scheduler.placement.topology.buckets import has_wishes
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_LIKENESS = attrgetter("fresh", "shape", "role", "priority")
#: Pods, whether they are fresh, and what is equal for pods that play the same part in their jobs.
Run = tuple[list[Task], bool, Hashable]


def runs_of(session: Session, job: Job) -> Sequence[Run]:
    """The last in order first. They are remembered until the job changes or a pod of it moves, even on trial."""
    bound = job.tasks[Status.BOUND]
    if len(bound) < 2:
        return [_run(job, [task]) for task in bound.values()]
    # Only task topology orders like pods by more than their position, and its buckets last for one session.
    if has_wishes(job):
        return _runs(job, sorted(bound.values(), key=session.task_order, reverse=True))

    def find() -> list[Run]:
        runs = _runs(job, sorted(bound.values(), key=attrgetter("position"), reverse=True))
        return runs if len(runs) == 1 else _runs(job, sorted(bound.values(), key=session.task_order, reverse=True))

    return session.memo.get("runs", job, (job.version, job.recounts), find, keep=len(session.state.jobs))


def _runs(job: Job, tasks: Iterable[Task]) -> list[Run]:
    by_subgroup = groupby(tasks, job.subgroups.of_task.get)
    return [_run(job, list(run)) for _, members in by_subgroup for _, run in groupby(members, _LIKENESS)]


def _run(job: Job, tasks: list[Task]) -> Run:
    first = tasks[0]
    return tasks, first.fresh, (first.shape, first.role, first.priority, job.subgroups.of_task.get(first))
