"""What the PodGroup of a new batch Job or operator's job would ask for. Pure."""

import dataclasses

from msgspec.structs import replace

from controlplane.admission.work import Work
from scheduler.job_queueing.built_in import BUILT_IN_KINDS
from scheduler.job_queueing.groups import has_our_pods, queue_of
from scheduler.job_queueing.jobs import QueuedJob, read_job
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta
from scheduler.manifests.queueing import Workload
from scheduler.manifests.scope import Scope


def new_job(document: Json, meta: ObjectMeta) -> QueuedJob | None:
    """With its pod sets, whether or not it is to be queued. None for another kind, or if they cannot be read."""
    if not (kind := BUILT_IN_KINDS.get((document.get("apiVersion", ""), document.get("kind", "")))):
        return None
    try:
        # The API server gives an object its generation only after admission.
        workload = convert(document | {"metadata": plain(replace(meta, generation=1))}, Workload)
        return dataclasses.replace(read_job(kind, workload), pod_sets=tuple(kind.pod_sets(document)))
    except ManifestError:
        return None


def gets_a_group(job: QueuedJob, scope: Scope, *, tenant_queues: bool) -> bool:
    return has_our_pods(job, scope) or (tenant_queues and job.eligible and job.suspended)


def work_of(job: QueuedJob, scope: Scope) -> Work:
    classes = {f"priorityClassName {each.priority_class[:253]}": each.priority_class for each in job.pod_sets}
    named = {field: name for field, name in classes.items() if name}
    return Work(job.metadata.namespace, queue_of(job, scope), named, is_job=False)
