"""How work and queues name a queue. A Queue's key is its name, and a NamespaceQueue's is `namespace/name`."""

from scheduler.manifests.meta import object_key
from scheduler.manifests.names import DEFAULT_QUEUE

IN_NAMESPACE = "namespace/"
IN_CLUSTER = "cluster/"


def queue_key(namespace: str, reference: str) -> str:
    """For a job's `queue`. Nothing that it can say reaches a queue of another namespace."""
    if reference.startswith(IN_NAMESPACE):
        return object_key(namespace, reference.removeprefix(IN_NAMESPACE))
    return object_key(namespace, reference) if "/" in reference else reference or DEFAULT_QUEUE


def parent_key(namespace: str, parent: str) -> str:
    """For a NamespaceQueue's `parent`."""
    name = parent.removeprefix(IN_CLUSTER) or DEFAULT_QUEUE
    return name if (parent.startswith(IN_CLUSTER) or not parent) and "/" not in name else object_key(namespace, parent)


def is_namespaced(key: str) -> bool:
    return "/" in key
