"""What an observer has found."""

from django.db import models


class Would(models.TextChoices):
    START = "start", "Start it"
    ADMIT = "admit", "Admit it"
    WAIT = "wait", "Keep it waiting"
    EVICT = "evict", "Evict it"
    SPARE = "spare", "Leave it running"


_VOLCANO = {
    Would.START: "Left it waiting",
    Would.ADMIT: "Left it Pending",
    Would.WAIT: "Started it",
    Would.EVICT: "Left it running",
    Would.SPARE: "Evicted it",
}


class Difference(models.Model):
    """A job that Pumice would have treated otherwise than Volcano did."""

    would = models.TextField(choices=Would.choices)
    namespace = models.TextField()
    name = models.TextField()
    #: "Job" or "PodGroup".
    kind = models.TextField()
    queue = models.TextField(blank=True)
    detail = models.TextField()
    began_at = models.DateTimeField(db_index=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("would", "namespace", "name", "kind", "began_at"), name="one_difference"),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}: {self.would}"

    @property
    def volcano(self) -> str:
        return _VOLCANO[Would(self.would)]
