"""Fills the outbox, from the scheduler's reports and the mirror's rows."""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from django.utils import timezone

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import ClusterError
from controlplane.db.mirror.models import Job, JobKind
from controlplane.db.notices.models import Delivery, JobEvent, Webhook
from controlplane.db.notices.outbox import FRESH
from controlplane.runtime.receipts.drawer import Drawer, Intent
from controlplane.selectors.redaction import redactor_for_tenant
from controlplane.tasks.publishing import notice_rules
from scheduler.manifests.kinds import POD, POD_GROUP
from scheduler.manifests.meta import Manifest, ObjectMeta, object_key
from scheduler.manifests.names import RUNTIME_IDLE
from scheduler.manifests.time.attempts import Attempt
from scheduler.plan.plan import Eviction
from scheduler.plan.reports import Changes

log = logging.getLogger(__name__)

BATCH_ROWS = 250
WAITS_EVERY_S = 15.0
#: An eviction has landed or been given up long before its receipt is this old.
RECEIPTS_KEPT_S = 300.0
#: While the database is down, the oldest beyond this are dropped.
MOST_EVICTIONS, MOST_MARKED = 100_000, 10_000
_OF_TIME = (JobEvent.ENDING, JobEvent.TIMED_OUT, JobEvent.IDLE)


class Noticer:
    """For one thread at a time. What cannot be written now is kept for the next `flush`."""

    def __init__(self, cache: Cache, receipts: Drawer[Intent] | None = None) -> None:
        self._receipts = receipts
        #: By name, when each receipt was first seen.
        self._receipts_seen: dict[str, float] = {}
        self._cache, self._began, self._recovered = cache, time.time(), False
        #: Keys of PodGroups. A new engine reports every job, which makes up for starts that nobody noticed.
        self._maybe_started: set[str] = set()
        self._evictions: deque[tuple[float, Eviction]] = deque(maxlen=MOST_EVICTIONS)
        self._untold: list[tuple[float, Eviction]] = []
        self._waits_seen_at = -math.inf
        #: The uids of jobs that have ended. None at first, for all that an earlier worker may not have told of.
        self._ended: set[str] | None = None
        #: PodGroups as they were when told of a limit or of idleness, since the group may go with its pods.
        self._marked: deque[ObjectMeta] = deque(maxlen=MOST_MARKED)
        self.close = cache.store(POD_GROUP).subscribe(self._group_changed)

    def offer(self, changes: Changes) -> None:
        self._evictions += changes.evictions
        for key, job in changes.jobs.items():
            if job and (job.ready or job.failed):
                self._maybe_started.add(key)
            elif not job:
                self._maybe_started.discard(key)

    def offer_ends(self, uids: Iterable[str]) -> None:
        if self._ended is not None:
            self._ended.update(uids)

    def flush(self, keep_going: Callable[[], bool]) -> None:
        """The mirror must have what has been offered."""
        waits_due = time.monotonic() - self._waits_seen_at >= WAITS_EVERY_S
        if not ((self._maybe_started or self._evictions or self._marked or self._ended or waits_due) and keep_going()):
            return
        webhooks: defaultdict[str, list[Webhook]] = defaultdict(list)
        for webhook in Webhook.objects.select_related("tenant", "added_by").prefetch_related("tenant__namespaces"):
            for event in () if webhook.stopped else webhook.events:
                webhooks[event].append(webhook)
        if waits_due and not self._recovered:
            self._recover(webhooks[JobEvent.EVICTED])
        marked = list(self._marked.copy())
        found = [
            *self._starts(webhooks[JobEvent.STARTED]),
            *_evicted(webhooks[JobEvent.EVICTED], self._evictions),
            *self._evicted_earlier(webhooks[JobEvent.EVICTED]),
            *self._ends([*webhooks[JobEvent.COMPLETED], *webhooks[JobEvent.FAILED]]),
            *_of_time(webhooks, marked),
            *_long_waits(webhooks[JobEvent.WAITING] if waits_due else []),
        ]
        Delivery.objects.bulk_create(found, batch_size=BATCH_ROWS, ignore_conflicts=True)
        for _ in marked:
            self._marked.popleft()
        self._maybe_started.clear()
        self._evictions.clear()
        self._untold.clear()
        self._ended = set()
        if waits_due:
            self._waits_seen_at = time.monotonic()
            self._discard_receipts()

    def _discard_receipts(self) -> None:
        if not (self._receipts and self._recovered):
            return
        now = time.monotonic()
        self._receipts_seen = {name: self._receipts_seen.get(name, now) for name in self._receipts.names() or ()}
        with suppress(ClusterError):
            for name in (name for name, seen in self._receipts_seen.items() if now - seen >= RECEIPTS_KEPT_S):
                self._receipts.discard(name)

    def _recover(self, webhooks: list[Webhook]) -> None:
        """Takes up the evictions that an earlier engine carried out and never told of."""
        if not self._receipts or (names := self._receipts.names()) is None:
            return
        try:
            logged = [each for name in names for each in self._receipts.read(name)] if webhooks else []
        except ClusterError as error:
            log.warning("Cannot look for evictions that were never told: %s", error)
            return
        pods, self._recovered = self._cache.store(POD), True
        offered = {pod.uid for _, pod in self._evictions}
        # The latest attempt at each pod is the one that can have landed.
        for at, pod in {pod.uid: (at, pod) for at, pod in sorted(logged)}.values():
            live = pods.get(object_key(pod.namespace, pod.name))
            stays = live and live.metadata.uid == pod.uid and not live.metadata.deletion_timestamp
            if not (stays or pod.uid in offered) and at > self._began - FRESH.total_seconds():
                self._untold.append((at, pod))

    def _starts(self, webhooks: list[Webhook]) -> Iterator[Delivery]:
        now = timezone.now()
        for webhook in webhooks:
            for job in _jobs(webhook, self._maybe_started).values():
                yield from notice_rules.starts(webhook, job, now)

    def _ends(self, webhooks: list[Webhook]) -> Iterator[Delivery]:
        uids = list(self._ended or ())
        batches = [uids[first : first + BATCH_ROWS] for first in range(0, len(uids), BATCH_ROWS)]
        for webhook in dict.fromkeys(webhooks):
            for some in [None] if self._ended is None else batches:
                yield from notice_rules.ends(webhook, some, timezone.now())

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and not (old and old.metadata.annotations == new.metadata.annotations):
            attempt = Attempt.of(new.metadata)
            if (attempt and attempt.warned) or RUNTIME_IDLE in new.metadata.annotations:
                self._marked.append(new.metadata)

    def _evicted_earlier(self, webhooks: list[Webhook]) -> Iterator[Delivery]:
        for webhook in webhooks if self._untold else ():
            # By name, when each pod was last told of. Those past `MOST_PODS_NAMED` may be told of twice.
            told: dict[str, float] = {}
            for body, made in webhook.deliveries.filter(event=JobEvent.EVICTED).values_list("body", "created_at"):
                for name in (said := msgspec.json.decode(body))["pods"]:
                    key = object_key(said["job"]["namespace"], name)
                    told[key] = max(told.get(key, 0.0), made.timestamp())
            since = webhook.created_at.timestamp()
            yield from _evicted(
                [webhook],
                [(at, pod) for at, pod in self._untold if at > told.get(object_key(pod.namespace, pod.name), since)],
            )


