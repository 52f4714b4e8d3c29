"""The bound pods of each queue as arrays, kept from claim to claim and between sessions. Only what changes is read."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import compress, count, groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from scheduler.eviction.runs import as_one_run
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection
from scheduler.manifests.annotations import is_preemptable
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
#: Of the pod itself: the sort of its shape, and the thousandths of its GPUs.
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


class QueuePods:
    """Of one queue."""

    def __init__(self, pods: Pods) -> None:
        self.pods = pods
        #: By number, a shape of each sort that it has.
        self.samples: dict[int, Shape] = {}
        self.numbers: dict[Job, int] = {}
        self.as_of: int | None = None
        #: Each job's charge when it was read. Whatever happens to a job, on trial too, it is charged anew.
        self.charges: dict[Job, object] = {}


class RunningPods:
    """Serves one state under one config. A queue is read only once it is asked about."""

    def __init__(self, width: int) -> None:
        self.nothing = Pods([], np.zeros((0, width)))
        self._queues: dict[str, QueuePods] = {}
        self._numbers = count()
        #: Shapes of one sort request the same resources. Each sort has a number, and the first shape stands for it.
        self._sorts: dict[Hashable, int] = {}
        self._samples: list[Shape] = []

    def of(self, session: Session, queues: Iterable[str]) -> dict[str, QueuePods]:
        charges = session.state.charges
        if len(self._queues) > 2 * len(charges.holders):
            self._queues = {key: each for key, each in self._queues.items() if key in charges.holders}
        found = {key: self._queues.get(key) or QueuePods(self.nothing) for key in queues}
        if behind := [key for key, own in found.items() if own.as_of != charges.changes.get(key)]:
            news = [self._renumber(found[key], charges.holders.get(key, {})) for key in behind]
            numbered_jobs = {
                job: found[key].numbers[job] for key, jobs in zip(behind, news, strict=True) for job in jobs
            }
            pods, end = self._read(session, numbered_jobs), 0
            sorts = pods.facts[:, SORT].astype(np.int64).tolist()
            for key, jobs in zip(behind, news, strict=True):
                own, start, end = found[key], end, end + sum([len(job.tasks[_BOUND]) for job in jobs])
                kept = own.pods
                if jobs:
                    facts = np.concatenate([kept.facts, pods.facts[start:end]])
                    own.pods = Pods(kept.tasks + pods.tasks[start:end], facts)
                present = {*sorts[start:end], *(kept.facts[:, SORT].astype(np.int64).tolist() if kept.tasks else ())}
                own.samples = {sort: self._samples[sort] for sort in present}
                own.as_of, self._queues[key] = charges.changes.get(key), own
        return found

    def _renumber(self, own: QueuePods, holders: dict[str, Job]) -> list[Job]:
        """Drops the pods of the jobs that have changed. Returns the jobs that are to be read."""
        stale = [job for job, was in own.charges.items() if job.charged is not was]
        for job in stale:
            del own.charges[job]
        if gone := [own.numbers.pop(job) for job in stale if job in own.numbers]:
            own.pods = own.pods.only(~np.isin(own.pods.facts[:, JOB], gone))
        changed = {job: job.charged for job in holders.values() if job not in own.charges}
        own.charges |= changed
        jobs = [job for job in changed if job.tasks[_BOUND]]
        own.numbers.update(zip(jobs, self._numbers, strict=False))
        return jobs

    def _read(self, session: Session, jobs: dict[Job, int]) -> Pods:
        state, is_declared = session.state, session.config.takes_shortcuts
        tasks, facts = _of_jobs(session, jobs)
        sorts: dict[Shape, int] = {}
        for shape in dict.fromkeys(shapes := [task.shape for task in tasks]):
            sort = (*shape.request, state.gpus.may_hold(shape)) if is_declared else shape
            if sort not in self._sorts:
                self._sorts[sort] = len(self._samples)
                self._samples.append(shape)
            sorts[shape] = self._sorts[sort]
        own = np.array([list(map(sorts.__getitem__, shapes)), [task.holding.thousandths for task in tasks]], float)
        return Pods(tasks, np.hstack([facts, own.T, footprints(state.nodes, tasks)]))


def running_in(session: Session) -> RunningPods:
    state = session.state

    def basis() -> Hashable:
        priorities = [(key, each.value) for key, each in state.priority_classes.items()]
        return *priorities, state.default_class, *(each.watches() for each in _protections(session))

    width = FOOTPRINT + REQUEST + len(state.nodes.rows)
    version = width, session.memo.get("basis of running pods", None, state.version, basis)
    return session.memo.get("running pods", None, version, lambda: RunningPods(width))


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


def _of_jobs(session: Session, numbers: dict[Job, int]) -> tuple[list[Task], Floats]:
    """Their bound pods, and for each the facts of its job."""
    state, now, protections = session.state, session.now, _protections(session)
    is_declared = session.config.takes_shortcuts

    def is_guarded(tasks: list[Task]) -> bool:
        return (
            not is_declared
            or any(task.is_guest or opts_out(task) for task in tasks)
            or any(each.may_protect(tasks) for each in protections)
        )

    tasks: list[Task] = []
    # One flat list: a tuple for each job would have the garbage collector walk the whole state.
    flat: list[float] = []
    for _, like in groupby(numbers, attrgetter("queue")):
        jobs = list(like)
        has_guards = is_guarded([task for job in jobs for task in job.tasks[_BOUND].values()])
        for job in jobs:
            run = None if job.told_idle else as_one_run(session, job)
            bound = run or list(job.tasks[_BOUND].values())
            size, ready, least = len(bound), job.ready, job.min_member
            is_plain = run is not None and size * bound[0].holding.thousandths < MOST_GPUS
            tasks += bound
            flat += numbers[job], state.priority_of(job), size, *job.started(now), job.running == size
            flat += ready > least and job.can_spare(bound[:1]), ready if ready == least else 1
            flat += is_plain, has_guards and is_guarded(bound)
    facts = np.array(flat, float).reshape(-1, SORT)
    return tasks, facts.repeat(facts[:, SIZE].astype(np.int64), axis=0)
