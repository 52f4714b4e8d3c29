"""Makes jobs' lasting records from their rows in the mirror. Writing one again changes nothing."""

from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from controlplane.db.mirror.models import Job, JobKind, JobState
from controlplane.db.mirror.tables import storable_json, storable_text
from controlplane.db.mirror.timing import Timing
from controlplane.db.usage.models import JobRecord
from scheduler.job_queueing.names import REPLACED
from scheduler.manifests.kinds import JOB
from scheduler.manifests.time.attempts import TIME_LIMIT

RECORDED_KINDS = (JobKind.JOB, JobKind.POD_GROUP)
#: The reason of a job that went before its end.
DELETED = "Deleted"
CANCELLED = "CommandIssued"
#: The reason of a queued job's run that was stopped, when the job gets in line again under a new PodGroup.
REQUEUED = "Requeued"
_COPIED = ("known_as", "kind", "group", "owner", "user", "queue", "state", "gpus", "started_at", "ended_at")
_CHANGING = (*_COPIED, "last_started_at", "reason", "message", "deleted", "manifest")


def is_recorded(job: Job) -> bool:
    """A deleted Volcano Job's PodGroup has a row of its own for a moment."""
    if job.kind == JobKind.POD_GROUP and job.owner_kind == JOB.name:
        owners = storable_json(job.manifest).get("metadata", {}).get("ownerReferences", ())
        if any(each.get("apiVersion") == JOB.api_version for each in owners):
            return False
    return bool(job.uid) and job.kind in RECORDED_KINDS


def record_of(job: Job, *, deleted: bool = False) -> JobRecord:
    """Not saved, and without setbacks."""
    manifest = storable_json(job.manifest)
    status, timing = manifest.pop("status", {}), Timing.read(job.timing)
    said = status.get("state", {}) if job.kind == JobKind.JOB else {}
    starts = [datetime.fromisoformat(each["at"]) for each in job.timeline if each["state"] == JobState.RUNNING]
    record = JobRecord(
        **{name: getattr(job, name) for name in ("uid", "tenant", "namespace", "name", *_COPIED)},
        created_at=job.created_at or timezone.now(),
        last_started_at=max(starts, default=job.started_at),
        reason=TIME_LIMIT if timing.timed_out else said.get("reason", ""),
        message=timing.attempt.verdict if timing.timed_out and timing.attempt else storable_text(job.message),
        deleted=deleted,
        manifest=manifest,
    )
    if deleted and not job.ended_at:
        record.state, record.ended_at = JobState.TERMINATED, timezone.now()
        if record.reason != TIME_LIMIT:
            record.reason, record.message = DELETED, ""
    return record


def keep_records(records: Sequence[JobRecord]) -> None:
    """A record keeps its setbacks and its tenant."""
    stored = JobRecord.objects.defer("manifest", "setbacks").in_bulk([each.uid for each in records])
    JobRecord.objects.bulk_create((each for each in records if each.uid not in stored), ignore_conflicts=True)
    for new in records:
        if (old := stored.get(new.uid)) and _is_news(old, new):
            new.started_at, new.deleted = old.started_at or new.started_at, old.deleted or new.deleted
            tenant = old.tenant if old.tenant or old.ended_at else new.tenant
            columns = {"deleted": True} if _has_same_end(old, new) else {key: getattr(new, key) for key in _CHANGING}
            JobRecord.objects.filter(uid=new.uid).update(tenant=tenant, **columns)


def keep_deleted(job: Job | None, uid: str, by: str = "") -> None:
    """For whoever removes the job's row from the mirror."""
    if job and is_recorded(job):
        keep_records([record_of(job, deleted=True)])
    if by:
        JobRecord.objects.filter(uid=uid).update(deleted_by=by)


def keep_cancelled(job: Job, by: str) -> None:
    """Of one that is cancelled by deleting its owner. The publisher may have seen it go already."""
    keep_deleted(job, job.uid, by)
    JobRecord.objects.filter(uid=job.uid, reason=DELETED).update(reason=CANCELLED, message=f"Asked for by {by}")


def keep_replaced(records: Sequence[JobRecord]) -> None:
    """Of PodGroups that went while their jobs go on. One that had not started leaves no record."""
    for each in records:
        if each.reason == DELETED:
            each.reason, each.message = REQUEUED, each.manifest["metadata"]["annotations"][REPLACED]
    keep_records([each for each in records if each.started_at])
    JobRecord.objects.filter(uid__in=[each.uid for each in records if not each.started_at]).delete()


def close_orphans() -> None:
    """Of jobs that went while the mirror had no row for them. The mirror must be whole."""
    orphans = JobRecord.objects.filter(deleted=False).exclude(uid__in=Job.objects.values("uid"))
    orphans.filter(ended_at=None).update(state=JobState.TERMINATED, reason=DELETED, message="", ended_at=timezone.now())
    orphans.update(deleted=True)


def _is_news(old: JobRecord, new: JobRecord) -> bool:
    """A job that was taken for deleted may turn out to have ended first. A PodGroup that ended may get new pods."""
    if old.deleted:
        return old.reason == DELETED and new.ended_at is not None and new.reason not in (DELETED, CANCELLED, REQUEUED)
    return new.deleted or not _has_same_end(old, new)


def _has_same_end(old: JobRecord, new: JobRecord) -> bool:
    if old.ended_at and new.reason == DELETED:
        return True
    return bool(old.ended_at) == bool(new.ended_at) and (
        not new.ended_at or (old.state == new.state and old.reason == new.reason)
    )
