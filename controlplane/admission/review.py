"""Applies the pure rules to one write, with what they need to know of the cluster."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from controlplane.admission.jobs import defaulted_job, job_change_problems, job_queue_problems, new_job_problems
from controlplane.admission.queues import defaulted_queue, deletion_problems, judged_part, queue_problems
from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused
from scheduler.manifests.batch import Job
from scheduler.manifests.codec import convert, decode
from scheduler.manifests.kinds import JOB, POD_GROUP, QUEUE, Kind
from scheduler.manifests.meta import Json, Manifest, ManifestError, Unreadable
from scheduler.manifests.names import DEFAULT_QUEUE
from scheduler.manifests.scheduling import Queue
from scheduler.workloads.validation import MAX_PROBLEMS, job_problems

Operation = Literal["CREATE", "UPDATE", "DELETE"]
M = TypeVar("M", bound=Manifest)

#: The writes that are reviewed. All others pass.
REVIEWED: dict[Kind, tuple[Operation, ...]] = {JOB: ("CREATE", "UPDATE"), QUEUE: ("CREATE", "UPDATE", "DELETE")}
_DEFAULTS: dict[Kind, Callable[[Json], Json]] = {JOB: defaulted_job, QUEUE: defaulted_queue}
_FINISHED = ("Completed", "Failed", "Terminated")


def defaulted(kind: Kind, document: Json) -> Json:
    """The document with its defaults, or as it is if it cannot be read. Refusing is for `Admission.review`."""
    try:
        return _DEFAULTS[kind](document)
    except (ManifestError, RecursionError):
        return document


class Admission:
    def __init__(self, cluster: Cluster, cache: Cache | None = None) -> None:
        self._cluster = cluster
        self._cached_queues: Store[Queue] | None = cache.store(QUEUE) if cache else None

    def review(self, kind: Kind, operation: Operation, new: Json | None, old: Json | None) -> Json | None:
        """The object to store. Raises Refused, or another ClusterError if the cluster cannot be read."""
        if operation not in REVIEWED.get(kind, ()):
            return new
        name = _name(new or old or {})
        new, old = (None if each is None else defaulted(kind, each) for each in (new, old))
        try:
            if new is None:
                problems = deletion_problems(name, self._queues(), self._unfinished_work(name))
            elif kind == JOB:
                problems = self._job_problems(new, old)
            else:
                problems = self._queue_problems(new, old)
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
