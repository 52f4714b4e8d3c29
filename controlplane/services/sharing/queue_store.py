"""The one path by which a Queue or NamespaceQueue is written: admission, then the cluster, then the mirror.

Each function raises ClusterError. None asks who wants the write, or records it.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from django.core.exceptions import ValidationError

from controlplane.admission import Admission
from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Queue
from controlplane.db.mirror.queues import REPORT_COLUMNS, Owners, queue_kind, queue_row, stored_queues
from controlplane.services.writing import find_object
from scheduler.manifests.codec import decode, read
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Unreadable, object_key
from scheduler.manifests.volcano import scheduling


def find(cluster: Cluster, name: str, namespace: str = "") -> Json | None:
    return find_object(cluster, queue_kind(namespace), name, namespace)


def name_taken(name: str) -> ValidationError:
    return ValidationError({"name": f"A queue named {name} exists already."})


def create(cluster: Cluster, body: Json, *, for_tenant: bool = False, check_only: bool = False) -> Json:
    """The queue as it is stored, or would be. Raises ValidationError."""
    namespace, name = _place(body)
    kind = queue_kind(namespace)
    body = Admission(cluster, None).review(kind, "CREATE", body, None) or body
    try:
        if for_tenant and _lists_namespaces(body):
            _require_namespaces(cluster.create(kind, body, dry_run=True))
        if check_only:
            return body
        created = cluster.create(kind, body)
    except Conflict:
        raise name_taken(name) from None
    mirror(created)
    return created


def change(cluster: Cluster, live: Json, wanted: Json, *, for_tenant: bool = False, check_only: bool = False) -> Json:
    """The queue as it is stored, or would be. Raises ValidationError, and Conflict if `live` is out of date."""
    namespace, name = _place(live)
    kind = queue_kind(namespace)
    wanted = Admission(cluster, None).review(kind, "UPDATE", wanted, live) or wanted
    patch = difference(live, wanted)
    if for_tenant and _lists_namespaces(patch) and not _lists_namespaces(live):
        _require_namespaces(cluster.patch(kind, namespace, name, patch, dry_run=True))
    if check_only:
        return wanted
    metadata = patch.get("metadata", {}) | {"resourceVersion": live["metadata"]["resourceVersion"]}
    changed = cluster.patch(kind, namespace, name, patch | {"metadata": metadata}) if patch else live
    mirror(changed)
    return changed


def delete(cluster: Cluster, queues: Sequence[Json], *, if_unchanged: bool = False) -> None:
    """All are judged before any goes.

    With `if_unchanged`, one that has changed or gone raises Conflict or NotFound. Otherwise it may have changed, and
    one that has gone or been made anew is passed over.
    """
    for live in queues:
        Admission(cluster, None).review(queue_kind(_place(live)[0]), "DELETE", None, live)
    for live in queues:
        namespace, name = _place(live)
        if if_unchanged:
            cluster.delete(queue_kind(namespace), namespace, name, version=live["metadata"]["resourceVersion"])
        else:
            with suppress(NotFound, Conflict):
                cluster.delete(queue_kind(namespace), namespace, name, uid=live["metadata"]["uid"])
        # A finalizer may keep it; the watch then brings its row back.
        forget(object_key(namespace, name))


def mirror(document: Json) -> Queue:
    """Stores a queue that the cluster has just answered with, ahead of the watch."""
    queue, keep = typed(document), [*REPORT_COLUMNS, "warnings"]
    try:
        around = [decode(QUEUE, item) for item in current_cluster().list(QUEUE).items]
    except ClusterError:
        # The write stands. Whose it is comes with the watch.
        around, keep = [], [*keep, "tenant"]
    owners = Owners(each for each in around if isinstance(each, scheduling.Queue))
    row = queue_row(queue, owners, None, stored_queues([queue.key]).get(queue.key))
    tables.write(Queue, [row], keep=keep)
    return Queue.objects.filter(key=queue.key).first() or Queue(**row)


def row_of(document: Json) -> Queue:
    """For a queue that has just been written."""
    return Queue.objects.filter(key=object_key(*_place(document))).first() or mirror(document)


def forget(key: str) -> None:
    tables.write(Queue, [], gone=[key])


def typed(document: Json) -> scheduling.Queue | scheduling.NamespaceQueue | Unreadable:
    kind = queue_kind(_place(document)[0])
    return cast("scheduling.Queue | scheduling.NamespaceQueue | Unreadable", read(kind, document))


def _place(queue: Json) -> tuple[str, str]:
    return queue["metadata"].get("namespace", ""), queue["metadata"]["name"]


def _lists_namespaces(queue: Json) -> bool:
    return bool((queue.get("spec") or {}).get("allowedNamespaces"))


def _require_namespaces(rehearsed: Json) -> None:
    """The Queue CRD of Volcano's releases drops the field, and a tenant's Queue without it takes no work."""
    if not _lists_namespaces(rehearsed):
        raise ValidationError(
            "This cluster's Queue CRD has no spec.allowedNamespaces, which tenants need. "
            "Update the CRD as `pumice doctor` says, and try again."
        )
