"""Job queueing's watches. They are its own, since their kinds may be absent, and come and go with their CRDs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from controlplane.cluster.cache import Reflector, Store
from controlplane.cluster.port import Cluster
from scheduler.job_queueing.job_kinds import QueuedKind
from scheduler.manifests.kinds import BATCH_JOB, CRD, Kind
from scheduler.manifests.meta import Manifest
from scheduler.manifests.queueing import Definition, Workload

DEFINITIONS = replace(CRD, struct=Definition)

#: Called on the watch's thread with the watch, the old object and the new.
Tell = Callable[["Watched", Manifest | None, Manifest | None], None]


class Watched:
    def __init__(self, cluster: Cluster, kind: Kind, tell: Tell, job_kind: QueuedKind | None = None) -> None:
        self.kind, self.job_kind, self.stopped = kind, job_kind, False
        self.store: Store[Any] = Store(kind)
        self.store.subscribe(lambda old, new: tell(self, old, new))
        self._reflector = Reflector(cluster, self.store, "")
        self._reflector.start()

    @property
    def synced(self) -> bool:
        return self.store.synced.is_set()

    @property
    def objects(self) -> list[Manifest]:
        """The unreadable ones too."""
        found: list[Manifest] = []
        self.store.subscribe(lambda _, new: found.extend(filter(None, [new])))()
        return found

    def stop(self) -> None:
        self.stopped = True
        self._reflector.stop()


def served_kinds(kinds: Iterable[QueuedKind], definitions: Iterable[Definition]) -> dict[str, tuple[QueuedKind, Kind]]:
    """By name, each kind of job that the cluster has, and where it serves it."""
    plurals = {(BATCH_JOB.api_version, BATCH_JOB.name): BATCH_JOB.plural} | {
        (f"{each.spec.group}/{version.name}", each.spec.names.kind): each.spec.names.plural
        for each in definitions
        if each.established and each.spec.scope == "Namespaced"
        for version in each.spec.versions
        if version.served
    }
    found: dict[str, tuple[QueuedKind, Kind]] = {}
    for kind in kinds:
        if plural := plurals.get((kind.api_version, kind.name)):
            found.setdefault(kind.name, (kind, Kind(kind.api_version, kind.name, plural, Workload)))
    return found
