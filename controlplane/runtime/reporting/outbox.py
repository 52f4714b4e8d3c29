"""The scheduler's events, from when they happen until they are written."""

import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from controlplane.cluster.cache import Cache
from controlplane.cluster.events import EventType, event_body
from controlplane.cluster.port import Cluster, Conflict, NotFound, Unavailable
from controlplane.runtime.binding.binder import Move
from scheduler.manifests.kinds import EVENT, Kind
from scheduler.manifests.meta import Json, Manifest, ObjectMeta, object_key
from scheduler.manifests.names import SCHEDULER_NAME

#: Bounds the memory that a long outage can take: past this many, the oldest unsent ones are dropped.
MOST_EVENTS = 200_000
#: An event that a passing fault keeps from the cluster is given up after this long, so that it cannot hold up the rest.
PATIENCE_S = 300.0


class _Event(NamedTuple):
    kind: Kind
    subject: Move | ObjectMeta
    type: EventType
    reason: str
    message: str
    at: float


class _Series(NamedTuple):
    name: str
    reason: str
    times: int
    at: float


class Outbox:
    """`add` is for any thread, and `send_one` for one."""

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        self._cluster, self._cache = cluster, cache
        self._events: deque[_Event] = deque(maxlen=MOST_EVENTS)
        #: By the uid of what they are about.
        self._series: dict[str, _Series] = {}

    def __len__(self) -> int:
        return len(self._events)

    def add(self, kind: Kind, subject: Move | ObjectMeta, type: EventType, reason: str, message: str) -> None:
        self._events.append(_Event(kind, subject, type, reason, message, time.time()))

    def forget_gone(self, old: Manifest | None, new: Manifest | None) -> None:
        """A listener for the kinds that are warned about."""
        if old and not new:
            self._series.pop(old.metadata.uid, None)

    def send_one(self) -> None:
        """Raises ClusterError. An event keeps its name when it is sent again, so it is never stored twice."""
        kind, subject, type, reason, message, at = event = self._events.popleft()
        body = event_body(
            kind,
            subject.namespace,
            subject.name,
            subject.uid,
            type=type,
            reason=reason,
            message=message,
            component=SCHEDULER_NAME,
            now=datetime.fromtimestamp(at, UTC),
        )
        try:
            if type == "Warning" and isinstance(subject, ObjectMeta):
                self._series[subject.uid] = self._continued(self._series.get(subject.uid), body, at)
                stored = self._cache.store(kind).get(object_key(subject.namespace, subject.name))
                if not stored or stored.metadata.uid != subject.uid:
                    self._series.pop(subject.uid, None)
            else:
                self._cluster.create(EVENT, body)
        except Unavailable:
            if time.time() - at < PATIENCE_S:
                self._events.append(event)
            raise

    def _continued(self, last: _Series | None, body: Json, at: float) -> _Series:
        """Why something waits is reworded for as long as it waits, so one Event has the latest words and a count."""
        metadata = body["metadata"]
        if last and last.reason == body["reason"]:
            if at < last.at:
                return last
            change = {"count": last.times + 1, "message": body["message"], "lastTimestamp": body["lastTimestamp"]}
            # The cluster keeps an Event for only an hour.
            with suppress(NotFound):
                self._cluster.patch(EVENT, metadata["namespace"], last.name, change)
                return last._replace(times=last.times + 1, at=at)
        # An earlier try may have been stored though its answer was lost.
        with suppress(Conflict):
            self._cluster.create(EVENT, body)
        return _Series(metadata["name"], body["reason"], 1, at)
