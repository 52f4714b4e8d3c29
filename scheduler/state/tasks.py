"""A pod, as the engine tracks it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.kubernetes.pod import ContainerWaiting, Pod
from scheduler.plan.plan import Grant
from scheduler.state.shapes import Shape


class Status(IntEnum):
    #: Unbound, and free to be placed.
    PENDING = 0
    #: Unbound, and not to be placed: it is gated or unreadable.
    HELD = 1
    #: Holds room that is still being freed. Only within a session.
    PIPELINED = 2
    BOUND = 3
    #: Being deleted. It keeps its node's room, but not its queue's quota.
    LEAVING = 4
    SUCCEEDED = 5
    FAILED = 6


ON_A_NODE = (Status.PIPELINED, Status.BOUND, Status.LEAVING)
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
    #: When Pumice bound or evicted it, until the watch shows that.
    assumed_at: float | None = None
    #: What it was given at its placing. Once the watch shows it bound, what the books say that it holds.
    grants: tuple[Grant, ...] = ()
    failed_binds: int = 0
    #: The node on which room is kept for it, as last decided. The stored pod may not show that yet.
    nominated: str = field(init=False)
    role: str = field(init=False)
    priority: int = field(init=False)
    #: Its place among the job's pods when no plugin has a preference: by the number that ends its name, then age.
    position: tuple[int, float, str] = field(init=False)

    def __post_init__(self) -> None:
        meta = self.pod.metadata
        self.nominated = self.pod.status.nominated_node_name
        self.role = meta.annotations.get(names.TASK_SPEC) or meta.labels.get(names.TASK_SPEC, "")
        self.priority = _number(meta.annotations.get(names.TASK_PRIORITY, ""), self.pod.spec.priority or 0)
        self.position = _number(meta.name.rpartition("-")[2], 0), meta.created, meta.name

    @property
    def name(self) -> str:
        return self.pod.metadata.name

    @property
    def running(self) -> bool:
        return self.status is Status.BOUND and self.pod.status.phase == "Running"

    @property
    def trouble(self) -> ContainerWaiting | None:
        """Why the kubelet cannot run one of its containers."""
        status = self.pod.status
        for container in (*status.init_container_statuses, *status.container_statuses):
            if (waiting := container.state.waiting) and waiting.reason not in _STARTING:
                return waiting
        return None

    @property
    def fresh(self) -> bool:
        """Whether it was bound in the session that is under way, which can still take that back."""
        return not self.pod.spec.node_name and self.assumed_at is None and self.status is Status.BOUND

    @property
    def bound_at(self) -> float:
        if self.assumed_at is not None:
            return self.assumed_at
        scheduled = self.pod.condition("PodScheduled")
        if scheduled and scheduled.status == "True" and scheduled.last_transition_time:
            return scheduled.last_transition_time.timestamp()
        return self.pod.metadata.created


def status_of(pod: Pod, placeable: bool) -> Status | None:
    """None for a pod that holds nothing and never will."""
    if pod.ended:
        return Status.SUCCEEDED if pod.status.phase == "Succeeded" else Status.FAILED
    if pod.metadata.deletion_timestamp:
        return Status.LEAVING if pod.spec.node_name else None
    if pod.spec.node_name:
        return Status.BOUND
    return Status.PENDING if placeable and not pod.spec.scheduling_gates else Status.HELD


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
