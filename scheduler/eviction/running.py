"""The bound pods of each queue as arrays, kept from claim to claim and between sessions. Only what changes is read."""

from collections.abc import Hashable, Sequence
from itertools import compress, count
from typing import NamedTuple, TypeVar

import numpy as np

from scheduler.eviction.runs import runs_of
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection
from scheduler.manifests.booleans import is_preemptable
from scheduler.manifests.names import PREEMPTABLE
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

H = TypeVar("H", bound=Hashable)
#: Counts of GPUs stop here, which keeps the sums of their prices exact.
MOST_GPUS = 2**25
_BOUND = Status.BOUND

# The facts of a pod's job: a number of its own, its priority, how many pods are bound, and when the first and the last
# of them were placed. Then whether all run, whether it can spare one, and how many stop if one is taken alone.
JOB, PRIORITY, SIZE, FIRST_START, LAST_START, RUNS, SPARES, STALLS = range(8)
#: Whether its pods are all alike, and nothing but these facts goes into their rank.
IS_PLAIN = 8
#: Whether anything may protect some of its pods.
IS_GUARDED = 9
#: Of the pod itself: the number in its queue of the resources that it asks for, and the thousandths of its GPUs.
SORT, THOUSANDTHS = 10, 11
#: From here on, as `footprints` has it.
FOOTPRINT = 12
#: A footprint is the column of the pod's node, the GPUs that it asks for, and its request by the node table's rows.
COLUMN, GPUS, REQUEST = range(3)


class Pods(NamedTuple):
    """A job's pods lie together, and those of a plain job in the order in which they are taken. Never changed."""

    tasks: list[Task]
    #: Pods by facts.
    facts: Floats

    def only(self, kept: Mask) -> "Pods":
        return self if kept.all() else Pods(list(compress(self.tasks, kept.tolist())), self.facts[kept])


class Holdings:
    """Of one queue."""

    def __init__(self, pods: Pods) -> None:
        self.pods = pods
        #: By number, a shape of each sort that it has.
        self.samples: dict[int, Shape] = {}
        self.numbers: dict[Job, int] = {}
        self.as_of: int | None = None
        #: Each job's charge when it was read. Whatever happens to a job, on trial too, it is charged anew.
        self.charges: dict[Job, object] = {}
        self.sorts: dict[Hashable, tuple[int, Shape]] = {}


class Running:
    """Serves one state under one config. A queue is read only once it is asked about."""

    def __init__(self, width: int) -> None:
        self.nothing = Pods([], np.zeros((0, width)))
        self._queues: dict[str, Holdings] = {}
        self._numbers = count()

    def of(self, session: Session, queue: str) -> Holdings:
        charges = session.state.charges
        if (own := self._queues.get(queue)) is None:
            if len(self._queues) > 2 * len(charges.holders):
                self._queues = {key: each for key, each in self._queues.items() if key in charges.holders}
            own = self._queues[queue] = Holdings(self.nothing)
        if own.as_of != (as_of := charges.changes.get(queue)):
            self._catch_up(session, own, charges.holders.get(queue, {}))
            own.as_of = as_of
        return own

    def _catch_up(self, session: Session, own: Holdings, holders: dict[str, Job]) -> None:
        stale = [job for job, was in own.charges.items() if job.charged is not was]
        for job in stale:
            del own.charges[job]
        if gone := [own.numbers.pop(job) for job in stale if job in own.numbers]:
            own.pods = own.pods.only(~np.isin(own.pods.facts[:, JOB], gone))
        changed = {job: job.charged for job in holders.values() if job not in own.charges}
        if jobs := [job for job in changed if job.tasks[_BOUND]]:
            own.numbers.update(zip(jobs, self._numbers, strict=False))
            new = _read(session, own, jobs)
            own.pods = Pods(own.pods.tasks + new.tasks, np.concatenate([own.pods.facts, new.facts]))
        own.charges |= changed
        if gone or jobs:
            present = set(own.pods.facts[:, SORT].tolist())
            own.samples = {number: shape for number, shape in own.sorts.values() if number in present}


