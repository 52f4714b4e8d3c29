"""The tables of usage. They last, so they hold names and no foreign keys.

Runs and waits keep their times as Unix seconds, which every database can sum and split into days alike.
"""

from datetime import UTC, datetime, timedelta

from django.db import models
from django.db.models import Q

from scheduler.manifests.gpus import ONE, whole_gpus

#: How often the fairshare ledger is sampled, and for how long the samples are kept.
SAMPLE_INTERVAL_S = 300
HISTORY = timedelta(hours=24)
DAY_S = 86400
#: What usage can be split by, besides the day.
DIMENSIONS = ("tenant", "namespace", "queue", "gpu_model", "user")


class Booked(models.Model):
    """What usage is summed by. It is fixed when the row is first written."""

    uid = models.TextField(primary_key=True)
    #: "" for a namespace of no tenant.
    tenant = models.TextField(blank=True)
    namespace = models.TextField()
    #: A queue's key.
    queue = models.TextField()
    #: "" for a node without the label.
    gpu_model = models.TextField("GPU model", blank=True)
    #: "" for work with no trusted stamp.
    user = models.TextField(blank=True, default="", db_default="")
    started = models.BigIntegerField(db_index=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.uid

    @property
    def started_at(self) -> datetime:
        return datetime.fromtimestamp(self.started, UTC)


class PodRun(Booked):
    """One pod's hold on its GPUs. The key is the pod's uid, so booking it again doubles nothing.

    When a running pod is measured anew, the part that is over moves to a row of its own, under `<uid>/<its start>`.
    """

    pod = models.TextField()
    job = models.TextField(blank=True)
    node = models.TextField()
    #: The name of the other scheduler that placed it, or "".
    other_scheduler = models.TextField(blank=True)
    #: 0 once the charge for a claim that it shares has moved to another pod.
    thousandths = models.BigIntegerField("thousandths of a GPU")
    #: Null while it runs.
    ended = models.BigIntegerField(null=True, db_index=True)
    #: Its end was not seen, so `ended` is its last sighting.
    estimated = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "ended"], name="run_by_tenant"),
            models.Index(fields=["job", "started"], name="run_by_job"),
        ]

    @property
    def gpus(self) -> int:
        """Rounded up."""
        return whole_gpus(self.thousandths)

    @property
    def exact_gpus(self) -> float:
        return self.thousandths / ONE

    @property
    def ended_at(self) -> datetime | None:
        return None if self.ended is None else datetime.fromtimestamp(self.ended, UTC)


class JobWait(Booked):
    """From a job's creation to the start of its first GPU pod. The key is the uid of the Job, or else the PodGroup."""

    seconds = models.BigIntegerField()


class JobRun(models.Model):
    """A `scheduler.times.endings.EndedRun`. The ids are in the order in which the engine learnt of them."""

    id = models.BigAutoField(primary_key=True)
    uid = models.TextField(unique=True)
    ended = models.FloatField(db_index=True)
    #: "succeeded", "failed" or "time_limit".
    outcome = models.TextField()
    namespace = models.TextField()
    user = models.TextField(blank=True)
    queue = models.TextField()
    name = models.TextField()
    gpus = models.BigIntegerField()
    limit = models.FloatField(null=True)
    seconds = models.FloatField()

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class DayUsage(models.Model):
    """The sum of the runs in one UTC day. It counts only if the day lies before `Coverage.summed_until`."""

    #: Since 1970.
    day = models.IntegerField(db_index=True)
    tenant = models.TextField(blank=True)
    namespace = models.TextField()
    queue = models.TextField()
    gpu_model = models.TextField("GPU model", blank=True)
    user = models.TextField(blank=True, default="", db_default="")
    #: Thousandths of a GPU, times seconds.
    gpu_ms = models.BigIntegerField()
    estimated_ms = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["tenant", "day"], name="day_by_tenant")]

    def __str__(self) -> str:
        return f"{self.namespace} in {self.queue} on day {self.day}"


