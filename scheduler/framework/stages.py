"""The stages at which plugins judge. A plugin inherits those that it has an opinion on, and overrides some hooks."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from enum import Enum, IntEnum
from typing import Any, ClassVar, TypeVar

from scheduler.framework.claim import Claim, Offer
from scheduler.framework.load import Load
from scheduler.framework.plugin import Plugin, Stage, hook
from scheduler.framework.site import Bias, Ceiling, Cohort, GroupShortfall, Rejection, Site
from scheduler.manifests.amounts import Amounts
from scheduler.plan.plan import Grant
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.table import Room
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

S = TypeVar("S")

#: Lower goes first.
OrderKey = tuple[Any, ...]


class Vote(Enum):
    ABSTAIN = "abstain"
    PERMIT = "permit"
    REJECT = "reject"


class Keeps(IntEnum):
    """Whether a job that lacks only room may have it kept."""

    NEVER = 0
    #: This job may not yet, which says nothing of others.
    NOT_YET = 1
    #: Only room of which it is known when it will be free.
    IF_KNOWN = 2
    ALWAYS = 3

    def __bool__(self) -> bool:
        return self >= Keeps.IF_KNOWN


class Counting(Enum):
    """What `may_enqueue` is to count against a job."""

    ALL = "all"
    #: Only limits that someone set, and not the cluster's present size.
    SET_LIMITS = "set limits"
    #: Nor what is promised to pods that only wait for nodes. The job is then admitted only if it can start.
    FIRM = "firm"


class Ordering(Stage):
    """Whose turn it is. Plugins are compared in config order, and then the oldest goes first."""

    #: Whether its `job_order` is the same for all jobs of one queue, namespace and user, which makes long lines cheap.
    orders_users: ClassVar[bool] = False
    #: Why its `job_order` puts one job ahead of another, as a user is told after "because".
    job_order_rule: ClassVar[str] = ""

    def why_ahead(self, first: Job) -> str:
        """For a plugin that has several rules."""
        return self.job_order_rule

    @hook("enableQueueOrder")
    def queue_order(self, queue: QueueRecord) -> OrderKey:
        """Placing pods may raise a key, never lower it. The same holds for jobs."""
        return ()

    @hook("enableJobOrder")
    def job_order(self, job: Job) -> OrderKey:
        return ()

    @hook("enableTaskOrder")
    def task_order(self, task: Task) -> OrderKey:
        return ()


class Admission(Stage):
    """Whether a job may be admitted, and whether its pods may then be placed."""

    @hook(None)
    def bars(self, job: Job) -> Reason | None:
        """Why the job may be neither admitted nor placed."""
        return None

    @hook("enableJobEnqueued")
    def may_enqueue(self, job: Job) -> Vote | Reason:
        """To refuse, a plugin gives its reason."""
        return Vote.ABSTAIN

    @hook("enableJobEnqueued")
    def enqueued(self, job: Job) -> None:
        """Tells of a job that has just been admitted."""

    @hook(None)
    def invalid(self, job: Job) -> Reason | None:
        """Why none of the job's pods may be placed."""
        return None

    @hook("enableJobReady")
    def keeps_gangs_whole(self) -> bool:
        return False

    @hook("enableJobPipelined")
    def may_reserve(self, job: Job) -> Vote:
        """Whether a job that does not fit may keep room from the jobs behind it, until it does."""
        return Vote.ABSTAIN

    @hook("enableReservedNodes")
    def keeps_room(self, job: Job) -> Keeps:
        """As `may_reserve`, but no other plugin can outvote it."""
        return Keeps.NEVER

    @hook("enabledAllocatable")
    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        """Why the job's queue cannot take that much more. What it refuses, it refuses of any larger amount too."""
        return None


class Shares(Stage):
    """What each queue may have and is owed. A config has at most one such plugin."""

    #: Whether queues form a tree under it, once `enableHierarchy` is on.
    nests_queues: ClassVar[bool] = False

    @hook(None)
    def every_limit(self, job: Job, asked: Amounts, admitting: bool) -> Iterable[Reason]:
        """Each limit, at any level, that is in the way of that much more. For explaining."""
        return ()

    @hook("enabledAllocatable")
    def quota_left(self, queue: str, asked: Amounts) -> Amounts:
        """For each resource of which the queue cannot take that much more, how much it can."""
        return {}

    @hook(None)
    def queue_ceiling(self, queue: QueueRecord) -> Amounts | None:
        """The most that the queue can ever get, for reports."""
        return None

    @hook(None)
    def queue_deserved(self, queue: QueueRecord) -> Amounts | None:
        """What the queue is entitled to, for reports."""
        return None

    @hook("enablePreemptive")
    def entitles(self, claim: Claim, against: str = "") -> bool:
        """Whether the job's queue may take that much back from that queue, or from some other."""
        return True

    @hook(None)
    def lends(self, queue: str, shape: Shape, to: str = "") -> bool:
        """If not, `reclaimable` vetoes every claim to the queue's pods of that shape, or every claim of the queue `to`.

        It is asked about one of the shapes that request the same resources, in whatever amounts.
        """
        return True

    @hook(None)
    def distance(self, queue: str, other: str) -> int:
        """Reclaim takes from the nearest queue first."""
        return 0


