"""The latest measured use of GPUs. Both tables are replaced whole at each poll."""

from django.db import models


class GpuUse(models.Model):
    """One row, or none if no GPU is measured."""

    id = models.IntegerField(primary_key=True)
    measured_at = models.DateTimeField()
    #: By node: `[GPUs measured, the sum of their mean use in whole GPUs]`.
    nodes = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"{self.measured_at:%Y-%m-%d %H:%M}"


class IdleHolding(models.Model):
    """A pod, and how many of its GPUs are idle."""

    namespace = models.TextField()
    pod = models.TextField()
    #: The name of its PodGroup, or "".
    group = models.TextField(blank=True)
    node = models.TextField()
    gpus = models.IntegerField("GPUs")

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}"
