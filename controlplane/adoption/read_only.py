"""A cluster that is only read."""

from collections.abc import Mapping

from controlplane.cluster.port import Cluster, Listing, Refused, Watch
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json


class OnlyObserving(Refused):
    """The write was not sent."""

    def __init__(self) -> None:
        super().__init__(403, "Pumice only observes this cluster (--observe), so it sends it no change. Use kubectl.")


class ReadOnlyCluster:
    """Dry runs are refused too, since they need the right to write."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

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
        raise OnlyObserving

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        raise OnlyObserving

    def delete(self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "") -> None:
        raise OnlyObserving

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        raise OnlyObserving

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        raise OnlyObserving

    def close(self) -> None:
        self._cluster.close()
