"""What a user calls a job, put together from a Volcano Job, its PodGroup and the scheduler's report."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from controlplane.db.mirror import models
from controlplane.db.mirror.models import BROKEN, ENDED_STATES, JobKind, JobState
from controlplane.db.mirror.recent import Recent
from controlplane.db.mirror.tables import Row, clamped, identity_columns, storable_name
from controlplane.db.mirror.timeline import timeline
from controlplane.db.mirror.timing import timing_column
from controlplane.db.mirror.waits import waits
from scheduler.job_queueing.groups import is_replaced
from scheduler.manifests.amounts import (
    Amounts,
    add_to,
    gpus_in,
    larger_of,
    parse_amounts,
    pod_request,
    total_of,
    without_quota_keys,
)
from scheduler.manifests.codec import convert
from scheduler.manifests.gpus import whole_gpus
from scheduler.manifests.kinds import LEADER_WORKER_SET, POD, kind_of
from scheduler.manifests.kubernetes.operators import AT_REST, LWS_NAME, WORKLOAD_STATE, WorkloadState
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import Json, Manifest, ManifestError, ObjectMeta, ResourceList, Unreadable
from scheduler.manifests.names import JOB_HELD_REASONS, SCHEDULED, USER
from scheduler.manifests.volcano.batch import Job, JobStatus, TaskState
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.reports import JobReport
from scheduler.queues.tenancy import Tenancy
from scheduler.reasons import Reason
from scheduler.reasons.gang import SetAside
from scheduler.reasons.redaction import Harmless, Prose
from scheduler.workloads.gangs import replica_of
from scheduler.workloads.jobs import task_minimum, with_defaults

#: How a Deployment names its ReplicaSets: the hash is a decimal number, with these characters for its digits.
_OF_DEPLOYMENT = re.compile(r"(.+)-[4-9bcdf]{6,10}")

#: While a Job is Pending or Running, its gang decides.
_STATE_OF_PHASE = {
    "Restarting": JobState.RESTARTING,
    "Aborting": JobState.SUSPENDED,
    "Aborted": JobState.SUSPENDED,
    "Completing": JobState.SUCCEEDED,
    "Completed": JobState.SUCCEEDED,
    "Terminating": JobState.TERMINATED,
    "Terminated": JobState.TERMINATED,
    "Failed": JobState.FAILED,
}
_STATE_OF_WORKLOAD: dict[str | None, JobState] = {
    WorkloadState.SUSPENDED: JobState.SUSPENDED,
    WorkloadState.SUCCEEDED: JobState.SUCCEEDED,
    WorkloadState.FAILED: JobState.FAILED,
}

_NO_STATUS, _NO_GROUP = JobStatus(), PodGroup()
_as_data = Recent[Reason, Json](lambda reason: reason.as_data())
_minimum = Recent[ResourceList, Amounts](lambda given: without_quota_keys(parse_amounts(given, "spec.minResources")))


class HeldBack(Reason, frozen=True):
    """The Job's controller keeps it from the scheduler, and says why in its status."""

    reason: Harmless
    text: Prose

    stage = "manifest"
    title = "Held by its controller"

    @property
    def message(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class JobParts:
    """At least one of the three is there."""

    namespace: str
    group_name: str
    job: Job | Unreadable | None
    group: PodGroup | Unreadable | None
    report: JobReport | None
    #: Whether a pod that no controller makes again was evicted, and none has come since.
    lost_bare_pod: bool = False
    #: Of the batch Job that owns the group, by its own status.
    owner_state: WorkloadState | None = None

    @property
    def status(self) -> JobStatus:
        return self.job.status if isinstance(self.job, Job) else _NO_STATUS

    @property
    def readable_group(self) -> PodGroup:
        return self.group if isinstance(self.group, PodGroup) else _NO_GROUP


def row_key(kind: JobKind, object_key: str) -> str:
    return f"{kind.value}/{object_key}"


def stored_jobs(keys: Collection[str]) -> dict[str, Row]:
    """What only the rows remember: the cluster keeps no history, and forgets what ended pods asked for."""
    columns = ("key", "uid", "created_at", "started_at", "ended_at", "requested", "retries", "timeline", "waits")
    rows = models.Job.objects.filter(key__in=keys).values(*columns, "state", "gpus", "timing", "waiting_since")
    return {row["key"]: dict(row) for row in rows}


def job_row(parts: JobParts, tenancy: Tenancy, stored: Row | None, now: datetime) -> Row:
    report, subject = parts.report, parts.job or parts.group
    row = identity_columns(subject or Manifest(ObjectMeta(name=parts.group_name, namespace=parts.namespace)))
    past = stored if stored and stored["uid"] == row["uid"] else {}
    kind = JobKind.JOB if parts.job else JobKind.POD_GROUP
    state = _state(parts, past)
    reasons = [] if state in ENDED_STATES else _reasons(parts, state)
    leading = reasons[0] if reasons else {}
    created = row["created_at"] or past.get("created_at") or now
    started = past.get("started_at") or _start_time(parts) or (now if state == JobState.RUNNING else None)
    ended = past.get("ended_at") or parts.status.state.last_transition_time or now if state in ENDED_STATES else None
    requested = _requested(parts, past.get("requested", {}))
    allocated = report.allocated if report else {}
    pending = report.pending if report else {}
    if state != JobState.RUNNING and not pending and not allocated:
        pending = requested
    awaited = report.gpus_pending if report else 0
    if state in (*ENDED_STATES, JobState.SUSPENDED):
        pending, awaited = {}, 0
    drain = report.drain if report else None
    forecast = report.forecast if report and state == JobState.WAITING else None
    row |= _gang_columns(parts, tenancy) | owner_columns(subject) | _task_columns(parts.job)
    row |= {
        "key": storable_name(row_key(kind, row["key"])),
        "name": storable_name(row["name"]),
        "namespace": parts.namespace,
        "tenant": tenancy.tenant_of(parts.namespace),
        "kind": kind,
        "other_scheduler": "",
        "group": storable_name(parts.group_name),
        "state": state,
        "user": storable_name(report.user) if report and report.uid else user_of(subject),
        **gpu_columns(requested, pending, report.gpus if report else {}, past, awaited),
        "created_at": created,
        "started_at": started,
        "ended_at": ended,
        "waited": max(started, created) - created if started else None,
        "waiting_since": _waiting_since(parts, past, now) if started and state == JobState.WAITING else None,
        "reason_code": leading.get("code", ""),
        "reason_title": leading.get("title", ""),
        "reason_summary": leading.get("summary", ""),
        "message": parts.status.state.message,
        "requested": requested,
        "allocated": allocated,
        "pending": pending,
        "reasons": reasons,
        "drain": msgspec.to_builtins(drain) if drain else {},
        "drain_state": drain.state if drain else "",
        "timing": timing_column(
            parts.job, parts.group, parts.status.state.reason, past.get("timing") if ended else None
        ),
        "forecast": msgspec.to_builtins(forecast) if forecast else {},
        "expected_start": datetime.fromtimestamp(int(forecast.start), UTC) if forecast and forecast.start else None,
        "manifest": _manifest(subject),
    }
    return row | {"timeline": timeline(row, past, now), "waits": waits(row, past, now)}


def user_of(obj: Manifest | None) -> str:
    return storable_name(obj.metadata.annotations.get(USER, "")) if obj else ""


def gpu_columns(requested: Amounts, pending: Amounts, by_model: Amounts, past: Row, awaited: int = 0) -> Row:
    """`awaited` is the scheduler's estimate, in thousandths. A job of which it measures nothing keeps its last size."""
    held = sum(by_model.values())
    whole, waiting = whole_gpus(held), max(gpus_in(pending), whole_gpus(awaited))
    return {
        "gpus": clamped(max(gpus_in(requested), whole_gpus(held + awaited)) or past.get("gpus", 0)),
        "gpus_held": clamped(whole),
        "gpus_pending": clamped(waiting),
        "thousandths": clamped(held),
        "by_model": by_model,
    }


def _state(parts: JobParts, past: Row) -> JobState:
    report, phase, group = parts.report, parts.status.state.phase, parts.readable_group
    if phase in _STATE_OF_PHASE:
        return _STATE_OF_PHASE[phase]
    if is_replaced(group):
        return JobState.WAITING
    # An operator's job may have no pods between its steps, so only its operator knows when it has ended.
    said = None if parts.job else group.metadata.annotations.get(WORKLOAD_STATE)
    if parts.owner_state and not (parts.owner_state == WorkloadState.ACTIVE and said in AT_REST):
        said = parts.owner_state
    if said in _STATE_OF_WORKLOAD and (not report or report.ready == report.succeeded):
        return _STATE_OF_WORKLOAD[said]
    if said and report and report.ready == report.succeeded:
        is_between_pods = past.get("state") == JobState.RUNNING and report.succeeded >= group.spec.min_member
        return JobState.RUNNING if is_between_pods and not report.waiting_pods else JobState.WAITING
    # A group that has gone has no report, and its owner may have ended and gone at once.
    if not (parts.job or parts.owner_state or (said and report)):
        counts = report or group.status
        idle = report and report.ready == report.succeeded and not report.waiting_pods
        enough = counts.succeeded >= max(1, group.spec.min_member)
        if counts.phase == "Completed" or (idle and (counts.failed or enough)):
            return JobState.FAILED if counts.failed and not enough else JobState.SUCCEEDED
        is_empty = report and not (report.ready or report.waiting_pods)
        if is_empty and (parts.lost_bare_pod or past.get("state") == JobState.FAILED):
            return JobState.FAILED
    # A PodGroup goes on saying Running after its pods have failed or been evicted.
    if report and report.ready == report.succeeded and (report.waiting_pods or (report.failed and not report.ready)):
        return JobState.WAITING
    # Nor does a phase make a job run: it can be ahead of the pods as well as behind them.
    if not _ready_pods(parts):
        return JobState.WAITING
    if report and (report.reasons or report.started):
        return JobState.RUNNING if report.started else JobState.WAITING
    return JobState.RUNNING if "Running" in (phase, group.status.phase) else JobState.WAITING


def _ready_pods(parts: JobParts) -> int:
    if parts.report:
        return parts.report.ready
    return max(counts.running + counts.succeeded for counts in (parts.status, parts.readable_group.status))


def _reasons(parts: JobParts, state: JobState) -> list[Json]:
    reasons = list(parts.report.reasons) if parts.report and state != JobState.SUSPENDED else []
    reasons.sort(key=lambda each: each.code not in BROKEN)
    said = parts.status.state
    unreadable = next((each for each in (parts.job, parts.group) if isinstance(each, Unreadable)), None)
    if unreadable and (unreadable is parts.job or not reasons):
        reasons.insert(0, SetAside(kind_of(unreadable).name, unreadable.metadata.name, unreadable.error))
    elif said.message and (said.reason in JOB_HELD_REASONS or (state == JobState.WAITING and not parts.group)):
        reasons.insert(0, HeldBack(said.reason, said.message))
    return list(map(_as_data, reasons))


def _gang_columns(parts: JobParts, tenancy: Tenancy) -> Row:
    job, group, report, status = parts.job, parts.readable_group, parts.report, parts.status
    if isinstance(job, Job):
        queue = job.spec.queue
        minimum = job.spec.min_available or sum(task.replicas for task in job.spec.tasks)
    else:
        queue, minimum = group.spec.queue if group is parts.group else "", group.spec.min_member
    named = tenancy.queue_for(parts.namespace, queue) if job or group is parts.group else ""
    return {
        "queue": storable_name(named or (report.queue if report else "")),
        "phase": (status.state.phase if job else report.phase if report else group.status.phase) or "Pending",
        "priority": report.priority if report else 0,
        "ready": _ready_pods(parts),
        "min_member": report.min_member if report and report.uid else minimum,
    }


def owner_columns(subject: Manifest | None) -> Row:
    if not (subject and (owner := subject.metadata.controller)):
        return {"owner": "", "known_as": ""}
    kind, name = owner.kind, storable_name(owner.name)
    # A group that LeaderWorkerSet wrote belongs to its replica's leader.
    if kind in (LEADER_WORKER_SET.name, POD.name) and (replica := replica_of(subject.metadata)) is not None:
        name = storable_name(subject.metadata.labels[LWS_NAME])
        return {"owner": f"{LEADER_WORKER_SET.name}/{name}", "known_as": f"{name}-{replica}"}
    if kind == "ReplicaSet" and (deployment := _OF_DEPLOYMENT.fullmatch(name)):
        kind, name = "Deployment", deployment[1]
    # As Pumice, KubeRay and the Spark operator name a job's one group.
    generated = subject.metadata.name in (f"podgroup-{owner.uid}", f"ray-{owner.name}-pg", f"spark-{owner.name}-pg")
    return {"owner": f"{kind}/{name}", "known_as": name if generated else ""}


def _task_columns(job: Job | Unreadable | None) -> Row:
    if not isinstance(job, Job):
        return {"retries": 0, "max_retry": 0, "tasks": []}
    spec = with_defaults(job).spec
    tasks = [
        {
            "name": task.name,
            "replicas": task.replicas,
            "minimum": task_minimum(task),
            "depends_on": task.depends_on.name if task.depends_on else (),
            "pods": job.status.task_status_count.get(task.name, TaskState()).phase,
        }
        for task in spec.tasks
    ]
    return {"retries": job.status.retry_count, "max_retry": spec.max_retry, "tasks": tasks}


def _requested(parts: JobParts, before: Amounts) -> Amounts:
    total: Amounts = {}
    try:
        if isinstance(parts.job, Job):
            for task in parts.job.spec.tasks:
                add_to(total, pod_request(convert(task.template, PodTemplate).spec), task.replicas)
            return total
        total = _minimum(parts.readable_group.spec.min_resources)
    except ManifestError:
        total = {}  # The job's reason names the field.
    seen = total_of([parts.report.allocated, parts.report.pending]) if parts.report else {}
    if parts.report and parts.report.succeeded:
        total = larger_of(total, before)  # It asks for less as it winds down, and is no smaller a job for that.
    return seen if seen and seen == total else larger_of(total, seen or before)


def _start_time(parts: JobParts) -> datetime | None:
    times = [each.last_transition_time for each in parts.status.conditions if each.status == "Running"]
    conditions = parts.readable_group.status.conditions
    times += [each.last_transition_time for each in conditions if (each.type, each.status) == (SCHEDULED, "True")]
    return min((time for time in times if time), default=None)


def _waiting_since(parts: JobParts, past: Row, now: datetime) -> datetime:
    """A row that is made anew takes the cluster's word."""
    if past:
        return past.get("waiting_since") or now
    if parts.status.state.phase == "Pending":
        return parts.status.state.last_transition_time or now
    waits = (each for each in parts.readable_group.status.conditions if each.type == "Unschedulable")
    return next((each.last_transition_time for each in waits if each.status == "True"), None) or now


def _manifest(obj: Manifest | None) -> Json:
    if obj is None:
        return {}
    kind = kind_of(obj)
    fields = {"metadata": obj.metadata} if isinstance(obj, Unreadable) else msgspec.structs.asdict(obj)
    return {"apiVersion": kind.api_version, "kind": kind.name, **fields}
