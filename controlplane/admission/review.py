"""Applies the pure rules to one write, with what they need to know of the cluster."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from controlplane.admission.cron_jobs import cron_job_problems
from controlplane.admission.job_flows import job_flow_problems, job_template_problems
from controlplane.admission.jobs import defaulted_job, job_change_problems, job_queue_problems, new_job_problems
from controlplane.admission.pod_groups import group_queue_problems, pod_group_problems
from controlplane.admission.queues import defaulted_queue, deletion_problems, judged_part, queue_problems
from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused
from scheduler.manifests.batch import Job
from scheduler.manifests.codec import convert, decode, read
from scheduler.manifests.kinds import CRON_JOB, JOB, JOB_FLOW, JOB_TEMPLATE, NAMESPACE, POD_GROUP, QUEUE, Kind
from scheduler.manifests.meta import Json, Manifest, ManifestError, Unreadable
from scheduler.manifests.names import DEFAULT_QUEUE, POD_QUEUE_NAME
from scheduler.manifests.scheduling import PodGroup, Queue
from scheduler.workloads.validation import MAX_PROBLEMS, job_problems

Operation = Literal["CREATE", "UPDATE", "DELETE"]
M = TypeVar("M", bound=Manifest)

#: The writes that are reviewed. All others pass.
REVIEWED: dict[Kind, tuple[Operation, ...]] = {
    JOB: ("CREATE", "UPDATE"),
    QUEUE: ("CREATE", "UPDATE", "DELETE"),
    POD_GROUP: ("CREATE",),
    CRON_JOB: ("CREATE", "UPDATE"),
    JOB_FLOW: ("CREATE", "UPDATE"),
    JOB_TEMPLATE: ("CREATE", "UPDATE"),
}
#: The kinds that get defaults.
DEFAULTED = (JOB, QUEUE, POD_GROUP)
#: The kinds that are judged with no look at the cluster.
_SELF_CONTAINED: dict[Kind, Callable[[Any], list[ManifestError]]] = {
    CRON_JOB: cron_job_problems,
    JOB_FLOW: job_flow_problems,
    JOB_TEMPLATE: job_template_problems,
}
_FINISHED = ("Completed", "Failed", "Terminated")


class Admission:
    def __init__(self, cluster: Cluster, cache: Cache | None = None) -> None:
        self._cluster = cluster
        self._cached_queues: Store[Queue] | None = cache.store(QUEUE) if cache else None
        self._cached_namespaces: Store[Manifest] | None = cache.store(NAMESPACE) if cache else None

    def defaulted(self, kind: Kind, document: Json) -> Json:
        """The document with its defaults, or as it is if it cannot be read. Refusing is for `review`."""
        defaults = {JOB: defaulted_job, QUEUE: defaulted_queue, POD_GROUP: self._in_namespaces_queue}.get(kind)
        try:
            return defaults(document) if defaults else document
        except (ManifestError, RecursionError):
            return document

    def review(self, kind: Kind, operation: Operation, new: Json | None, old: Json | None) -> Json | None:
        """The object to store. Raises Refused, or another ClusterError if the cluster cannot be read."""
        if operation not in REVIEWED.get(kind, ()):
            return new
        name = _name(new or old or {})
        new, old = (None if each is None else self.defaulted(kind, each) for each in (new, old))
        try:
            if new is None:
                problems = deletion_problems(name, self._queues(), self._unfinished_work(name))
            elif kind == JOB:
                problems = self._job_problems(new, old)
            elif kind == QUEUE:
                problems = self._queue_problems(new, old)
            elif kind == POD_GROUP:
                problems = self._group_problems(_read(new, PodGroup))
            else:
                problems = [] if _only_stops(new, old) else _SELF_CONTAINED[kind](_read(new, kind.struct))
        except ManifestError as error:
            problems = [error]
        except RecursionError:
            problems = [ManifestError("", "it is nested too deeply; flatten it")]
        if problems:
            raise Refused(422, f"{kind.name} {name}: " + ". ".join(map(str, problems[:MAX_PROBLEMS])))
        return new

    def _job_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        # Labels and finalizers stay editable, whatever the spec holds.
        if old and old.get("spec") == new.get("spec"):
            return []
        job, before = _read(new, Job), _read_old(old, Job)
        # A Job that was stored unchecked and is invalid has never run, so it may be repaired freely.
        if before and not job_problems(before):
            return job_change_problems(before, job) or job_problems(job)
        return new_job_problems(job) or self._job_queue_problems(job)

    def _job_queue_problems(self, job: Job) -> list[ManifestError]:
        cached = self._cached_queues
        if cached and cached.synced.is_set() and not job_queue_problems(job, {each.key: each for each in cached.all()}):
            return []
        # The controller makes `default`, and a Job may come a moment before it has.
        return job_queue_problems(job, {DEFAULT_QUEUE: Queue(), **self._queues()})

    def _queue_problems(self, new: Json, old: Json | None) -> list[ManifestError]:
        queue, before = _read(new, Queue), _read_old(old, Queue)
        if before and judged_part(before) == judged_part(queue):
            return []
        # Never from the cache: queues are written seldom, and then often several in a row that depend on each other.
        return queue_problems(queue, before, self._queues())

    def _in_namespaces_queue(self, document: Json) -> Json:
        group = _read(document, PodGroup)
        if (group.spec.queue or DEFAULT_QUEUE) != DEFAULT_QUEUE:
            return document
        name, cached = group.metadata.namespace, self._cached_namespaces
        namespace = (cached and cached.get(name)) or self._get(NAMESPACE, name)
        queue = namespace.metadata.annotations.get(POD_QUEUE_NAME) if namespace else None
        return {**document, "spec": {**(document.get("spec") or {}), "queue": queue}} if queue else document

    def _group_problems(self, group: PodGroup) -> list[ManifestError]:
        name = group.spec.queue or DEFAULT_QUEUE
        # The cache may let a group in, but only the cluster may keep one out.
        queue = self._cached_queues.get(name) if self._cached_queues else None
        if queue is None or group_queue_problems(name, queue):
            queue = self._get(QUEUE, name)
        return group_queue_problems(name, queue) + pod_group_problems(group)

    def _get(self, kind: Kind, name: str) -> Any:
        try:
            found = read(kind, self._cluster.get(kind, "", name))
        except NotFound:
            return None
        return None if isinstance(found, Unreadable) else found

    def _queues(self) -> dict[str, Queue]:
        return {queue.key: queue for queue in self._list(QUEUE)}

    def _unfinished_work(self, queue: str) -> list[str]:
        jobs = [job for job in self._list(JOB) if job.status.state.phase not in _FINISHED]
        groups = [group for group in self._list(POD_GROUP) if group.status.phase != "Completed"]
        # A Volcano Job speaks for its own PodGroup, which may outlive it for a moment.
        groups = [group for group in groups if not _belongs_to_job(group)]
        return [
            f"{type(each).__name__} {each.key}"
            for each in jobs + groups
            if (each.spec.queue or DEFAULT_QUEUE) == queue and not each.metadata.deletion_timestamp
        ]

    def _list(self, kind: Kind) -> list[Any]:
        try:
            items = self._cluster.list(kind).items
        except NotFound:
            return []
        return [obj for item in items if not isinstance(obj := decode(kind, item), Unreadable)]


def _only_stops(new: Json, old: Json | None) -> bool:
    """Whether an update leaves the spec alone but for suspending it. One that was stored unchecked allows that too."""
    before, after = (old or {}).get("spec"), new.get("spec")
    return isinstance(before, dict) and after in (before, {**before, "suspend": True})


def _belongs_to_job(obj: Manifest) -> bool:
    owner = obj.metadata.controller
    return owner is not None and (owner.api_version, owner.kind) == (JOB.api_version, JOB.name)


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
