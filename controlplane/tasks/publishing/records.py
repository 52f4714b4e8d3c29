"""Keeps jobs' lasting records: their ends as the mirror is written, and their setbacks as the watch tells of pods."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import msgspec
from django.utils import timezone
from msgspec.structs import replace

from controlplane.cluster.cache import Cache
from controlplane.cluster.logs import read_log
from controlplane.cluster.port import ClusterError
from controlplane.cluster.scope import current_scope
from controlplane.db.mirror.jobs import JobParts, job_row, row_key
from controlplane.db.mirror.models import Job, JobKind
from controlplane.db.mirror.tables import Row, storable_name, storable_text
from controlplane.db.usage.models import JobRecord
from controlplane.db.usage.records import (
    RECORDED_KINDS,
    close_orphans,
    is_recorded,
    keep_records,
    keep_replaced,
    record_of,
)
from controlplane.db.usage.setbacks import Setback, blame, read_setbacks, setback_of, with_setback
from controlplane.tasks.publishing.batch_ends import BatchEnds
from controlplane.tasks.publishing.mirror_sources import owner_key_of
from scheduler.job_queueing.groups import is_replaced
from scheduler.manifests.kinds import JOB, POD, POD_GROUP, QUEUE
from scheduler.manifests.kubernetes.operators import WorkloadState
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, Unreadable
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.queues.tenancy import Tenancy

log = logging.getLogger(__name__)

K = TypeVar("K")
V = TypeVar("V")

BATCH_ROWS = 250
LAST_LINES, LAST_CHARACTERS = 20, 4000
READERS = 8
#: Of a gang that fails, the logs of so many pods are asked for at once.
MOST_READ = 4
#: How long a setback waits for its job to be in the mirror.
UNCLAIMED_S = 60.0
#: Lines from longer after a container's end are those of a later pod of the same name.
_FLUSHED_S = 3

#: A namespace, and the name of a PodGroup.
_Group = tuple[str, str]


class Recorder:
    """For one thread at a time. What cannot be written now is kept for the next call.

    Make it before the mirror's writer, so that it hears of a deletion first. `tell` gets the uids of ended jobs.
    """

    def __init__(self, cache: Cache, tell: Callable[[list[str]], None] = lambda uids: None) -> None:
        self._cluster, self._queues, self._tell = cache.cluster, cache.store(QUEUE), tell
        self._lock = threading.Lock()
        #: The last states of what has gone, by the key of its row.
        self._gone: defaultdict[str, list[Manifest]] = defaultdict(list)
        self._setbacks: defaultdict[_Group, list[Setback]] = defaultdict(list)
        self._unclaimed: dict[_Group, float] = {}
        #: Logs are read on threads of their own, since a dead node answers late or never. These are by the pod's uid.
        self._readers = ThreadPoolExecutor(READERS, "last-lines")
        self._readings: dict[str, Future[str]] = {}
        self._awaited: dict[str, str] = {}
        self._leading = self._swept = False
        self._batch_ends = BatchEnds(cache)
        self._unsubscribers = [
            self._batch_ends.jobs.subscribe(self._batch_ends.notice),
            cache.store(JOB).subscribe(self._notice_job),
            cache.store(POD_GROUP).subscribe(self._notice_job),
            cache.store(POD).subscribe(self._notice_pod),
        ]

    def keep_ends(self, keys: Sequence[str], rows: Sequence[Row]) -> None:
        """Before the mirror's rows of those keys become `rows`, or go."""
        with self._lock:
            gone = {key: list(self._gone[key]) for key in keys if key in self._gone}
        uids = {row["key"]: row["uid"] for row in rows}
        before = Job.objects.filter(key__in=keys, kind__in=RECORDED_KINDS)
        seen = list(before.values_list("key", "uid", "ended_at"))
        went = [key for key, uid, _ in seen if uids.get(key) != uid]
        left = {job.uid: job for job in before.filter(key__in=went)} if went else {}
        # A PodGroup that has ended may get new pods.
        revived = {key for key, _, ended in seen if ended}
        ended = [row for row in rows if row["ended_at"] or row["key"] in revived]
        records: dict[str, JobRecord] = {}
        for row in ended:
            with _skipping(row["key"]):
                records |= _by_uid(Job(**row), deleted=False)
        for job in left.values():
            with _skipping(job.key):
                records |= _by_uid(job, deleted=True)
        tenancy = Tenancy(self._queues.all() if gone else (), current_scope().default_queue)
        replaced = []
        for obj in (obj for each in gone.values() for obj in each):
            with _skipping(obj.key):
                last = _last_row(obj, left.get(obj.metadata.uid), tenancy, self._batch_ends.of(obj))
                records |= _by_uid(last, deleted=True)
                replaced += [records.pop(obj.metadata.uid)] if is_replaced(obj) else []
        if replaced:
            keep_replaced(replaced)
        if records:
            keep_records(list(records.values()))
            self._tell(list(records))
        with self._lock:
            for key, objects in gone.items():
                _take(self._gone, key, len(objects))

    def flush(self, keep_going: Callable[[], bool], *, leading: bool, mirror_is_whole: bool) -> None:
        self._leading = leading
        if mirror_is_whole and not self._swept and keep_going():
            close_orphans()
            self._swept = True
        with self._lock:
            groups = iter([(group, list(setbacks)) for group, setbacks in self._setbacks.items()])
        while (some := dict(islice(groups, BATCH_ROWS))) and keep_going():
            self._write_setbacks(some, mirror_is_whole)
        for pod, uid in list(self._awaited.items()):
            if (reading := self._readings[pod]).done() and keep_going():
                self._write_log(uid, pod, "" if reading.exception() else reading.result())
                del self._awaited[pod], self._readings[pod]

    def close(self) -> None:
        while self._unsubscribers:
            self._unsubscribers.pop()()
        self._readers.shutdown(wait=False, cancel_futures=True)

    def _notice_job(self, old: Manifest | None, new: Manifest | None) -> None:
        if old and not new and not isinstance(old, Unreadable):
            is_job = isinstance(old, batch.Job)
            if is_job or not owner_key_of(old):
                with self._lock:
                    self._gone[row_key(JobKind.JOB if is_job else JobKind.POD_GROUP, old.key)].append(old)

    def _notice_pod(self, old: Manifest | None, new: Manifest | None) -> None:
        if not (isinstance(pod := new or old, Pod) and (name := pod.metadata.annotations.get(GROUP_NAME))):
            return
        if not (setback := setback_of(pod, int(time.time()), gone=new is None)):
            return
        with self._lock:
            waiting = self._setbacks[pod.metadata.namespace, storable_name(name)]
            waiting.append(setback)
            # At once, since a restart is about to delete the pod.
            if self._leading and isinstance(old, Pod) and not old.ended and len(waiting) <= MOST_READ:
                self._read(pod.metadata.namespace, setback)

    def _read(self, namespace: str, setback: Setback) -> bool:
        if setback.container and setback.uid not in self._readings:
            self._readings[setback.uid] = self._readers.submit(self._last_lines, namespace, setback)
        return bool(setback.container)

    def _last_lines(self, namespace: str, setback: Setback) -> str:
        try:
            piece = read_log(self._cluster, namespace, setback.pod, setback.container, tail=LAST_LINES)
        except ClusterError as error:
            log.info("Cannot read the last lines of pod %s/%s: %s", namespace, setback.pod, error)
            return ""
        is_successors = piece.cursor / 10**6 > setback.at + _FLUSHED_S
        return "" if is_successors else storable_text(piece.text[-LAST_CHARACTERS:])

    def _write_setbacks(self, found: dict[_Group, list[Setback]], mirror_is_whole: bool) -> None:
        records = _records_of(list(found))
        for group, setbacks in found.items():
            if record := records.get(group):
                self._add(record, setbacks)
            elif (
                not mirror_is_whole
                or time.monotonic() - self._unclaimed.setdefault(group, time.monotonic()) < UNCLAIMED_S
            ):
                continue
            self._unclaimed.pop(group, None)
            with self._lock:
                _take(self._setbacks, group, len(setbacks))
                for each in setbacks:
                    if each.uid not in self._awaited:
                        self._readings.pop(each.uid, None)

    def _add(self, record: JobRecord, setbacks: list[Setback]) -> None:
        known = before = read_setbacks(record.setbacks)
        for each in sorted(setbacks, key=blame):
            if each.at >= record.created_at.timestamp():
                known = with_setback(known, each)
        if known != before:
            _store(record.uid, known)
        told = {each.uid for each in setbacks}
        with self._lock:
            for each in known:
                if each.log is None and each.uid in told and self._read(record.namespace, each):
                    self._awaited[each.uid] = record.uid

    def _write_log(self, uid: str, pod: str, text: str) -> None:
        if column := JobRecord.objects.filter(uid=uid).values_list("setbacks", flat=True).first():
            _store(uid, [replace(each, log=text) if each.uid == pod else each for each in read_setbacks(column)])


