"""What every mirrored row has."""

from django.db import models

from scheduler.manifests.gpus import ONE

#: Small enough that a sum over millions of rows fits in 64 bits.
LARGEST_COUNT = 10**12
#: Longer than any legal name or key, and short enough for PostgreSQL to index.
LONGEST_NAME = 500


def as_gpus(thousandths: int) -> float:
    """An int if they are whole, which prints without a point."""
    return thousandths / ONE if thousandths % ONE else thousandths // ONE


class Mirrored(models.Model):
    key = models.TextField(primary_key=True)
    name = models.TextField(db_index=True)
    uid = models.TextField(blank=True)
    #: The `resourceVersion`, or 0 if the row has no object of its own.
    version = models.BigIntegerField(default=0)
    created_at = models.DateTimeField("created", null=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def resource_version(self) -> str:
        return str(self.version)
