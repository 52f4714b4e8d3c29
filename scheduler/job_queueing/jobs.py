"""What queueing needs to know of one job, whatever its kind, and the patches that hold and release it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from scheduler.job_queueing import names
from scheduler.job_queueing.job_kinds import PodSet, QueuedKind, RuntimeKey, dig
from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta
from scheduler.manifests.queueing import Workload, WorkloadMeta


@dataclass(slots=True)
class QueuedJob:
    kind: QueuedKind
    metadata: ObjectMeta
    suspended: bool
    #: HELD, RELEASED or "".
    mark: str
    #: Whether it is marked or was created suspended, and is nobody else's. If not, what follows is not filled in.
    eligible: bool = False
    #: RUNNING, SUCCEED, FAILED or "", by its status.
    progress: str = ""
    request: Amounts = field(default_factory=dict)
    pod_sets: tuple[PodSet, ...] = ()
    #: From its annotation.
    priority: int | None = None
    priority_classes: tuple[str, ...] = ()
    attempts: int = 0
    #: Why it cannot be read, or "".
    problem: str = ""
    #: Whether an earlier version of it was not suspended. The generation does not tell, as annotations leave it alone.
    ran: bool = False
    #: Kept if it names a runtime, so that it can be read again when that changes.
    source: Workload | None = None

    def mark_as(self, mark: str) -> Json:
        # Kubernetes' Job controller ignores the annotation, and would run a job that only it holds.
        flag = self.kind.flag(True) if mark == names.HELD and self.kind.group == "batch" else {}
        return self._patch({names.STATE: mark}) | flag

    def release(self) -> Json:
        annotations: Json = {names.STATE: names.RELEASED}
        if self.metadata.annotations.get(names.SUSPEND) == "true":
            annotations |= {names.SUSPEND: None, names.BY_ANNOTATION: "true"}
        return self._patch(annotations) | self.kind.flag(False)

    def hold_again(self, attempts: int) -> Json:
        annotations = {names.STATE: names.HELD, names.ATTEMPTS: str(attempts)}
        if names.BY_ANNOTATION in self.metadata.annotations or not self.kind.suspend:
            annotations[names.SUSPEND] = "true"
        return self._patch(annotations) | self.kind.flag(True)

    def _patch(self, annotations: Json) -> Json:
        return {"metadata": {"resourceVersion": self.metadata.resource_version, "annotations": annotations}}


def read_job(kind: QueuedKind, workload: Workload, runtimes: Mapping[RuntimeKey, Json] = {}) -> QueuedJob:
    """`runtimes` has the specs of the objects from which some kinds take their pod templates."""
    meta = workload.metadata
    document: Json = {"spec": workload.spec, "status": workload.status}
    suspended = meta.annotations.get(names.SUSPEND) == "true" or dig(document, kind.suspend) is True
    mark = meta.annotations.get(names.STATE, "")
    job = QueuedJob(kind, meta, suspended, mark if mark in (names.HELD, names.RELEASED) else "")
    is_ours = job.mark or (suspended and _never_ran(kind, meta, document))
    job.eligible = bool(is_ours) and not _is_anothers(kind, meta, document)
    if job.eligible:
        document |= {"metadata": plain(meta)}
        if kind.runtime_of:
            job.source, document["runtime"] = workload, runtimes.get(kind.runtime_of(document))
        job.attempts = max(0, _number(meta.annotations.get(names.ATTEMPTS, "")) or 0)
        job.progress = _progress(kind, document)
        try:
            _read_needs(job, document)
        except ManifestError as error:
            job.problem = str(error)
    return job


def _never_ran(kind: QueuedKind, meta: WorkloadMeta, document: Json) -> bool:
    """Whether a suspended job was created so. One that its owner stopped later must never be resumed."""
    if not document["status"] and kind.group != "batch":
        return True
    has_started = _progress(kind, document) or dig(document, "status.jobStatus")
    if meta.generation == 1:
        is_under_way = has_started or dig(document, "status.startTime")
        return dig(document, kind.suspend) is True or not (is_under_way and _annotated_later(meta))
    # An operator that adds its finalizer writes its own zero values into the spec, which counts as a generation.
    # The status alone cannot decide, since KubeRay wipes it when it suspends a job.
    return kind.group != "batch" and meta.generation == 2 and _edited_by_operator(meta) and not has_started


def _annotated_later(meta: WorkloadMeta) -> bool:
    """By someone who did not write the spec, or after the creation. Times are in whole seconds."""
    return any(
        each.wrote.spec is None or (each.time is not None and each.time.timestamp() > meta.created + 1)
        for each in meta.managed_fields
        if f"f:{names.SUSPEND}" in each.wrote.metadata.annotations
    )


def _edited_by_operator(meta: WorkloadMeta) -> bool:
    """Whether whoever writes the status has changed the spec. Where that is not recorded, a finalizer stands for it."""
    if not (operators := {each.manager for each in meta.managed_fields if each.subresource == "status"}):
        return bool(meta.finalizers)
    return any(each.manager in operators and each.wrote.spec is not None for each in meta.managed_fields)


def _progress(kind: QueuedKind, document: Json) -> str:
    with suppress(ManifestError):
        tests = {names.FAILED: kind.failed, names.SUCCEED: kind.succeeded, names.RUNNING: kind.running}
        return next((phase for phase, test in tests.items() if test(document)), "")
    return ""


def _is_anothers(kind: QueuedKind, meta: ObjectMeta, document: Json) -> bool:
    owner = meta.controller
    manager = dig(document, "spec.managedBy") or dig(document, "spec.runPolicy.managedBy")
    return (
        names.KUEUE_QUEUE in meta.labels
        or meta.labels.get(names.QUEUEING) == "false"
        or bool(manager and manager != kind.controller)
        or bool(owner and owner.kind != "CronJob")
    )


def _read_needs(job: QueuedJob, document: Json) -> None:
    pod_sets = job.pod_sets = tuple(job.kind.pod_sets(document))
    for each in pod_sets:
        add_to(job.request, each.request, each.pods)
    job.priority_classes = tuple(each.priority_class for each in pod_sets if each.priority_class)
    if (given := job.metadata.annotations.get(names.PRIORITY)) is not None:
        job.priority = _number(given)
        if job.priority is None:
            problem = f"{given[:64]!r} is not a whole number within ±{names.LARGEST_PRIORITY}"
            raise ManifestError(f"metadata.annotations[{names.PRIORITY}]", problem)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,10}", text) and abs(int(text)) <= names.LARGEST_PRIORITY else None
