"""A job's bound pods in the order in which they are taken, with like neighbours together."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby, pairwise
from operator import attrgetter, countOf

from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_BOUND = Status.BOUND
_POSITION, _HOLDING, _NODE_NAME = attrgetter("position"), attrgetter("holding"), attrgetter("pod.spec.node_name")
#: Pods, whether they are fresh, and what is equal for pods that play the same part in their jobs.
Run = tuple[list[Task], bool, Hashable]


def runs_of(session: Session, job: Job) -> Sequence[Run]:
    """The last in order first. They are remembered until the job changes or a pod of it moves, even on trial."""
    bound = job.tasks[_BOUND]
    if len(bound) < 2 and not job.subgroups.policies:
        return [([task], task.fresh, (session.classes.of_pods(job)(task), task.holding)) for task in bound.values()]

    def by_position() -> list[Run]:
        return _runs(session, job, sorted(bound.values(), key=_POSITION, reverse=True))

    runs = session.memo.get("runs", job, (job.version, job.recounts), by_position, keep=len(session.state.jobs))
    if len(runs) == 1:
        return runs
    # Like pods differ only in position, so runs that keep their order among themselves need no pod looked at.
    ends = [[session.task_order(run[0]), session.task_order(run[-1])] for run, *_ in runs]
    order = sorted(range(len(runs)), key=ends.__getitem__, reverse=True)
    if all(ends[before][1] > ends[after][0] for before, after in pairwise(order)):
        return [runs[each] for each in order]
    return _runs(session, job, sorted(bound.values(), key=session.task_order, reverse=True))


def as_one_run(session: Session, job: Job) -> list[Task] | None:
    """Its bound pods as `runs_of` has them, if they are all alike and none is fresh, a leader or in a subgroup."""
    tasks = list(job.tasks[_BOUND].values())
    if job.subgroups.policies or (job.ready > job.min_member and job.leaders):
        return None
    if not all(map(_NODE_NAME, tasks)) and any(task.fresh for task in tasks):
        return None
    if len(tasks) > 1:
        for of in (session.classes.of_pods(job), _HOLDING):
            if countOf(map(of, tasks), of(tasks[0])) < len(tasks):
                return None
        tasks.sort(key=_POSITION, reverse=True)
    return tasks


def _runs(session: Session, job: Job, tasks: Iterable[Task]) -> list[Run]:
    class_of, subgroup_of = session.classes.of_pods(job), job.subgroups.of_task.get
    leaders = job.leaders if job.ready > job.min_member else ()
    runs = groupby(tasks, lambda task: (task.fresh, class_of(task), task.holding, subgroup_of(task), task in leaders))
    return [(list(run), key[0], key[1:]) for key, run in runs]
