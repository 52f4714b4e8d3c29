"""The state: every object that scheduling reads, taken in event by event."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler.manifests import kinds, names
from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.codec import convert
from scheduler.manifests.gpus import Holding, is_model, model_of
from scheduler.manifests.kubernetes.core import Namespace, PriorityClass
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, PodSpec, PodTemplate
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget, ResourceQuota
from scheduler.manifests.meta import Manifest, ManifestError, ObjectMeta, Unreadable
from scheduler.manifests.resizing import held_spec
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state import policies, storage
from scheduler.state.books import Book
from scheduler.state.jobs import Batch, Job
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.shapes import Shape, Shapes, toleration_for
from scheduler.state.sums import Sums
from scheduler.state.tasks import ON_A_NODE, Status, Task, status_of
from scheduler.workloads.inheritance import eviction_annotations
from scheduler.workloads.jobs import group_name, with_defaults
from scheduler.workloads.ledger import NO_REJECTIONS, read_ledger
from scheduler.workloads.pod_sets import FIELD as POD_SETS_FIELD
from scheduler.workloads.pod_sets import places_any, pod_sets_of

_PENDING = Status.PENDING
#: The kinds that the state reads, beside those of its books.
KINDS = (
    *storage.KINDS,
    *policies.KINDS,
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


class State(Sums):
    """Objects may come in any order. Not safe for several threads."""

    def __init__(self, books: Sequence[type[Book]], scope: Scope = USUAL_SCOPE) -> None:
        super().__init__(scope)
        for each in books:
            self.books[each] = each(self)
        self._shapers, self._knowers, self._followers, self._noters, self._node_readers = (
            [book for book in self.books.values() if getattr(type(book), hook.__name__) is not hook]
            for hook in (Book.shaped, Book.know, Book.replaced, Book.note, Book.put_node)
        )
        self._shapes = Shapes(list(self.books.values()))
        self._readers = {kind: book for book in self.books.values() for kind in book.KINDS}
        #: The extended resources for which a stored pod has shown that the cluster adds no toleration.
        self._never_tolerated: set[str] = set()
        #: The last spec that was admitted: what it was read with, its shape as written, and what became of it.
        self._admitted: tuple[object, Shape, PodSpec] | None = None
        #: By job and pod, other schedulers' bound pods that say they have joined it. And by pod, that job.
        self._joiners: dict[str, dict[str, Pod]] = {}
        self._joined: dict[str, str] = {}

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
                self._note_joiner(key, None)
                self._replace_task(key, None)
            case _ if kind in self._readers:
                self._readers[kind].drop(obj)
            case kinds.NODE:
                self._drop_node(key)
                self.nodes.set_outside(key, False)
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
                self._read_pod_sets(job)
                self.drains.drop_group(key)
                job.phase = "Pending"
                self._set_queue(job, "")
                self.note_change(job)
                self._seat_guests(job)
            case kinds.JOB if job := self.jobs.get(group_key(batch.Job(obj.metadata))):
                job.owner, job.templates, job.failed_on, job.rejections = None, (), (), NO_REJECTIONS
                self.note_change(job)
                self._seat_guests(job)

    def touched_holdings(self) -> dict[str, Holding]:
        """By uid, those that are new or changed. A pod that ended unseen is measured now that its node is known."""
        self.bring_up_to_date()
        for task in self.touched.ended.values():
            self.gpus.measure([task])
            self.note_holding(task)
        return self.touched.holdings

    def holding_of(self, pod: Pod) -> Holding:
        """What a bound pod held that the state need not have, measured as one that ended unseen."""
        shape = self._shapes.of(pod.metadata, held_spec(pod), status=pod.status)
        for book in self._shapers:
            shape = book.shaped(pod, shape)
        task = Task(pod, pod.key, shape, "", Status.SUCCEEDED, pod.spec.node_name)
        self.gpus.measure([task])
        return task.holding

    def forget_move(self, task: Task) -> None:
        self.move([task], task.status, [task.node], task.grants, assumed_at=None)
        self.put(task.pod)

    def reshape(self) -> None:
        """Reads every pod and template again, since a book has changed how it reads them."""
        self._shapes.forget_texts()
        self._admitted = None
        for task in list(self.tasks.values()):
            self._put_pod(task.pod, task.error)
        self._read_templates(self.jobs.values())

    def as_admitted(self, meta: ObjectMeta, spec: PodSpec, field: str = "spec") -> PodSpec:
        """The spec of a pod that is yet to be made, with the tolerations that the cluster is taken to add.

        A taint that is named for a resource is there for that admission plugin, so it is assumed until a pod shows
        otherwise. Raises ManifestError.
        """
        written = spec, meta.namespace, meta.annotations, len(self._never_tolerated)
        # The pods of a template share one spec. Those with claims are told apart by their names.
        if not self._admitted or self._admitted[0] != written or spec.resource_claims:
            shape = self._shapes.of(meta, spec, field)
            if added := sorted(shape.untolerated - self._never_tolerated):
                spec = replace(spec, tolerations=(*spec.tolerations, *map(toleration_for, added)))
            self._admitted = written, shape, spec
        return self._admitted[2]

    def _learn_from(self, shape: Shape) -> None:
        self._never_tolerated |= (news := shape.untolerated - self._never_tolerated)
        self.version += 1
        jobs = self.jobs.values()
        self._read_templates(job for job in jobs if any(news & each.shape.request.keys() for each in job.templates))

    def _read_templates(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.owner:
                job.templates = tuple(self._templates(with_defaults(job.owner)))
                self.note_change(job)
            elif job.is_queued:
                self._read_pod_sets(job)
                self.note_change(job)

    def _read_pod_sets(self, job: Job) -> None:
        """Raises ManifestError."""
        group = job.group if job.group and names.POD_SETS in job.group.metadata.annotations else None
        if job.owner or not (group or job.is_queued):
            return
        sets, batches, models = pod_sets_of(group) if group else [], [], Amounts()
        for each in sets:
            meta = replace(each.template.metadata, namespace=job.namespace)
            spec = self.as_admitted(meta, each.template.spec, POD_SETS_FIELD)
            batches.append(Batch("", shape := self._shapes.of(meta, spec, POD_SETS_FIELD), each.count))
            if model := model_of(spec.node_selector):
                held = Holding.of(shape.request, {}, model).request
                add_to(models, {name: amount for name, amount in held.items() if is_model(name)}, each.count)
        job.is_queued, job.templates = group is not None, tuple(batches)
        job.runs_elsewhere = job.is_queued and not places_any(sets, self.scope)
        job.models_asked = models if job.runs_elsewhere else {}

    def _put(self, obj: Manifest) -> None:
        match obj:
            case Pod():
                self._put_pod(obj)
            case Node():
                self._put_node(obj)
            case PodGroup():
                self._put_group(obj)
            case batch.Job():
                self._put_owner(obj)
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

    def _put_node(self, node: Node) -> None:
        name, meta = node.key, node.metadata
        # A node that is marked for a drain stays until the mark is lifted, which nobody else would do.
        if not (self.scope.has_node(meta.labels) or names.DRAIN_OWNER in meta.annotations):
            if self.nodes.set_outside(name, True):
                self._drop_node(name)
                self.version += 1
            return
        self.nodes.set_outside(name, False)
        has_changed = self.nodes.put(node) | self.drains.put_node(node)
        for book in self._node_readers:
            has_changed |= book.put_node(node)
        if has_changed:
            self.gpus.put_node(node)
            self.health.set_ready(name, node.ready)
            if tasks := self.nodes.records[name].tasks:
                self.remeasure(tasks.values())
            self.touched.nodes.add(name)
            self.version += 1

    def _drop_node(self, name: str) -> None:
        for book in self.books.values():
            book.drop_node(name)
        self.health.set_ready(name, True)
        self.nodes.drop(name)
        self.gpus.forget_if_gone(name)
        self.drains.marks.pop(name, None)
        self.touched.nodes.add(name)

    def _set_aside(self, obj: Manifest, error: str) -> None:
        kind = kinds.kind_of(obj)
        known = self.tasks.get(obj.key) if kind is kinds.POD else None
        # A pod that was bound keeps its room, whatever has become of its manifest.
        keeps_room = known and known.node and known.pod.metadata.uid == obj.metadata.uid
        if not keeps_room:
            self.drop(obj)
        self.set_aside[kind.name, obj.key] = error
        if kind is kinds.POD and not keeps_room:
            self._put_pod(Pod(metadata=obj.metadata, spec=PodSpec(scheduler_name=self.scope.scheduler_names[0])), error)

    def _put_pod(self, pod: Pod, error: str = "") -> None:
        key, meta = pod.key, pod.metadata
        is_ours = pod.spec.scheduler_name in self.scope.scheduler_names
        node = pod.spec.node_name
        host = self._note_joiner(key, pod if node and not is_ours and names.JOINED in meta.annotations else None)
        is_guest = host is not None and host.takes_guests
        payer = host.key if host and host.pays_for_guests and not is_guest else ""
        group = meta.annotations.get(names.GROUP_NAME) if is_ours or is_guest else None
        shape = self._shapes.of(meta, held_spec(pod) if node else pod.spec, status=pod.status)
        if shape.untolerated and meta.resource_version and not shape.untolerated <= self._never_tolerated:
            self._learn_from(shape)
        for book in self._shapers:
            shape = book.shaped(pod, shape)
        status = status_of(pod, placeable=not error)
        if not is_ours and status is Status.PENDING and pod.status.nominated_node_name:
            # Its scheduler has cleared that room, and would evict again if it were taken.
            status, node = Status.PIPELINED, pod.status.nominated_node_name
        old = self.tasks.get(key)
        was_seen = old and old.pod.metadata.uid == meta.uid and old.pod.spec.node_name
        if not was_seen and pod.spec.node_name and pod.ended and self.gpus.may_hold(shape):
            self.touched.ended[meta.uid] = Task(pod, key, shape, "", Status.SUCCEEDED, pod.spec.node_name)
        if status is None or not (group or status in ON_A_NODE):
            self._replace_task(key, None)
            return
        job = f"{meta.namespace}/{group}" if group else ""
        new = Task(pod, key, shape, job, status, node, error, is_guest=is_guest, payer=payer)
        if pod.spec.node_name and status in ON_A_NODE:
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

    def _note_joiner(self, key: str, pod: Pod | None) -> Job | None:
        """Returns the job that the pod names. Anyone can write that, so the job decides whether it is a guest."""
        if was := self._joined.pop(key, ""):
            del self._joiners[was][key]
            if not self._joiners[was]:
                del self._joiners[was]
        if not (pod and (group := pod.metadata.annotations.get(names.GROUP_NAME))):
            return None
        named = self._joined[key] = f"{pod.metadata.namespace}/{group}"
        self._joiners.setdefault(named, {})[key] = pod
        if (job := self.jobs.get(named)) and len(self._joiners[named]) == 1:
            job.seating = job.takes_guests, job.pays_for_guests
        return job

    def _seat_guests(self, job: Job) -> None:
        """After a change of the job, the pods that say they have joined it are all its own, beside it, or neither."""
        if (joiners := self._joiners.get(job.key)) and job.seating != (now := (job.takes_guests, job.pays_for_guests)):
            job.seating = now
            for pod in list(joiners.values()):
                self._put_pod(pod)

    def _refresh_task(self, task: Task, newer: Task) -> None:
        started = newer.running - task.running
        confirmed = task.status is Status.BOUND and task.assumed_at is not None and newer.assumed_at is None
        if task.status is Status.PENDING and task.nominated != newer.nominated:
            self.version += 1
            self.note_change(self.jobs[task.job])
        task.pod, task.assumed_at, task.nominated = newer.pod, newer.assumed_at, newer.nominated
        if confirmed:
            self.note_holding(task)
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
            is_deleted = old.running and (not new or new.status is Status.LEAVING)
            if is_deleted and (job := self.jobs.get(old.job)) and not job.has_minimum:
                job.vacated |= {old.node}
        if new:
            self.tasks[key] = new
            if new.job and new.job not in self.jobs:
                self._job(new.job)
            self._know(new, 1)
            self._count([new], 1)
            if new.status in ON_A_NODE:
                self.note_holding(new)
        for task in (old, new):
            if task is None:
                continue
            self.version += 1
            if node := task.node:
                self.touched.nodes.add(node)
                self.nodes.release_if_unused(node)
                self.gpus.forget_if_gone(node)
                self.health.is_stale |= node in self.health.unready
            if task.payer:
                self.note_change(self.jobs[task.payer])
            if job := self.jobs.get(task.job):
                self.note_change(job)
                is_plain = task.status is _PENDING and not (task.shape.terms or task.pod.spec.resource_claims)
                self._own_changes += is_plain and not job.allocated
        for book in self._followers:
            book.replaced(old, new)
        for task in (old, new) if self._joiners else ():
            if task and not task.is_guest and (job := self.jobs.get(task.job)):
                self._seat_guests(job)

    def _know(self, task: Task, sign: int) -> None:
        if task.job and not task.is_guest:
            self.jobs[task.job].own_pods += sign
        self.neighbours.know_task(task, sign)
        if not task.job and task.status is Status.PIPELINED:
            self.nominees.symmetric_difference_update((task,))
        for book in self._knowers:
            book.know(task, sign)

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
        if not old or old.metadata.annotations.get(names.POD_SETS) != group.metadata.annotations.get(names.POD_SETS):
            self._read_pod_sets(job)
        self.drains.put_group(group)
        self._set_queue(job, self._queues.tenancy.queue_for(job.namespace, group.spec.queue))
        if old is None or phase != job.phase or _group_essence(old) != _group_essence(group):
            self._own_changes += job.phase == phase == "Pending" and not job.allocated
            job.phase = phase
            self.note_change(job)
            self.version += 1
        self._seat_guests(job)

    def _put_owner(self, owner: batch.Job) -> None:
        job = self._job(group_key(owner))
        if not job.owner or _owner_essence(job.owner) != _owner_essence(owner):
            job.templates = tuple(self._templates(with_defaults(owner)))
            self.note_change(job)
            self.version += 1
            self._own_changes += 1
        if owner.status.controlled_resources != (job.owner.status.controlled_resources if job.owner else {}):
            ledger = read_ledger(owner.status)
            if (ledger.failed_on, ledger.rejections) != (job.failed_on, job.rejections):
                job.failed_on, job.rejections = ledger.failed_on, ledger.rejections
                self.note_change(job)
        job.owner = owner
        self._seat_guests(job)

    def _templates(self, owner: batch.Job) -> Iterator[Batch]:
        for i, task in enumerate(owner.spec.tasks):
            where = f"spec.tasks[{i}].template"
            template = convert(task.template, PodTemplate, where)
            annotations = template.metadata.annotations | eviction_annotations(owner.metadata)
            meta = replace(template.metadata, namespace=owner.metadata.namespace, annotations=annotations)
            # Claims may be made together with the pods, so they say nothing about a job that has none yet.
            spec = self.as_admitted(meta, replace(template.spec, volumes=()), f"{where}.spec")
            yield Batch(task.name, self._shapes.of(meta, spec, f"{where}.spec"), task.replicas)

    def _priorities_changed(self) -> None:
        defaults = [each for each in self.priority_classes.values() if each.global_default]
        self._default_class = min(defaults, key=lambda each: (each.value, each.key), default=None)
        self.touched.jobs.update(self.jobs)
        self.version += 1


def group_key(owner: batch.Job) -> str:
    return f"{owner.metadata.namespace}/{group_name(owner)}"


def _essence(task: Task) -> tuple[object, ...]:
    pod = task.pod
    return (
        *(task.shape, task.job, task.status, task.node, task.error, task.grants, task.trouble),
        *(task.is_guest, task.payer),
        *(pod.metadata.labels, pod.metadata.annotations, pod.spec.scheduling_gates, pod.status.resource_claim_statuses),
    )


def _owner_essence(owner: batch.Job) -> tuple[object, ...]:
    times = [owner.metadata.annotations.get(key) for key in names.JOB_TIMES]
    return owner.spec, eviction_annotations(owner.metadata), times, owner.status.state.reason in names.JOB_HELD_REASONS


def _group_essence(group: PodGroup) -> tuple[object, ...]:
    return group.spec, group.metadata.labels, group.metadata.annotations
