"""What is replayed: jobs, and the nodes that they run on."""

from dataclasses import dataclass

from scheduler.manifests import names
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.manifests.volcano.topology import HyperNode

#: GPUs are counted in thousandths.
WHOLE = 1000
MAX_PODS = 500_000
MAX_NODES = 50_000
MAX_GPUS_PER_NODE = 64


class ReplayError(ValueError):
    """The input cannot be replayed. The message is for the user."""


@dataclass(frozen=True, slots=True)
class Needs:
    """Of one pod."""

    #: In thousandths, and in bytes.
    cpu: int = 0
    memory: int = 0
    #: It takes `part` thousandths of each of so many cards.
    cards: int = 0
    part: int = WHOLE
    #: The GPU models that it may use, or none for any.
    models: tuple[str, ...] = ()

    @property
    def gpus(self) -> int:
        """In thousandths."""
        return self.cards * self.part


@dataclass(frozen=True, slots=True)
class TraceJob:
    """A gang of like pods. Times are in seconds."""

    name: str
    needs: Needs
    submitted: float = 0
    duration: float = 0
    pods: int = 1
    queue: str = names.DEFAULT_QUEUE
    namespace: str = "default"
    priority: int = 0
    user: str = ""
    #: What its user asked for, if anything.
    limit: float | None = None
    #: Whether someone stopped it, so that its duration tells nothing of like jobs.
    cut_short: bool = False
    #: How long it waited under the scheduler that logged it. Only the report reads this.
    logged_wait: float | None = None

    @property
    def gpus(self) -> int:
        """In thousandths."""
        return self.pods * self.needs.gpus


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    #: In thousandths, and in bytes.
    cpu: int
    memory: int
    gpus: int
    labels: dict[str, str]
    pods: int = MAX_PODS


@dataclass(frozen=True, slots=True)
class Fleet:
    machines: tuple[Machine, ...]
    queues: tuple[Queue, ...] = ()
    hyper_nodes: tuple[HyperNode, ...] = ()

    @property
    def gpus(self) -> int:
        """In thousandths."""
        return WHOLE * sum(each.gpus for each in self.machines)
