"""Books the runs of pods as the watch tells of them and the engine measures them, on the publisher's thread."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from django.db import Error, transaction
from django.db.models import F, Value
from django.db.models.functions import Greatest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import ClusterError
from controlplane.cluster.scope import current_scope
from controlplane.db.usage.days import sum_next_day
from controlplane.db.usage.models import Coverage
from controlplane.runtime.receipts.drawer import Drawer
from controlplane.runtime.receipts.sightings import Measure, Sighting, Surroundings, may_have_run
from controlplane.tasks.publishing.usage_runs import measures_of, run_of, wait_of
from controlplane.tasks.publishing.usage_writes import BATCH_ROWS, close_vanished, write_runs, write_waits
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kinds import POD, QUEUE
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest
from scheduler.plan.reports import Changes
from scheduler.queues.tenancy import Tenancy

log = logging.getLogger(__name__)

#: How often the sighting of all open runs is written, and so about the most that a crash takes from a vanished pod.
SIGHTING_INTERVAL_S = 5.0
#: How far the engine's report on a pod may trail the watch, or lead it.
REPORT_LAG_S = 60.0
#: For how long a standby remembers a pod that has gone, in case the leader dies before booking it.
STANDBY_MEMORY_S = 600.0
#: The time in one round for receipts, so that a long backlog does not hold up the mirror.
RECEIPTS_TURN_S = 2.0

#: Asks the engine what pods held that are over, by uid. None if there is no engine.
Measuring = Callable[[Sequence[Pod]], Mapping[str, Holding] | None]


class Bookkeeper:
    """`offer`, `flush` and `close` are for one thread at a time. Without a `drawer` it keeps and reads no receipts."""

    def __init__(
        self,
        cache: Cache,
        measure: Measuring,
        drawer: Drawer[Sighting] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._measure, self._drawer, self._clock = measure, drawer, clock
        self._pods, self._queues, self._around = cache.store(POD), cache.store(QUEUE), Surroundings(cache)
        self._lock = threading.Lock()
        #: These are by the pod's uid. A pod's sightings share its one list of measures.
        self._running: dict[str, Sighting] = {}
        self._leaving: set[str] = set()
        self._lately_over: dict[str, tuple[float, Sighting]] = {}
        self._measures: dict[str, list[Measure]] = {}
        self._incoming: dict[str, Sighting] = {}
        self._unwritten: dict[str, Sighting] = {}
        #: The unwritten that have a receipt: each uid, whether it was over, and how many measures it had.
        self._receipted: set[tuple[str, bool, int]] = set()
        self._tenancy = Tenancy([])
        self._queues_changed = True
        #: The last time that the watch of pods was known to work.
        self._sighted = self._tidied = clock()
        self._covered: float | None = None
        self._swept = False
        self._days_due = False
        self._unsubscribers = [self._queues.subscribe(self._notice_queue), self._pods.subscribe(self._notice_pod)]

    def offer(self, changes: Changes) -> None:
        now = int(self._clock())
        with self._lock:
            for uid, holding in changes.holdings.items():
                measures = self._measures.setdefault(uid, [])
                if not measures or measures[-1][1:] != (holding.model, holding.thousandths):
                    measures.append(Measure(now, holding.model, holding.thousandths))
                    if seen := self._running.get(uid) or self._lately_over.get(uid, (0, None))[1]:
                        self._incoming[uid] = seen

    def flush(self, keep_going: Callable[[], bool]) -> None:
        """Writes while `keep_going`. What is left, also after an error, waits for the next call."""
        if not all(store.synced.is_set() for store in (self._pods, self._queues, *self._around.stores)):
            return
        if not self._pods.trouble:
            self._sighted = self._clock()
        self._take_incoming()
        self._tidy()
        if not (keep_going() and self._measure_the_over(list(self._unwritten.values()))):
            return
        try:
            self._write(keep_going)
        except Error:
            self._keep_receipts()
            raise

    def inherit(self, closed: "Bookkeeper", *, leading: bool) -> None:
        """Takes on the pods that it saw end or go and did not book. A standby would gather them for ever."""
        closed._take_incoming()
        oldest = 0 if leading else self._clock() - STANDBY_MEMORY_S
        self._unwritten |= {
            uid: seen for uid, seen in closed._unwritten.items() if seen.is_over and (seen.left or 0) >= oldest
        }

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
            if before is None and (not may_have_run(pod) or (pod.ended and isinstance(old, Pod) and old.ended)):
                return
            seen = self._around.placed(Sighting(pod, before.group, before.model) if before else Sighting(pod))
            seen.measures = self._measures.setdefault(uid, [])
            if new and not pod.ended:
                self._running[uid] = seen
                if pod.metadata.deletion_timestamp:
                    self._leaving.add(uid)
            else:
                self._running.pop(uid, None)
                self._lately_over[uid] = self._clock(), seen
                if old:
                    # A deletion brings the pod's last state, while a new listing can only tell that it is missing.
                    seen.vanished = new is None and before is not None and old is before.pod
                    # Nor does a listing say when a pod ended.
                    seen.vanished |= bool(self._pods.trouble)
                    seen.left = self._sighted if seen.vanished else self._clock()
                    if (lost_at := self._around.lost_at(pod, seen.left)) is not None:
                        seen.left, seen.vanished = lost_at, False
            self._incoming[uid] = seen

    def _end_the_lost(self) -> None:
        """A pod that is being deleted on a node that is not ready may stay for ever."""
        with self._lock:
            self._leaving = {uid for uid in self._leaving if uid in self._running}
            for uid in self._leaving:
                seen = self._running[uid]
                if (lost_at := self._around.lost_at(seen.pod, self._clock())) is not None:
                    seen.left = lost_at
                    self._lately_over[uid] = self._clock(), self._running.pop(uid)
                    self._incoming[uid] = seen

    def _take_incoming(self) -> None:
        self._end_the_lost()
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
        for uid, seen in taken.items():
            earlier = self._unwritten.get(uid)
            # One that was inherited saw the pod end, and so knows more than one that found it ended.
            if not (earlier and earlier.pod.ended and earlier.left is not None and seen.left is None):
                self._unwritten[uid] = seen

    def _tidy(self) -> None:
        if (oldest := self._clock() - REPORT_LAG_S) < self._tidied:
            return
        self._tidied = self._clock()
        with self._lock:
            self._lately_over = {uid: each for uid, each in self._lately_over.items() if each[0] > oldest}
            self._measures = {
                uid: measures
                for uid, measures in self._measures.items()
                if uid in self._running or uid in self._lately_over or (measures and measures[-1].since > oldest)
            }

    def _measure_the_over(self, sightings: Sequence[Sighting]) -> bool:
        """The engine reports on no pod that went before it began. False if there is none to ask."""
        lacking = iter([seen for seen in sightings if seen.is_over and not seen.measures])
        while batch := list(islice(lacking, BATCH_ROWS)):
            if (holdings := self._measure([seen.pod for seen in batch])) is None:
                return False
            for seen in batch:
                if (held := holdings.get(seen.uid)) and held.thousandths:
                    seen.measures.append(Measure(int(self._clock()), held.model or seen.model, held.thousandths))
        return True

    def _write(self, keep_going: Callable[[], bool]) -> None:
        if not self._swept:
            with self._lock:
                known = {*self._running, *self._incoming, *self._unwritten}
            close_vanished(known)
            self._swept = True
        # Receipts go first, since they may tell of an earlier measure.
        with suppress(ClusterError):
            if not self._book_receipts(keep_going):
                return
        uids = iter(list(self._unwritten))
        while (batch := list(islice(uids, BATCH_ROWS))) and keep_going():
            self._book([self._unwritten[uid] for uid in batch])
            for uid in batch:
                del self._unwritten[uid]
        if not self._unwritten:
            self._receipted.clear()
            self._cover()
            # One at a time, so that a long backlog does not hold up the mirror.
            if self._days_due and keep_going():
                self._days_due = sum_next_day()

    def _book_receipts(self, keep_going: Callable[[], bool]) -> bool:
        """Returns whether the pods' own sightings may follow."""
        if not self._drawer or self._pods.trouble:
            return True
        if (names := self._drawer.names()) is None:
            return False
        deadline = time.monotonic() + RECEIPTS_TURN_S
        for name in names:
            if time.monotonic() > deadline or not keep_going():
                return self._covered is not None
            sightings = self._drawer.read(name)
            for seen in sightings:
                own = self._unwritten.get(seen.uid)
                seen.measures = sorted(
                    [*seen.measures, *(own.measures if own else self._measures.get(seen.uid, ()))],
                    key=lambda measure: measure.since,
                )
            if not self._measure_the_over(sightings):
                return False
            for seen in sightings:
                if seen.vanished and not seen.pod.ended and seen.uid in self._running:
                    seen.left, seen.vanished = None, False
            self._book(sightings)
            self._drawer.discard(name)
        return True

    def _keep_receipts(self) -> None:
        """What the database did not take must outlive this process."""
        due = {
            mark: seen.if_last(self._sighted)
            for uid, seen in self._unwritten.items()
            if seen.measures and (mark := (uid, seen.is_over, len(seen.measures))) not in self._receipted
        }
        with suppress(ClusterError):
            if self._drawer:
                self._drawer.keep(list(due.values()))
                self._receipted.update(due)

    def _book(self, sightings: Sequence[Sighting]) -> None:
        runs, waits = [], []
        for seen in sightings:
            try:
                measures = measures_of(seen, self._tenancy)
                if (measures or seen.is_over) and (run := run_of(self._around.placed(seen), measures, self._tenancy)):
                    runs.append((run, measures))
                    waits.append(wait_of(seen, run))
            except Exception:
                log.exception("Cannot book the pod %s", seen.pod.key)
        if runs:
            with transaction.atomic():
                write_runs(runs)
                write_waits([wait for wait in waits if wait])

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
