"""The frame that every controller shares: watches feed a work queue, and workers reconcile one key at a time."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Cache, Listener, Store, until_synced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.controllers.writer import Stopped, Writer
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Manifest

log = logging.getLogger(__name__)

#: How long a burst of changes is gathered before it is acted on.
COALESCE_S = 0.1
FIRST_RETRY_S = 0.05
LAST_RETRY_S = 10.0


class Retry(Exception):
    """The key cannot be settled yet, for a reason that its object already shows and that no watch will lift."""


class WorkQueue:
    """An agenda that gives each key to one worker at a time."""

    def __init__(self) -> None:
        self._agenda: Agenda[str] = Agenda()
        #: The keys in hand, and whether each has fallen due again meanwhile.
        self._active: dict[str, bool] = {}
        self._failures: dict[str, int] = {}
        self._lock = threading.Lock()

    def add(self, key: str, delay: float = 0.0) -> None:
        self._agenda.add(key, delay)

    def take(self) -> str | None:
        """Waits for a key that is due; None once closed. Call `done` with it afterwards."""
        while (key := self._agenda.take()) is not None:
            with self._lock:
                in_hand = self._active[key] = key in self._active
            if not in_hand:
                break
        return key

    def done(self, key: str, *, retry: bool = False) -> None:
        """With `retry` the key comes back, after a pause that doubles with each retry in a row."""
        with self._lock:
            failures = self._failures.pop(key, 0) + 1
            if retry:
                self._failures[key] = failures
                self.add(key, backoff(failures, FIRST_RETRY_S, LAST_RETRY_S))
            if self._active.pop(key):
                self.add(key)

    def close(self) -> None:
        self._agenda.close()


class Controller(ABC):
    name: ClassVar[str]
    workers: ClassVar[int] = 1

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        self.cluster, self._cache = cluster, cache
        self._stopping = threading.Event()
        self.work = WorkQueue()
        self.writer = Writer(cluster, self._stopping)
        self._watched: list[tuple[Store[Any], Listener | None]] = []
        self._unsubscribe: list[Callable[[], None]] = []
        self._last_errors: dict[str, str] = {}

    @abstractmethod
    def reconcile(self, key: str) -> None:
        """Moves the cluster towards what should exist for the key. On any exception it is called again later."""

    def problems(self) -> list[str]:
        """What an admin must hear of, as sentences."""
        return []

    def watch(self, kind: Kind, listener: Listener | None = None) -> Store[Any]:
        """Call it in `__init__` for every kind that is read or written."""
        store = self._cache.store(kind)
        self._watched.append((store, listener))
        return store

    def wait_for(self, stores: Iterable[Store[Any]]) -> None:
        """Call it in `__init__` for stores that a helper watches. Nothing is reconciled until they are synced."""
        self._watched += ((store, None) for store in stores)

    def start(self) -> None:
        for store, listener in self._watched:
            self._unsubscribe.append(store.subscribe(partial(self._changed, store.kind, listener)))
        for number in range(self.workers):
            threading.Thread(target=self._run, name=f"{self.name}-controller-{number}", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self.work.close()
        while self._unsubscribe:
            self._unsubscribe.pop()()

    def _changed(self, kind: Kind, listener: Listener | None, old: Manifest | None, new: Manifest | None) -> None:
        if (obj := new or old) and (key := self.writer.heard(kind, obj.key)):
            self.work.add(key)
        if listener:
            listener(old, new)

    def _run(self) -> None:
        if not until_synced((store for store, _ in self._watched), self._stopping):
            return
        while (key := self.work.take()) is not None:
            self.work.done(key, retry=not self._settle(key))

    def _settle(self, key: str) -> bool:
        if stale := self.writer.stale_for(key):
            self.work.add(key, stale)
            return True
        try:
            self.reconcile(key)
        except (Retry, Stopped, Conflict, NotFound) as error:
            # The last two mean that the cache is behind someone else's write.
            log.debug("Will try %s %s again: %r", self.name, key, error)
            return False
        except Exception as error:
            if self._last_errors.get(key) != str(error) and not self._stopping.is_set():
                unexpected = not isinstance(error, ClusterError)
                log.warning("Cannot reconcile %s %s: %s", self.name, key, error, exc_info=unexpected)
            self._last_errors[key] = str(error)
            return False
        self._last_errors.pop(key, None)
        return True
