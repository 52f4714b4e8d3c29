"""What the role `kueue-drains` writes to a database: its health, a row for each hero that waits, and the history."""

from collections.abc import Callable

from django.db import connection
from django.utils import timezone

from controlplane.cluster.cache import Cache
from controlplane.db.mirror import tables
from controlplane.db.mirror.jobs import JobParts, job_row, row_key, stored_jobs
from controlplane.db.mirror.models import Job, JobKind
from controlplane.db.tenants.models import TenantNamespace
from controlplane.runtime.health import Health
from controlplane.runtime.worker import Runtime
from controlplane.tasks.publishing.drains import Historian
from controlplane.tasks.publishing.health import HealthWriter
from controlplane.tasks.publishing.publishers import KeepGoing, Publishers, Sink
from scheduler.kueue.manifests import WORKLOAD, Workload
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupSpec
from scheduler.plan.reports import Changes, JobReport
from scheduler.queues.tenancy import Tenancy


def kueue_publishers_for(runtime: Runtime) -> Callable[[Cache], Publishers]:
    def make(cache: Cache) -> Publishers:
        heroes, historian = HeroWriter(cache), Historian(_tenant_of, JobKind.WORKLOAD)
        rows = Sink(heroes.flush, heroes.offer, lambda: connection.close())
        history = Sink(lambda _, keep_going: historian.flush(keep_going), historian.offer, needs=(rows,))
        return Publishers([rows, history], runtime.term)

    return make


class HeroWriter:
    """For one thread at a time. Heroes are few, so a change rewrites all of them."""

    def __init__(self, cache: Cache) -> None:
        self._workloads = cache.store(WORKLOAD)
        self._reports: dict[str, JobReport] = {}
        self._health, self._is_stale = HealthWriter(for_kueue=True), True

    def offer(self, changes: Changes) -> None:
        self._reports = {key: report for key, report in (self._reports | changes.jobs).items() if report}
        self._is_stale |= bool(changes.jobs)

    def flush(self, health: Health, keep_going: KeepGoing) -> None:
        self._is_stale |= self._health.write(health)
        if not (self._is_stale and keep_going()):
            return
        stored = stored_jobs(list(Job.objects.filter(kind=JobKind.WORKLOAD).values_list("key", flat=True)))
        found = ((self._workloads.get(key), report) for key, report in self._reports.items())
        rows = [_row(hero, report, stored) for hero, report in found if hero]
        tables.write(Job, rows, stored.keys() - {row["key"] for row in rows})
        self._is_stale = False


def _row(hero: Workload, report: JobReport, stored: dict[str, tables.Row]) -> tables.Row:
    meta, key = hero.metadata, row_key(JobKind.WORKLOAD, hero.key)
    group = PodGroup(meta, PodGroupSpec(queue=report.queue))
    row = job_row(
        JobParts(meta.namespace, meta.name, None, group, report), Tenancy([]), stored.get(key), timezone.now()
    )
    identity = ObjectMeta(name=meta.name, namespace=meta.namespace, uid=meta.uid, labels=meta.labels)
    return row | {
        "key": key,
        "kind": JobKind.WORKLOAD,
        "other_scheduler": "Kueue",
        "tenant": _tenant_of(meta.namespace),
        "user": "",
        "known_as": row["owner"].partition("/")[2],
        "manifest": {
            "apiVersion": WORKLOAD.api_version,
            "kind": WORKLOAD.name,
            "metadata": identity,
            "spec": hero.spec,
        },
    }


def _tenant_of(namespace: str) -> str:
    return TenantNamespace.objects.filter(name=namespace).values_list("tenant__name", flat=True).first() or ""
