"""Typed copies of watched objects, shared by everything in a process."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

from controlplane.cluster.agenda import backoff
from controlplane.cluster.port import Cluster, ClusterError, Gone, NotFound, Watch
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import OPERATED_KINDS, Kind
from scheduler.manifests.meta import Manifest, Unreadable

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Manifest)

#: Called with (old, new) on the watch's thread, so it must only queue work. `old` is None for an object that is new
#: and `new` for one that is gone, whose `old` is then its last state. Either may be an `Unreadable`.
Listener = Callable[[Manifest | None, Manifest | None], None]

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 5.0
ABSENT_KIND_RETRY_S = 10.0
_SYNC_POLL_S = 0.2
#: Few pods need these kinds. If they may not be listed they count as empty, so that all other pods go on.
OPTIONAL_GROUPS = ("resource.k8s.io", *(kind.group for kind in OPERATED_KINDS))


class Store(Generic[M]):
    """The objects of one kind, by key. Readers see only those that could be decoded."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.synced = threading.Event()
        #: Why the last list or watch failed, or "" while all is well.
        self.trouble = ""
        #: False while the cluster has no such kind, as when its CRD is not installed. It is then synced and empty.
        self.served = True
        #: By the monotonic clock: when the last listing was asked for, and when the watch last got over a break.
        self.listed_at = self.mended_at = -math.inf
        self._objects: dict[str, Manifest] = {}
        self._indexes: dict[str, tuple[Callable[[M], Iterable[str]], dict[str, dict[str, M]]]] = {}
        self._listeners: list[Listener] = []
        self._lock = threading.RLock()

    def broke_within(self, seconds: float) -> bool:
        """Whether the watch is broken or was so lately, so that the store may lag far behind the cluster."""
        return time.monotonic() - self.mended_at < seconds

    def get(self, key: str) -> M | None:
        found = self._objects.get(key)
        return None if isinstance(found, Unreadable) else cast("M | None", found)

    def unreadable(self, key: str) -> Unreadable | None:
        found = self._objects.get(key)
        return found if isinstance(found, Unreadable) else None

    def all(self) -> list[M]:
        with self._lock:
            return [cast("M", obj) for obj in self._objects.values() if not isinstance(obj, Unreadable)]

    def add_index(self, name: str, values: Callable[[M], Iterable[str]]) -> None:
        """Files each object under its `values`, for `lookup`. Adding a name again does nothing."""
        with self._lock:
            if name not in self._indexes:
                index: dict[str, dict[str, M]] = {}
                for obj in self.all():
                    for value in values(obj):
                        index.setdefault(value, {})[obj.key] = obj
                self._indexes[name] = values, index

    def lookup(self, index: str, value: str) -> list[M]:
        with self._lock:
            return list(self._indexes[index][1].get(value, {}).values())

    def count(self, index: str, value: str) -> int:
        with self._lock:
            return len(self._indexes[index][1].get(value, ()))

    def values(self, index: str) -> list[str]:
        """Those under which anything is filed."""
        with self._lock:
            return list(self._indexes[index][1])

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Tells the listener of every object held now, then of each change. Returns what unsubscribes it."""
        with self._lock:
            self._listeners.append(listener)
            for obj in self._objects.values():
                listener(None, obj)

        def unsubscribe() -> None:
            with self._lock:
                self._listeners.remove(listener)

        return unsubscribe

    def put(self, new: Manifest) -> None:
        key = new.key
        with self._lock:
            old = self._objects.get(key)
            if old and old.metadata.uid != new.metadata.uid:
                self.remove(old)
                old = None
            if old and old.metadata.resource_version == new.metadata.resource_version != "":
                return
            if isinstance(new, Unreadable):
                log.warning("%s %s is set aside: %s", self.kind.name, key, new.error)
            self._objects[key] = new
            self._changed(key, old, new, told=old)

    def remove(self, last: Manifest) -> None:
        with self._lock:
            if old := self._objects.pop(last.key, None):
                self._changed(last.key, old, None, told=last)

    def replace(self, objects: Iterable[Manifest]) -> None:
        """Takes a full listing, and tells listeners only of what differs."""
        listed = {obj.key: obj for obj in objects}
        with self._lock:
            for key in self._objects.keys() - listed.keys():
                self.remove(self._objects[key])
            for obj in listed.values():
                self.put(obj)
        self.synced.set()

    def _changed(self, key: str, old: Manifest | None, new: Manifest | None, told: Manifest | None) -> None:
        for values, index in self._indexes.values():
            if old and not isinstance(old, Unreadable):
                for value in set(values(cast("M", old))):
                    del index[value][key]
                    if not index[value]:
                        del index[value]
            if new and not isinstance(new, Unreadable):
                for value in values(cast("M", new)):
                    index.setdefault(value, {})[key] = cast("M", new)
        for listener in self._listeners:
            try:
                listener(told, new)
            except Exception:
                log.exception("A listener failed on %s %s", self.kind.name, key)


def until_synced(stores: Iterable[Store[Any]], give_up: threading.Event) -> bool:
    """Waits for the first listing of each. Returns False if it gave up."""
    for store in stores:
        while not store.synced.wait(_SYNC_POLL_S):
            if give_up.is_set():
                return False
    return True


class Reflector(threading.Thread):
    """Keeps a store equal to the cluster: lists, watches from the last version seen, and lists again on 410."""

    def __init__(self, cluster: Cluster, store: Store[Any], labels: str, name: str = "") -> None:
        super().__init__(name=f"watch-{store.kind.plural}", daemon=True)
        self._cluster, self._store, self._labels = cluster, store, labels
        self._fields = {"metadata.name": name} if name else None
        self._version = ""
        self._watch: Watch | None = None
        self._list_again = False
        self._stopping = threading.Event()

    def run(self) -> None:
        store, failures = self._store, 0
        while not self._stopping.is_set():
            try:
                if self._list_again or not self._version:
                    self._list()
                self._follow()
                failures, pause = 0, FIRST_RETRY_S
            except Gone:
                self._version, store.mended_at, pause = "", math.inf, FIRST_RETRY_S
            except NotFound:
                self._version, store.served, pause = "", False, ABSENT_KIND_RETRY_S
                store.replace([])
            except Exception as error:
                if str(error) != store.trouble and not self._stopping.is_set():
                    unexpected = not isinstance(error, ClusterError)
                    log.warning("Cannot watch %s: %s", store.kind.plural, error, exc_info=unexpected)
                store.trouble, store.mended_at = str(error), math.inf
                is_denied = isinstance(error, ClusterError) and error.status == 403
                if (is_denied and store.kind.group in OPTIONAL_GROUPS) or store.kind in OPERATED_KINDS:
                    store.synced.set()
                failures += 1
                pause = backoff(failures + 1, FIRST_RETRY_S, LAST_RETRY_S)
            self._stopping.wait(pause)

    def stop(self) -> None:
        self._stopping.set()
        if self._watch:
            self._watch.close()

    def list_again(self) -> None:
        self._list_again = True
        if self._watch:
            self._watch.close()

    def _list(self) -> None:
        self._version, self._list_again = "", False
        kind, asked = self._store.kind, time.monotonic()
        listing = self._cluster.list(kind, labels=self._labels, fields=self._fields)
        self._store.served = True
        self._store.replace(decode(kind, item) for item in listing.items)
        self._version, self._store.listed_at = listing.version, asked

    def _follow(self) -> None:
        store = self._store
        self._watch = watch = self._cluster.watch(store.kind, self._version, labels=self._labels, fields=self._fields)
        store.trouble, store.mended_at = "", min(store.mended_at, time.monotonic())
        try:
            for event in () if self._stopping.is_set() or self._list_again else watch:
                obj = decode(store.kind, event.object)
                if event.type == "DELETED":
                    store.remove(obj)
                elif event.type != "BOOKMARK":
                    store.put(obj)
                self._version = obj.metadata.resource_version
        finally:
            watch.close()


class Cache:
    """One watch for each kind that anything asks for."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._watched: dict[tuple[Kind, str, str], tuple[Store[Any], Reflector]] = {}
        self._lock = threading.Lock()
        self._is_stopped = False

    def store(self, kind: Kind, labels: str = "", name: str = "") -> Store[Any]:
        """The kind's store. Its watch starts at the first call. That of a derived kind is filled by its maker."""
        with self._lock:
            if (kind, labels, name) not in self._watched:
                store: Store[Any] = Store(kind)
                reflector = Reflector(self.cluster, store, labels, name)
                self._watched[kind, labels, name] = store, reflector
                if kind.derived:
                    store.replace([])
                elif not self._is_stopped:
                    reflector.start()
            return self._watched[kind, labels, name][0]

    def refresh(self, kind: Kind, give_up: threading.Event) -> None:
        """Lists the kind again, and waits until its store holds everything that was written before the call."""
        asked, store = time.monotonic(), self.store(kind)
        self._watched[kind, "", ""][1].list_again()
        while store.listed_at < asked and not give_up.wait(FIRST_RETRY_S / 5):
            pass

    def stores(self) -> list[Store[Any]]:
        with self._lock:
            return [store for store, _ in self._watched.values()]

    def wait_synced(self, timeout: float) -> bool:
        """Whether every store asked for so far has had its first listing within the time."""
        deadline = time.monotonic() + timeout
        return all(store.synced.wait(max(0.0, deadline - time.monotonic())) for store in self.stores())

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for _, reflector in self._watched.values():
                reflector.stop()
