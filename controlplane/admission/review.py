"""Applies the pure rules to one write, with what they need to know of the cluster."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, TypeVar

from controlplane.admission.cron_jobs import cron_job_problems
from controlplane.admission.guards.confinement import Allowance, confinement_problems
from controlplane.admission.guards.pods import PodGuard
from controlplane.admission.job_flows import job_flow_problems, job_template_problems
from controlplane.admission.jobs import defaulted_job, job_change_problems, new_job_problems, with_stored_claim_names
from controlplane.admission.lookups import Lookups
from controlplane.admission.namespace_queues import namespace_queue_problems, revocation_problems, undrained_problems
from controlplane.admission.node_sets.hyper_nodes import hyper_node_problems
from controlplane.admission.node_sets.reservations import reservation_problems
from controlplane.admission.pod_groups import pod_group_problems
from controlplane.admission.queue_warnings import QueueWarnings
from controlplane.admission.queueing import quota_problems, unit_queue_problems
from controlplane.admission.queues import (
    allowed_namespace_problems,
    defaulted_queue,
    deletion_problems,
    judged_part,
    queue_problems,
)
from controlplane.admission.users.stamps import Stamps, meta_of
from controlplane.admission.users.trust import Trust
from controlplane.admission.work import (
    Work,
    gets_a_group,
    new_job,
    priority_problems,
    running_move_problems,
    work_of,
    work_problems,
)
from controlplane.cluster.cache import Cache
from controlplane.cluster.lease import DEFAULT_NAMESPACE
from controlplane.cluster.port import Cluster, Refused
from controlplane.cluster.scope import current_scope
from scheduler.job_queueing.groups import group_of
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import (
    CRON_JOB,
    ELASTIC_QUOTA,
    ELASTIC_QUOTA_TREE,
    HYPER_NODE,
    JOB,
    JOB_FLOW,
    JOB_TEMPLATE,
    NAMESPACE_QUEUE,
    POD_GROUP,
    QUEUE,
    RESERVATION,
    UNIT_QUEUE,
    Kind,
)
from scheduler.manifests.meta import Json, Manifest, ManifestError, ObjectMeta
from scheduler.manifests.names import DEFAULT_QUEUE, MAX_RUNTIME, POD_QUEUE_NAME
from scheduler.manifests.time.reservation import Reservation
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.queues.directory import Directory
from scheduler.queues.time_limits import asks_too_much, changed_times, duration_problems, queue_time_problems
from scheduler.workloads.inheritance import queue_named
from scheduler.workloads.validation import MAX_PROBLEMS, job_problems

Operation = Literal["CREATE", "UPDATE", "DELETE"]
M = TypeVar("M", bound=Manifest)
_WorkRule = Callable[[Work, Directory, Collection[str]], list[ManifestError]]

#: The writes that are reviewed. All others pass.
REVIEWED: dict[Kind, tuple[Operation, ...]] = {
    JOB: ("CREATE", "UPDATE"),
    QUEUE: ("CREATE", "UPDATE", "DELETE"),
    NAMESPACE_QUEUE: ("CREATE", "UPDATE", "DELETE"),
    POD_GROUP: ("CREATE", "UPDATE"),
    CRON_JOB: ("CREATE", "UPDATE"),
    JOB_FLOW: ("CREATE", "UPDATE"),
    JOB_TEMPLATE: ("CREATE", "UPDATE"),
    HYPER_NODE: ("CREATE", "UPDATE"),
    ELASTIC_QUOTA_TREE: ("CREATE", "UPDATE"),
    ELASTIC_QUOTA: ("CREATE", "UPDATE"),
    UNIT_QUEUE: ("CREATE", "UPDATE"),
    RESERVATION: ("CREATE", "UPDATE"),
}
#: The writes that get defaults.
DEFAULTED: dict[Kind, tuple[Operation, ...]] = {
    JOB: ("CREATE", "UPDATE"),
    QUEUE: ("CREATE", "UPDATE"),
    POD_GROUP: ("CREATE",),
}
#: The kinds that are judged with no look at the cluster.
_SELF_CONTAINED: dict[Kind, Callable[[Any], list[ManifestError]]] = {
    CRON_JOB: cron_job_problems,
    JOB_FLOW: job_flow_problems,
    JOB_TEMPLATE: job_template_problems,
    HYPER_NODE: hyper_node_problems,
    ELASTIC_QUOTA_TREE: quota_problems,
    UNIT_QUEUE: unit_queue_problems,
}


class Admission:
    def __init__(
        self,
        cluster: Cluster,
        cache: Cache | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        *,
        trusted: Collection[str] = (),
        scheduler_config: Path | None = None,
    ) -> None:
        """Replicas share a Lease in `namespace`. The `trusted` accounts may say whose work they make."""
        self._lookups = Lookups(cluster, cache)
        self.pods = PodGuard(cluster, self._lookups, namespace)
        self.stamps = Stamps(cluster, Trust(cluster, trusted, namespace))
        self._warnings = QueueWarnings(self._lookups, scheduler_config)

    def confine(self, job: Json, namespace: str) -> None:
        """For a new Job of someone whose right to make one is a tenant's. Raises Refused."""
        job = job | {"metadata": (job.get("metadata") or {}) | {"namespace": namespace}}
        if problems := list(confinement_problems(job, Allowance.in_namespace(namespace, self._lookups.queues()))):
            raise Refused(403, "; ".join(map(str, problems[:MAX_PROBLEMS])))

    def review_workload(self, document: Json, meta: ObjectMeta) -> None:
        """A tenant's new workload whose PodGroup would be refused would be in no list. Raises Refused."""
        scope, job = current_scope(), new_job(document, meta)
        work = Work(meta.namespace, queue_named([], [meta]), {}, is_job=False)
        if work.queue == DEFAULT_QUEUE and not (job and gets_a_group(job, scope, tenant_queues=True)):
            return
        tenancy = (self._lookups.cached_directory(meta.namespace) or self._lookups.directory()).tenancy
        if not tenancy.tenant_of(meta.namespace):
            return
        problems = []
        if job and gets_a_group(job, scope, tenant_queues=tenancy.queues_suspended(meta.namespace)):
            group = self.defaulted(POD_GROUP, group_of(job, "", scope))
            work = work_of(job, group["spec"]["queue"])
            given = (meta, *(each.template.metadata for each in job.pod_sets if each.template))
            problems = [problem for each in given for problem in duration_problems(each, None)]
            problems = problems or self._time_problems(POD_GROUP, group, None)
        # A closed default queue is no fault of the workload's.
        for each in self._judged(priority_problems if work.queue == DEFAULT_QUEUE else work_problems, work) + problems:
            field = POD_QUEUE_NAME if each.field == "spec.queue" else each.field
            raise Refused(422, f"{document.get('kind')} {meta.name or meta.generate_name}: {field}: {each.problem}")

    def warnings(self, kind: Kind, new: Json | None, old: Json | None) -> list[str]:
        """For a write that `review` has let pass."""
        if kind not in (QUEUE, NAMESPACE_QUEUE):
            return []
        queue, before = (_read_old(each, kind.struct) for each in (new, old))
        if not isinstance(queue, Queue | NamespaceQueue):
            return []
        # Controllers write finalizers, and read no warning.
        if before and before.metadata.finalizers != queue.metadata.finalizers:
            return []
        return self._warnings.of(queue)

    def defaulted(self, kind: Kind, document: Json, old: Json | None = None) -> Json:
        """The document with its defaults, or as it is if it cannot be read. Refusing is for `review`."""
        defaults = {JOB: defaulted_job, QUEUE: defaulted_queue, POD_GROUP: self._in_namespaces_queue}.get(kind)
        try:
            document = defaults(document) if defaults else document
            return with_stored_claim_names(document, old) if kind == JOB and old else document
        except (ManifestError, RecursionError):
            return document

    def review(self, kind: Kind, operation: Operation, new: Json | None, old: Json | None) -> Json | None:
        """The object to store. Raises Refused, or another ClusterError if the cluster cannot be read."""
        if operation not in REVIEWED.get(kind, ()):
            return new
        name = _name(new or old or {})
        if new is not None and operation in DEFAULTED.get(kind, ()):
            old = None if old is None else self.defaulted(kind, old)
            new = self.defaulted(kind, new, old)
        try:
            if new is None:
                problems = self._deletion_problems(kind, old or {})
            elif kind == JOB:
                problems = self._job_problems(new, old)
            elif kind == QUEUE:
                problems = self._queue_problems(new, old)
            elif kind == NAMESPACE_QUEUE:
                problems = self._namespace_queue_problems(new, old)
            elif kind == POD_GROUP:
                problems = self._pod_group_problems(new, old)
            elif kind == RESERVATION:
                problems = [] if _only_stops(new, old) else reservation_problems(_read(new, Reservation), self._lookups)
            elif kind == ELASTIC_QUOTA:
                # Its policy is a label, so an update is judged even if it leaves the spec alone.
                before = _read_old(old, kind.struct)
                known = set(map(str, quota_problems(before))) if before else set()
                problems = [each for each in quota_problems(_read(new, kind.struct)) if str(each) not in known]
            else:
                problems = [] if _only_stops(new, old, suspend=True) else _SELF_CONTAINED[kind](_read(new, kind.struct))
            if new is not None and not problems:
                problems = self._time_problems(kind, new, old)
        except ManifestError as error:
            problems = [error]
        except RecursionError:
            problems = [ManifestError("", "it is nested too deeply; flatten it")]
        if problems:
            raise Refused(
                422, f"{kind.name} {name}: " + ". ".join(map(str, problems[:MAX_PROBLEMS])).replace("?. ", "? ")
            )
        return new

    def _time_problems(self, kind: Kind, new: Json, old: Json | None) -> list[ManifestError]:
        meta, before = meta_of(new), meta_of(old) if old else None
        if kind in (QUEUE, NAMESPACE_QUEUE) and changed_times(meta, before):
            queue = _read(new, Queue) if kind == QUEUE else _read(new, NamespaceQueue)
            directory = self._lookups.directory(meta.namespace).with_queue(queue.key, queue)
            return list(queue_time_problems(queue.key, before, directory))
        # A Job's PodGroup is made again at each restart, and the queue's limit may have shrunk since.
        is_of_job = kind == POD_GROUP and meta.controller and meta.controller.api_version == JOB.api_version
        if is_of_job or kind not in (JOB, POD_GROUP, CRON_JOB, JOB_FLOW, JOB_TEMPLATE):
            return []
        problems = list(duration_problems(meta, before))
        if problems or kind not in (JOB, POD_GROUP) or not changed_times(meta, before, (MAX_RUNTIME,)):
            return problems

        def rule(work: Work, directory: Directory, _: Collection[str]) -> list[ManifestError]:
            return asks_too_much(meta, directory.tenancy.queue_for(work.namespace, work.queue), directory)

        return self._judged(rule, Work.of(_read(new, Job) if kind == JOB else _read(new, PodGroup)))

    def _job_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        # Labels and finalizers stay editable, whatever the spec holds.
        if old and old.get("spec") == new.get("spec"):
            return []
        job, before = _read(new, Job), _read_old(old, Job)
        # A Job that was stored unchecked and is invalid has never run, so it may be repaired freely.
        if before and not job_problems(before):
            return job_change_problems(before, job) or job_problems(job) or self._new_priority_problems(before, job)
        return new_job_problems(job) or self._judged(work_problems, Work.of(job))

    def _pod_group_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        if old and old.get("spec") == new.get("spec"):
            return []
        group = _read(new, PodGroup)
        before, work = _read_old(old, PodGroup), Work.of(group)
        problems = pod_group_problems(group)
        # A group that runs may be resized after its queue has closed.
        if not before or before.spec.queue != group.spec.queue:
            status = (old or {}).get("status")
            runs = isinstance(status, dict) and (status.get("running") or status.get("phase") in ("Running", "Unknown"))
            return self._judged(running_move_problems if runs else work_problems, work) + problems
        if before.spec.priority_class_name != group.spec.priority_class_name:
            return self._judged(priority_problems, work) + problems
        return problems

    def _new_priority_problems(self, before: Job, job: Job) -> list[ManifestError]:
        changed = job.spec.priority_class_name != before.spec.priority_class_name
        return self._judged(priority_problems, Work.of(job)) if changed else []

    def _judged(self, rule: _WorkRule, work: Work) -> list[ManifestError]:
        # The cache may let work in, but only the cluster may keep it out.
        if (cached := self._lookups.cached_directory(work.namespace)) and not rule(work, cached, ()):
            return []
        directory = self._lookups.directory(work.namespace)
        problems = rule(work, directory, ())
        if problems and work.priority_classes:
            return rule(work, directory, self._lookups.default_classes())
        return problems

    def _queue_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        # Never from the cache: queues are written seldom, and then often several in a row that depend on each other.
        queue, before = _read(new, Queue), _read_old(old, Queue)
        problems = []
        if before is None or judged_part(before) != judged_part(queue):
            problems += queue_problems(queue, before, self._lookups.queues())
        if before is None or before.spec.allowed_namespaces != queue.spec.allowed_namespaces:
            problems += allowed_namespace_problems(queue)
            if before:
                problems += revocation_problems(queue, self._lookups.directory())
        return problems

    def _namespace_queue_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        if old and _only_stops(new, old, state="Closed"):
            return []
        queue = _read(new, NamespaceQueue)
        stored = self._lookups.directory(queue.metadata.namespace)
        # The write then fails because the name is taken, which is the answer that clients look for.
        if old is None and queue.key in stored.all:
            return []
        return namespace_queue_problems(queue, stored)

    def _deletion_problems(self, kind: Kind, old: Json) -> list[ManifestError]:
        queue = convert({"metadata": old.get("metadata")}, Manifest)
        meta = queue.metadata
        if kind == NAMESPACE_QUEUE:
            namespace = self._lookups.namespace(meta.namespace)
            if meta.deletion_timestamp or namespace is None or namespace.metadata.deletion_timestamp:
                return []
        directory = self._lookups.directory(meta.namespace)
        problems = deletion_problems(queue.key, directory, ())
        if stored := directory.namespace_queues.get(queue.key):
            problems += undrained_problems(stored)
        return problems or deletion_problems(
            queue.key, directory, self._lookups.unfinished_work(queue, directory.tenancy)
        )

    def _in_namespaces_queue(self, document: Json) -> Json:
        group = _read(document, PodGroup)
        if (group.spec.queue or DEFAULT_QUEUE) != DEFAULT_QUEUE:
            return document
        namespace = self._lookups.namespace(group.metadata.namespace, cached=True)
        queue = namespace.metadata.annotations.get(POD_QUEUE_NAME) if namespace else None
        return {**document, "spec": {**(document.get("spec") or {}), "queue": queue}} if queue else document


def _only_stops(new: Json, old: Json | None, **stop: object) -> bool:
    """Whether an update leaves the spec alone but for `stop`. One that was stored unchecked allows that too."""
    before, after = (old or {}).get("spec"), new.get("spec")
    return isinstance(before, dict) and after in (before, before | stop)


def _name(document: Json) -> str:
    meta = document.get("metadata")
    return str(meta.get("name") or meta.get("generateName") or "")[:253] if isinstance(meta, dict) else ""


def _read(document: Json, into: type[M]) -> M:
    """Without the status, which these writes cannot change."""
    return convert({part: document.get(part) for part in ("metadata", "spec")}, into)


def _read_old(document: Json | None, into: type[M]) -> M | None:
    try:
        return _read(document, into) if document else None
    except ManifestError:
        return None
