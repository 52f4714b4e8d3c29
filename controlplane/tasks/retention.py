"""How long the tables that grow keep their rows."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken
from controlplane.db.audit.models import AuditEntry
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job, JobKind, SchedulerHealth, TrendSample
from controlplane.db.notices.outbox import seal_secrets
from controlplane.db.tenants.models import QuotaRequest, ReservationRequest
from controlplane.db.usage.days import freeze_days
from controlplane.db.usage.models import JobRecord, JobRun, JobWait, PodRun
from controlplane.services.credentials import prune_expired

TREND_LIFETIME = timedelta(days=7)
RUN_MEMORY = timedelta(days=90)
WORKER_MEMORY = timedelta(days=1)
#: An expired token stays in its user's list for a while, to explain why a script has stopped working.
EXPIRED_TOKEN_MEMORY = timedelta(days=30)
#: Each batch is a transaction, so a first pruning of years holds up no writer.
BATCH_ROWS = 2000


def prune() -> None:
    now = timezone.now()
    _delete(TrendSample.objects.filter(at__lt=now - TREND_LIFETIME))
    _delete(SchedulerHealth.objects.filter(reported_at__lt=now - WORKER_MEMORY))
    if not SchedulerHealth.objects.filter(for_kueue=True).exists():
        _delete(Job.objects.filter(kind=JobKind.WORKLOAD))  # Nobody is left to say that these heroes have gone.
    _delete(ApiToken.objects.filter(expires_at__lt=now - EXPIRED_TOKEN_MEMORY))
    _delete(JobRun.objects.filter(ended__lt=(now - RUN_MEMORY).timestamp()))
    prune_expired()
    seal_secrets()
    if 0 < settings.HISTORY_DAYS < now.timestamp() / 86400:
        oldest = now - timedelta(days=settings.HISTORY_DAYS)
        _delete(AuditEntry.objects.filter(at__lt=oldest))
        _delete(Drain.objects.filter(ended_at__lt=oldest))
        _delete(QuotaRequest.objects.filter(decided_at__lt=oldest))
        _delete(ReservationRequest.objects.filter(decided_at__lt=oldest))
        _delete(JobRun.objects.filter(ended__lt=oldest.timestamp()))
        _delete(JobRecord.objects.filter(ended_at__lt=oldest, deleted=True))
        _delete(JobWait.objects.filter(started__lt=oldest.timestamp()))
        _delete(PodRun.objects.filter(ended__lt=freeze_days(int(oldest.timestamp()))))


def _delete(rows: QuerySet[Any]) -> None:
    while batch := list(rows.order_by().values_list("pk", flat=True)[:BATCH_ROWS]):
        rows.filter(pk__in=batch).delete()
