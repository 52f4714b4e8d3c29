"""What the services of Queues and NamespaceQueues share: a guarded write, its mirror row and its audit entry."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from controlplane.cluster.port import Cluster, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Queue
from controlplane.db.mirror.models.queues import TIME_SETTINGS, times_of
from controlplane.db.mirror.queues import Owners, edited_part, new_queue, queue_kind, queue_row
from controlplane.db.tenants.models import AMOUNT_FIELDS, Tenant
from controlplane.services.audit import record_change
from controlplane.services.checks import NAME_RULE
from controlplane.services.errors import StaleEdit
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queue_settings import SPEC_NAMES, amounts_of, with_settings
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.meta import Json
from scheduler.manifests.time.limits import field_of

T = TypeVar("T")


_FIELD_IN_MESSAGE = re.compile(
    rf"\b(?:spec\.(parent|weight|priority|allowedNamespaces|{'|'.join(AMOUNT_FIELDS)})|metadata\.(name))\b"
)


def create(actor: User, namespace: str, name: str, settings: Mapping[str, Any]) -> Queue:
    """A Queue if `namespace` is "", else a NamespaceQueue."""
    if not is_dns_subdomain(name):
        raise ValidationError({"name": NAME_RULE})
    body = with_settings(new_queue(namespace, name), settings)
    with reaching_cluster(blamed_field) as cluster:
        # Asked first, since admission would blame a taken name on the rules that the two then break together.
        if queue_store.find(cluster, name, namespace):
            raise queue_store.name_taken(name)
        try:
            created = queue_store.create(cluster, body)
        except NotFound:
            if not namespace:
                raise
            raise ValidationError({"namespace": f"The cluster has no namespace {namespace}."}) from None
    return audited(actor, "create", queue_store.row_of(created), None, created)


def update(
    actor: User,
    row: Queue,
    seen_version: str | None,
    settings: Callable[[Json], Mapping[str, Any]],
    action: str = "update",
) -> Queue:
    """`settings` is given the object as the cluster has it, and may refuse."""

    def patch(cluster: Cluster, live: Json) -> tuple[Json, Json]:
        return live, queue_store.change(cluster, live, with_settings(live, settings(live)))

    before, after = if_unchanged(row, seen_version, patch)
    updated = queue_store.row_of(after)
    # One tenant must not read, in the entry of a queue that moved, what it was under another.
    return audited(actor, action, updated, before, after, shared=updated.tenant == row.tenant)


def delete(actor: User, row: Queue, seen_version: str | None) -> None:
    def remove(cluster: Cluster, live: Json) -> Json:
        queue_store.delete(cluster, [live], if_unchanged=True)
        return live

    audited(actor, "delete", row, if_unchanged(row, seen_version, remove), None)


def if_unchanged(row: Queue, seen_version: str | None, write: Callable[[Cluster, Json], T]) -> T:
    """Calls `write` with the live object, unless its spec has changed since `seen_version`."""

    def attempt() -> T:
        live = cluster.get(queue_kind(row.namespace), row.namespace, row.name)
        if seen_version is not None and not _same_spec_since(seen_version, row, live):
            queue_store.mirror(live)
            raise changed_since_read(row.key)
        return write(cluster, live)

    with reaching_cluster(blamed_field) as cluster:
        try:
            return despite_conflicts(attempt, changed_since_read(row.key))
        except NotFound:
            queue_store.forget(row.key)
            raise Queue.DoesNotExist(f"Queue {row.key} has been deleted.") from None


def changed_since_read(key: str) -> StaleEdit:
    return StaleEdit(f"Queue {key} has changed since you read it. Read it again, then repeat your change.")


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
    if setting := next((name for name, key in TIME_SETTINGS.items() if field_of(key) in refusal), None):
        return setting
    if not (named := _FIELD_IN_MESSAGE.search(refusal)):
        return NON_FIELD_ERRORS
    return next((field for field, name in SPEC_NAMES.items() if name == named[1]), named[1] or named[2])


def _audited_values(document: Json) -> Json:
    spec = document.get("spec") or {}
    times = {setting: text for setting, text in times_of(document.get("metadata", {})).items() if text}
    return (
        spec | times | {field: amounts for field, amounts in amounts_of(document).items() if amounts or field in spec}
    )


def _same_spec_since(seen_version: str, row: Queue, live: Json) -> bool:
    """A busy queue's status changes every few seconds. That alone must not make every edit stale."""
    if seen_version == live["metadata"]["resourceVersion"]:
        return True
    now = queue_row(queue_store.typed(live), Owners([]), None, None)
    same = edited_part(vars(row)) == edited_part(now) and not now["problem"]
    return same and row.spec_version <= tables.version_number(seen_version) <= now["version"]
