"""The `kueue-drains` role: plans drains for Kueue's heroes, and carries them out."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from controlplane.cluster.agenda import backoff
from controlplane.cluster.cache import Cache, until_synced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.drains.drain_steps import StepWriter
from controlplane.runtime.drains.marks import KUEUE_MARKS, Marker
from controlplane.runtime.drains.reminders import Reminders
from controlplane.runtime.drains.workload_status import as_conditions, requeue, set_conditions
from controlplane.runtime.metrics.registry import Metrics
from scheduler.kueue.drainer import Drainer, awaits_kueue
from scheduler.kueue.heroes import request_of
from scheduler.kueue.manifests import NOTE, WORKLOAD, Workload
from scheduler.kueue.view import VIEWED, View
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.kinds import NODE
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.plan.drains import DrainReport
from scheduler.plan.plan import DrainStep, Eviction, Plan
from scheduler.plan.reports import Changes, JobReport

log = logging.getLogger(__name__)

#: The least pause between two rounds. After a slow one it is three times as long as that took.
REST_S = 0.25
#: With nothing changed, there is still a round this often.
RESYNC_S = 10.0
#: Kueue gets this long to see new taints, or it would put the victims back, and to judge the hero again.
SETTLE_S = 3.0
#: Kueue is reminded of the victims for this long after a hero has ended, while the hero's pods stop.
VICTIMS_REMINDED_S = 60.0
DRAINS_OFF = "The scheduler config lacks the action drain, so Kueue's heroes get no drain."


class KueueLoop:
    """Within one term of the Lease."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        config_file: ConfigFile,
        metrics: Metrics,
        publish: Callable[[Changes], None],
    ) -> None:
        self._cluster, self._config_file, self._metrics, self._publish = cluster, config_file, metrics, publish
        self._stores = {kind: cache.store(kind) for kind in VIEWED}
        self._marker = Marker(cluster, self._stores[NODE], KUEUE_MARKS)
        self._steps = StepWriter(cluster, metrics, WORKLOAD, self._record)
        self._reminders = Reminders(cluster)
        self._config = config_file.config
        self._drainer = Drainer(self._config)
        self._changed = threading.Event()
        self._reports: dict[str, JobReport] = {}
        self._due = self._reminds_until = 0.0
        self._evicts_from = time.time() + SETTLE_S
        self._is_idle = True
        self._failures, self._problem = 0, ""
        self.looked_at = time.monotonic()

    def problems(self) -> list[str]:
        return [self._steps.problem, self._marker.problem, self._problem, DRAINS_OFF * (not self._config.runs("drain"))]

    def run(self, over: threading.Event) -> None:
        if not until_synced(self._stores.values(), over):
            return
        with ExitStack() as stack:
            stack.callback(self._metrics.record_drains, (), 0)
            for writer in (self._marker, self._steps):
                writer.start()
                stack.callback(writer.stop)
            for store in self._stores.values():
                stack.callback(store.subscribe(lambda old, new: self._changed.set()))
            while not over.is_set():
                self.looked_at = began = time.monotonic()
                self._turn()
                over.wait(max(REST_S, min(3 * (time.monotonic() - began), RESYNC_S)))

    def _turn(self) -> None:
        if self._config is not (config := self._config_file.config):
            self._config, self._drainer, self._due = config, Drainer(config), 0.0
        while step := self._steps.failed.poll():
            self._drainer.forget(step)
            self._due = 0.0
        if self._changed.is_set() or self._due <= time.time():
            self._changed.clear()
            self._round(time.time())
        if written := self._steps.take_written():
            self._publish(Changes(drain_steps=written))

    def _round(self, now: float) -> None:
        was_idle, workloads, nodes = self._is_idle, self._stores[WORKLOAD].all(), self._stores[NODE].all()
        if self._drainer.room_came_back(workloads, nodes):
            self._reminds_until = now + VICTIMS_REMINDED_S
        reminds = now < self._reminds_until
        self._is_idle = not (reminds or self._drainer.has_work(workloads, nodes))
        if was_idle and self._is_idle and self._due:
            self._due = now + RESYNC_S
            return
        view = View(*({each.key: each for each in store.all()} for store in self._stores.values()))
        plan = self._drainer.plan(view, now)
        self._metrics.record_session(now, time.time() - now, {})
        self._metrics.record_drains(plan.drains.values(), len(plan.marks))
        self._due = min(now + RESYNC_S, plan.wake_at or math.inf)
        self._steps.submit(plan.drain_steps)
        self._marker.submit(plan.marks)
        self._report(view, plan)
        if any(mark.owner for mark in plan.marks):
            self._evicts_from = math.inf
        elif self._evicts_from == math.inf:
            self._evicts_from = now + SETTLE_S
        failures = self._failures
        self._evict(view, plan.evictions, now)
        self._tell(view, plan)
        with self._writing("remind Kueue of its waiting Workloads"):
            self._reminders.advance(view, now, wanted=reminds or awaits_kueue(view, plan))
        self._due = min(self._due, self._reminders.due)
        if self._failures == failures:
            self._failures, self._problem = 0, ""

    def _evict(self, view: View, evictions: list[Eviction], now: float) -> None:
        is_behind = any(store.broke_within(SETTLE_S) for store in self._stores.values())
        if evictions and (now < self._evicts_from or is_behind):
            self._due = min(self._due, now + SETTLE_S / 3)
            return
        by_workload: dict[str, list[Eviction]] = defaultdict(list)
        for each in evictions:
            by_workload[each.job].append(each)
        for key, own in by_workload.items():
            with self._writing(f"have Kueue requeue Workload {key}"):
                try:
                    requeue(self._cluster, view.workloads[key], own[0].message)
                except ClusterError:
                    self._metrics.evictions.labels("error").inc(len(own))
                    raise
                log.info("Workload %s: %s", key, own[0].message)
                self._drainer.evicted(own, now)
                self._metrics.evictions.labels("success").inc(len(own))
                for each in own:
                    self._metrics.record_eviction(each, now)

    def _tell(self, view: View, plan: Plan) -> None:
        for key, workload in view.workloads.items():
            report, told = plan.drains.get(key), workload.condition(NOTE)
            due = (report.state.title().replace("-", ""), report.note) if report else None
            if due != ((told.reason, told.message) if told.type else None):
                with self._writing(f"tell Workload {key} of its drain"):
                    set_conditions(self._cluster, workload.metadata, {NOTE: due})

    @contextmanager
    def _writing(self, purpose: str) -> Iterator[None]:
        try:
            yield
        except ClusterError as error:
            self._failures += 1
            self._due = min(self._due, time.time() + backoff(self._failures, REST_S, RESYNC_S))
            # A Workload that has gone or changed is no fault: the watch is about to say so.
            if not isinstance(error, NotFound | Conflict):
                if not self._problem:
                    log.warning("Cannot %s: %s", purpose, error)
                self._problem = f"Cannot {purpose}: {error}"

    def _record(self, step: DrainStep) -> None:
        hero = ObjectMeta(name=step.name, namespace=step.namespace, uid=step.uid)
        set_conditions(self._cluster, hero, as_conditions(dict(step.annotations)))

    def _report(self, view: View, plan: Plan) -> None:
        before = self._reports
        self._reports = {key: _report_of(view, view.workloads[key], drain) for key, drain in plan.drains.items()}
        for key in before.keys() - self._reports.keys():
            self._steps.group_gone(before[key].uid)
        keys = before.keys() | self._reports.keys()
        self._publish(Changes({key: new for key in keys if (new := self._reports.get(key)) != before.get(key)}))


def _report_of(view: View, hero: Workload, drain: DrainReport) -> JobReport:
    meta = hero.metadata
    asked: Amounts = {}
    with suppress(ManifestError):  # Its note names the field.
        asked = request_of(hero.spec.pod_sets)
    return JobReport(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        queue=view.queue_of(hero),
        phase="Pending",
        priority=hero.spec.priority,
        min_member=sum(each.count for each in hero.spec.pod_sets),
        ready=0,
        running=0,
        succeeded=0,
        failed=0,
        waiting_pods=(),
        allocated={},
        pending=asked,
        reasons=(),
        started=False,
        drain=drain,
    )
