"""A controller's writes, each remembered until the cache shows it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from controlplane.cluster.events import EventRecorder, EventType
from controlplane.cluster.port import Cluster, NotFound
from scheduler.manifests.kinds import Kind, kind_of
from scheduler.manifests.meta import Json, Manifest, object_key

COMPONENT = "pumice-controller"
#: An object that came and went while a watch was down is never heard of, so the wait for it must end.
ECHO_TIMEOUT_S = 10.0

_Target = tuple[str, str]


class Stopped(Exception):
    """The controller was stopped, and may write no more."""


class Writer:
    """Each write is made for a `key`, the one being reconciled. Until the watch echoes it, that key's view is stale."""

    def __init__(self, cluster: Cluster, stopping: threading.Event) -> None:
        self._cluster, self._stopping = cluster, stopping
        self._events = EventRecorder(cluster, COMPONENT)
        self._key_of: dict[_Target, str] = {}
        self._awaited: dict[str, dict[_Target, float]] = {}
        self._lock = threading.Lock()

    def create(self, key: str, kind: Kind, body: Json) -> None:
        meta = body["metadata"]
        with self._writing(key, (kind.name, object_key(meta.get("namespace", ""), meta["name"]))):
            self._cluster.create(kind, body)

    def patch(self, key: str, obj: Manifest, merge: Json, *, status: bool = False, if_unchanged: bool = False) -> None:
        """Never touches a later object of the same name nor, with `if_unchanged`, a later version (Conflict)."""
        kind, meta = kind_of(obj), obj.metadata
        guards = {"uid": meta.uid, "resourceVersion": meta.resource_version} if if_unchanged else {"uid": meta.uid}
        merge = {**merge, "metadata": {**merge.get("metadata", {}), **guards}}
        with self._writing(key, (kind.name, obj.key)):
            stored = self._cluster.patch(kind, meta.namespace, meta.name, merge, status=status)
        if stored["metadata"]["resourceVersion"] == meta.resource_version:
            self.heard(kind, obj.key)

    def delete(self, key: str, obj: Manifest, *, at_once: bool = False) -> None:
        kind, meta = kind_of(obj), obj.metadata
        with suppress(NotFound), self._writing(key, (kind.name, obj.key)):
            self._cluster.delete(kind, meta.namespace, meta.name, uid=meta.uid, at_once=at_once)

    def event(self, obj: Manifest, type: EventType, reason: str, message: str) -> None:
        if not self._stopping.is_set():
            self._events.record(obj, type, reason, message)

    def heard(self, kind: Kind, object_key: str) -> str | None:
        """Notes that the cache has news of an object. Returns the key, if any, that now awaits nothing more."""
        return self._forget((kind.name, object_key)) if self._key_of else None

    def stale_for(self, key: str) -> float:
        """For how many more seconds, at most, the cache may lack one of the key's writes."""
        with self._lock:
            awaited = dict(self._awaited.get(key, {}))
        remaining = max(awaited.values(), default=0.0) - time.monotonic()
        if remaining > 0:
            return remaining
        for target in awaited:
            self._forget(target)
        return 0.0

    @contextmanager
    def _writing(self, key: str, target: _Target) -> Iterator[None]:
        if self._stopping.is_set():
            raise Stopped
        # Noted before the call, since the echo may come before the answer.
        with self._lock:
            if mine := self._key_of.setdefault(target, key) == key:
                self._awaited.setdefault(key, {})[target] = time.monotonic() + ECHO_TIMEOUT_S
        try:
            yield
        except Exception:
            if mine:
                self._forget(target)
            raise

    def _forget(self, target: _Target) -> str | None:
        with self._lock:
            if (key := self._key_of.pop(target, None)) is None:
                return None
            del self._awaited[key][target]
            if self._awaited[key]:
                return None
            del self._awaited[key]
            return key


class Complaints:
    """Remembers the last warning for each key being reconciled."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._last: dict[str, tuple[str, str]] = {}

    def make(self, key: str, about: Manifest, reason: str, message: str) -> None:
        if self._last.get(key) != (about.metadata.uid, message):
            self._last[key] = about.metadata.uid, message
            self._writer.event(about, "Warning", reason, message)

    def forget(self, key: str) -> None:
        self._last.pop(key, None)
