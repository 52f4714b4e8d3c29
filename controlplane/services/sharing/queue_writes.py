"""What the services of Queues and NamespaceQueues share: a guarded write, its mirror row and its audit entry."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from controlplane.cluster.port import Cluster, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Queue, quantities_of
from controlplane.db.mirror.queues import Owners, new_queue, queue_kind, queue_row, with_fields
from controlplane.db.tenants.models import AMOUNT_FIELDS, Tenant
from controlplane.services.audit import record_change
from controlplane.services.checks import NAME_RULE
from controlplane.services.errors import StaleEdit
from controlplane.services.quantities import parse_quantities
from controlplane.services.sharing import queue_store
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import QUEUE, Kind
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano import scheduling

T = TypeVar("T")


_SPEC_NAMES = {"allowed_namespaces": "allowedNamespaces"}
_FIELD_IN_MESSAGE = re.compile(
    rf"\b(?:spec\.(parent|weight|priority|allowedNamespaces|{'|'.join(AMOUNT_FIELDS)})|metadata\.(name))\b"
)


def create(actor: User, namespace: str, name: str, settings: Mapping[str, Any]) -> Queue:
    """A Queue if `namespace` is "", else a NamespaceQueue."""
    if not is_dns_subdomain(name):
        raise ValidationError({"name": NAME_RULE})
    body = new_queue(namespace, name) | {"spec": spec_with({}, settings, queue_kind(namespace))}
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
        spec = spec_with(live.get("spec") or {}, settings(live), queue_kind(row.namespace))
        return live, queue_store.change(cluster, live, live | {"spec": spec})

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
    if not (named := _FIELD_IN_MESSAGE.search(refusal)):
        return NON_FIELD_ERRORS
    return next((field for field, name in _SPEC_NAMES.items() if name == named[1]), named[1] or named[2])


def _audited_values(document: Json) -> Json:
    spec = document.get("spec") or {}
    return spec | {field: amounts for field, amounts in quantities_of(spec).items() if field in spec}


def _same_spec_since(seen_version: str, row: Queue, live: Json) -> bool:
    """A busy queue's status changes every few seconds. That alone must not make every edit stale."""
    if seen_version == live["metadata"]["resourceVersion"]:
        return True
    now = queue_row(queue_store.typed(live), Owners([]), None, None)
    same = (row.uid, row.spec) == (now["uid"], now["spec"]) and not now["problem"]
    return same and row.spec_version <= tables.version_number(seen_version) <= now["version"]


def spec_with(spec: Json, settings: Mapping[str, Any], kind: Kind = QUEUE) -> Json:
    """Raises ValidationError, by field."""
    return with_fields(spec, spec_fields(spec, settings, kind))


def spec_fields(spec: Json, settings: Mapping[str, Any], kind: Kind) -> Json:
    """The settings as a manifest has them. Raises ValidationError, by field."""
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
    return given


def _amounts(field: str, typed: Mapping[str, object], spec: Json) -> Json:
    """An amount that stays the same keeps its spelling, so that a GitOps tool finds nothing to undo."""
    stored, amounts = quantities_of(spec)[field], parse_quantities(typed)
    for resource in amounts.keys() & stored.keys():
        with suppress(ValidationError):
            if parse_quantities({resource: stored[resource]})[resource] == amounts[resource]:
                amounts[resource] = stored[resource]
    return {"resource": amounts} if field == "guarantee" else dict(amounts)
