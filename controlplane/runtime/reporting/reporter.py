"""Writes statuses and events, behind the binds."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from controlplane.cluster.agenda import Agenda
from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.guard import Fenced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Unavailable
from controlplane.cluster.rate_limit import TokenBucket
from controlplane.cluster.tenancy import WatchedTenancy
from controlplane.runtime.reporting import statuses
from controlplane.runtime.reporting.outbox import MOST_EVENTS, Outbox
from controlplane.runtime.reporting.pacing import BURST_S, REFILL_S, Backlog
from controlplane.runtime.reporting.reservations import reservation_status
from controlplane.runtime.reporting.statuses import Wording
from scheduler.manifests.kinds import NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE, RESERVATION, Kind, kind_of
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest, ObjectMeta, object_key
from scheduler.manifests.names import SCHEDULED
from scheduler.manifests.time.reservation import Reservation
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.plan.plan import Binding, Eviction
from scheduler.plan.reports import Changes, JobReport, QueueReport
from scheduler.plan.reservations import ReservationReport
from scheduler.reasons.redaction import redact

log = logging.getLogger(__name__)

COLLECT_S = 0.1
#: The longest sleep when nothing is known to be due.
IDLE_S = 0.5
#: A gang's pods arrive one by one. Its reason is written only after this long, when most such gangs have started.
SETTLE_S = 0.5
#: On a busy cluster the jobs in a Reservation's way change all the time.
IN_THE_WAY_S = 5.0
RETRY_S = 2.0
REFUSED_RETRY_S = 30.0


class StatusWriter:
    """One thread, which takes from each kind of write in turn. It compares with the cache, so a write that failed or
    was undone is simply made again."""

    def __init__(
        self, cluster: Cluster, cache: Cache, collect: Callable[[], Changes], turn: Callable[[], bool], rate: float
    ) -> None:
        """`rate` limits only the statuses that say why something waits, since nothing waits for those."""
        self._cluster, self._collect, self._turn = cluster, collect, turn
        self._pods: Store[Pod] = cache.store(POD)
        self._groups: Store[PodGroup] = cache.store(POD_GROUP)
        self._queues: Store[Queue] = cache.store(QUEUE)
        self._namespace_queues: Store[NamespaceQueue] = cache.store(NAMESPACE_QUEUE)
        self._tenancy = WatchedTenancy(self._queues)
        #: The one for which `_wordings` were redacted.
        self._worded_for = self._tenancy.current
        self._job_reports: dict[str, JobReport] = {}
        self._queue_reports: dict[str, QueueReport] = {}
        self._reservations: Store[Reservation] = cache.store(RESERVATION)
        self._reservation_reports: dict[str, ReservationReport] = {}
        self._due_reservations: Agenda[str] = Agenda()
        self._wordings: dict[str, Wording] = {}
        self._admitted: deque[ObjectMeta] = deque()
        #: Those admitted since the last collection. Their reports may still say Pending.
        self._just_admitted: set[str] = set()
        self._due_jobs: Agenda[str] = Agenda()
        self._due_queues: Agenda[str] = Agenda()
        self._due_pods: Agenda[tuple[str, str]] = Agenda()
        self._changed_groups: Agenda[str] = Agenda()
        #: The version that a write of its own gave a PodGroup, until the watch tells of it.
        self._written: dict[str, str] = {}
        self._backlog, self._allowance = Backlog(), TokenBucket(rate, BURST_S)
        self._failed_binds: deque[tuple[Binding, str]] = deque(maxlen=MOST_EVENTS)
        self._events = Outbox(cluster, cache)
        self._collect_at = 0.0
        self._last_trouble = ""
        self._wake = threading.Event()
        self._idle = self._uncollected = self._stopping = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="reporter", daemon=True).start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def nudge(self) -> None:
        """There may be something to collect."""
        self._uncollected = True
        if self._idle:
            self._wake.set()

    def owed(self) -> int:
        return self._backlog.size()

    def admit(self, group: ObjectMeta) -> None:
        """Writes the phase Inqueue at once, binds or no binds: the job's pods are not made until then."""
        self._admitted.append(group)
        self._wake.set()

    def moved(self, move: Binding | Eviction) -> None:
        if isinstance(move, Binding):
            message = f"Successfully assigned {move.namespace}/{move.name} to {move.node}"
            self._events.add(POD, move, "Normal", "Scheduled", message)
        else:
            self._events.add(POD, move, "Warning", "Evict", move.message)

    def bind_failed(self, binding: Binding, error: Exception) -> None:
        self._failed_binds.append((binding, str(error)))

    def _run(self) -> None:
        unsubscribes = [
            self._tenancy.follow(),
            self._pods.subscribe(self._events.forget_gone),
            self._groups.subscribe(self._events.forget_gone),
            self._groups.subscribe(lambda old, new: self._recheck(self._changed_groups, old and new)),
            self._queues.subscribe(lambda _, new: self._recheck(self._due_queues, new)),
            self._namespace_queues.subscribe(lambda _, new: self._recheck(self._due_queues, new)),
            self._reservations.subscribe(lambda _, new: self._recheck(self._due_reservations, new, IN_THE_WAY_S)),
        ]
        while not self._stopping:
            self._wake.clear()
            try:
                worked = self._step()
            except Exception:
                log.exception("Could not write a status")
                worked = False
            if not worked:
                self._rest()
        for unsubscribe in unsubscribes:
            unsubscribe()

    def _rest(self) -> None:
        if not (self._wake.wait(COLLECT_S) or self._due_jobs or self._events or self._uncollected):
            self._idle = True
            nudged = self._wake.wait(IDLE_S - COLLECT_S)
            self._idle = False
            self._wake.clear()
            if nudged:
                # What nudged it is often the first event of a job, and collecting would hold up the next session.
                self._collect_at = time.monotonic() + COLLECT_S

    def _recheck(self, agenda: Agenda[str], obj: Manifest | None, delay: float = SETTLE_S) -> None:
        if obj:
            agenda.add(obj.key, delay)

    def _step(self) -> bool:
        if self._admitted:
            self._write_admission(self._admitted.popleft())
            return True
        if not self._turn():
            return False
        if time.monotonic() >= self._collect_at:
            self._uncollected = False
            self._just_admitted.clear()
            self._take(self._collect())
            self._collect_at = time.monotonic() + COLLECT_S
            self._allowance.refill(every=REFILL_S)
        if (tenancy := self._tenancy.current) is not self._worded_for:
            self._worded_for = tenancy
            for waiting in self._wordings:
                self._due_jobs.add(waiting)
        while key := self._changed_groups.poll():
            if (group := self._groups.get(key)) and group.metadata.resource_version != self._written.pop(key, None):
                self._due_jobs.add(key)
        if job := self._due_jobs.poll():
            self._review_job(job)
        if queue := self._due_queues.poll():
            self._attempt(lambda: self._write_queue(queue), partial(self._due_queues.add, queue))
        if booked := self._due_reservations.poll():
            self._attempt(lambda: self._write_reservation(booked), partial(self._due_reservations.add, booked))
        if pod := self._due_pods.poll():
            self._backlog.add(pod[0], pod[1:])
        if owed := self._backlog.take() if self._allowance.left >= 1 else None:
            self._explain(*owed)
        if failed := self._failed_binds.popleft() if self._failed_binds else None:
            self._attempt(lambda: self._write_failed_bind(*failed))
        if events := len(self._events):
            self._attempt(self._events.send_one)
        return bool(job or queue or booked or pod or owed or failed or events)

    def _attempt(self, write: Callable[[], object], retry: Callable[[float], None] = lambda _: None) -> None:
        try:
            write()
        except (NotFound, Fenced):
            pass
        except Conflict:
            retry(SETTLE_S)
        except ClusterError as error:
            if str(error) != self._last_trouble:
                log.warning("Could not write a status or an event: %s", error)
            self._last_trouble = str(error)
            retry(RETRY_S if isinstance(error, Unavailable) else REFUSED_RETRY_S)
            if isinstance(error, Unavailable):
                self._wake.wait(COLLECT_S)

    def _take(self, changes: Changes) -> None:
        for key, job in changes.jobs.items():
            waits = bool(job and job.reasons and not job.started)
            if not (job and job.reasons):
                self._wordings.pop(key, None)
            if job:
                self._job_reports[key] = job
                self._due_jobs.add(key, SETTLE_S if waits else 0.0)
            else:
                self._job_reports.pop(key, None)
                self._written.pop(key, None)
        for name, queue in changes.queues.items():
            if queue:
                self._queue_reports[name] = queue
                self._due_queues.add(name)
            else:
                self._queue_reports.pop(name, None)
        for name, reservation in changes.reservations.items():
            before = self._reservation_reports.pop(name, None)
            if reservation:
                self._reservation_reports[name] = reservation
                only_jobs = before and before == replace(reservation, in_the_way=before.in_the_way)
                self._due_reservations.add(name, IN_THE_WAY_S if only_jobs else 0.0)

    def _write_admission(self, group: ObjectMeta) -> None:
        self._just_admitted.add(object_key(group.namespace, group.name))
        merge = {"metadata": {"uid": group.uid}, "status": {"phase": "Inqueue"}}
        self._attempt(
            lambda: self._cluster.patch(POD_GROUP, group.namespace, group.name, merge),
            lambda delay: self._due_jobs.add(object_key(group.namespace, group.name), delay),
        )

    def _review_job(self, key: str) -> None:
        if not (report := self._job_reports.get(key)):
            return
        if statuses.only_explains(self._groups.get(key), report):
            self._backlog.add(key, (Backlog.GROUP, *report.waiting_pods))
            return
        self._attempt(lambda: self._write_group(key), partial(self._due_jobs.add, key))
        if report.reasons:
            self._backlog.add(key, report.waiting_pods)

    def _explain(self, job: str, name: str) -> None:
        if name == Backlog.GROUP:
            self._attempt(lambda: self._write_group(job), partial(self._due_jobs.add, job))
        else:
            self._attempt(lambda: self._write_waiting_pod(job, name), partial(self._due_pods.add, (job, name)))

    def _write_group(self, key: str) -> None:
        self._written.pop(key, None)
        if key in self._just_admitted:
            self._due_jobs.add(key, COLLECT_S)
            return
        if not (report := self._job_reports.get(key)):
            return
        wording, group = self._wording(key, report), self._groups.get(key)
        if not group or group.metadata.uid != report.uid:
            return
        if not (status := statuses.group_status(group, report, wording, time.time())):
            return
        if statuses.only_explains(group, report):
            self._allowance.spend()
        self._written[key] = self._patch_unchanged(POD_GROUP, group, status)
        if not statuses.has_new_verdict(group, status):
            return
        if report.started:
            self._events.add(POD_GROUP, group.metadata, "Normal", SCHEDULED, "pod group is ready")
        elif wording:
            self._events.add(POD_GROUP, group.metadata, "Warning", statuses.UNSCHEDULABLE, wording.message)

    def _wording(self, key: str, report: JobReport) -> Wording | None:
        if not report.reasons:
            return None
        now, redactor = time.monotonic(), self._tenancy.current.redactor(report.namespace)
        reasons = redact(report.reasons, redactor and redactor.for_queue(report.queue))
        told, fresh = self._wordings.get(key), Wording.of(reasons, now)
        if not (told and told.outlasts(fresh)):
            told = self._wordings[key] = fresh
        if told.message != fresh.message:
            self._due_jobs.add(key, told.since + statuses.REWORD_S - now)
        return told

    def _write_queue(self, key: str) -> None:
        queue, report = self._queues.get(key) or self._namespace_queues.get(key), self._queue_reports.get(key)
        if queue and report and (status := statuses.queue_status(queue, report)):
            merge = {"metadata": {"uid": queue.metadata.uid}, "status": status}
            self._cluster.patch(kind_of(queue), queue.metadata.namespace, queue.metadata.name, merge, status=True)

    def _write_reservation(self, name: str) -> None:
        reservation, report = self._reservations.get(name), self._reservation_reports.get(name)
        if reservation and report and (status := reservation_status(reservation, report, time.time())):
            self._patch_unchanged(RESERVATION, reservation, status)

    def _write_waiting_pod(self, job: str, name: str) -> None:
        if job in self._just_admitted:
            self._due_pods.add((job, name), 2 * COLLECT_S)
        elif (wording := self._wordings.get(job)) and (pod := self._pods.get(object_key(job.partition("/")[0], name))):
            self._write_pod(pod, wording.pod_reason, wording.message, paced=True)

    def _write_failed_bind(self, binding: Binding, error: str) -> None:
        pod = self._pods.get(object_key(binding.namespace, binding.name))
        if pod and pod.metadata.uid == binding.uid:
            redactor = self._tenancy.current.redactor(binding.namespace)
            message = f"Binding to {binding.node} failed: {redactor.prose(error) if redactor else error}"
            self._write_pod(pod, "SchedulerError", message, paced=False)

    def _write_pod(self, pod: Pod, reason: str, message: str, *, paced: bool) -> None:
        if status := statuses.pod_status(pod, reason, message, time.time()):
            if paced:
                self._allowance.spend()
            self._patch_unchanged(POD, pod, status)
            self._events.add(POD, pod.metadata, "Warning", "FailedScheduling", message)

    def _patch_unchanged(self, kind: Kind, obj: Manifest, status: Json) -> str:
        """The version guards against a cache that lags: a pod that was just bound must not be marked as waiting."""
        meta = obj.metadata
        merge = {"metadata": {"uid": meta.uid, "resourceVersion": meta.resource_version}, "status": status}
        return str(
            self._cluster.patch(kind, meta.namespace, meta.name, merge, status=True)["metadata"]["resourceVersion"]
        )
