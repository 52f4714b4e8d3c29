"""One row for each drain. It outlives its hero."""

from datetime import timedelta

from django.db import models


class Outcome(models.TextChoices):
    UNDER_WAY = "under-way"
    COMPLETED = "completed"
    TIMED_OUT = "timed-out"
    CANCELLED = "cancelled"
    #: Its hero ended or went, or the worker stopped before it could note how the drain ended.
    RELEASED = "released"


class Drain(models.Model):
    #: The uid and the name of the hero's PodGroup.
    uid = models.TextField()
    group = models.TextField()
    namespace = models.TextField(db_index=True)
    #: The hero's name and kind as a job, and what its user calls it.
    name = models.TextField()
    kind = models.TextField()
    title = models.TextField()
    tenant = models.TextField(blank=True, db_index=True)
    queue = models.TextField(blank=True)
    domain = models.TextField()
    #: What clearing it was to take. Null if the worker stopped before it could note that.
    nodes = models.BigIntegerField(null=True)
    gpus = models.BigIntegerField("GPUs evicted", null=True)
    pods = models.BigIntegerField("pods evicted", null=True)
    #: Each is a `scheduler.plan.drains.VictimJob`.
    victims = models.JSONField(default=list)
    started_at = models.DateTimeField("started", db_index=True)
    ended_at = models.DateTimeField("ended", null=True)
    outcome = models.TextField(choices=Outcome, default=Outcome.UNDER_WAY, db_index=True)
    #: That of its latest event.
    message = models.TextField(blank=True)

    class Meta:
        ordering = ["-started_at", "-pk"]
        constraints = [models.UniqueConstraint(fields=["uid", "started_at"], name="one_drain_at_a_time")]

    def __str__(self) -> str:
        return f"{self.domain} for {self.namespace}/{self.title}"

    @property
    def took(self) -> timedelta | None:
        return self.ended_at - self.started_at if self.ended_at else None
