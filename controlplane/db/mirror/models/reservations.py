"""Nodes that are booked."""

from django.db import models

from controlplane.db.mirror.models.base import Mirrored
from scheduler.manifests.time.reservation import ReservationSpec


class ReservationPhase(models.TextChoices):
    PENDING = "Pending"
    ACTIVE = "Active"
    ENDED = "Ended"
    REFUSED = "Refused"


class Reservation(Mirrored):
    """Its nodes and the jobs in its way are empty until the scheduler has seen it."""

    generation = models.BigIntegerField(default=0)
    phase = models.TextField(choices=ReservationPhase)
    #: Why it is refused, or what it lacks. Otherwise "".
    message = models.TextField(blank=True)
    #: Null only for one that is refused.
    start = models.DateTimeField(null=True)
    end = models.DateTimeField(null=True)
    #: Keys. Empty for maintenance.
    queues = models.JSONField(default=list, blank=True)
    #: The names of the nodes that it has.
    nodes = models.JSONField(default=list, blank=True)
    #: Each `InTheWay`, as a dict.
    jobs_in_the_way = models.JSONField(default=list, blank=True)
    spec = models.JSONField(default=dict)

    #: Set as a tenant reads it: whether it is another tenant's, so that only its nodes and times show.
    is_hidden = False
    #: Likewise, how many jobs in its way are not shown.
    other_jobs_in_the_way = 0

    @property
    def resource_version(self) -> str:
        """It changes with the spec alone, so that a busy status makes no edit stale."""
        return f"{self.uid[:8]}-{self.generation}"

    @property
    def is_maintenance(self) -> bool:
        return not self.queues

    @property
    def evict(self) -> bool:
        return self.spec.get("evict") is True

    @property
    def lead_time(self) -> str:
        return str(self.spec.get("leadTime", ReservationSpec().lead_time))
