"""A tenant's webhooks, and the outbox of what each is to be told."""

import uuid

from django.db import models
from django.utils import timezone

from controlplane.db.tenants.models import Tenant
from controlplane.http.hosts import origin_of

DEFAULT_WAIT_MINUTES = 60
#: The event of a delivery that someone asked for, to try the receiver.
TEST = "test"


class JobEvent(models.TextChoices):
    STARTED = "job.started", "A job starts"
    EVICTED = "job.evicted", "A job is evicted"
    WAITING = "job.waiting", "A job waits too long"


class Webhook(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="webhooks")
    url = models.TextField("URL")
    #: Kept as it is, since each delivery is signed with it.
    secret = models.TextField(editable=False)
    #: `JobEvent`s.
    events = models.JSONField(default=list)
    wait_minutes = models.PositiveIntegerField(default=DEFAULT_WAIT_MINUTES)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        """Without the path, which is a credential at many services."""
        return f"Webhook {self.pk} to {origin_of(self.url)}"


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    #: A `JobEvent`, or `TEST`.
    event = models.TextField()
    #: Tells this occurrence from others of its event, in a way that any worker would repeat.
    occurrence = models.TextField()
    #: The job's `namespace/name`, or "".
    job = models.TextField(blank=True)
    #: JSON, as it is signed and sent.
    body = models.TextField()
    state = models.TextField(choices=DeliveryState, default=DeliveryState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    #: Why the last attempt failed, or "".
    problem = models.TextField(blank=True)
    created_at = models.DateTimeField("created", default=timezone.now, db_index=True)
    #: Null unless it is pending.
    next_attempt_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)

    class Meta:
        ordering = ["-created_at", "pk"]
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["webhook", "event", "occurrence"], name="one_delivery_each")]

    def __str__(self) -> str:
        return f"{self.event} {self.job}".strip()
