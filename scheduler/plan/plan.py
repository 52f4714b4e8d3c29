"""What a session decided."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.manifests.volcano.scheduling import Phase
from scheduler.plan.drains import DomainChoice, DrainReport
from scheduler.plan.setbacks import Setback
from scheduler.plan.timetable import KeptRoom
from scheduler.reasons import Reason

#: Something that a pod gets beside its node, such as a volume or a share of a device. Each kind has its own type.
Grant = Hashable


#: How long a gang waits for its claims to be bound, as in kube-scheduler.
CLAIMS_TIMEOUT_S = 600.0


class ClaimBinding(NamedTuple):
    """An unbound claim is to get that volume or, if there is none, one provisioned for the node."""

    #: The claim's key.
    claim: str
    volume: str
    node: str
    timeout: float = CLAIMS_TIMEOUT_S


class Binding(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    #: The key of the pod's job.
    job: str
    #: What needs preparing is prepared for every pod of the job, before any of them is bound.
    grants: tuple[Grant, ...] = ()
    #: The queue to note on the pod, or "". The runtime fills it in.
    queue: str = ""

    @property
    def claims(self) -> tuple[ClaimBinding, ...]:
        return tuple(each for each in self.grants if isinstance(each, ClaimBinding))


class Eviction(NamedTuple):
    namespace: str
    name: str
    uid: str
    node: str
    job: str
    #: A CamelCase word for the `DisruptionTarget` condition, and a sentence for it and the `Evict` event.
    reason: str
    message: str
    #: Of a GPU, as many as the pod held.
    thousandths: int = 0
    #: When its kubelet took it on, in Unix seconds, or 0 if that is not known.
    started: float = 0.0


class Nomination(NamedTuple):
    """Room is kept for the pod on that node, or with "" no longer anywhere."""

    namespace: str
    name: str
    uid: str
    node: str
    job: str


class Ungating(NamedTuple):
    """The pod's queue has room for it, so its one scheduling gate is to be lifted."""

    namespace: str
    name: str
    uid: str


class DrainStep(NamedTuple):
    """A change to the drain record on a hero's PodGroup, and the event that tells of it."""

    namespace: str
    name: str
    uid: str
    #: A merge patch of its annotations. Empty for a dry run.
    annotations: tuple[tuple[str, str | None], ...]
    #: DrainStarted, DrainCompleted, DrainTimedOut, DrainCancelled, DrainRefused, DrainPlannedDryRun, or "" for none.
    event: str
    message: str
    #: The domain concerned and, when a drain starts or is planned, what clearing it takes.
    domain: str = ""
    choice: DomainChoice | None = None

    @property
    def job(self) -> str:
        """The hero's key."""
        return f"{self.namespace}/{self.name}"


class Mark(NamedTuple):
    """A node is to carry the drain taint, with the queue as its value, and the owner's annotation; with "", neither."""

    node: str
    queue: str
    #: The hero's key.
    owner: str


@dataclass(slots=True)
class Plan:
    """A job's key is its PodGroup's, `namespace/name`."""

    #: A gang's bindings stand together, in the order in which they were decided.
    bindings: list[Binding] = field(default_factory=list)
    evictions: list[Eviction] = field(default_factory=list)
    #: Only those that change.
    nominations: list[Nomination] = field(default_factory=list)
    #: All the room that is kept for waiting jobs.
    kept: dict[str, KeptRoom] = field(default_factory=dict)
    #: Each session lists them again until the watch shows them.
    ungatings: list[Ungating] = field(default_factory=list)
    drain_steps: list[DrainStep] = field(default_factory=list)
    #: Every node whose marks are not as they should be. Each session lists it again until the watch shows them.
    marks: list[Mark] = field(default_factory=list)
    #: Every hero that waits, or has a drain under way.
    drains: dict[str, DrainReport] = field(default_factory=dict)
    #: Only the jobs whose phase changes.
    phases: dict[str, Phase] = field(default_factory=dict)
    #: The jobs that give up their quota because waiting cannot start them (True), or take it back.
    hopeless: dict[str, bool] = field(default_factory=dict)
    #: The gangs that it evicts because their pods did not come up.
    setbacks: dict[str, Setback] = field(default_factory=dict)
    #: Every job that waits, or has pods that do, with the weightiest reason first.
    reasons: dict[str, tuple[Reason, ...]] = field(default_factory=dict)
    #: When time alone could change a decision, in Unix seconds.
    wake_at: float | None = None
    #: The earliest start of a Reservation whose evictions wait for `Engine.vouch_for`.
    opening: float | None = None
    #: The jobs that sat the session out, having used up their budget of work. A later one goes on with them.
    postponed: set[str] = field(default_factory=set)
    #: For metrics, by action: how many pods it evicted for each job that it sought room for.
    takings: dict[str, list[int]] = field(default_factory=dict, compare=False)

    @property
    def changes_anything(self) -> bool:
        is_recorded = any(step.annotations for step in self.drain_steps)
        return bool(self.bindings or self.evictions or self.nominations or self.phases or is_recorded)
