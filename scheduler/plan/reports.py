"""Immutable accounts of jobs, queues and nodes, for whatever writes statuses or shows them."""

import msgspec

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import Holding
from scheduler.manifests.volcano.scheduling import Phase
from scheduler.plan.drains import DrainReport
from scheduler.plan.fairshare import Account
from scheduler.plan.plan import DrainStep, Eviction
from scheduler.plan.reservations import ReservationReport
from scheduler.plan.setbacks import NO_SETBACK, Setback
from scheduler.plan.timetable import Forecast
from scheduler.reasons import Reason


class JobReport(msgspec.Struct, frozen=True):
    """A PodGroup and its pods. `uid` is "" if pods name a group that is missing or cannot be read."""

    namespace: str
    name: str
    uid: str
    #: The key of the queue that it is charged to.
    queue: str
    phase: Phase
    priority: int
    min_member: int
    #: Bound and succeeded pods.
    ready: int
    running: int
    succeeded: int
    failed: int
    #: The names of its unbound pods, without those behind a scheduling gate.
    waiting_pods: tuple[str, ...]
    allocated: Amounts
    #: What it still asks for: its unbound pods, or else the part of `minResources` that it lacks before it starts.
    pending: Amounts
    #: Empty when nothing of it waits. A job that has its minimum may have reasons for its extra pods.
    reasons: tuple[Reason, ...]
    #: Whether the gang has its minimum.
    started: bool
    #: For a hero that waits, or has a drain under way.
    drain: DrainReport | None = None
    #: Empty if it names none.
    user: str = ""
    setback: Setback = NO_SETBACK
    grown_from: int = 0
    #: By model, the thousandths of a GPU that it holds. "" is for nodes that name no model.
    gpus: Amounts = {}
    #: The thousandths of a GPU that it waits for. Shares, slices and claims count as on the node where they are least.
    gpus_pending: int = 0
    #: The runtime adds it for a job that waits to start, once a timetable has been made.
    forecast: Forecast | None = None


class QueueReport(msgspec.Struct, frozen=True):
    """Amounts include the queue's descendants. `name` is its key."""

    name: str
    allocated: Amounts
    #: Held for admitted jobs, beyond what they have.
    inqueue: Amounts
    pending: Amounts
    #: The most that it can really get of each resource, given its capability, the cluster and others' guarantees.
    limit: Amounts
    #: What it is entitled to: its `deserved` within its limit, or its weighted share under `proportion`.
    deserved: Amounts = {}
    #: As in `JobReport`.
    gpus: Amounts = {}
    #: Thousandths, for each whole-GPU key that parts of GPUs count towards. `allocated` has those rounded up.
    exactly: Amounts = {}


class DeviceReport(msgspec.Struct, frozen=True):
    """A device that pods share. Memory is in the units of requests."""

    id: str
    type: str
    mode: str
    healthy: bool
    slots: int
    memory: int
    cores: int
    #: The memory of each container's share.
    shares: tuple[int, ...]
    cores_used: int


class NodeReport(msgspec.Struct, frozen=True):
    name: str
    allocatable: Amounts
    #: Requested by the pods on it, whoever scheduled them. `pods` is their count.
    allocated: Amounts
    ready: bool
    cordoned: bool
    devices: tuple[DeviceReport, ...] = ()
    #: The families of shared devices whose list is empty or cannot be read.
    unreadable_devices: tuple[str, ...] = ()
    model: str = ""
    #: In thousandths, of every kind: what it has, and what its pods hold.
    gpus: int = 0
    gpus_held: int = 0
    #: The conditions for which it takes no GPU pod, each as its type and reason.
    sick: tuple[tuple[str, str], ...] = ()


class FairshareReport(msgspec.Struct, frozen=True):
    """Times are in seconds."""

    accounts: list[Account]
    half_life: float
    flush_interval: float


class Changes(msgspec.Struct):
    """What differs since the last time. None means that it is gone. Jobs and queues are by key, nodes by name."""

    jobs: dict[str, JobReport | None] = {}
    queues: dict[str, QueueReport | None] = {}
    nodes: dict[str, NodeReport | None] = {}
    reservations: dict[str, ReservationReport | None] = {}
    #: By uid, the GPUs of each pod that is new on a node or was measured anew. A pod that ended unseen is here too.
    holdings: dict[str, Holding] = {}
    #: The steps that have been written to the cluster, oldest first, each with its time. The runtime adds them.
    drain_steps: list[tuple[float, DrainStep]] = []
    #: Likewise the evictions that have been made.
    evictions: list[tuple[float, Eviction]] = []

    def update(self, later: "Changes") -> None:
        self.jobs |= later.jobs
        self.queues |= later.queues
        self.nodes |= later.nodes
        self.reservations |= later.reservations
        self.holdings |= later.holdings
        self.drain_steps += later.drain_steps
        self.evictions += later.evictions

    def __bool__(self) -> bool:
        return bool(
            self.jobs
            or self.queues
            or self.nodes
            or self.reservations
            or self.holdings
            or self.drain_steps
            or self.evictions
        )
