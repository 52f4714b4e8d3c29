"""The published snapshot, and the jobs that are between their deletion and their new submission."""

from django.db import models


class Snapshot(models.Model):
    """One row. The snapshot is the whole part numbered `base`, and the parts of changes after it up to `head`."""

    id = models.IntegerField(primary_key=True)
    #: Each writer has its own, and numbers its parts from 0.
    series = models.TextField()
    base = models.BigIntegerField()
    head = models.BigIntegerField()
    #: When the writer last found the cluster to be as the snapshot has it, in Unix seconds.
    taken_at = models.FloatField()

    def __str__(self) -> str:
        return f"{self.series} at {self.head}"


class SnapshotPart(models.Model):
    series = models.TextField()
    number = models.BigIntegerField()
    #: Whether it has every object, as opposed to what changed since the number before.
    whole = models.BooleanField()
    #: See `encoding`.
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "whole", "number"], name="one_part_a_number")]

    def __str__(self) -> str:
        return f"{self.series} part {self.number}"


class Resubmission(models.Model):
    """It lasts only while the cluster may lack the job, so that no failure can lose its manifest."""

    namespace = models.TextField()
    name = models.TextField()
    #: The uid and the manifest of the Job as it was. That is JSON in text, since PostgreSQL's own holds no NUL.
    uid = models.TextField(unique=True)
    manifest = models.TextField()
    began_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
