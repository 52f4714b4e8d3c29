"""What admission reads of the cluster."""

from typing import Any

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.cluster.workloads import controller_of
from scheduler.manifests.codec import convert, decode, read
from scheduler.manifests.kinds import JOB, NAMESPACE, NAMESPACE_QUEUE, NODE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE, Kind
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, Unreadable
from scheduler.manifests.names import DEFAULT_QUEUE
from scheduler.manifests.volcano.batch import FINISHED, Job
from scheduler.manifests.volcano.scheduling import BUILT_IN_SPECS, NamespaceQueue, PodGroup, Queue
from scheduler.queues.directory import Directory
from scheduler.queues.tenancy import Tenancy

_BY_NAMESPACE = "admission/namespace"


class Lookups:
    """Only the methods that say so use the cache. Each raises ClusterError if the cluster cannot be read."""

    def __init__(self, cluster: Cluster, cache: Cache | None) -> None:
        self._cluster = cluster
        self._stores: dict[Kind, Store[Any]] = {}
        if cache:
            self._stores = {kind: cache.store(kind) for kind in (QUEUE, NAMESPACE_QUEUE, NAMESPACE)}
            self._stores[NAMESPACE_QUEUE].add_index(_BY_NAMESPACE, lambda queue: (queue.metadata.namespace,))

    def queues(self) -> dict[str, Queue]:
        return {queue.key: queue for queue in self.all_of(QUEUE)}

    def directory(self, namespace: str = "") -> Directory:
        """Every Queue, and the NamespaceQueues of one namespace or of all."""
        return _directory([*self.all_of(QUEUE), *self.all_of(NAMESPACE_QUEUE, namespace)])

    def cached_directory(self, namespace: str) -> Directory | None:
        if not (self._stores and all(store.synced.is_set() for store in self._stores.values())):
            return None
        return _directory([*self._stores[QUEUE].all(), *self._stores[NAMESPACE_QUEUE].lookup(_BY_NAMESPACE, namespace)])

    def namespace(self, name: str, *, cached: bool = False) -> Manifest | None:
        found: Manifest | None = self._stores[NAMESPACE].get(name) if cached and self._stores else None
        try:
            return found or read(NAMESPACE, self._cluster.get(NAMESPACE, "", name))
        except NotFound:
            return None

    def nodes(self) -> list[Node]:
        return [each for each in self.all_of(NODE) if current_scope().has_node(each.metadata.labels)]

    def pods(self, namespace: str) -> list[Pod]:
        return self.all_of(POD, namespace)

    def groups(self, namespace: str) -> list[PodGroup]:
        return self.all_of(POD_GROUP, namespace)

    def default_classes(self) -> set[str]:
        return {each.key for each in self.all_of(PRIORITY_CLASS) if each.global_default}

    def unfinished(self, namespace: str = "") -> list[Job | PodGroup]:
        jobs = [job for job in self.all_of(JOB, namespace) if job.status.state.phase not in FINISHED]
        groups = [group for group in self.all_of(POD_GROUP, namespace) if group.status.phase != "Completed"]
        # A Volcano Job speaks for its own PodGroup, which may outlive it for a moment.
        work: list[Job | PodGroup] = jobs + [group for group in groups if not controller_of(group.metadata, JOB)]
        return [each for each in work if not each.metadata.deletion_timestamp]

    def unfinished_work(self, queue: Manifest, tenancy: Tenancy) -> list[str]:
        return [
            f"{type(each).__name__} {each.key}"
            for each in self.unfinished(queue.metadata.namespace)
            if tenancy.queue_for(each.metadata.namespace, each.spec.queue) == queue.key
        ]

    def all_of(self, kind: Kind, namespace: str = "") -> list[Any]:
        """Those that can be read. Empty if the cluster lacks the kind."""
        try:
            items = self._cluster.list(kind, namespace).items
        except NotFound:
            return []
        return [obj for item in items if not isinstance(obj := decode(kind, item), Unreadable)]


def _directory(queues: list[Queue | NamespaceQueue]) -> Directory:
    default = current_scope().default_queue
    # The controller makes these, and work may come a moment before it has.
    spec = BUILT_IN_SPECS[DEFAULT_QUEUE]
    made = (convert({"metadata": {"name": name}, "spec": spec}, Queue) for name in {DEFAULT_QUEUE, default})
    return Directory({queue.key: queue for queue in (*made, *queues)}, default)
