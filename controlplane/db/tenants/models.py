"""The tables of tenants. They last, so none has a foreign key into the mirror."""

from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Final

from django.db import models
from django.db.models import Q
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue

#: The amounts of a queue that a quota sets and a request asks for.
AMOUNT_FIELDS: Final = ("capability", "deserved", "guarantee")
#: The setting that limits each user of a queue.
EACH_USER: Final = "user_capability"


class Tenant(models.Model):
    name = models.CharField(max_length=63, unique=True, help_text="Lower-case letters, digits and '-'. It is final.")
    display_name = models.CharField(max_length=100, blank=True)
    #: These three are lists of names.
    groups = models.JSONField("Kubernetes groups", default=list, blank=True)
    priority_classes = models.JSONField("allowed priority classes", default=list, blank=True)
    service_accounts = models.JSONField("allowed service accounts", default=list, blank=True)
    kubectl = models.BooleanField(
        "allow kubectl", default=False, help_text="Its groups may submit, watch and delete its jobs with kubectl."
    )
    ipc_lock = models.BooleanField(
        "allow IPC_LOCK", default=False, help_text="Its jobs may add the capability IPC_LOCK, which RDMA needs."
    )
    #: Onboarding turns it on. An older tenant may keep jobs suspended on purpose.
    queue_suspended = models.BooleanField(
        "queue suspended jobs",
        default=False,
        help_text="Its jobs that are created suspended wait for its quota, and are then resumed.",
    )
    #: The OIDC provider's groups whose people are owners, and members.
    owner_groups = models.JSONField(default=list, blank=True, editable=False)
    member_groups = models.JSONField(default=list, blank=True, editable=False)
    #: Rises with every edit, so that an edit of an older version can be refused.
    version = models.PositiveBigIntegerField(default=1, editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return self.display_name or self.name

    @property
    def resource_version(self) -> str:
        return str(self.version)

    @property
    def namespace_names(self) -> list[str]:
        return [each.name for each in self.namespaces.all()]


class TenantNamespace(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="namespaces")
    name = models.CharField(max_length=63, unique=True)

    class Meta:
        ordering = ["name"]
        verbose_name = "namespace"

    def __str__(self) -> str:
        return self.name


class MemberRole(models.TextChoices):
    OWNER = "owner"
    MEMBER = "member"


class Membership(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=MemberRole, default=MemberRole.MEMBER)
    #: An OIDC group gives the role. When none does any more, it falls back to `role_by_hand`, or ends without one.
    from_groups = models.BooleanField(default=False, editable=False)
    role_by_hand = models.CharField(max_length=16, choices=MemberRole, blank=True, editable=False)
    created_at = models.DateTimeField("joined", default=timezone.now, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_membership_each")]

    def __str__(self) -> str:
        return f"{self.user} in {self.tenant}"


class Invitation(models.Model):
    """A link that lets one person join. It names no user, and using it deletes it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=16, choices=MemberRole, default=MemberRole.MEMBER)
    note = models.CharField(max_length=200, blank=True, help_text="Whom it is for.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+", editable=False)
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)
    expires_at = models.DateTimeField("expires", editable=False)

    def __str__(self) -> str:
        return f"Invitation {self.pk} to {self.tenant}"


class Quota(models.Model):
    """A tenant's claim on one cluster Queue. The amounts are only there, so an edit by kubectl is the quota's too."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="quotas")
    name = models.CharField(max_length=253, unique=True, help_text="The name of its Queue.")
    is_default = models.BooleanField("default", default=False, help_text="It takes the jobs that name no queue.")
    created_at = models.DateTimeField("created", default=timezone.now, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant"], condition=Q(is_default=True), name="one_default")]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def queue(self) -> Queue | None:
        """None if the Queue has been deleted in the cluster."""
        return Queue.objects.filter(key=self.name).first()

    @property
    def resource_version(self) -> str:
        return self.queue.resource_version if self.queue else ""


class RestoredQueue(models.Model):
    """A queue from a backup, until the cluster is known to have it."""

    key = models.TextField(primary_key=True)
    manifest = models.JSONField()

    def __str__(self) -> str:
        return self.key


class RequestState(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"


class Request(models.Model):
    """What an owner asks of an admin for one of its tenant's quotas."""

    quota = models.ForeignKey(Quota, models.CASCADE, related_name="%(class)ss")
    reason = models.TextField(max_length=2000)
    state = models.CharField(max_length=16, choices=RequestState, default=RequestState.PENDING)
    requested_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", editable=False)
    created_at = models.DateTimeField("asked", default=timezone.now, editable=False)
    decided_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", editable=False)
    decided_at = models.DateTimeField("decided", null=True, editable=False)
    decision_note = models.TextField(max_length=2000, blank=True)
    #: While an approval is being written to the cluster, nobody else may decide. It lapses if that process dies.
    held_until = models.DateTimeField(null=True, editable=False)

    #: The fields that say what is asked for.
    ASKED: ClassVar[tuple[str, ...]]

    class Meta:
        abstract = True

    @property
    def tenant(self) -> Tenant:
        return self.quota.tenant


class QuotaRequest(Request):
    quota = models.ForeignKey(Quota, models.CASCADE, related_name="requests")
    #: These three map a resource to the new total wanted, as a quantity. Other resources stay as they are.
    capability = models.JSONField(default=dict, blank=True)
    deserved = models.JSONField(default=dict, blank=True)
    guarantee = models.JSONField(default=dict, blank=True)

    ASKED = AMOUNT_FIELDS

    class Meta:
        ordering = ["-created_at", "-pk"]
        constraints = [models.UniqueConstraint(fields=["quota"], condition=Q(state="pending"), name="one_pending")]

    def __str__(self) -> str:
        return f"Request {self.pk} for {self.quota}"

    def applied_to(self, spec: dict[str, Any]) -> dict[str, Any]:
        """A Queue's spec with the amounts that are asked for."""
        return spec | {
            "capability": (spec.get("capability") or {}) | self.capability,
            "deserved": (spec.get("deserved") or {}) | self.deserved,
            "guarantee": {"resource": ((spec.get("guarantee") or {}).get("resource") or {}) | self.guarantee},
        }


class ReservationRequest(Request):
    #: The part of a Reservation's spec that says which nodes, and when.
    spec = models.JSONField()

    ASKED = ("spec",)

    class Meta:
        ordering = ["-created_at", "-pk"]

    def __str__(self) -> str:
        return f"Reservation request {self.pk} for {self.quota}"

    @property
    def start(self) -> datetime:
        return datetime.fromisoformat(self.spec["start"])

    @property
    def end(self) -> datetime:
        return datetime.fromisoformat(self.spec["end"])

    @property
    def reservation_name(self) -> str:
        """Of the Reservation that an approval makes."""
        return f"{self.quota.name[:230].rstrip('.-')}-{self.pk}"
