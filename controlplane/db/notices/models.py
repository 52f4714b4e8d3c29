"""A tenant's webhooks, and the outbox of what each is to be told."""

import uuid
from functools import cached_property

from django.db import models
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.notices.sealing import unseal
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.http.hosts import origin_of

DEFAULT_WAIT_MINUTES = 60
#: The event of a delivery that someone asked for, to try the receiver.
TEST = "test"


class JobEvent(models.TextChoices):
    STARTED = "job.started", "A job starts"
    COMPLETED = "job.completed", "A job completes"
    FAILED = "job.failed", "A job fails"
    EVICTED = "job.evicted", "A job is evicted"
    WAITING = "job.waiting", "A job waits too long"
    ENDING = "job.ending", "A job nears its time limit"
    TIMED_OUT = "job.timed_out", "A job reaches its time limit"
    IDLE = "job.idle", "A job leaves its GPUs idle"


class Webhook(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="webhooks")
    url = models.TextField("URL")
    #: As `seal` gives it.
    secret = models.TextField(editable=False)
    #: It is sent only what this person may still have sent. The name outlives the account.
    added_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", editable=False)
    added_by_name = models.TextField(blank=True, default="", editable=False)
    #: `JobEvent`s.
    events = models.JSONField(default=list)
    wait_minutes = models.PositiveIntegerField(default=DEFAULT_WAIT_MINUTES)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        """Without the path, which is a credential at many services."""
        return f"Webhook {self.pk} to {origin_of(self.url)}"

    @property
    def signing_secret(self) -> str:
        return unseal(self.secret)

    @cached_property
    def stopped(self) -> str:
        """Why nothing is sent to it, or "". Worked out on reading, so that no way of losing a role can miss it."""
        user, name = self.added_by, self.added_by_name
        if not name:
            return "Nobody is on record as having added it. Delete it and add it again."
        owners = self.tenant.memberships.filter(role=MemberRole.OWNER)
        if not (user and user.is_active and (user.is_admin or owners.filter(user=user).exists())):
            return f"{name} is no longer an owner. If the receiver is the team's, delete it and add it again."
        if user.has_lapsed:
            return f"{name} has not signed in for too long to count as an owner. It resumes when they do."
        if not self.signing_secret:
            return "Its secret was stored under another PUMICE_SECRET_KEY. Put that key back, or add it again."
        return ""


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
