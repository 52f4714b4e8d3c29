"""Creates, changes and deletes Queues: in the cluster first, then in the mirror.

Each service raises PermissionDenied, ValidationError (by field where one is to blame) or ClusterDown. Those for an
existing queue also raise Queue.DoesNotExist and StaleEdit.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypedDict, TypeVar, cast

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from controlplane.accounts.models import User
from controlplane.admission import Admission
from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.controllers.writer import merge_patch
from controlplane.mirror import tables
from controlplane.mirror.models import Queue
from controlplane.mirror.rows import QUEUE_REPORT_COLUMNS, queue_row, stored_queues
from controlplane.selectors import get_queue
from controlplane.services.errors import ClusterDown, StaleEdit
from scheduler.manifests import scheduling
from scheduler.manifests.codec import convert, read
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.meta import Json, ManifestError, Quantity, Unreadable
from scheduler.quantity import QuantityError, to_amount

T = TypeVar("T")

MAX_RESOURCES = 100
#: How often a write is tried while only the queue's status changes under it.
ATTEMPTS = 4

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAME = re.compile(rf"(?=.{{1,253}}\Z){_SUBDOMAIN}")
_RESOURCE = re.compile(rf"(?=.{{1,317}}\Z)({_SUBDOMAIN}/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
_NAME_RULE = "Use at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit."


class QueueSettings(TypedDict, total=False):
    """A setting that is given replaces the queue's own whole; the others stay as they are."""

    parent: str
    weight: int
    priority: int
    reclaimable: bool
    capability: Mapping[str, Quantity]
    deserved: Mapping[str, Quantity]
    guarantee: Mapping[str, Quantity]


_FIELD_IN_MESSAGE = re.compile(rf"\b(?:spec\.({'|'.join(QueueSettings.__annotations__)})|metadata\.(name))\b")


def create_queue(*, actor: User, name: str, settings: QueueSettings) -> Queue:
    _require_admin(actor)
    if not _NAME.fullmatch(name):
        raise ValidationError({"name": _NAME_RULE})
    body: Json = {"apiVersion": QUEUE.api_version, "kind": QUEUE.name, "metadata": {"name": name}}
    body["spec"] = _spec_with({}, settings)
    with _cluster() as cluster:
        try:
            created = cluster.create(QUEUE, Admission(cluster, None).review(QUEUE, "CREATE", body, None) or body)
        except Conflict:
            raise ValidationError({"name": f"A queue named {name} exists already."}) from None
    return _mirror(created)


def update_queue(*, actor: User, name: str, settings: QueueSettings, seen_version: str) -> Queue:
    def patch(cluster: Cluster, live: Json) -> Json:
        spec = live.get("spec") or {}
        wanted = live | {"spec": _spec_with(spec, settings)}
        wanted = Admission(cluster, None).review(QUEUE, "UPDATE", wanted, live) or wanted
        guard = {"resourceVersion": live["metadata"]["resourceVersion"]}
        return cluster.patch(QUEUE, "", name, {"metadata": guard, "spec": merge_patch(spec, wanted["spec"])})

    return _mirror(_if_unchanged(actor, name, seen_version, patch))


def delete_queue(*, actor: User, name: str, seen_version: str | None = None) -> None:
    def delete(cluster: Cluster, live: Json) -> None:
        Admission(cluster, None).review(QUEUE, "DELETE", None, live)
        cluster.delete(QUEUE, "", name, version=live["metadata"]["resourceVersion"])

    _if_unchanged(actor, name, seen_version, delete)
    # A finalizer may keep it; the watch then brings its row back.
    tables.write(Queue, [], gone=[name])


def _require_admin(actor: User) -> None:
    if not (actor.is_authenticated and actor.is_admin):
        raise PermissionDenied("Only an admin can change queues.")


@contextmanager
def _cluster() -> Iterator[Cluster]:
    try:
        yield current_cluster()
    except Refused as error:
        named = _FIELD_IN_MESSAGE.search(str(error))
        raise ValidationError({(named[1] or named[2]) if named else NON_FIELD_ERRORS: str(error)}) from None
    except ClusterError as error:
        raise ClusterDown(f"The cluster did not confirm the change: {error}") from None


def _if_unchanged(actor: User, name: str, seen_version: str | None, write: Callable[[Cluster, Json], T]) -> T:
    _require_admin(actor)
    row = get_queue(actor=actor, name=name)
    with _cluster() as cluster:
        try:
            for _ in range(ATTEMPTS):
                live = cluster.get(QUEUE, "", name)
                if seen_version is not None and not _same_spec_since(seen_version, row, live):
                    _mirror(live)
                    break
                with suppress(Conflict):
                    return write(cluster, live)
        except NotFound:
            tables.write(Queue, [], gone=[name])
            raise Queue.DoesNotExist(f"Queue {name} has been deleted.") from None
    raise StaleEdit(f"Queue {name} has changed since you read it. Read it again, then repeat your change.")


def _same_spec_since(seen_version: str, row: Queue, live: Json) -> bool:
    """A busy queue's status changes every few seconds. That alone must not make every edit stale."""
    if seen_version == live["metadata"]["resourceVersion"]:
        return True
    now = queue_row(_typed(live), None, None)
    same = (row.uid, row.spec) == (now["uid"], now["spec"]) and not now["problem"]
    return same and row.spec_version <= tables.version_number(seen_version) <= now["version"]


def _spec_with(spec: Json, settings: QueueSettings) -> Json:
    given: Json = dict(settings)
    errors: dict[str, list[str]] = {}
    for field, value in settings.items():
        if isinstance(value, Mapping):
            errors[field] = list(_amount_errors(value))
            amounts = {resource: str(quantity).strip() for resource, quantity in value.items()}
            given[field] = {"resource": amounts} if field == "guarantee" else amounts
        try:
            convert({field: given[field]}, scheduling.QueueSpec)
        except ManifestError as error:
            errors[field] = [error.problem]
    if settings.get("parent") and not _NAME.fullmatch(settings["parent"]):
        errors["parent"] = [_NAME_RULE]
    if failed := {field: messages for field, messages in errors.items() if messages}:
        raise ValidationError(failed)
    return {field: value for field, value in (spec | given).items() if value not in ("", {}, {"resource": {}})}


def _amount_errors(amounts: Mapping[str, Any]) -> Iterator[str]:
    if len(amounts) > MAX_RESOURCES:
        yield f"Name at most {MAX_RESOURCES} resources."
        return
    for resource, quantity in amounts.items():
        if not _RESOURCE.fullmatch(resource):
            yield f"{resource[:80]!r} is not a resource name, such as cpu, memory or nvidia.com/gpu."
            continue
        try:
            to_amount(resource, str(quantity))
        except QuantityError as error:
            yield f"{resource}: {error}"


def _typed(document: Json) -> scheduling.Queue | Unreadable:
    return cast("scheduling.Queue | Unreadable", read(QUEUE, document))


def _mirror(document: Json) -> Queue:
    queue = _typed(document)
    row = queue_row(queue, None, stored_queues([queue.key]).get(queue.key))
    tables.write(Queue, [row], keep=QUEUE_REPORT_COLUMNS)
    return Queue.objects.filter(key=queue.key).first() or Queue(**row)