class Coverage(models.Model):
    """One row: when booking began, and the last sighting of every run that is still open."""

    id = models.IntegerField(primary_key=True)
    since = models.BigIntegerField()
    until = models.BigIntegerField()
    #: A midnight. The days before it are in `DayUsage`.
    summed_until = models.BigIntegerField(default=0, db_default=0)
    #: A midnight, no later than that. The sums of the days before it are final, since their runs may be pruned.
    frozen_until = models.BigIntegerField(default=0, db_default=0)

    def __str__(self) -> str:
        return f"{self.since} to {self.until}"


class Price(models.Model):
    """It holds until the model's next price. A model's earliest price also covers the days before it."""

    gpu_model = models.CharField("GPU model", max_length=63, blank=True)
    valid_from = models.DateField()
    per_hour = models.DecimalField("price per GPU-hour", max_digits=12, decimal_places=4)
    #: Rises with every edit, so that an edit of an older version can be refused.
    version = models.PositiveBigIntegerField(default=1, editable=False)

    class Meta:
        ordering = ["gpu_model", "valid_from"]
        constraints = [
            models.UniqueConstraint(fields=["gpu_model", "valid_from"], name="one_price_a_day"),
            models.CheckConstraint(condition=Q(per_hour__gte=0), name="no_negative_price"),
        ]

    def __str__(self) -> str:
        return f"{self.gpu_model or 'Unlabelled'} from {self.valid_from}"

    @property
    def resource_version(self) -> str:
        return str(self.version)


class LedgerSave(models.Model):
    """One row: when the fairshare ledger was last saved, and the plugin's arguments then, in seconds."""

    id = models.IntegerField(primary_key=True)
    at = models.DateTimeField()
    half_life = models.FloatField()
    flush_interval = models.FloatField()

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M:%S}"


class LedgerAccount(models.Model):
    """A `scheduler.plan.fairshare.Account`."""

    queue = models.TextField()
    namespace = models.TextField()
    resource = models.TextField()
    usage = models.FloatField()
    running = models.FloatField()
    at = models.FloatField()
    #: "" for the namespace as a whole.
    user = models.TextField(blank=True, default="", db_default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["queue", "namespace", "user"], name="one_account_a_user")]

    def __str__(self) -> str:
        return f"{self.namespace} in {self.queue}"


class LedgerSample(models.Model):
    """The whole ledger at one time. An account that it lacks was at zero; a missing sample is a gap."""

    at = models.DateTimeField(primary_key=True)
    #: Decayed resource-seconds, by queue and then by namespace.
    usage = models.JSONField()

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M}"


class JobRecord(models.Model):
    """What lasts of a Volcano Job or a bare PodGroup. It begins with the job's first setback, or else with its end."""

    uid = models.TextField(primary_key=True)
    #: The one that had its namespace then, or "".
    tenant = models.TextField(blank=True)
    namespace = models.TextField()
    name = models.TextField()
    #: These are as in the mirror's `Job`.
    known_as = models.TextField(blank=True)
    kind = models.TextField()
    group = models.TextField()
    owner = models.TextField(blank=True)
    user = models.TextField(blank=True)
    queue = models.TextField(blank=True)
    state = models.TextField()
    gpus = models.BigIntegerField(default=0)
    created_at = models.DateTimeField("created")
    started_at = models.DateTimeField("started", null=True)
    last_started_at = models.DateTimeField("last started", null=True)
    #: Null while it is unfinished.
    ended_at = models.DateTimeField("ended", null=True, db_index=True)
    #: Why it ended, as its status has it, or `records.DELETED` if it went before its end.
    reason = models.TextField(blank=True)
    message = models.TextField(blank=True)
    deleted = models.BooleanField(default=False)
    #: "" unless it was deleted through Pumice.
    deleted_by = models.TextField(blank=True)
    #: The latest `Setback`s, oldest first.
    setbacks = models.JSONField(default=list)
    #: Without its status.
    manifest = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["namespace", "name"], name="record_by_name"),
            models.Index(fields=["group"], name="record_by_group"),
            models.Index(fields=["tenant", "ended_at"], name="record_by_tenant"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def title(self) -> str:
        return self.known_as or self.name