def _evicted(webhooks: list[Webhook], evictions: Iterable[tuple[float, Eviction]]) -> Iterator[Delivery]:
    pods: defaultdict[str, list[Eviction]] = defaultdict(list)
    times: dict[str, datetime] = {}
    for seconds, pod in evictions if webhooks else ():
        pods[pod.job].append(pod)
        times[pod.job] = datetime.fromtimestamp(seconds, UTC)
    for webhook in webhooks if pods else ():
        jobs, redactor = _jobs(webhook, pods), redactor_for_tenant(webhook.tenant)
        for key in _own(webhook, pods):
            namespace, _, name = key.partition("/")
            # A bare pod's PodGroup goes with it, and so does its row.
            job = jobs.get(key) or Job(namespace=namespace, name=name, kind=JobKind.POD_GROUP)
            yield notice_rules.eviction(webhook, job, times[key], pods[key], redactor)


def _long_waits(webhooks: list[Webhook]) -> Iterator[Delivery]:
    for webhook in webhooks:
        yield from notice_rules.long_waits(webhook, timezone.now())


def _of_time(webhooks: Mapping[str, list[Webhook]], groups: Sequence[ObjectMeta]) -> Iterator[Delivery]:
    keys = [object_key(each.namespace, each.name) for each in groups]
    for webhook in dict.fromkeys(each for event in _OF_TIME for each in webhooks[event]) if groups else ():
        jobs, own = _jobs(webhook, keys), set(_own(webhook, keys))
        for key, group in zip(keys, groups, strict=True):
            job = jobs.get(key) or Job(namespace=group.namespace, name=group.name, kind=JobKind.POD_GROUP)
            found = notice_rules.of_time(webhook, job, group, timezone.now()) if key in own else ()
            yield from (each for each in found if each.event in webhook.events)


def _own(webhook: Webhook, keys: Collection[str]) -> list[str]:
    namespaces = set(webhook.tenant.namespace_names)
    return [key for key in keys if key.partition("/")[0] in namespaces]


def _jobs(webhook: Webhook, keys: Collection[str]) -> dict[str, Job]:
    """The rows of those PodGroups that are its tenant's, and perhaps of namesakes in its other namespaces."""
    rows = Job.objects.filter(tenant=webhook.tenant.name, kind__in=(JobKind.JOB, JobKind.POD_GROUP)).defer("manifest")
    names = [key.partition("/")[2] for key in _own(webhook, keys)]
    return {
        f"{job.namespace}/{job.group}": job
        for first in range(0, len(names), BATCH_ROWS)
        for job in rows.filter(group__in=names[first : first + BATCH_ROWS])
    }
