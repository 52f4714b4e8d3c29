"""GPU pods that other schedulers place. A tenant is charged for those in its namespaces, so each is shown as a job."""

from collections.abc import Mapping
from datetime import datetime
from typing import TypeGuard

from controlplane.cluster.scope import current_scope
from controlplane.db.mirror.jobs import gpu_columns, owner_columns, row_key
from controlplane.db.mirror.models import ENDED_STATES, Job, JobKind, JobState
from controlplane.db.mirror.tables import Row, identity_columns
from controlplane.db.mirror.timeline import timeline
from controlplane.db.mirror.waits import waits
from scheduler.manifests.amounts import gpus_in, pod_request
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ManifestError
from scheduler.manifests.names import GROUP_NAME
from scheduler.queues.tenancy import Tenancy

_STATE_OF_PHASE = {"Succeeded": JobState.SUCCEEDED, "Failed": JobState.FAILED}


def is_foreign(pod: Manifest | None) -> TypeGuard[Pod]:
    ours = current_scope().scheduler_names
    return isinstance(pod, Pod) and pod.spec.scheduler_name not in ours and GROUP_NAME not in pod.metadata.annotations


def is_foreign_gpu_pod(pod: Manifest | None, measured: Mapping[str, Holding]) -> bool:
    """`measured` is by uid."""
    try:
        return is_foreign(pod) and (gpus_in(pod_request(pod.spec)) > 0 or pod.metadata.uid in measured)
    except ManifestError:
        return False


def lone_group(pod: Manifest) -> str:
    """What ties the pod's row to its job's. No PodGroup can have this name."""
    return f"pod/{pod.metadata.name}"


def foreign_job_row(pod: Pod, holding: Holding, tenancy: Tenancy, stored: Row | None, now: datetime) -> Row:
    namespace, requested = pod.metadata.namespace, pod_request(pod.spec)
    past = stored if stored and stored["uid"] == pod.metadata.uid else {}
    state = _STATE_OF_PHASE.get(pod.status.phase, JobState.RUNNING if pod.spec.node_name else JobState.WAITING)
    if pod.metadata.deletion_timestamp and state not in ENDED_STATES:
        state = JobState.TERMINATED  # It is charged no more, though a dead node may keep it for long.
    allocated, pending = (requested if state == each else {} for each in (JobState.RUNNING, JobState.WAITING))
    held = {holding.model: holding.thousandths} if state == JobState.RUNNING and holding.thousandths else {}
    created = pod.metadata.creation_timestamp or past.get("created_at") or now
    started = past.get("started_at") or (pod.status.start_time or now if pod.spec.node_name else None)
    row = {field.name: field.get_default() for field in Job._meta.concrete_fields}
    row |= identity_columns(pod) | owner_columns(pod)
    row |= {
        "key": row_key(JobKind.POD, pod.key),
        "namespace": namespace,
        "tenant": tenancy.tenant_of(namespace),
        "kind": JobKind.POD,
        "other_scheduler": pod.spec.scheduler_name or "default-scheduler",
        "group": lone_group(pod),
        "queue": tenancy.default_queues[namespace],
        "state": state,
        "phase": pod.status.phase,
        "ready": int(state in (JobState.RUNNING, JobState.SUCCEEDED)),
        "min_member": 1,
        **gpu_columns(requested, pending, held, past),
        "created_at": created,
        "started_at": started,
        "ended_at": past.get("ended_at") or now if state in ENDED_STATES else None,
        "waited": max(started, created) - created if started else None,
        "requested": requested,
        "allocated": allocated,
        "pending": pending,
    }
    row["message"] = f"Placed by {row['other_scheduler']}, not by Pumice. Its GPUs count against queue {row['queue']}."
    return row | {"timeline": timeline(row, past, now), "waits": waits(row, past, now)}
