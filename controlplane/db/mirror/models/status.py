"""The scheduler's health, the trend, and the row by which the mirror's writers take turns."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

#: A scheduler that has not reported for this long is taken to be down.
HEALTH_LIFETIME = timedelta(seconds=30)


class SchedulerHealth(models.Model):
    """What one scheduling worker last said of itself."""

    identity = models.TextField(primary_key=True)
    reported_at = models.DateTimeField()
    leading = models.BooleanField(default=False)
    #: Whether its role is `kueue-drains`, which schedules nothing.
    for_kueue = models.BooleanField("for Kueue", default=False, db_default=False)
    sandbox = models.BooleanField(default=False)
    last_session_at = models.DateTimeField(null=True)
    last_session_seconds = models.FloatField(null=True)
    sessions = models.BigIntegerField(default=0)
    binds_waiting = models.BigIntegerField(default=0)
    #: Sentences.
    problems = models.JSONField(default=list)

    class Meta:
        verbose_name_plural = "scheduler health"

    def __str__(self) -> str:
        return self.identity

    @property
    def stale(self) -> bool:
        return timezone.now() - self.reported_at > HEALTH_LIFETIME


class TrendSample(models.Model):
    """The cluster in one minute. A minute in which no scheduler reported has no sample."""

    at = models.DateTimeField(primary_key=True)
    gpus = models.BigIntegerField("GPUs")
    gpus_allocated = models.BigIntegerField("GPUs allocated")
    gpus_pending = models.BigIntegerField("GPUs pending")
    jobs_running = models.BigIntegerField()
    jobs_waiting = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M}"


class Revision(models.Model):
    """One row, which each write to the mirror locks first. Its number counts those that changed something."""

    id = models.IntegerField(primary_key=True)
    number = models.BigIntegerField()

    def __str__(self) -> str:
        return str(self.number)