class Evictions(Stage):
    """Which jobs may evict, and which running pods may go."""

    @hook("enableJobStarving")
    def starves(self, job: Job) -> bool:
        """Whether the job may evict for its pending pods. In the first tier with a say, all must agree."""
        return True

    @hook(None)
    def protects(self, victims: Sequence[Task], beside: Sequence[Task]) -> bool:
        """Whether these pods of one namespace must stay, if those `beside` go. It binds every kind of eviction."""
        return False

    @hook("enablePreemptable")
    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        """On bound pods of one job in the claimant's queue, if those `beside` go too."""
        return Offer.ABSTAIN

    @hook("enableReclaimable")
    def reclaimable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        """As `preemptable`, for a job of another queue."""
        return Offer.ABSTAIN

    @hook("enabledVictim")
    def unwanted(self) -> Iterable[tuple[Task, str]]:
        """Running pods that nothing protects and that are to go, each with a sentence. Each goes as it is yielded."""
        return ()


class Placing(Stage):
    """What filtering and scoring have in common."""

    @hook(None)
    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        """Whether placing one such pod changes the `_now` answers for the next on other nodes too."""
        return False


class Filtering(Placing):
    """Which nodes can take a pod, and how many such pods. Nodes are judged as arrays."""

    @hook("enablePredicate")
    def blocks(self, shape: Shape) -> Reason | None:
        """Why no node at all can take such a pod. Like `reject_nodes`, it may not depend on what runs."""
        return None

    @hook("enablePredicate")
    def reject_nodes(self, queue: str, shape: Shape) -> Iterable[Rejection]:
        """Rules that do not depend on what runs. The answer may depend on nodes, queues and storage alone."""
        return ()

    @hook("enablePredicate")
    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterable[Rejection]:
        """Rules that depend on the pods placed so far."""
        return ()

    @hook("enablePredicate")
    def reject_for_queue(self, queue: str, shape: Shape, room: Room) -> Iterable[Rejection]:
        """Rules that depend on where the queue's pods are so far."""
        return ()

    @hook("enablePredicate")
    def group_shortfalls(self, queue: str, asked: Amounts) -> Iterable[GroupShortfall]:
        """The node groups in which the queue's own pods leave it less than that."""
        return ()

    @hook("enablePredicate")
    def slot_limits(self, shape: Shape, room: Room) -> Iterable[Ints]:
        """The most such pods that each node may still take. `reject_nodes_now` says why a node takes none."""
        return ()

    @hook("enablePredicate")
    def ceilings(self, shape: Shape, room: Room) -> Iterable[Ceiling]:
        """Bounds for a shape that wants something of a book, by which a gang is ruled out before any pod moves."""
        return ()

    @hook("enablePredicate")
    def one_per_node(self, shape: Shape) -> Cause | None:
        """Why a node that has one such pod takes no second."""
        return None

    @hook("enablePredicate")
    def lead_towards(self, cohort: Cohort, room: Room, slots: Ints, count: int) -> Mask | None:
        """The nodes where the first of `count` pods leaves room for the rest, if they have to follow it."""
        return None


class Scoring(Placing):
    """Which of those nodes is best. Points are added up."""

    #: Whether its `score_load` is left out for pods that have a firm bias, which it might outweigh.
    yields_to_bias: ClassVar[bool] = False

    @hook("enableNodeOrder")
    def score_nodes(self, queue: str, shape: Shape, allowed: Mask) -> Floats | None:
        """Points that do not depend on what runs. The answer may depend on nodes and queues alone."""
        return None

    @hook("enableNodeOrder")
    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats | None:
        """Points that depend on the pods on other nodes. Only asked for pods that go one by one."""
        return None

    @hook("enableNodeOrder")
    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        """Points for how full each node would be, in the shape of `load`'s arrays."""
        return None

    @hook("enableNodeOrder")
    def bias(self, job: Job, tasks: Sequence[Task], site: Site) -> Bias | None:
        """Points for the first of these like pods, which are next to be placed."""
        return None

    @hook("enabledHyperNodeOrder")
    def score_domains(self, job: Job, tier: Tier, asked: Amounts, site: Site) -> Floats | None:
        """Points for each domain of the tier, for a gang or subgroup that asks for this much."""
        return None


class Granting(Stage):
    """What a pod gets beside its node, such as devices or volumes."""

    @hook("enablePredicate")
    def serves(self, book: type[Book]) -> bool:
        """Whether it grants what pods want of that book."""
        return False

    @hook("enablePredicate")
    def prepare(self, job: Job) -> Reason | None:
        """Does costly work for a waiting job, within a budget. With a reason, the job sits this session out."""
        return None

    @hook(None)
    def grants(self, task: Task, node: int, room: Room) -> Iterable[Grant]:
        """What the pod gets beside a node that the filters have passed. Asked if it has claims or is booked."""
        return ()

    @hook("enablePredicate")
    def charge_beside(self, queue: str, shape: Shape, room: Room) -> Amounts:
        """What such a pod's grants would cost its queue, if that is why `reject_for_queue` leaves it no node."""
        return {}

    @hook("enablePredicate")
    def fits_without(self, cohort: Cohort, node: int, gone: Collection[Task]) -> bool:
        """Whether the node would have the grants for such a pod, once those pods and the leaving ones have gone."""
        return True

    @hook("enablePredicate")
    def fits_back(self, victim: Task, grants: Sequence[Grant], node: int) -> bool:
        """Whether a victim could have its grants again, beside those that were made since its eviction."""
        return True


class Protection(Plugin[S], Evictions):
    """Offers every pod that it does not protect. It is asked about every victim, so it may read anything of one."""

    #: If the pods' owner chooses what it protects, what a user calls that. A tenant's holds only within its share.
    shield: ClassVar[str] = ""

    def may_protect(self, victims: Sequence[Task]) -> bool:
        """If not, it protects none of these pods, of any namespaces, until they change or `watches` does."""
        return True

    def watches(self) -> Hashable:
        """All that `may_protect` reads beside the pods. It may change only with an event."""
        return None

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        return Offer.VETO if self.protects(victims, beside) else Offer.OFFER

    reclaimable = preemptable
