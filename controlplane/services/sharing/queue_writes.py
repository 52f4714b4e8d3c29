"""What the services of Queues and NamespaceQueues share: a guarded write, its mirror row and its audit entry."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from controlplane.admission import Admission
from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Queue
from controlplane.db.mirror.queues import REPORT_COLUMNS, Owners, quantities_of, queue_row, stored_queues
from controlplane.db.tenants.models import AMOUNT_FIELDS, Tenant
from controlplane.services.audit import record_change
from controlplane.services.checks import NAME_RULE
from controlplane.services.errors import StaleEdit
from controlplane.services.quantities import parse_quantities
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.codec import convert, decode, read
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import NAMESPACE_QUEUE, QUEUE, Kind
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, ManifestError, Unreadable
from scheduler.manifests.volcano import scheduling

T = TypeVar("T")

#: How often a write is tried while only the queue's status changes under it.
ATTEMPTS = 4

_SPEC_NAMES = {"allowed_namespaces": "allowedNamespaces"}
_FIELD_IN_MESSAGE = re.compile(
    rf"\b(?:spec\.(parent|weight|priority|allowedNamespaces|{'|'.join(AMOUNT_FIELDS)})|metadata\.(name))\b"
)


def create(actor: User, namespace: str, name: str, settings: Mapping[str, Any]) -> Queue:
    """A Queue if `namespace` is "", else a NamespaceQueue."""
    if not is_dns_subdomain(name):
        raise ValidationError({"name": NAME_RULE})
    kind, metadata = _kind(namespace), {"name": name} | ({"namespace": namespace} if namespace else {})
    body: Json = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    body["spec"] = spec_with({}, settings, kind)
    with reaching_cluster(blamed_field) as cluster:
        try:
            if not _exists(cluster, namespace, name):
                created = cluster.create(kind, Admission(cluster, None).review(kind, "CREATE", body, None) or body)
                return audited(actor, "create", mirror_queue(created), None, created)
        except Conflict:
            pass
        except NotFound:
            if not namespace:
                raise
            raise ValidationError({"namespace": f"The cluster has no namespace {namespace}."}) from None
    raise ValidationError({"name": f"A queue named {name} exists already."})


def update(
    actor: User,
    row: Queue,
    seen_version: str | None,
    settings: Callable[[Json], Mapping[str, Any]],
    action: str = "update",
) -> Queue:
    """`settings` is given the object as the cluster has it, and may refuse."""
    kind = _kind(row.namespace)

    def patch(cluster: Cluster, live: Json) -> tuple[Json, Json]:
        spec = live.get("spec") or {}
        wanted = live | {"spec": spec_with(spec, settings(live), kind)}
        wanted = Admission(cluster, None).review(kind, "UPDATE", wanted, live) or wanted
        guard = {"resourceVersion": live["metadata"]["resourceVersion"]}
        changes = {"metadata": guard, "spec": difference(spec, wanted["spec"])}
        return live, cluster.patch(kind, row.namespace, row.name, changes)

    before, after = if_unchanged(row, seen_version, patch)
    updated = mirror_queue(after)
    # One tenant must not read, in the entry of a queue that moved, what it was under another.
    return audited(actor, action, updated, before, after, shared=updated.tenant == row.tenant)


def delete(actor: User, row: Queue, seen_version: str | None) -> None:
    kind = _kind(row.namespace)

    def remove(cluster: Cluster, live: Json) -> Json:
        Admission(cluster, None).review(kind, "DELETE", None, live)
        cluster.delete(kind, row.namespace, row.name, version=live["metadata"]["resourceVersion"])
        return live

    before = if_unchanged(row, seen_version, remove)
    # A finalizer may keep it; the watch then brings its row back.
    tables.write(Queue, [], gone=[row.key])
    audited(actor, "delete", row, before, None)


def if_unchanged(row: Queue, seen_version: str | None, write: Callable[[Cluster, Json], T]) -> T:
    """Calls `write` with the live object, unless its spec has changed since `seen_version`."""
    with reaching_cluster(blamed_field) as cluster:
        try:
            for _ in range(ATTEMPTS):
                live = cluster.get(_kind(row.namespace), row.namespace, row.name)
                if seen_version is not None and not _same_spec_since(seen_version, row, live):
                    mirror_queue(live)
                    break
                with suppress(Conflict):
                    return write(cluster, live)
        except NotFound:
            tables.write(Queue, [], gone=[row.key])
            raise Queue.DoesNotExist(f"Queue {row.key} has been deleted.") from None
    raise StaleEdit(f"Queue {row.key} has changed since you read it. Read it again, then repeat your change.")


def mirror_queue(document: Json) -> Queue:
    """Stores a Queue or NamespaceQueue that the cluster has just answered with, ahead of the watch."""
    queue, keep = _typed(document), list(REPORT_COLUMNS)
    try:
        around = [decode(QUEUE, item) for item in current_cluster().list(QUEUE).items]
    except ClusterError:
        # The write stands. Whose it is comes with the watch.
        around, keep = [], [*keep, "tenant"]
    owners = Owners(each for each in around if isinstance(each, scheduling.Queue))
    row = queue_row(queue, owners, None, stored_queues([queue.key]).get(queue.key))
    tables.write(Queue, [row], keep=keep)
    return Queue.objects.filter(key=queue.key).first() or Queue(**row)


def audited(
    actor: User, action: str, row: Queue, before: Json | None, after: Json | None, *, shared: bool = True
) -> Queue:
    """Records the change of an object. If `shared`, the members of the queue's tenant can read the entry."""
    owners = Tenant.objects.filter(**{"namespaces__name": row.namespace} if row.namespace else {"name": row.tenant})
    old, new = (each and _audited_values(each) for each in (before, after))
    tenant = owners.first() if shared else None
    record_change(actor=actor, action=action, kind=row.kind, name=row.key, tenant=tenant, before=old, after=new)
    return row


