"""What a delivery says, and how long it is kept."""

import uuid
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from controlplane.db.mirror.models import Job
from controlplane.db.notices.models import Delivery, Webhook
from controlplane.db.notices.sealing import SEALED, seal
from controlplane.db.usage.models import JobRecord
from scheduler.manifests.meta import Json

#: How far back a worker looks for what it has not told yet.
FRESH = timedelta(days=6)
#: Longer than `FRESH`, since its row is all that keeps an occurrence from being told again.
LIFETIME = timedelta(days=7)


def delivery(
    webhook: Webhook,
    event: str,
    occurrence: str,
    at: datetime,
    job: Job | JobRecord | None = None,
    details: Json | None = None,
) -> Delivery:
    """Not yet saved."""
    id = uuid.uuid4()
    body: Json = {"id": id, "event": event, "at": at.replace(microsecond=0), "tenant": webhook.tenant.name}
    if job:
        names = {"namespace": job.namespace, "name": job.name, "title": job.title, "kind": job.kind, "uid": job.uid}
        body["job"] = names | {"queue": job.queue, "gpus": job.gpus}
    return Delivery(
        id=id,
        webhook=webhook,
        event=event,
        occurrence=occurrence,
        job=f"{job.namespace}/{job.title}" if job else "",
        body=msgspec.json.encode(body | (details or {})).decode(),
    )


def prune_deliveries() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - LIFETIME, next_attempt_at=None).delete()


def seal_secrets() -> None:
    """For a worker, which signs with them. A migration may run on a machine that has another key."""
    for webhook in Webhook.objects.exclude(secret__startswith=SEALED):
        Webhook.objects.filter(pk=webhook.pk).update(secret=seal(webhook.secret))
