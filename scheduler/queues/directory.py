"""Queues of both kinds as one tree, linked as their specs say."""

from collections.abc import Mapping

from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.references import is_namespaced
from scheduler.queues.tenancy import Tenancy, allows

#: Levels of Queues below `root`, and of NamespaceQueues below their Queue.
MAX_DEPTH = 5
#: Past this many links a walk gives up, so that a chain which was stored unchecked costs no more than a short one.
_LONGEST_WALK = 4 * MAX_DEPTH


def is_closed(queue: NamespaceQueue) -> bool:
    """Whether it is to take no more work. It may still be draining."""
    return queue.spec.state == "Closed" or queue.metadata.deletion_timestamp is not None


class Directory:
    """Everything is by key. Links may be broken or form cycles, and every walk still ends."""

    def __init__(self, queues: Mapping[str, Queue | NamespaceQueue], default_queue: str = DEFAULT_QUEUE) -> None:
        self.all = queues
        self.queues = {key: each for key, each in queues.items() if isinstance(each, Queue)}
        self.namespace_queues = {key: each for key, each in queues.items() if isinstance(each, NamespaceQueue)}
        self.tenancy = Tenancy(self.queues.values(), default_queue)
        self.parents = {key: each.spec.parent or ROOT_QUEUE for key, each in self.queues.items() if key != ROOT_QUEUE}
        for key, each in self.namespace_queues.items():
            self.parents[key] = self.tenancy.parent_for(each.metadata.namespace, each.spec.parent)
        self._children: dict[str, list[str]] = {}
        for key in sorted(self.parents):
            self._children.setdefault(self.parents[key], []).append(key)

    def with_queue(self, key: str, queue: Queue | NamespaceQueue) -> "Directory":
        return Directory({**self.all, key: queue}, self.tenancy.default_queue)

    def children(self, key: str) -> list[str]:
        return self._children.get(key, [])

    def children_of_its_kind(self, key: str) -> list[str]:
        """A queue that has none takes work: attached NamespaceQueues leave a Queue a leaf."""
        return [child for child in self.children(key) if is_namespaced(child) == is_namespaced(key)]

    def levels_below(self, key: str) -> list[list[str]]:
        """Its children, then theirs, and so on. Each queue appears once."""
        levels, level = [], [key]
        while level := [child for each in level for child in self.children(each) if child != key]:
            levels.append(level)
        return levels

    def path(self, key: str) -> list[str]:
        """The key, then the ancestors that exist, nearest first."""
        path = [key]
        while (key := self.parents.get(key, "")) in self.all and key not in path and len(path) < _LONGEST_WALK:
            path.append(key)
        return path

    def chain(self, key: str) -> list[str]:
        """From a NamespaceQueue up to its cluster Queue, or to where the links break, loop or go far too deep."""
        chain = [key]
        while chain[-1] in self.namespace_queues and chain[-1] not in chain[:-1] and len(chain) < _LONGEST_WALK:
            chain.append(self.parents[chain[-1]])
        return chain

    def is_tenants(self, key: str) -> bool:
        """There a namespace may attach many NamespaceQueues, and capabilities are capped from above."""
        return self.tenancy.owner(self.path(key)) is not None

    def may_attach(self, namespace: str, queue: str) -> bool:
        """Whether the namespace's NamespaceQueues may be below the cluster Queue."""
        listed = queue != ROOT_QUEUE and queue in self.queues and allows(self.queues[queue], namespace)
        return listed and self.tenancy.may_use(namespace, self.path(queue))
