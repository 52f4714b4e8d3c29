"""Job queueing's units and Queues as rows of the mirror."""

from datetime import UTC, datetime

from controlplane.db.mirror.jobs import row_key, user_of
from controlplane.db.mirror.models import ENDED_STATES, QUOTA_PREFIX, Job, JobKind, JobState
from controlplane.db.mirror.rows import readable_amounts
from controlplane.db.mirror.tables import Row, clamped, identity_columns, storable_name
from controlplane.db.mirror.timeline import timeline
from scheduler.job_queueing import names
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.job_queueing.units import is_ours, is_waiting, job_created, unit_request
from scheduler.manifests.amounts import gpus_in
from scheduler.manifests.codec import convert, plain, to_json
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.queueing import QueueUnit, UnitQueue
from scheduler.queues.tenancy import Tenancy
from scheduler.reasons.queueing import Released

_STATES = {names.RUNNING: JobState.RUNNING, names.SUCCEED: JobState.SUCCEEDED, names.FAILED: JobState.FAILED}
_REASON_FIELDS = {key: type(value) for key, value in Released().as_data().items()}


def unit_row(unit: QueueUnit, tenancy: Tenancy, stored: Row | None, now: datetime) -> Row:
    """It holds no GPUs: those are counted with its pods, by their PodGroup or as another scheduler's."""
    meta, status, consumer = unit.metadata, unit.status, unit.spec.consumer_ref
    past = stored if stored and stored["uid"] == meta.uid else {}
    state, held, requested = (
        _STATES.get(status.phase, JobState.WAITING),
        is_waiting(status.phase),
        unit_request(unit)[0],
    )
    reasons = _stored_reasons(status.reason) if held else [Released().as_data()] * (state == JobState.WAITING)
    leading = reasons[0] if reasons else {}
    created, changed = datetime.fromtimestamp(job_created(unit), UTC), status.last_update_time or now
    started = past.get("started_at") or (changed if state == JobState.RUNNING else None)
    row = {field.name: field.get_default() for field in Job._meta.concrete_fields}
    row |= identity_columns(unit) | {
        "key": row_key(JobKind.QUEUE_UNIT, unit.key),
        "namespace": meta.namespace,
        "tenant": tenancy.tenant_of(meta.namespace),
        "kind": JobKind.QUEUE_UNIT,
        "group": names.UNIT_GROUP + meta.name,
        "owner": storable_name(f"{consumer.kind}/{consumer.name}") if consumer.name else "",
        "known_as": storable_name(consumer.name),
        "queue": storable_name(QUOTA_PREFIX + unit.spec.queue) if unit.spec.queue else "",
        "user": user_of(unit),
        "state": state,
        "phase": status.phase or names.ENQUEUED,
        "priority": max(-(2**62), min(unit.spec.priority, 2**62)),
        "gpus": clamped(gpus_in(requested)),
        "gpus_pending": clamped(gpus_in(requested)) if held else 0,
        "created_at": created,
        "started_at": started,
        "ended_at": past.get("ended_at") or changed if state in ENDED_STATES else None,
        "waited": max(started, created) - created if started else None,
        "reason_code": leading.get("code", ""),
        "reason_title": leading.get("title", ""),
        "reason_summary": leading.get("summary", ""),
        "message": "" if is_ours(unit) else status.message,
        "requested": requested,
        "pending": requested if held else {},
        "reasons": reasons,
        "manifest": to_json(unit),
    }
    row["timeline"] = timeline(row, past, now)
    return row


def unit_queue_row(queue: UnitQueue) -> Row | None:
    """None for a Queue that has no quota in force."""
    try:
        quotas = convert(list(queue.status.quotas), list[UnitQuota])
    except ManifestError:
        return None
    if not quotas or quotas[0].key != queue.key:
        return None
    quota, status = quotas[0], queue.status
    return identity_columns(queue) | {
        "namespace": quota.namespace,
        "source": f"{quota.kind}/{quota.source}",
        "namespaces": quota.namespaces,
        "policy": names.POLICIES.get(quota.policy or queue.spec.queue_policy, names.ROUND),
        "priority": max(-(2**62), min(queue.spec.priority, 2**62)),
        "min": quota.min,
        "max": quota.max,
        "limit": quota.limits,
        "used": readable_amounts(status.used, "status.used", []),
        "used_by_others": readable_amounts(status.used_by_others, "status.usedByOthers", []),
        "pending": readable_amounts(status.pending, "status.pending", []),
        "waiting": status.waiting,
        "quotas": plain(quotas),
    }


def _stored_reasons(data: Json) -> list[Json]:
    """Another controller may have written anything there."""
    return [data] if all(isinstance(data.get(key), wanted) for key, wanted in _REASON_FIELDS.items()) else []
