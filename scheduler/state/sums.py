"""What the state holds, and how its sums follow each move of a pod."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.gpus import GpuTable, Holding
from scheduler.manifests.kubernetes.core import PriorityClass
from scheduler.manifests.scope import Scope
from scheduler.manifests.volcano.scheduling import Phase
from scheduler.plan.fairshare import FairshareLedger
from scheduler.plan.plan import Grant
from scheduler.plan.timetable import KeptRoom
from scheduler.state import policies, storage
from scheduler.state.books import Book
from scheduler.state.charges import Charges
from scheduler.state.drains.book import DrainBook
from scheduler.state.health import Health
from scheduler.state.jobs import Job
from scheduler.state.neighbours import Neighbours
from scheduler.state.network.hyper_nodes import Network
from scheduler.state.nodes.gpus import GpuMeter
from scheduler.state.nodes.table import NodeTable
from scheduler.state.queues.tree import QueueTree
from scheduler.state.shapes import Shape
from scheduler.state.tasks import ON_A_NODE, Status, Task, held_by

B = TypeVar("B", bound=Book)
_BOUND, _LEAVING = Status.BOUND, Status.LEAVING


@dataclass(slots=True)
class Touched:
    """The jobs and nodes that events have concerned."""

    jobs: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    #: By uid, the GPUs of pods that the watch has shown on a node, ended ones too.
    holdings: dict[str, Holding] = field(default_factory=dict)
    #: By uid, those that had ended when they were first seen, and are yet to be measured.
    ended: dict[str, Task] = field(default_factory=dict)


class Sums:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.nodes = NodeTable()
        self.tasks: dict[str, Task] = {}
        self.neighbours = Neighbours(self.nodes, self.tasks)
        self.storage = storage.Storage()
        self.policies = policies.Policies()
        self.ledger = FairshareLedger()
        self.network = Network(self.nodes)
        self.drains = DrainBook()
        self.jobs: dict[str, Job] = {}
        self.health = Health(self.nodes, self.jobs)
        #: By namespace, the pods that are being deleted or evicted.
        self.leaving: dict[str, set[Task]] = {}
        #: Other schedulers' pods that are nominated to a node, where they are pipelined.
        self.nominees: set[Task] = set()
        #: By job key, the room that the last plan keeps.
        self.kept: dict[str, KeptRoom] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        #: By kind name and key, why each unreadable object is set aside.
        self.set_aside: dict[tuple[str, str], str] = {}
        #: Rises with every change that could alter a decision.
        self.version = 0
        #: How much of that rise was for changes that no other job could notice.
        self._own_changes = 0
        #: Hears of each job that something has happened to.
        self.on_change: Callable[[Job], None] | None = None
        self.touched = Touched()
        self._queues = QueueTree(scope.default_queue)
        self._charges = Charges(self._queues)
        self._waiting: dict[str, Job] = {}
        self._uncharged: dict[str, Job] = {}
        self._default_class: PriorityClass | None = None
        #: Rises whenever a job that holds room changes its queue.
        self.requeues = 0
        self.books: dict[type[Book], Book] = {}
        self._noters: list[Book] = []
        #: Those that are told of the pods that want nothing of them, too.
        self.follow_every_pod: set[Book] = set()
        self.gpus = GpuMeter(self.nodes, self.books)
        self._mismeasured: dict[Task, None] = {}

    def book(self, book: type[B]) -> B:
        return cast("B", self.books[book])

    @property
    def queues(self) -> QueueTree:
        self._recharge()
        return self._queues

    @property
    def queue_epoch(self) -> int:
        """Rises whenever a queue itself changes."""
        return self._queues.epoch

    @property
    def charges(self) -> Charges:
        self._recharge()
        return self._charges

    @property
    def default_class(self) -> str:
        return self._default_class.key if self._default_class else ""

    @property
    def upheavals(self) -> int:
        """Rises with every change that could alter the decision on a job that has not changed itself."""
        return self.version - self._own_changes

    def bring_up_to_date(self) -> None:
        """Notes the changes that follow from others, as when a queue's edit moves a tenant's jobs."""
        self._recharge()

    def waiting_jobs(self) -> list[Job]:
        """The jobs that a session must look at, by key."""
        self._recharge()
        return [self._waiting[key] for key in sorted(self._waiting)]

    def class_of(self, job: Job) -> PriorityClass | None:
        named = self.priority_classes.get(job.group.spec.priority_class_name) if job.group else None
        return named or self._default_class

    def priority_of(self, job: Job) -> int:
        priority_class = self.class_of(job) if self.priority_classes else None
        return priority_class.value if priority_class else 0

    def is_booked(self, shape: Shape) -> bool:
        """Whether any book follows such pods."""
        return any(not book.is_unused for book in self._books_of(shape))

    def wants_grants(self, shape: Shape) -> bool:
        """Whether such pods want more of a node than its sums can show."""
        return bool(shape.wants) and any(not self.books[kind].is_unused for kind in shape.wants)

    def move(
        self,
        tasks: Sequence[Task],
        status: Status,
        nodes: Sequence[str],
        grants: tuple[Grant, ...],
        assumed_at: float | None,
    ) -> None:
        """The one way in which a session, or its outcome, changes pods. They have one job, shape and status."""
        self._count(tasks, -1)
        for task, node in zip(tasks, nodes, strict=True):
            task.status, task.node, task.grants, task.assumed_at = status, node, grants, assumed_at
        self._count(tasks, 1)

    def set_standing(self, job: Job, phase: Phase, hopeless: bool) -> None:
        job.phase, job.hopeless = phase, hopeless
        self._uncharged[job.key] = job

    def charge_claims(self, key: str, amounts: Amounts, sign: int) -> None:
        job = self._uncharged[key] = self.jobs[key]
        add_to(job.claimed, amounts, sign)

    def remeasure(self, tasks: Iterable[Task]) -> None:
        """What their GPUs were measured by has changed. They are measured again before any queue's sums are read."""
        self._mismeasured.update((task, None) for task in tasks if self.gpus.may_hold(task.shape))

    def note_holding(self, task: Task) -> None:
        if task.pod.spec.node_name and self.gpus.may_hold(task.shape):
            self.touched.holdings[task.pod.metadata.uid] = task.holding

    def measure_by(self, table: GpuTable) -> None:
        if table != self.gpus.table:
            self.gpus.set_table(table)
            self._mismeasured = dict.fromkeys(self.tasks.values())
            self.touched.nodes.update(self.nodes.records)
            self.touched.jobs.update(self.jobs)

    def assume_move(
        self, tasks: Sequence[Task], status: Status, nodes: Sequence[str], grants: tuple[Grant, ...], now: float
    ) -> None:
        """As `move`, for one that is no trial. It stands until the watch shows it or it is forgotten."""
        self.move(tasks, status, nodes, grants, assumed_at=now)
        self.touched.nodes.update(nodes)
        self.note_change(self.jobs[tasks[0].job])

    def keep(self, rooms: dict[str, KeptRoom]) -> None:
        changed, self.kept = self.kept.keys() ^ rooms.keys(), rooms
        for job in filter(None, map(self.jobs.get, sorted(changed))):
            self.note_change(job)

    def note_change(self, job: Job) -> None:
        """Records that something has happened to the job, as opposed to a trial."""
        key = job.key
        job.version, job.lineup = job.version + 1, ()
        self.touched.jobs.add(key)
        self._uncharged[key] = job
        for book in self._noters:
            book.note(job)
        if self.on_change:
            self.on_change(job)

    def _count(self, tasks: Sequence[Task], sign: int) -> None:
        first = tasks[0]
        if first.status in ON_A_NODE:
            self.nodes.count_tasks(tasks, sign)
            self.neighbours.count_tasks(tasks, sign)
            for task in tasks if first.shape.volumes else ():
                self.storage.count_task(task, self.nodes.records[task.node].index, sign)
            for book in self._books_of(first.shape):
                for task in tasks:
                    book.count(task, self.nodes.records[task.node].index, sign)
            if sign > 0:
                self.gpus.measure(tasks)
        if first.status is _LEAVING:
            namespace = first.pod.metadata.namespace
            self.leaving.setdefault(namespace, set()).symmetric_difference_update(tasks)
            if not self.leaving[namespace]:
                del self.leaving[namespace]
        self._charge(tasks, sign)

    def _charge(self, tasks: Sequence[Task], sign: int) -> None:
        first = tasks[0]
        if first.job:
            job = self._uncharged[first.job] = self.jobs[first.job]
            job.count_tasks(tasks, sign)
        elif first.status is _BOUND and first.payer:
            job = self._uncharged[first.payer] = self.jobs[first.payer]
            add_to(job.beside, held_by(tasks), sign)
            for task in tasks:
                if sign > 0:
                    job.pods_beside[task.key] = task
                else:
                    del job.pods_beside[task.key]
        elif first.status is _BOUND and first.holding.thousandths:
            self._charges.count_foreign(first.pod.metadata.namespace, held_by(tasks), sign)

    def _measure_again(self) -> None:
        while self._mismeasured:
            task, _ = self._mismeasured.popitem()
            if self.tasks.get(task.key) is not task or task.status not in ON_A_NODE:
                continue
            before = task.holding
            self._charge([task], -1)
            self.gpus.measure([task])
            self._charge([task], 1)
            if (before.thousandths, before.model) != (task.holding.thousandths, task.holding.model):
                self.note_holding(task)
                self.touched.nodes.add(task.node)
                self.touched.jobs.update(filter(None, [task.job, task.payer]))

    def _books_of(self, shape: Shape) -> list[Book]:
        if not (shape.wants or self.follow_every_pod):
            return []
        return [book for kind, book in self.books.items() if book in self.follow_every_pod or kind in shape.wants]

    def _set_queue(self, job: Job, queue: str) -> None:
        moves, job.queue = queue != job.queue and bool(job.allocated), queue
        self.requeues += moves
        for book in self.books.values() if moves else ():
            book.requeue(job)

    def _job(self, key: str) -> Job:
        if key not in self.jobs:
            namespace, _, name = key.partition("/")
            self.jobs[key] = Job(namespace, name)
        return self.jobs[key]

    def _recharge(self) -> None:
        """Brings the queues' sums up to date with the jobs that have changed."""
        if not (self._uncharged or self._mismeasured or self._queues.is_unresolved or self.health.is_stale):
            return
        if self._mismeasured:
            self._measure_again()
        for job in self.health.restrand() if self.health.is_stale else ():
            if self.jobs.get(job.key) is job:
                self.note_change(job)
        if self._queues.is_unresolved:
            defaults = self._queues.tenancy.default_queues
            self._queues.resolve()
            self._charges.follow_queues()
            tenancy = self._queues.tenancy
            self.neighbours.follow_tenants({each: tenancy.tenant_of(each) for each in tenancy.default_queues})
            if defaults != self._queues.tenancy.default_queues:
                self._follow_tenants()
        for key, job in self._uncharged.items():
            self._charges.recharge(job)
            self.health.follow(job)
            if job.waits:
                self._waiting[key] = job
            else:
                self._waiting.pop(key, None)
                if job.is_empty:
                    del self.jobs[key]
        self._uncharged.clear()

    def _follow_tenants(self) -> None:
        for job in self.jobs.values():
            queue = self._queues.tenancy.queue_for(job.namespace, job.group.spec.queue) if job.group else ""
            if queue != job.queue:
                self._set_queue(job, queue)
                self.note_change(job)