def blamed_field(refusal: str) -> str:
    if not (named := _FIELD_IN_MESSAGE.search(refusal)):
        return NON_FIELD_ERRORS
    return next((field for field, name in _SPEC_NAMES.items() if name == named[1]), named[1] or named[2])


def _audited_values(document: Json) -> Json:
    spec = document.get("spec") or {}
    return spec | {field: amounts for field, amounts in quantities_of(spec).items() if field in spec}


def _kind(namespace: str) -> Kind:
    return NAMESPACE_QUEUE if namespace else QUEUE


def _exists(cluster: Cluster, namespace: str, name: str) -> bool:
    """Asked first, since admission would blame a taken name on the rules that the two then break together."""
    try:
        cluster.get(_kind(namespace), namespace, name)
    except NotFound:
        return False
    return True


def _typed(document: Json) -> scheduling.Queue | scheduling.NamespaceQueue | Unreadable:
    kind = _kind(document["metadata"].get("namespace", ""))
    return cast("scheduling.Queue | scheduling.NamespaceQueue | Unreadable", read(kind, document))


def _same_spec_since(seen_version: str, row: Queue, live: Json) -> bool:
    """A busy queue's status changes every few seconds. That alone must not make every edit stale."""
    if seen_version == live["metadata"]["resourceVersion"]:
        return True
    now = queue_row(_typed(live), Owners([]), None, None)
    same = (row.uid, row.spec) == (now["uid"], now["spec"]) and not now["problem"]
    return same and row.spec_version <= tables.version_number(seen_version) <= now["version"]


def spec_with(spec: Json, settings: Mapping[str, Any], kind: Kind = QUEUE) -> Json:
    """Raises ValidationError, by field."""
    shape = scheduling.NamespaceQueueSpec if kind.namespaced else scheduling.QueueSpec
    given: Json = {}
    errors: dict[str, list[str]] = {}
    for field, value in settings.items():
        name = _SPEC_NAMES.get(field, field)
        try:
            given[name] = _amounts(field, value, spec) if field in AMOUNT_FIELDS else value
            convert({name: given[name]}, shape)
        except ValidationError as error:
            errors[field] = error.messages
        except ManifestError as error:
            errors[field] = [error.problem]
    if errors:
        raise ValidationError(errors)
    return {name: value for name, value in (spec | given).items() if value not in ("", [], {}, {"resource": {}})}


def _amounts(field: str, typed: Mapping[str, object], spec: Json) -> Json:
    """An amount that stays the same keeps its spelling, so that a GitOps tool finds nothing to undo."""
    stored, amounts = quantities_of(spec)[field], parse_quantities(typed)
    for resource in amounts.keys() & stored.keys():
        with suppress(ValidationError):
            if parse_quantities({resource: stored[resource]})[resource] == amounts[resource]:
                amounts[resource] = stored[resource]
    return {"resource": amounts} if field == "guarantee" else dict(amounts)
