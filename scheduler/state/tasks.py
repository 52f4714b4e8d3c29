"""A pod, as the engine tracks it."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.gpus import NO_GPUS, Holding
from scheduler.manifests.kubernetes.operators import LWS_WORKER
from scheduler.manifests.kubernetes.pod import ContainerWaiting, Pod
from scheduler.plan.plan import Grant
from scheduler.state.shapes import Shape


class Status(IntEnum):
    #: Unbound, and free to be placed.
    PENDING = 0
    #: Unbound, and not to be placed: it is gated or unreadable.
    HELD = 1
    #: Holds room that is still being freed. Only within a session, unless another scheduler has nominated it.
    PIPELINED = 2
    BOUND = 3
    #: Being deleted. It keeps its node's room, but not its queue's quota.
    LEAVING = 4
    #: Should have gone long ago, so nobody counts on its room. Only within a session.
    STUCK = 5
    SUCCEEDED = 6
    FAILED = 7


ON_A_NODE = (Status.PIPELINED, Status.BOUND, Status.LEAVING, Status.STUCK)
#: On a node, and charged to no queue.
DELETED = (Status.LEAVING, Status.STUCK)
# Looking a member up on its enum takes as long as the rest of the properties that compare with it.
_PENDING, _BOUND = Status.PENDING, Status.BOUND
#: Where Spark, KubeRay and Kubeflow's operators write a pod's role, and LeaderWorkerSet its place in a group.
_ROLE_LABELS = (
    "spark-role",
    "ray.io/node-type",
    "training.kubeflow.org/job-role",
    "training.kubeflow.org/replica-type",
)
LEADING_ROLES = frozenset({"driver", "head", "launcher", "master", "mpimaster", "chief", "leader"})
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
_STARTING = ("", "ContainerCreating", "PodInitializing")


@dataclass(slots=True, eq=False)
class Task:
    pod: Pod
    key: str
    shape: Shape
    #: The key of its job, or "" for a pod of another scheduler or one that has no PodGroup yet.
    job: str
    status: Status
    node: str
    #: Why the pod cannot be read, if so.
    error: str = ""
    #: Whether another scheduler has placed it, for a queued job. That would only place it again, so it is no victim.
    is_guest: bool = field(default=False, kw_only=True)
    #: For such a pod that is no part of its queued job's gang: the key of that job, which is charged for it.
    payer: str = field(default="", kw_only=True)
    #: When Pumice bound or evicted it, until the watch shows that.
    assumed_at: float | None = None
    #: What it was given at its placing. Once the watch shows it bound, what the books say that it holds.
    grants: tuple[Grant, ...] = ()
    failed_binds: int = 0
    #: Its GPUs, as of when it last came to a node.
    holding: Holding = NO_GPUS
    #: The node on which room is kept for it, as last decided. The stored pod may not show that yet.
    nominated: str = field(init=False)
    role: str = field(init=False)
    priority: int = field(init=False)
    #: Its place among the job's pods when no plugin has a preference: by the number that ends its name, then age.
    position: tuple[int, float, str] = field(init=False)

    def __post_init__(self) -> None:
        pod, meta = self.pod, self.pod.metadata
        self.nominated = pod.status.nominated_node_name
        self.role = meta.annotations.get(names.TASK_SPEC) or meta.labels.get(names.TASK_SPEC, "")
        self.priority = pod.spec.priority or 0
        if own := meta.annotations.get(names.TASK_PRIORITY):
            self.priority = _number(own, self.priority)
        self.position = _number(meta.name.rpartition("-")[2], 0), meta.created, meta.name

    @property
    def name(self) -> str:
        return self.pod.metadata.name

    @property
    def running(self) -> bool:
        return self.status is _BOUND and self.pod.status.phase == "Running"

    @property
    def trouble(self) -> ContainerWaiting | None:
        """Why the kubelet cannot run one of its containers."""
        status = self.pod.status
        for container in status.init_container_statuses + status.container_statuses:
            if (waiting := container.state.waiting) and waiting.reason not in _STARTING:
                return waiting
        return None

    @property
    def awaits_quota(self) -> bool:
        """Whether only the gate that the scheduler lifts holds it back."""
        return not self.error and [gate.name for gate in self.pod.spec.scheduling_gates] == [names.QUEUE_GATE]

    @property
    def is_critical(self) -> bool:
        """Whether the cluster itself needs it, or it is not Pumice's to move."""
        return (
            self.is_guest
            or self.pod.metadata.namespace == "kube-system"
            or self.pod.spec.priority_class_name in _CRITICAL_CLASSES
        )

    @property
    def is_victim(self) -> bool:
        """Whether it is leaving because a scheduler has evicted it."""
        if self.status is not Status.LEAVING:
            return False
        told = self.pod.condition("DisruptionTarget")
        return not self.pod.metadata.deletion_timestamp or (told is not None and told.reason == names.PREEMPTION)

    @property
    def fresh(self) -> bool:
        """Whether it was bound in the session that is under way, which can still take that back."""
        return not self.pod.spec.node_name and self.assumed_at is None and self.status is _BOUND

    @property
    def bound_at(self) -> float:
        if self.assumed_at is not None:
            return self.assumed_at
        scheduled = self.pod.condition("PodScheduled")
        if scheduled and scheduled.status == "True" and scheduled.last_transition_time:
            return scheduled.last_transition_time.timestamp()
        return at.timestamp() if (at := self.pod.status.start_time) else self.pod.metadata.created