def running_in(session: Session) -> Running:
    state = session.state

    def basis() -> Hashable:
        priorities = [(key, each.value) for key, each in state.priority_classes.items()]
        return *priorities, state.default_class, *(each.watches() for each in _protections(session))

    width = FOOTPRINT + REQUEST + len(state.nodes.rows)
    version = width, session.memo.get("basis of running pods", None, state.version, basis)
    return session.memo.get("running pods", None, version, lambda: Running(width))


def footprints(nodes: NodeTable, tasks: Sequence[Task]) -> Floats:
    shapes, shape = numbered([task.shape for task in tasks])
    none, records = [0] * len(nodes.rows), nodes.records
    table = np.array([(0, each.gpus, *map(each.request.get, nodes.rows, none)) for each in shapes], float)
    found: Floats = table.reshape(-1, REQUEST + len(none))[shape]
    found[:, COLUMN] = [records[task.node].index for task in tasks]
    return found


def heads_of(numbers: Ints | Floats | Mask) -> Mask:
    """Where a run of equal numbers begins."""
    heads = np.ones(len(numbers), bool)
    heads[1:] = numbers[1:] != numbers[:-1]
    return heads


def numbered(items: Sequence[H]) -> tuple[list[H], Ints]:
    """The distinct items in the order in which they come, and each item's number among those."""
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, items), np.int64, len(items))


def opts_out(task: Task) -> bool:
    meta = task.pod.metadata
    is_marked = PREEMPTABLE in meta.annotations or PREEMPTABLE in meta.labels
    return is_marked and not is_preemptable(meta, unmarked=True) and not task.fresh


def _protections(session: Session) -> list[Protection[object]]:
    judges = dict.fromkeys([*session.plugins[Evictions.reclaimable], *session.plugins[Evictions.preemptable]])
    return [each for each in judges if isinstance(each, Protection)]


def _read(session: Session, own: Holdings, jobs: list[Job]) -> Pods:
    state, now, is_declared = session.state, session.now, session.config.takes_shortcuts
    protections = _protections(session)

    def is_guarded(tasks: list[Task]) -> bool:
        return not is_declared or any(map(opts_out, tasks)) or any(each.may_protect(tasks) for each in protections)

    tasks: list[Task] = []
    # One flat list: a tuple for each job would have the garbage collector walk the whole state.
    flat: list[float] = []
    for job in jobs:
        bound, is_plain = list(job.tasks[_BOUND].values()), not (job.told_idle or job.subgroups.policies)
        size, ready, least = len(bound), job.ready, job.min_member
        if is_plain and size > 1 and (is_plain := len(runs := runs_of(session, job)) == 1):
            bound = runs[0][0]
        first = bound[0]
        is_plain = is_plain and not first.fresh and size * first.holding.thousandths < MOST_GPUS
        spares, stalls = ready > least and job.can_spare([first]), ready if ready == least else 1
        tasks += bound
        flat += own.numbers[job], state.priority_of(job), size, *job.started(now), job.running == size
        flat += spares, stalls, is_plain and not (ready > least and first in job.leaders), 0
    of_jobs = np.array(flat, float).reshape(-1, SORT)
    if is_guarded(tasks):
        of_jobs[:, IS_GUARDED] = [is_guarded(list(job.tasks[_BOUND].values())) for job in jobs]
    sorts: dict[Shape, int] = {}
    for shape in {task.shape for task in tasks}:
        sort = (*shape.request, state.gpus.may_hold(shape)) if is_declared else shape
        sorts[shape] = own.sorts.setdefault(sort, (len(own.sorts), shape))[0]
    of_pods = np.array([[sorts[task.shape] for task in tasks], [task.holding.thousandths for task in tasks]], float)
    sizes = of_jobs[:, SIZE].astype(np.int64)
    return Pods(tasks, np.hstack([of_jobs.repeat(sizes, axis=0), of_pods.T, footprints(state.nodes, tasks)]))
