"""Where a job's pods may go in one attempt, and by what means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.kubernetes.node import Taint
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.subgroups import Subgroup
from scheduler.state.tasks import Task
from scheduler.state.terms import Term


class Cohort(NamedTuple):
    """Pods that every rule judges alike."""

    shape: Shape
    #: The affinity and spread terms, of any pod, that speak of these pods.
    picked_by: frozenset[Term]
    #: Its only pod, where a plugin judges each pod by itself.
    task: Task | None = None


class Rejection(NamedTuple):
    nodes: Mask
    cause: Cause


class DrainedDomain(NamedTuple):
    """Whole nodes that are kept for one hero. Only pods that tolerate the taint may use them meanwhile."""

    nodes: Mask
    cause: Cause
    taint: Taint


@dataclass(frozen=True, slots=True, eq=False)
class Keeping:
    """A KeptRoom as arrays. The matrices are resources by its nodes."""

    since: float
    #: UNKNOWN if nobody knows when it will be free.
    start: float
    columns: Ints
    amounts: Floats
    #: What the pods that run there will have given back by the start.
    coming: Floats
    with_devices: bool
    #: What the job will cost its queue.
    asked: Amounts


class Ceiling(NamedTuple):
    """No node takes more pods of some shape than this, for that cause."""

    slots: Ints
    cause: Cause


class GroupShortfall(NamedTuple):
    """What a queue's limits on some nodes lack for an amount."""

    group: str
    nodes: Mask
    limits: Amounts
    lack: Amounts


class Bias(NamedTuple):
    """Points that depend on the job, and on where its pods are so far."""

    points: Floats
    #: The nodes on which a pod leaves the points as they are. None for all.
    steady: Mask | None = None
    #: Whether it keeps a job's pods together or apart, which matters more than how well they fill the nodes.
    firm: bool = True


class Clearer(Protocol):
    """Evicts for one job. Its evictions are moves of the statement under way."""

    #: The domain or model in which the job's minimum was last found cheapest, so that a second go need not search.
    cheapest: "Site | None"

    def most_slots(self, shape: Shape) -> Ints:
        """For how many such pods each node would have the resources, if every possible victim went."""

    def slots_by_rank(self, shape: Shape) -> Sequence[Ints]:
        """As `most_slots`, if only the cheapest victims went, then the next cheapest too, and so on."""

    def clear_node(self, cohort: Cohort, site: "Site") -> bool:
        """Makes room for at least one such pod, where that is cheapest."""

    def clear_quota(self, reason: Reason) -> bool:
        """Evicts the cheapest victim that eases that limit."""

    def least_cost(self, ranks: int, gpus: int) -> tuple[Any, ...]:
        """No `cost` is lower if that many GPUs must be freed, and that many of `slots_by_rank` fall short."""

    def cost(self) -> tuple[Any, ...]:
        """Of the evictions so far. Lower is cheaper, and empty is none."""


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    room: Room
    clearer: Clearer | None = None
    #: The nodes that may be used, or None for all.
    within: Mask | None = None
    #: Why the job may not use some nodes. They are not `within`.
    rejections: tuple[Rejection, ...] = ()
    #: Some nodes' columns, each time with resources by those nodes: what must stay free there.
    withheld: tuple[tuple[Ints, Floats], ...] = ()
    #: The network domain that was chosen, by its tier and its nodes, and the subgroup that it was chosen for.
    tier: int | None = None
    domain: Mask | None = None
    subgroup: Subgroup | None = None
    #: The one model of GPU that was chosen, if any.
    model: str | None = None
    #: What that domain scored.
    score: float = 0.0
    #: If the caller wants to know, where placing notes the score of each subgroup's domain.
    subgroup_scores: dict[Subgroup, float] | None = None

    def without(self, rejection: Rejection) -> "Site":
        return replace(self, within=self._and(~rejection.nodes), rejections=(*self.rejections, rejection))

    def among(self, nodes: Mask) -> "Site":
        """Only those of its nodes. Unlike `without`, it leaves no cause to tell the job."""
        return replace(self, within=self._and(nodes))

    def inside(self, tier: int, domain: Mask, subgroup: Subgroup | None = None, score: float = 0.0) -> "Site":
        both = domain if self.domain is None else domain & self.domain
        return replace(self, within=self._and(domain), tier=tier, domain=both, subgroup=subgroup, score=score)

    def limit(self, slots: Ints) -> Ints:
        return slots if self.within is None else slots * self.within

    def _and(self, nodes: Mask) -> Mask:
        return nodes if self.within is None else nodes & self.within


NOW = Site(Room.IDLE)
#: Counts the room of pods that are leaving.
SOON = Site(Room.FUTURE)
#: As if nothing ran.
EMPTY = Site(Room.EMPTY)
