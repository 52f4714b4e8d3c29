"""The deliveries that a webhook is owed, read from the mirror. Asking twice gives the same occurrences."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from controlplane.db.mirror.models import Job, JobState
from controlplane.db.mirror.twins import once_each
from controlplane.db.notices.models import Delivery, JobEvent, Webhook
from controlplane.db.notices.outbox import FRESH, delivery
from controlplane.db.usage.models import JobRecord
from controlplane.selectors.redaction import redactor_for_tenant
from controlplane.selectors.workloads.outcomes import outcome_of
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import RUNTIME_IDLE
from scheduler.manifests.time.attempts import Attempt, moment_in
from scheduler.plan.plan import Eviction
from scheduler.reasons.redaction import Redactor
from scheduler.reasons.stored import redact_stored

MOST_PODS_NAMED = 100
_EVENT_OF_END = {"completed": JobEvent.COMPLETED, "failed": JobEvent.FAILED, "timed-out": JobEvent.FAILED}


def starts(webhook: Webhook, job: Job, now: datetime) -> Iterator[Delivery]:
    """The timeline also has those of a job that has ended since."""
    oldest = max(webhook.created_at.replace(microsecond=0), now - FRESH)
    for entry in job.timeline:
        if entry["state"] == JobState.RUNNING and (at := datetime.fromisoformat(entry["at"])) >= oldest:
            yield delivery(webhook, JobEvent.STARTED, f"{job.uid or job.key}/{entry['at']}", at, job)


def ends(webhook: Webhook, uids: Sequence[str] | None, now: datetime) -> Iterator[Delivery]:
    """Of those jobs, or else of all. Their last lines are not sent, since a log may hold secrets."""
    oldest = max(webhook.created_at.replace(microsecond=0), now - FRESH)
    records = JobRecord.objects.filter(tenant=webhook.tenant.name, ended_at__gte=oldest).defer("manifest")
    if uids is None:
        records = records.exclude(
            uid__in=webhook.deliveries.filter(event__in=_EVENT_OF_END.values()).values("occurrence")
        )
    redactor = cache(lambda: redactor_for_tenant(webhook.tenant))

    def hide(queue: str, text: str) -> str:
        return redactor().for_queue(queue).prose(text)

    for record in records if uids is None else records.filter(uid__in=uids):
        outcome = outcome_of(record, partial(hide, record.queue))
        if outcome and (event := _event_of(outcome.kind, record)) and event in webhook.events:
            told = {key: value for key, value in asdict(outcome).items() if key != "log"}
            yield delivery(webhook, event, record.uid, outcome.at, record, {"user": record.user, "outcome": told})


def _event_of(outcome: str, record: JobRecord) -> JobEvent | None:
    return JobEvent.FAILED if record.state == JobState.FAILED else _EVENT_OF_END.get(outcome)


def eviction(webhook: Webhook, job: Job, at: datetime, pods: Sequence[Eviction], redactor: Redactor) -> Delivery:
    first = min(pods)
    details = {
        "reason": {"code": first.reason, "message": redactor.for_queue(job.queue).prose(first.message)},
        "pod_count": len(pods),
        "pods": sorted(pod.name for pod in pods)[:MOST_PODS_NAMED],
    }
    return delivery(webhook, JobEvent.EVICTED, first.uid, at, job, details)


def of_time(webhook: Webhook, job: Job, group: ObjectMeta, now: datetime) -> Iterator[Delivery]:
    """By the marks on its PodGroup. A warning is told again if the end has moved."""
    oldest = max(webhook.created_at.replace(microsecond=0), now - FRESH).timestamp()
    if (told := moment_in(group, RUNTIME_IDLE)) >= oldest:
        yield delivery(webhook, JobEvent.IDLE, f"{group.uid}/{told}", now, job)
    if (attempt := Attempt.of(group)) and attempt.ends >= oldest:
        details = {"limit_seconds": attempt.limit, "ends_at": datetime.fromtimestamp(attempt.ends, UTC)}
        for event in [JobEvent.ENDING] * attempt.warned + [JobEvent.TIMED_OUT] * bool(attempt.over):
            yield delivery(webhook, event, f"{group.uid}/{attempt.ends}", now, job, details)


def long_waits(webhook: Webhook, now: datetime) -> Iterator[Delivery]:
    """Only those not yet told."""
    limit, redactor = timedelta(minutes=webhook.wait_minutes), cache(lambda: redactor_for_tenant(webhook.tenant))
    told = set(webhook.deliveries.filter(event=JobEvent.WAITING).values_list("occurrence", flat=True))
    jobs_told = {occurrence.rpartition("/")[0] for occurrence in told}
    waiting = Job.objects.filter(tenant=webhook.tenant.name, state=JobState.WAITING, created_at__lte=now - limit)
    for job in once_each(waiting).defer("manifest", "tasks", "drain"):
        since, after = _wait_of(job)
        uid, due = job.uid or job.key, max(since + limit, webhook.created_at)
        # Without `after`, the timeline may only have forgotten how this wait began.
        if now - FRESH <= due <= now and f"{uid}/{after}" not in told and (after or uid not in jobs_told):
            leading = redact_stored(job.reasons[0], redactor().for_queue(job.queue)) if job.reasons else {}
            reason = {"code": leading.get("code", ""), "message": leading.get("message", "")}
            details = {"reason": reason, "waited_seconds": int((now - since).total_seconds())}
            yield delivery(webhook, JobEvent.WAITING, f"{uid}/{after}", now, job, details)


def _wait_of(job: Job) -> tuple[datetime, str]:
    """When its present wait began, and the time of the state before it, or "" if the timeline has none."""
    since = None
    for entry in reversed(job.timeline):
        if entry["state"] != JobState.WAITING:
            return since or datetime.fromisoformat(entry["at"]), entry["at"]
        since = datetime.fromisoformat(entry["at"])
    assert job.created_at
    return since if since and job.started_at else job.created_at, ""
