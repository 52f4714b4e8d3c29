"""The state: every object that scheduling reads, and the sums over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from msgspec.structs import replace

from scheduler.books import BOOKS
from scheduler.dra.book import ClaimBook
from scheduler.manifests import batch, kinds, names
from scheduler.manifests.codec import convert
from scheduler.manifests.core import Namespace, PriorityClass
from scheduler.manifests.meta import Manifest, ManifestError, Unreadable
from scheduler.manifests.node import Node
from scheduler.manifests.pod import Pod, PodSpec, PodTemplate
from scheduler.manifests.policy import PodDisruptionBudget, ResourceQuota
from scheduler.manifests.scheduling import NamespaceQueue, Phase, PodGroup, Queue
from scheduler.manifests.topology import HyperNode
from scheduler.plan import Grant
from scheduler.resources import Amounts, add_to, gpus_in
from scheduler.state import policies, storage
from scheduler.state.books import Book
from scheduler.state.charges import Charges
from scheduler.state.drains import DrainBook
from scheduler.state.jobs import Batch, Job
from scheduler.state.ledger import Ledger
from scheduler.state.neighbours import Neighbours
from scheduler.state.network import Network
from scheduler.state.nodes import NodeTable
from scheduler.state.queues import QueueRecord, QueueTree
from scheduler.state.shapes import Shape, Shapes
from scheduler.state.tasks import ON_A_NODE, Status, Task, status_of
from scheduler.workloads.inheritance import eviction_annotations
from scheduler.workloads.jobs import group_name, with_defaults

B = TypeVar("B", bound=Book)

#: The kinds that the state reads.
KINDS = (
    *storage.KINDS,
    *policies.KINDS,
    *(kind for book in BOOKS for kind in book.KINDS),
    kinds.NAMESPACE,
    kinds.NODE,
    kinds.HYPER_NODE,
    kinds.QUEUE,
    kinds.NAMESPACE_QUEUE,
    kinds.PRIORITY_CLASS,
    kinds.POD_GROUP,
    kinds.JOB,
    kinds.POD,
)


@dataclass(slots=True)
class Touched:
    """The jobs and nodes that events have concerned."""

    jobs: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)


class State:
    """Objects may come in any order. Not safe for several threads."""

    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.tasks: dict[str, Task] = {}
        self.neighbours = Neighbours(self.nodes, self.tasks)
        self.storage = storage.Storage()
        self.policies = policies.Policies()
        self.ledger = Ledger()
        self.network = Network(self.nodes)
        self.drains = DrainBook()
        self.jobs: dict[str, Job] = {}
        #: By namespace, the pods that are being deleted or evicted.
        self.leaving: dict[str, set[Task]] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        #: By kind name and key, why each unreadable object is set aside.
        self.set_aside: dict[tuple[str, str], str] = {}
        #: Rises with every change that could alter a decision.
        self.version = 0
        self.touched = Touched()
        self._queues = QueueTree()
        self._charges = Charges(self._queues)
        self._waiting: dict[str, Job] = {}
        self._uncharged: dict[str, Job] = {}
        self._default_class: PriorityClass | None = None
        #: Rises whenever a job that holds room changes its queue.
        self.requeues = 0
        self.books = {book: book(self) for book in BOOKS}
        self._shapes = Shapes(list(self.books.values()))
        self._readers = {kind: book for book in self.books.values() for kind in book.KINDS}

    def book(self, book: type[B]) -> B:
        return cast("B", self.books[book])

    @property
    def queues(self) -> QueueTree:
        self._recharge()
        return self._queues

    @property
    def charges(self) -> Charges:
        self._recharge()
        return self._charges

    @property
    def default_class(self) -> str:
        return self._default_class.key if self._default_class else ""

    def waiting_jobs(self) -> list[Job]:
        """The jobs that a session must look at, by key."""
        self._recharge()
        return [self._waiting[key] for key in sorted(self._waiting)]

    def class_of(self, job: Job) -> PriorityClass | None:
        named = self.priority_classes.get(job.group.spec.priority_class_name) if job.group else None
        return named or self._default_class

    def priority_of(self, job: Job) -> int:
        priority_class = self.class_of(job)
        return priority_class.value if priority_class else 0

    def is_booked(self, shape: Shape) -> bool:
        """Whether any book follows such pods."""
        return bool(self._books_of(shape))

    def put(self, obj: Manifest) -> None:
        """Adds or replaces the object. One that cannot be read is set aside."""
        if isinstance(obj, Unreadable):
            self._set_aside(obj, obj.error)
            return
        try:
            self._put(obj)
        except ManifestError as error:
            self._set_aside(obj, str(error))
        else:
            if self.set_aside:
                self.set_aside.pop((kinds.kind_of(obj).name, obj.key), None)

    def drop(self, obj: Manifest) -> None:
        kind, key = kinds.kind_of(obj), obj.key
        self.set_aside.pop((kind.name, key), None)
        self.version += 1
        match kind:
            case kinds.POD:
                self._replace_task(key, None)
            case _ if kind in self._readers:
                self._readers[kind].drop(obj)
            case kinds.NODE:
                for book in self.books.values():
                    book.drop_node(key)
                self.nodes.drop(key)
                self.drains.marks.pop(key, None)
                self.touched.nodes.add(key)
            case kinds.HYPER_NODE:
                self.network.drop(key)
            case kinds.NAMESPACE:
                self.neighbours.label_namespace(key, {})
            case _ if kind in storage.KINDS:
                self.storage.drop(obj)
            case _ if kind in policies.KINDS:
                self.policies.drop(obj)
            case kinds.QUEUE | kinds.NAMESPACE_QUEUE:
                self._queues.drop(key)
            case kinds.PRIORITY_CLASS:
                self.priority_classes.pop(key, None)
                self._priorities_changed()
            case kinds.POD_GROUP if job := self.jobs.get(key):
                job.set_group(None)
                self.drains.drop_group(key)
                job.phase = "Pending"
                self._set_queue(job, "")
                self.note_change(job)
            case kinds.JOB if job := self.jobs.get(group_key(batch.Job(obj.metadata))):
                job.owner, job.templates = None, ()
                self.note_change(job)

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

    def assume_move(
        self, tasks: Sequence[Task], status: Status, nodes: Sequence[str], grants: tuple[Grant, ...], now: float
    ) -> None:
        """As `move`, for one that is no trial. It stands until the watch shows it or it is forgotten."""
        self.move(tasks, status, nodes, grants, assumed_at=now)
        self.touched.nodes.update(nodes)
        self.note_change(self.jobs[tasks[0].job])

    def forget_move(self, task: Task) -> None:
        self.move([task], task.status, [task.node], task.grants, assumed_at=None)
        self.put(task.pod)

    def reshape(self) -> None:
        """Reads every pod and template again, since a book has changed how it reads them."""
        self._shapes.forget_texts()
        for task in list(self.tasks.values()):
            self._put_pod(task.pod, task.error)
        for job in self.jobs.values():
            if job.owner:
                job.templates = tuple(self._templates(with_defaults(job.owner)))
                self.note_change(job)

    def _put(self, obj: Manifest) -> None:
        match obj:
            case Pod():
                self._put_pod(obj)
            case PodGroup():
                self._put_group(obj)
            case batch.Job():
                self._put_owner(obj)
            case Node():
                changes = [
                    self.nodes.put(obj),
                    self.drains.put_node(obj),
                    *(each.put_node(obj) for each in self.books.values()),
                ]
                if any(changes):
                    self.touched.nodes.add(obj.key)
                    self.version += 1
            case HyperNode():
                self.version += self.network.put(obj)
            case Queue() | NamespaceQueue() if self._queues.put(QueueRecord.read(obj)):
                self.version += 1
            case PodDisruptionBudget() | ResourceQuota():
                self.policies.put(obj)
                self.version += 1
            case PriorityClass():
                self.priority_classes[obj.key] = obj
                self._priorities_changed()
            case Namespace():
                self.version += self.neighbours.label_namespace(obj.key, obj.metadata.labels)
            case _ if kinds.kind_of(obj) in storage.KINDS:
                self.storage.put(obj)
                self.version += 1
            case _ if reader := self._readers.get(kinds.kind_of(obj)):
                reader.put(obj)
                self.version += 1

    def _set_aside(self, obj: Manifest, error: str) -> None:
        kind = kinds.kind_of(obj)
        known = self.tasks.get(obj.key) if kind is kinds.POD else None
        # A pod that was bound keeps its room, whatever has become of its manifest.
        keeps_room = known and known.node and known.pod.metadata.uid == obj.metadata.uid
        if not keeps_room:
            self.drop(obj)
        self.set_aside[kind.name, obj.key] = error
        if kind is kinds.POD and not keeps_room:
            self._put_pod(Pod(metadata=obj.metadata, spec=PodSpec(scheduler_name=names.SCHEDULER_NAME)), error)

    def _put_pod(self, pod: Pod, error: str = "") -> None:
        key, meta = pod.key, pod.metadata
        group = meta.annotations.get(names.GROUP_NAME) if pod.spec.scheduler_name == names.SCHEDULER_NAME else None
        shape = self._shapes.of(meta, pod.spec, status=pod.status)
        if pod.spec.resource_claims:
            shape = self.book(ClaimBook).shaped(pod, shape)
        status = status_of(pod, placeable=not error)
        old = self.tasks.get(key)
        if status is None or not (group or status in ON_A_NODE):
            self._replace_task(key, None)
            return
        new = Task(pod, key, shape, f"{meta.namespace}/{group}" if group else "", status, pod.spec.node_name, error)
        if status in ON_A_NODE:
            before = old.grants if old and old.pod.metadata.uid == meta.uid else ()
            new.grants = tuple(grant for book in self._books_of(shape) for grant in book.held(pod, shape, before))
        if old and old.pod.metadata.uid == meta.uid:
            new.failed_binds = old.failed_binds
            if old.nominated != old.pod.status.nominated_node_name:  # the watch is behind our own write
                new.nominated = old.nominated
            if old.assumed_at is not None and new.status < old.status:  # the watch is behind our own write
                new.status, new.node, new.assumed_at = old.status, old.node, old.assumed_at
                new.grants = old.grants
            if _essence(old) == _essence(new):
                self._refresh_task(old, new)
                return
        self._replace_task(key, new)

    def _refresh_task(self, task: Task, newer: Task) -> None:
        started = newer.running - task.running
        confirmed = task.status is Status.BOUND and task.assumed_at is not None and newer.assumed_at is None
        self.version += task.status is Status.PENDING and task.nominated != newer.nominated
        task.pod, task.assumed_at, task.nominated = newer.pod, newer.assumed_at, newer.nominated
        if (started or confirmed) and task.job:
            job = self.jobs[task.job]
            job.running += started
            job.unconfirmed -= confirmed
            self.note_change(job)
            self.version += (bool(started) and not job.has_minimum) or (bool(self.drains.marks) and not job.unconfirmed)

    def _replace_task(self, key: str, new: Task | None) -> None:
        old = self.tasks.pop(key, None)
        if old:
            self._count([old], -1)
            self._know(old, -1)
        if new:
            self.tasks[key] = new
            if new.job:
                self._job(new.job)
            self._know(new, 1)
            self._count([new], 1)
        for task in filter(None, (old, new)):
            self.version += 1
            if task.node:
                self.touched.nodes.add(task.node)
                self.nodes.release_if_unused(task.node)
            if job := self.jobs.get(task.job):
                self.note_change(job)
        if (old and old.pod.spec.resource_claims) or (new and new.pod.spec.resource_claims):
            self.book(ClaimBook).follow_sharing(old, new)

    def _know(self, task: Task, sign: int) -> None:
        self.neighbours.know_task(task, sign)
        if task.pod.spec.resource_claims:
            self.book(ClaimBook).know(task, sign)

    def _count(self, tasks: Sequence[Task], sign: int) -> None:
        first = tasks[0]
        if first.status in ON_A_NODE:
            self.nodes.count_tasks(tasks, sign)
            self.neighbours.count_tasks(tasks, sign)
            for task in tasks if first.shape.claims else ():
                self.storage.count_task(task, self.nodes.records[task.node].index, sign)
            for book in self._books_of(first.shape):
                for task in tasks:
                    book.count(task, self.nodes.records[task.node].index, sign)
        namespace = first.pod.metadata.namespace
        if first.status is Status.LEAVING:
            self.leaving.setdefault(namespace, set()).symmetric_difference_update(tasks)
            if not self.leaving[namespace]:
                del self.leaving[namespace]
        if not first.job and first.status is Status.BOUND and gpus_in(first.shape.request):
            self._charges.count_foreign(namespace, first.shape, sign * len(tasks))
        if first.job:
            job = self._uncharged[first.job] = self.jobs[first.job]
            job.count_tasks(tasks, sign)

    def _books_of(self, shape: Shape) -> list[Book]:
        return [book for kind, book in self.books.items() if book.follows_every_pod or kind in shape.wants]

    def _put_group(self, group: PodGroup) -> None:
        job = self._job(group.key)
        old = job.group
        if old and old.metadata.uid != group.metadata.uid:
            old = None
            self.drains.drop_group(group.key)
        # A phase that we decided stands until the watch shows it. Only then do others' writes count again.
        caught_up = old is None or (old.status.phase or "Pending") == job.phase
        phase = (group.status.phase or "Pending") if caught_up else job.phase
        job.set_group(group)
        self.drains.put_group(group)
        self._set_queue(job, self._queues.tenancy.queue_for(job.namespace, group.spec.queue))
        if old is None or phase != job.phase or _group_essence(old) != _group_essence(group):
            job.phase = phase
            self.note_change(job)
            self.version += 1

    def _set_queue(self, job: Job, queue: str) -> None:
        moves, job.queue = queue != job.queue and bool(job.allocated), queue
        self.requeues += moves
        if moves and self.book(ClaimBook).accounts:
            self.book(ClaimBook).requeue(job)

    def _put_owner(self, owner: batch.Job) -> None:
        job = self._job(group_key(owner))
        if not job.owner or _owner_essence(job.owner) != _owner_essence(owner):
            job.templates = tuple(self._templates(with_defaults(owner)))
            self.note_change(job)
            self.version += 1
        job.owner = owner

    def _templates(self, owner: batch.Job) -> Iterator[Batch]:
        for i, task in enumerate(owner.spec.tasks):
            where = f"spec.tasks[{i}].template"
            template = convert(task.template, PodTemplate, where)
            annotations = template.metadata.annotations | eviction_annotations(owner.metadata)
            meta = replace(template.metadata, namespace=owner.metadata.namespace, annotations=annotations)
            # Claims may be made together with the pods, so they say nothing about a job that has none yet.
            spec = replace(template.spec, volumes=())
            yield Batch(task.name, self._shapes.of(meta, spec, f"{where}.spec"), task.replicas)

    def _priorities_changed(self) -> None:
        defaults = [each for each in self.priority_classes.values() if each.global_default]
        self._default_class = min(defaults, key=lambda each: (each.value, each.key), default=None)
        self.touched.jobs.update(self.jobs)
        self.version += 1

    def _job(self, key: str) -> Job:
        if key not in self.jobs:
            namespace, _, name = key.partition("/")
            self.jobs[key] = Job(namespace, name)
        return self.jobs[key]

    def note_change(self, job: Job) -> None:
        """Records that something has happened to the job, as opposed to a trial."""
        key = job.key
        job.version += 1
        self.touched.jobs.add(key)
        self._uncharged[key] = job

    def _recharge(self) -> None:
        """Brings the queues' sums up to date with the jobs that have changed."""
        defaults = self._queues.tenancy.default_queues
        if self._queues.resolve():
            self._charges.follow_queues()
            if defaults != self._queues.tenancy.default_queues:
                self._follow_tenants()
        for key, job in self._uncharged.items():
            self._charges.recharge(job)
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


def group_key(owner: batch.Job) -> str:
    return f"{owner.metadata.namespace}/{group_name(owner)}"


def _essence(task: Task) -> tuple[object, ...]:
    pod = task.pod
    return (
        *(task.shape, task.job, task.status, task.node, task.error, task.grants, task.trouble),
        *(pod.metadata.labels, pod.metadata.annotations, pod.spec.scheduling_gates, pod.status.resource_claim_statuses),
    )


def _owner_essence(owner: batch.Job) -> tuple[object, ...]:
    return owner.spec, eviction_annotations(owner.metadata)


def _group_essence(group: PodGroup) -> tuple[object, ...]:
    return group.spec, group.metadata.labels, group.metadata.annotations
