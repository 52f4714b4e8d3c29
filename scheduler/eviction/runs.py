"""A job's bound pods in the order in which they are taken, with like neighbours together."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_BOUND = Status.BOUND
#: Pods, whether they are fresh, and what is equal for pods that play the same part in their jobs.
Run = tuple[list[Task], bool, Hashable]


def runs_of(session: Session, job: Job) -> Sequence[Run]:
    """The last in order first. They are remembered until the job changes or a pod of it moves, even on trial."""
    bound = job.tasks[_BOUND]
    if len(bound) < 2 and not job.subgroups.policies:
        return [([task], task.fresh, (session.classes.of_pods(job)(task), task.holding)) for task in bound.values()]

    def by_position() -> list[Run]:
        return _runs(session, job, sorted(bound.values(), key=attrgetter("position"), reverse=True))

    runs = session.memo.get("runs", job, (job.version, job.recounts), by_position, keep=len(session.state.jobs))
    if len(runs) == 1:
        return runs
    # Like pods differ only in position, so runs that keep their order among themselves need no pod looked at.
    ends = [[session.task_order(run[0]), session.task_order(run[-1])] for run, *_ in runs]
    order = sorted(range(len(runs)), key=ends.__getitem__, reverse=True)
    if all(ends[before][1] > ends[after][0] for before, after in pairwise(order)):
        return [runs[each] for each in order]
    return _runs(session, job, sorted(bound.values(), key=session.task_order, reverse=True))


def _runs(session: Session, job: Job, tasks: Iterable[Task]) -> list[Run]:
    class_of, subgroup_of = session.classes.of_pods(job), job.subgroups.of_task.get
    leaders = job.leaders if job.ready > job.min_member else ()
    runs = groupby(tasks, lambda task: (task.fresh, class_of(task), task.holding, subgroup_of(task), task in leaders))
    return [(list(run), key[0], key[1:]) for key, run in runs]