def status_of(pod: Pod, placeable: bool) -> Status | None:
    """None for a pod that holds nothing and never will."""
    if pod.ended:
        return Status.SUCCEEDED if pod.status.phase == "Succeeded" else Status.FAILED
    if pod.metadata.deletion_timestamp:
        return Status.LEAVING if pod.spec.node_name else None
    if pod.spec.node_name:
        return _BOUND
    return _PENDING if placeable and not pod.spec.scheduling_gates else Status.HELD


def _number(text: str, otherwise: int) -> int:
    return int(text) if len(text) <= 11 and text.isascii() and text.removeprefix("-").isdigit() else otherwise


def requests_of(tasks: Iterable[Task]) -> Amounts:
    pods: dict[Shape, int] = {}
    for task in tasks:
        pods[task.shape] = pods.get(task.shape, 0) + 1
    total: Amounts = {}
    for shape, count in pods.items():
        if count == 1 and not total:
            total = shape.request.copy()
        else:
            add_to(total, shape.request, count)
    return total


def held_by(tasks: Iterable[Task]) -> Amounts:
    """What placed pods are charged: their requests, with their GPUs by model and in parts."""
    tasks = list(tasks)
    total = tasks[0].shape.request.copy() if len(tasks) == 1 else requests_of(tasks)
    for task in tasks:
        if task.holding.request:
            add_to(total, task.holding.request)
    return total


def thousandths_of(tasks: Iterable[Task]) -> int:
    """The GPUs of placed pods."""
    total = 0
    for task in tasks:
        total += task.holding.thousandths
    return total


def leaders_among(tasks: Sequence[Task]) -> frozenset[Task]:
    """Of one job's pods, those without which the others are of no use: a driver, a head, a launcher or a master."""
    if len(tasks) < 2:
        return frozenset()
    owners = {each.uid for task in tasks for each in task.pod.metadata.owner_references if each.kind == "Pod"}
    found = {task for task in tasks if task.pod.metadata.uid in owners or _has_leading_role(task)}
    if found or len({task.shape for task in tasks}) == 1:
        return frozenset(found if len(found) < len(tasks) else ())
    # Where nothing says so: a pod that came first, alone, and is like none that followed, is taken to have made them.
    first, second = heapq.nsmallest(2, tasks, key=lambda task: task.pod.metadata.created)
    is_unmarked = not (first.role or first.pod.metadata.controller)
    came_first = is_unmarked and first.pod.metadata.created < second.pod.metadata.created
    if came_first and all(task is first or task.shape is not first.shape for task in tasks):
        return frozenset([first])
    return frozenset()


def _has_leading_role(task: Task) -> bool:
    labels = task.pod.metadata.labels
    if task.role and task.role.lower() in LEADING_ROLES:
        return True
    return bool(labels) and (
        labels.get(LWS_WORKER) == "0" or any(labels.get(key, "").lower() in LEADING_ROLES for key in _ROLE_LABELS)
    )
