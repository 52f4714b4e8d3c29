"""What victims are ranked and priced by. GPUs are in thousandths."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from scheduler.framework.journal import Move
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task, thousandths_of


class Rank(NamedTuple):
    """Lower goes first. Within a rank, the victims go that lose the least GPU time."""

    #: Whether the pods are of another queue, in a claim that takes from the claimant's too.
    is_stranger: bool = False
    #: Whether a reclaim would take far more GPUs than it asks for.
    is_oversized: bool = False
    is_shielded: bool = False
    #: The first tier that offers the pods; by gang, 0 for spare pods and 1 for a whole gang.
    grade: int = 0
    distance: int = 0
    #: The place of its priority among those in its own queue, since priorities say nothing between queues.
    priority: int = 0
    breaks_gang: bool = False


class Bundle(NamedTuple):
    """Pods of one job that go together or not at all."""

    tasks: Sequence[Task]
    rank: Rank
    #: Whether they are all that their gang has left.
    is_whole: bool

    @property
    def gpus(self) -> int:
        return thousandths_of(self.tasks)


class Rough(NamedTuple):
    """At best, what taking a pod means: the rank, and how much goes in all."""

    rank: Rank
    pods: int
    gpus: int
    is_whole: bool


class Listing(NamedTuple):
    """The pods that one claim may take. Arrays are by pod. A job's pods lie together, the first to go first."""

    tasks: list[Task]
    ranks: list[Rank]
    #: Where each pod is, and what it requests.
    footprints: Floats
    #: As in `Rough`. The rank is a place in `ranks`.
    rank: Ints
    pods: Ints
    gpus: Ints
    price: Ints
    #: What it costs to free one GPU where the job's cheapest pod is.
    cost: Floats
    #: Of jobs that cost the same, the lower turn goes first. Within a turn, `Choice.in_order` decides.
    turn: Ints
    #: Equal for the pods of a job.
    job: Ints
    #: Whether the plugins have yet to be asked if they offer it.
    is_presumed: Mask


class Choice(Protocol):
    """The pods that one claim may take. `Victims` describes each method."""

    def listing(self, presumes: bool) -> Listing: ...
    def in_order(self, jobs: list[Job]) -> list[Job]: ...
    def is_offered(self, task: Task) -> bool: ...
    def bundle(self, task: Task, beside: Sequence[Task]) -> Bundle | None: ...
    def go_singly(self, tasks: Sequence[Task], beside: Sequence[Task], rank: Rank) -> int: ...
    def weight(self, job: Job, is_whole: bool) -> int: ...
    def price(self, job: Job, is_whole: bool, gpus: int) -> int: ...
    def why(self, bundle: Bundle) -> tuple[str, str]: ...


class Taken(NamedTuple):
    bundle: Bundle
    #: Where its moves stand in the journal, and what they are.
    position: int
    moves: list[Move]
    #: In thousandths of a GPU-second.
    loss: int
    #: What else must hold once it has come back.
    proviso: Callable[[], bool] | None = None
