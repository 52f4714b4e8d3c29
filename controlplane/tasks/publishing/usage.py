"""Books the runs of pods as the watch tells of them, on the publisher's thread."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from itertools import islice

from django.db import transaction
from django.db.models import F, Min, Value
from django.db.models.functions import Greatest

from controlplane.cluster.cache import Cache
from controlplane.cluster.scope import current_scope
from controlplane.db.usage.days import reopen_days, sum_next_day
from controlplane.db.usage.models import Coverage, JobWait, PodRun
from controlplane.tasks.publishing.usage_runs import Sighting, run_of, wait_of
from scheduler.manifests.kinds import NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.queues.tenancy import Tenancy

log = logging.getLogger(__name__)

BATCH_ROWS = 250
#: How often the sighting of all open runs is written, and so about the most that a crash takes from a vanished pod.
SIGHTING_INTERVAL_S = 5.0


class Bookkeeper:
    """`flush` and `close` are for one thread at a time."""

    def __init__(self, cache: Cache, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._pods, self._groups = cache.store(POD), cache.store(POD_GROUP)
        self._nodes, self._queues = cache.store(NODE), cache.store(QUEUE)
        self._lock = threading.Lock()
        #: These three are by the pod's uid.
        self._running: dict[str, Sighting] = {}
        self._incoming: dict[str, Sighting] = {}
        self._unwritten: dict[str, Sighting] = {}
        self._tenancy = Tenancy([])
        self._queues_changed = True
        #: The last time that the watch of pods was known to work.
        self._sighted = clock()
        self._covered: float | None = None
        self._swept = False
        self._days_due = False
        self._unsubscribers = [self._queues.subscribe(self._notice_queue), self._pods.subscribe(self._notice_pod)]

    def flush(self, keep_going: Callable[[], bool]) -> None:
        """Writes while `keep_going`. What is left, also after an error, waits for the next call."""
        if not all(store.synced.is_set() for store in (self._pods, self._groups, self._nodes, self._queues)):
            return
        if not self._pods.trouble:
            self._sighted = self._clock()
        self._take_incoming()
        if not keep_going():
            return
        if not self._swept:
            self._close_vanished()
            self._swept = True
        uids = iter(list(self._unwritten))
        while (batch := list(islice(uids, BATCH_ROWS))) and keep_going():
            self._book([self._unwritten[uid] for uid in batch])
            for uid in batch:
                del self._unwritten[uid]
        if not self._unwritten:
            self._cover()
            # One at a time, so that a long backlog does not hold up the mirror.
            if self._days_due and keep_going():
                self._days_due = sum_next_day()

    def inherit(self, closed: "Bookkeeper") -> None:
        """Takes on the pods that it saw end and did not book, which may be gone by now. Their times are their own."""
        unbooked = closed._unwritten | closed._incoming
        self._unwritten |= {uid: seen for uid, seen in unbooked.items() if seen.pod.ended}

    def close(self) -> None:
        while self._unsubscribers:
            self._unsubscribers.pop()()

    def _notice_queue(self, old: Manifest | None, new: Manifest | None) -> None:
        self._queues_changed = True

    def _notice_pod(self, old: Manifest | None, new: Manifest | None) -> None:
        pod = new or old
        if pod is None:
            return
        uid = pod.metadata.uid
        with self._lock:
            before = self._running.get(uid)
            if new is None and before is None:
                return
            if not isinstance(pod, Pod):
                if new or not before:
                    return
                pod = before.pod
            if not pod.spec.node_name:
                return
            if before is None and pod.ended and isinstance(old, Pod) and old.ended:
                return
            seen = self._placed(Sighting(pod, before.group, before.node) if before else Sighting(pod))
            if new and not pod.ended:
                self._running[uid] = seen
            elif old:
                self._running.pop(uid, None)
                # A deletion brings the pod's last state, while a new listing can only tell that it is missing.
                seen.vanished = new is None and before is not None and old is before.pod
                # Nor does a listing say when a pod ended.
                seen.vanished |= bool(self._pods.trouble)
                seen.left = self._sighted if seen.vanished else self._clock()
            self._incoming[uid] = seen

    def _placed(self, seen: Sighting) -> Sighting:
        meta = seen.pod.metadata
        seen.group = seen.group or self._groups.get(object_key(meta.namespace, meta.annotations.get(GROUP_NAME, "")))
        seen.node = seen.node or self._nodes.get(seen.pod.spec.node_name)
        return seen

    def _take_incoming(self) -> None:
        new_tenants: set[str] = set()
        if self._queues_changed:
            self._queues_changed = False
            before, self._tenancy = self._tenancy, Tenancy(self._queues.all(), current_scope().default_queue)
            new_tenants = self._tenancy.default_queues.keys() - before.default_queues.keys()
        with self._lock:
            taken, self._incoming = self._incoming, {}
            if new_tenants:
                taken |= {
                    uid: seen for uid, seen in self._running.items() if seen.pod.metadata.namespace in new_tenants
                }
        self._unwritten |= taken

    def _close_vanished(self) -> None:
        """Closes the runs whose pods went while nobody watched. A pod that turns up again reopens its run."""
        with self._lock:
            known = {*self._running, *self._incoming, *self._unwritten}
        last_sighting = Coverage.objects.values_list("until", flat=True).first() or 0
        gone = iter(set(PodRun.objects.filter(ended=None).values_list("uid", flat=True)) - known)
        while batch := list(islice(gone, BATCH_ROWS)):
            runs = PodRun.objects.filter(uid__in=batch, ended=None)
            with transaction.atomic():
                reopen_days(runs.aggregate(at=Min("started", default=last_sighting))["at"])
                runs.update(ended=Greatest(F("started"), Value(last_sighting)), estimated=True)

    def _book(self, sightings: Sequence[Sighting]) -> None:
        runs, waits = [], []
        for seen in sightings:
            try:
                if run := run_of(self._placed(seen), self._tenancy):
                    runs.append(run)
                    waits.append(wait_of(seen, run))
            except Exception:
                log.exception("Cannot book the pod %s", seen.pod.key)
        if runs:
            with transaction.atomic():
                _write_runs(runs)
                _write_waits([wait for wait in waits if wait])

    def _cover(self) -> None:
        if self._covered is not None and self._sighted - self._covered < SIGHTING_INTERVAL_S:
            return
        until = int(self._sighted)
        if not Coverage.objects.update(until=Greatest(F("until"), Value(until))):
            Coverage.objects.get_or_create(id=1, defaults={"since": until, "until": until})
            if self._covered is not None:
                # The database was emptied or replaced.
                with self._lock:
                    self._incoming |= self._running
        self._covered, self._days_due = self._sighted, True


def _write_runs(runs: Sequence[PodRun]) -> None:
    """Only a run's end ever changes, and an exact end is final."""
    stored = PodRun.objects.select_for_update().filter(uid__in=[run.uid for run in runs])
    known = {uid: rest for uid, *rest in stored.values_list("uid", "started", "ended", "estimated")}

    def news_from(run: PodRun) -> int | None:
        """From when on it changes the sums. None if it is no news."""
        if run.uid not in known:
            return run.started
        started, ended, estimated = known[run.uid]
        if ended is None and not run.estimated:
            return run.ended
        # A run is estimated as a whole.
        return started if ended is None or (estimated and not run.estimated) else None

    if news := {run: since for run in runs if (since := news_from(run)) is not None}:
        changing = ["ended", "estimated"]
        PodRun.objects.bulk_create(news, update_conflicts=True, unique_fields=["uid"], update_fields=changing)
        reopen_days(min(news.values()))


def _write_waits(waits: Sequence[JobWait]) -> None:
    """A job's earliest pod decides, in whatever order its pods are booked."""
    firsts = {wait.uid: wait for wait in sorted(waits, key=lambda wait: -wait.started)}
    stored = dict(JobWait.objects.filter(uid__in=firsts).values_list("uid", "started"))
    news = [wait for uid, wait in firsts.items() if uid not in stored or wait.started < stored[uid]]
    JobWait.objects.bulk_create(
        news, update_conflicts=True, unique_fields=["uid"], update_fields=["started", "seconds"]
    )
