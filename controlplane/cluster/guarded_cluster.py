"""A cluster whose writes must each pass a check."""

from collections.abc import Callable, Mapping

from controlplane.cluster.guard import guarded
from controlplane.cluster.port import Cluster, Listing, Watch
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json


class GuardedCluster:
    """`check` raises to keep a write from being sent. Reads always go through."""

    def __init__(self, cluster: Cluster, check: Callable[[], None]) -> None:
        self._cluster, self._check = cluster, check

    @property
    def is_sandbox(self) -> bool:
        return self._cluster.is_sandbox

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        return self._cluster.list(kind, namespace, labels=labels, fields=fields)

    def watch(self, kind: Kind, version: str, *, labels: str = "") -> Watch:
        return self._cluster.watch(kind, version, labels=labels)

    def get(self, kind: Kind, namespace: str, name: str) -> Json:
        return self._cluster.get(kind, namespace, name)

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        with guarded(self._check):
            return self._cluster.create(kind, body, dry_run=dry_run)

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        with guarded(self._check):
            return self._cluster.patch(kind, namespace, name, merge, status=status, dry_run=dry_run)

    def delete(self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "") -> None:
        with guarded(self._check):
            self._cluster.delete(kind, namespace, name, uid=uid, version=version)

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        with guarded(self._check):
            self._cluster.bind(namespace, name, uid, node, annotations)

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        with guarded(self._check):
            self._cluster.evict(namespace, name, uid, reason=reason, message=message)

    def close(self) -> None:
        """Leaves the connection open: it belongs to whoever made this."""
