"""How long jobs like a given one have run."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from django.db.models import Avg, Count, F, Max

from controlplane.db.mirror.models import Job, JobState
from controlplane.db.usage.models import PodRun
from scheduler.explain.answers import JobRef
from scheduler.explain.run_times import MIN_SAMPLES
from scheduler.manifests.gpus import whole_gpus

LOOK_BACK_S = 14 * 86400
MOST_JOBS = 20_000
#: Of each kind of job, the latest.
MOST_SAMPLES = 50

#: A last part with a digit in it, or the five letters that `generateName` adds.
_SERIAL = re.compile(r"[-.](?:[a-z]*\d[a-z0-9]*|[bcdfghjklmnpqrstvwxz]{5})$|\d+$")


class PastRun(NamedTuple):
    namespace: str
    name: str
    queue: str
    gpus: int
    seconds: float


class History:
    """Jobs are alike if they share a namespace, a number of GPUs, and a name but for its serial or else a queue."""

    def __init__(self, latest_first: Iterable[PastRun]) -> None:
        self._by_name: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        self._by_size: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        for run in latest_first:
            self._by_name[run.namespace, _stem(run.name), run.gpus].append(run.seconds)
            self._by_size[run.namespace, run.queue, run.gpus].append(run.seconds)

    def __call__(self, job: JobRef) -> Sequence[float]:
        sized = self._by_size.get((job.namespace, job.queue, job.gpus), [])
        named = self._by_name.get((job.namespace, _stem(job.name), job.gpus), [])
        return (named if len(named) >= MIN_SAMPLES else sized)[:MOST_SAMPLES]


def past_runs() -> Iterator[PastRun]:
    """The jobs that succeeded and are still in the cluster, then those that only their booked GPU pods tell of."""
    succeeded = Job.objects.filter(state=JobState.SUCCEEDED, ended_at__gt=F("started_at")).order_by("-ended_at")
    columns = ("namespace", "name", "known_as", "queue", "gpus", "started_at", "ended_at")
    for namespace, name, known_as, queue, gpus, started, ended in succeeded.values_list(*columns)[:MOST_JOBS]:
        if started and ended:
            yield PastRun(namespace, known_as or name, queue, gpus, (ended - started).total_seconds())
    yield from _booked_runs()


def _booked_runs() -> Iterator[PastRun]:
    """A job's pods took the time of its longest, so a name that was used many times is not one long run."""
    names = Job.objects.values_list("namespace", "name", "known_as")
    present = {(namespace, each) for namespace, *both in names for each in both}
    pods = (
        PodRun.objects.filter(ended__gte=time.time() - LOOK_BACK_S, estimated=False)
        .exclude(job="")
        .exclude(thousandths=0)
    )
    jobs = pods.values_list("namespace", "job", "queue").annotate(
        names=Count("pod", distinct=True),
        each=Avg("thousandths"),
        longest=Max(F("ended") - F("started")),
        last=Max("ended"),
    )
    for namespace, name, queue, count, each, seconds, _ in jobs.order_by("-last")[:MOST_JOBS]:
        if seconds > 0 and (namespace, name) not in present:
            yield PastRun(namespace, name, queue, whole_gpus(round(count * each)), seconds)


def _stem(name: str) -> str:
    return _SERIAL.sub("", name) or name
