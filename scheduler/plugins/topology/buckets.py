"""A job's wishes about which of its roles share a node, and the buckets of pods that honour them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import permutations

from scheduler.manifests.amounts import CPU, MEMORY, gpus_in
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

AFFINITY = "volcano.sh/task-topology-affinity"
ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
TASK_ORDER = "volcano.sh/task-topology-task-order"
MAX_LENGTH = 2048


@dataclass(slots=True, eq=False)
class Bucket:
    number: int
    tasks: list[Task] = field(default_factory=list)
    roles: Counter[str] = field(default_factory=Counter)
    load: float = 0.0


class Buckets:
    """Empty if the job has no wishes, or one of them names a role that it lacks."""

    def __init__(self, job: Job) -> None:
        annotations = job.group.metadata.annotations if job.group else {}
        self.of_task: dict[Task, Bucket] = {}
        self.largest = 0
        together, apart = _lists(annotations, AFFINITY), _lists(annotations, ANTI_AFFINITY)
        order = [role for roles in _lists(annotations, TASK_ORDER) for role in roles]
        self._together, self._apart = _pairs(together), _pairs(apart)
        # Roles that must keep apart from themselves choose first, then those drawn to others, and so on.
        self._urgency: dict[str, int] = {}
        for urgency, (lists, alone) in enumerate(((apart, False), (together, True), (together, False), (apart, True))):
            self._urgency |= {role: urgency for roles in lists if (len(roles) == 1) == alone for role in roles}
        self._order = {role: len(order) - place for place, role in enumerate(order)}
        tasks = [*job.placed_tasks(), *job.tasks[Status.PENDING].values()] if self._urgency else []
        if {*self._urgency, *order} <= {task.role for each in job.tasks for task in each.values()}:
            self._fill([task for task in tasks if task.role in self._urgency])

    def rank(self, task: Task) -> tuple[int, int]:
        return -self._order.get(task.role, 0), -self._urgency.get(task.role, 0)

    def conflicts(self, role: str, other: str) -> bool:
        return (role, other) in self._apart

    def _fill(self, tasks: list[Task]) -> None:
        buckets: list[Bucket] = []
        on_node: dict[str, Bucket] = {}
        for task in sorted(tasks, key=lambda each: (not each.node, self.rank(each), each.position)):
            if task.node:
                bucket = on_node.get(task.node)
            else:
                best = max(buckets, key=lambda each: (self._pull(task.role, each), -each.load), default=None)
                bucket = best if best and self._pull(task.role, best) >= 0 else None
            if not bucket:
                buckets.append(bucket := Bucket(len(buckets)))
                on_node[task.node] = bucket
            request = task.shape.request
            bucket.tasks.append(task)
            bucket.roles[task.role] += 1
            bucket.load += request.get(CPU, 0) + request.get(MEMORY, 0) / 2**20 + 1000 * gpus_in(request)
            self.of_task[task], self.largest = bucket, max(self.largest, len(bucket.tasks))

    def _pull(self, role: str, bucket: Bucket) -> int:
        pairs = (((role, other), count) for other, count in bucket.roles.items())
        return sum(count * ((pair in self._together) - (pair in self._apart)) for pair, count in pairs)


def has_wishes(job: Job) -> bool:
    annotations = job.group.metadata.annotations if job.group else {}
    return AFFINITY in annotations or ANTI_AFFINITY in annotations


def _lists(annotations: Mapping[str, str], key: str) -> list[list[str]]:
    text = annotations.get(key, "")[:MAX_LENGTH]
    lists = (list(dict.fromkeys(filter(None, map(str.strip, part.split(","))))) for part in text.split(";"))
    return [roles for roles in lists if roles]


def _pairs(lists: list[list[str]]) -> set[tuple[str, str]]:
    """One name alone means among its own pods."""
    return {pair for roles in lists for pair in (permutations(roles, 2) if roles[1:] else [(roles[0], roles[0])])}