@contextmanager
def _skipping(key: str) -> Iterator[None]:
    """One odd job must not hold up the mirror."""
    try:
        yield
    except Exception:
        log.exception("Cannot keep a record of %s", key)


def _by_uid(job: Job, *, deleted: bool) -> dict[str, JobRecord]:
    return {job.uid: record_of(job, deleted=deleted)} if is_recorded(job) else {}


def _records_of(groups: list[_Group]) -> dict[_Group, JobRecord]:
    """Of the latest job of each group. It begins the record of one that has none."""
    namespaces, names = {namespace for namespace, _ in groups}, {name for _, name in groups}
    # Given the namespaces too, SQLite takes their index and reads all the records that they have ever had.
    records = JobRecord.objects.filter(group__in=names)
    new = Job.objects.filter(namespace__in=namespaces, group__in=names).exclude(uid__in=records.values("uid"))
    keep_records([record_of(job) for job in new if is_recorded(job) and (job.namespace, job.group) in groups])
    return {(each.namespace, each.group): each for each in records.defer("manifest").order_by("created_at", "-deleted")}


def _store(uid: str, setbacks: list[Setback]) -> None:
    JobRecord.objects.filter(uid=uid).update(setbacks=msgspec.to_builtins(setbacks))


def _last_row(obj: Manifest, stored: Job | None, tenancy: Tenancy, owner_state: WorkloadState | None) -> Job:
    """The object may have ended since its row was written. Only the row knows what the scheduler reported."""
    if stored and stored.ended_at:
        return stored
    meta, job = obj.metadata, obj if isinstance(obj, batch.Job) else None
    group = obj if isinstance(obj, PodGroup) else None
    name = f"{meta.name}-{meta.uid}" if job else meta.name
    parts = JobParts(meta.namespace, name, job, group, None, owner_state=owner_state)
    last = Job(**job_row(parts, tenancy, vars(stored) if stored else None, timezone.now()))
    if stored:
        last.tenant, last.queue, last.group, last.user = stored.tenant, stored.queue, stored.group, stored.user
    return last


def _take(lists: dict[K, list[V]], key: K, count: int) -> None:
    del lists[key][:count]
    if not lists[key]:
        del lists[key]
