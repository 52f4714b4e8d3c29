"""Tenants, as the cluster's Queues describe them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from scheduler.manifests import names
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.references import parent_key, queue_key
from scheduler.reasons import Reason
from scheduler.reasons.access import PriorityClassNotAllowed, QueueNotAllowed
from scheduler.reasons.redaction import Redactor

ANY_NAMESPACE = "*"


def allows(queue: Queue, namespace: str) -> bool:
    return not {namespace, ANY_NAMESPACE}.isdisjoint(queue.spec.allowed_namespaces)


class Tenancy:
    """A Queue with the tenant label is a tenant's, and so is every namespace that such a Queue lists."""

    def __init__(self, queues: Iterable[Queue], default_queue: str = names.DEFAULT_QUEUE) -> None:
        #: Where the work of other namespaces goes that names `default`.
        self.default_queue = default_queue
        self._all = {queue.key: queue for queue in queues}
        owned = [queue for queue in self._all.values() if queue.metadata.labels.get(names.TENANT)]
        self._queues = {queue.key: queue for queue in owned}
        #: By namespace, the queue that `default` means there: the marked one, else the oldest.
        self.default_queues: dict[str, str] = {}
        for queue in sorted(owned, key=lambda each: (not _is_default(each), each.metadata.created, each.key)):
            for namespace in set(queue.spec.allowed_namespaces) - {ANY_NAMESPACE}:
                self.default_queues.setdefault(namespace, queue.key)

    def tenant_of(self, namespace: str) -> str:
        """Empty for a namespace of no tenant."""
        queue = self.default_queues.get(namespace)
        return self._queues[queue].metadata.labels[names.TENANT] if queue else ""

    def queues_suspended(self, namespace: str) -> bool:
        """Whether the jobs that are created suspended there wait for a tenant's quota."""
        queue = self._queues.get(self.default_queues.get(namespace, ""))
        return queue is not None and queue.metadata.annotations.get(names.TENANT_QUEUE_SUSPENDED) == "true"

    def redactor(self, namespace: str) -> Redactor | None:
        """For what is written into the namespace. None if it is no tenant's."""
        return self._redactors[tenant] if (tenant := self.tenant_of(namespace)) else None

    @cached_property
    def _redactors(self) -> dict[str, Redactor]:
        known: dict[str, set[str]] = {}
        namespaces: dict[str, set[str]] = {}
        for key in self._all:
            if owner := self.owner(self._path(key)):
                tenant = owner.metadata.labels[names.TENANT]
                known.setdefault(tenant, {tenant.lower()}).add(key)
        for namespace in self.default_queues:
            namespaces.setdefault(self.tenant_of(namespace), set()).add(namespace)
        taken = frozenset(self.default_queues).union(*known.values())
        return {tenant: Redactor(frozenset(own), taken, frozenset(known[tenant])) for tenant, own in namespaces.items()}

    def queue_for(self, namespace: str, reference: str) -> str:
        """The key of the queue that a job's `queue` means."""
        key = queue_key(namespace, reference)
        return self.default_queues.get(namespace, self.default_queue) if key == names.DEFAULT_QUEUE else key

    def parent_for(self, namespace: str, parent: str) -> str:
        """The key of the queue that a NamespaceQueue's `parent` means."""
        key = parent_key(namespace, parent)
        return self.default_queues.get(namespace, key) if key == names.DEFAULT_QUEUE else key

    def may_use(self, namespace: str, path: Sequence[str]) -> bool:
        """`path` is a queue and its ancestors, nearest first."""
        owner, tenant = self.owner(path), self.tenant_of(namespace)
        if owner is None:
            return not tenant
        # A wildcard on one tenant's Queue does not free another tenant from its quota.
        if tenant not in ("", owner.metadata.labels[names.TENANT]):
            return namespace in owner.spec.allowed_namespaces
        return allows(owner, namespace)

    def refusal(self, namespace: str, path: Sequence[str], priority_classes: Iterable[str]) -> Reason | None:
        """Why work from the namespace may not use the queue, or those classes in it. Leave the global default out."""
        if not self.may_use(namespace, path):
            return QueueNotAllowed(path[0], namespace, self.default_queues.get(namespace, ""))
        if owner := self.owner(path):
            listed = owner.metadata.annotations.get(names.TENANT_PRIORITY_CLASSES, "").split(",")
            allowed = tuple(filter(None, map(str.strip, listed)))
            for name in sorted(set(priority_classes) - {"", *allowed}):
                return PriorityClassNotAllowed(name, owner.key, allowed)
        return None

    def owner(self, path: Sequence[str]) -> Queue | None:
        """The nearest tenant's Queue on the path."""
        return next((self._queues[key] for key in path if key in self._queues), None)

    def tenant_owning(self, path: Sequence[str]) -> str:
        """Empty for a queue of no tenant."""
        return owner.metadata.labels[names.TENANT] if (owner := self.owner(path)) else ""

    def _path(self, key: str) -> list[str]:
        path: dict[str, None] = {}
        while key in self._all and key not in path:
            path[key], key = None, self._all[key].spec.parent
        return list(path)


def _is_default(queue: Queue) -> bool:
    return queue.metadata.annotations.get(names.TENANT_DEFAULT_QUEUE) == "true"
