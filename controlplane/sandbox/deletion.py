"""How objects go: grace periods, finalizers, owners, namespaces and old events."""

import time
from collections import deque

from controlplane.cluster.timestamps import timestamp
from controlplane.sandbox.pods import grace_period
from controlplane.sandbox.storage import ObjectStore, Stored
from scheduler.manifests.kinds import EVENT, NAMESPACE, POD

EVENT_TTL_S = 3600
MAX_EVENTS = 10_000
_REMEMBERED_OWNERS = 10_000


class Reaper:
    """Works inside the caller's transaction."""

    def __init__(self, storage: ObjectStore) -> None:
        self._storage = storage
        self._gone: deque[str] = deque(maxlen=_REMEMBERED_OWNERS)

    def delete(self, stored: Stored, *, now: bool = False) -> None:
        """`now` cuts a pod's grace period short."""
        if stored.metadata["uid"] not in self._storage.by_uid:
            return
        stored = self._storage.by_uid[stored.metadata["uid"]]
        grace = grace_period(stored.document) if stored.kind is POD and not now else 0
        if not (grace or stored.metadata.get("finalizers") or stored.kind is NAMESPACE):
            self._remove(stored)
        elif grace < stored.metadata.get("deletionGracePeriodSeconds", grace + 1):
            marks = {"deletionTimestamp": timestamp(time.time() + grace), "deletionGracePeriodSeconds": grace}
            document = stored.document | {"metadata": stored.metadata | marks}
            if stored.kind is NAMESPACE:
                document["status"] = {"phase": "Terminating"}
            self._storage.put(stored.kind, document)
            if stored.kind is NAMESPACE:
                for content in self._content(stored.key):
                    self.delete(content)
                self._finish_namespace(stored.key)

    def written(self, stored: Stored) -> None:
        """Does what a write makes due: the last finalizer went, or the owner went while this was being made."""
        if stored.kind is NAMESPACE:
            self._finish_namespace(stored.key)
        elif stored.metadata.get("deletionGracePeriodSeconds") == 0 and not stored.metadata.get("finalizers"):
            self._remove(stored)
        elif self._is_orphan(stored) and any(owner in self._gone for owner in stored.owners):
            self.delete(stored)
        elif stored.kind is EVENT:
            self._expire_events()

    def _remove(self, stored: Stored) -> None:
        self._storage.remove(stored)
        if stored.kind is not EVENT:
            self._gone.append(stored.metadata["uid"])
        for dependent in self._storage.dependents(stored.metadata["uid"]):
            if self._is_orphan(dependent):
                self.delete(dependent)
        self._finish_namespace(stored.metadata.get("namespace", ""))

    def _is_orphan(self, stored: Stored) -> bool:
        return not any(owner in self._storage.by_uid for owner in stored.owners)

    def _content(self, namespace: str) -> list[Stored]:
        return [each for each in self._storage.by_uid.values() if each.metadata.get("namespace") == namespace]

    def _finish_namespace(self, name: str) -> None:
        namespace = self._storage.objects[NAMESPACE].get(name)
        if (
            namespace
            and "deletionTimestamp" in namespace.metadata
            and not namespace.metadata.get("finalizers")
            and not any(each.metadata.get("namespace") == name for each in self._storage.by_uid.values())
        ):
            self._remove(namespace)

    def _expire_events(self) -> None:
        events, cutoff = self._storage.objects[EVENT], timestamp(time.time() - EVENT_TTL_S)
        # The table is in the order of last writes, so the event just written is the last to go.
        while len(events) > 1:
            oldest = next(iter(events.values()))
            if len(events) <= MAX_EVENTS and oldest.metadata["creationTimestamp"] >= cutoff:
                break
            self._storage.remove(oldest)
