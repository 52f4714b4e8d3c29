"""Accounts that are finer than a node's sums, such as of its devices."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, PodSpec, PodStatus
from scheduler.manifests.meta import Manifest, ObjectMeta
from scheduler.plan.plan import Grant

if TYPE_CHECKING:
    from scheduler.state.cluster import State
    from scheduler.state.jobs import Job
    from scheduler.state.shapes import Shape
    from scheduler.state.tasks import Task


class Book:
    """It follows every move of a pod, so it rolls back with statements. Events may come in any order.

    Its methods run for every pod and node, so each must return at once where the feature is not in use.
    """

    #: The kinds that it reads, beside nodes and pods.
    KINDS: ClassVar[tuple[Kind, ...]] = ()
    #: Whether what pods get from it may be GPUs, which the three `gpus_` methods then measure.
    HOLDS_GPUS: ClassVar[bool] = False
    #: If pods that want something of it must wait while no plugin serves it, what their reason calls that.
    NEEDS_SERVING: ClassVar[str] = ""

    def __init__(self, state: "State") -> None:
        self.state = state
        #: Raise it whenever an answer changes that may be cached as not depending on what runs.
        self.epoch = 0

    @property
    def follows_every_pod(self) -> bool:
        """Whether it is told of the pods that want nothing of it, too."""
        return self in self.state.follow_every_pod

    @follows_every_pod.setter
    def follows_every_pod(self, follows: bool) -> None:
        (self.state.follow_every_pod.add if follows else self.state.follow_every_pod.discard)(self)

    @property
    def is_unused(self) -> bool:
        """Whether no node has anything that it could grant, so that what pods want of it changes nothing."""
        return False

    def identity(self, meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> object:
        """All that `wants` reads beside the containers, as JSON can hold it. A template has no status."""
        return None

    def wants(self, meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> Hashable | None:
        """Becomes `shape.wants[TheBook]`, unless it is None. Raises ManifestError."""
        return None

    def shaped(self, pod: Pod, shape: "Shape") -> "Shape":
        """The pod's shape, if that also depends on objects which the book holds."""
        return shape

    @staticmethod
    def request(wants: Hashable, request: Amounts) -> Amounts:
        """The request of a pod that wants this, as nodes and queues are to count it."""
        return request

    def put(self, obj: Manifest) -> None:
        """Raises ManifestError, and the object is then dropped and set aside."""

    def drop(self, obj: Manifest) -> None:
        pass

    def put_node(self, node: Node) -> bool:
        """Comes for every event of the node, once it has its column. Returns whether anything has changed."""
        return False

    def drop_node(self, name: str) -> None:
        """Comes before the node loses its column."""

    def held(self, pod: Pod, shape: "Shape", before: Sequence[Grant]) -> Iterable[Grant]:
        """What a pod holds that the watch shows on a node. `before` is what it was granted, or held until now."""
        return ()

    def know(self, task: "Task", sign: int) -> None:
        """A task enters the state (1) or leaves it (-1), whatever its status."""

    def replaced(self, old: "Task | None", new: "Task | None") -> None:
        """Comes once the state has taken in a pod's coming, change or going. The book may have pods read again."""

    def note(self, job: "Job") -> None:
        """Something has happened to the job, as opposed to a trial."""

    def requeue(self, job: "Job") -> None:
        """A job that holds room has changed its queue."""

    def gpus_of(self, task: "Task") -> Amounts:
        """By part key, what a pod that it has counted holds, or one that has ended held."""
        return {}

    def gpus_likely(self, shape: "Shape", node: str) -> Amounts:
        """The same for a pod that is yet to be placed."""
        return {}

    def gpus_offered(self) -> Iterable[tuple[str, str, int]]:
        """Nodes, whole-GPU keys and thousandths. It is asked again when `epoch` rises."""
        return ()

    def count(self, task: "Task", column: int, sign: int) -> None:
        """A pipelined, bound or leaving task comes to its node (1), or goes from it (-1)."""
