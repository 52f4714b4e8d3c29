"""Queues of both kinds, as documents and as structs."""

from scheduler.manifests.codec import convert
from scheduler.manifests.names import TENANT, TENANT_DEFAULT_QUEUE, TENANT_PRIORITY_CLASSES
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue


def pool(name, *namespaces, tenant="", classes="", default=False, **spec):
    annotations = {TENANT_PRIORITY_CLASSES: classes, TENANT_DEFAULT_QUEUE: str(default).lower()} if tenant else {}
    metadata = {"name": name, "labels": {TENANT: tenant} if tenant else {}, "annotations": annotations}
    return {"metadata": metadata, "spec": {"allowedNamespaces": list(namespaces), **spec}}


def own_queue(key, parent="cluster/pool", born=0, **spec):
    namespace, _, name = key.partition("/")
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": f"2026-01-01T00:00:{born:02}Z"}
    return {"metadata": metadata, "spec": {"parent": parent, **spec}}


def by_key(*documents):
    queues = [convert(each, NamespaceQueue if "namespace" in each["metadata"] else Queue) for each in documents]
    return {queue.key: queue for queue in queues}
