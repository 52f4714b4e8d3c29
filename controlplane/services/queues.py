"""Creates, changes, closes, opens and deletes Queues: in the cluster first, then in the mirror.

Each service raises PermissionDenied, ValidationError (by field where one is to blame) or ClusterDown. Those for an
existing queue also raise Queue.DoesNotExist and StaleEdit, or WrongState if it cannot be closed or opened.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypedDict, TypeVar, cast

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from controlplane.accounts.models import User
from controlplane.admission import Admission
from controlplane.cluster.port import Cluster, Conflict, NotFound
from controlplane.controllers.writer import merge_patch
from controlplane.mirror import tables
from controlplane.mirror.models import Queue
from controlplane.mirror.queues import REPORT_COLUMNS, Owners, queue_row, stored_queues
from controlplane.selectors import get_queue
from controlplane.services.commands import Commanded, send_command
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.writing import NAME_RULE, OBJECT_NAME, SUBDOMAIN, reaching_cluster, require_admin
from scheduler.manifests import scheduling
from scheduler.manifests.codec import convert, read
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.meta import Json, ManifestError, Quantity, Unreadable
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.quantity import QuantityError, to_amount

T = TypeVar("T")

MAX_RESOURCES = 100
#: How often a write is tried while only the queue's status changes under it.
ATTEMPTS = 4

SHUT_STATES = ("Closing", "Closed")

_RESOURCE = re.compile(rf"(?=.{{1,317}}\Z)({SUBDOMAIN}/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)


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
    require_admin(actor, "change queues")
    if not OBJECT_NAME.fullmatch(name):
        raise ValidationError({"name": NAME_RULE})
    body: Json = {"apiVersion": QUEUE.api_version, "kind": QUEUE.name, "metadata": {"name": name}}
    body["spec"] = _spec_with({}, settings)
    with reaching_cluster(_blamed_field) as cluster:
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


def close_queue(*, actor: User, name: str) -> Commanded[Queue]:
    """It takes and starts nothing new, and nor do the queues below it. What runs carries on."""

    def close(cluster: Cluster, live: Json) -> tuple[Json, bool]:
        if name == ROOT_QUEUE:
            raise WrongState("The queue root cannot be closed. Close the queues below it.")
        if _is_shut(live):
            raise WrongState(f"Queue {name} is {live['status']['state']} already.")
        return send_command(cluster, QUEUE, live, "CloseQueue", actor=actor, done=_is_shut)

    live, done = _if_unchanged(actor, name, None, close)
    return Commanded(_mirror(live), done)


def open_queue(*, actor: User, name: str) -> Commanded[Queue]:
    def reopen(cluster: Cluster, live: Json) -> tuple[Json, bool]:
        if not _is_shut(live):
            raise WrongState(f"Queue {name} is Open already.")
        with suppress(NotFound):
            if (parent := (live.get("spec") or {}).get("parent")) and _is_shut(cluster.get(QUEUE, "", parent)):
                raise WrongState(f"Queue {name} cannot open while its parent is closed. Open {parent} first.")
        return send_command(cluster, QUEUE, live, "OpenQueue", actor=actor, done=lambda queue: not _is_shut(queue))

    live, done = _if_unchanged(actor, name, None, reopen)
    return Commanded(_mirror(live), done)


def _is_shut(queue: Json) -> bool:
    return (queue.get("status") or {}).get("state") in SHUT_STATES


def _blamed_field(refusal: str) -> str:
    named = _FIELD_IN_MESSAGE.search(refusal)
    return (named[1] or named[2]) if named else NON_FIELD_ERRORS


def _if_unchanged(actor: User, name: str, seen_version: str | None, write: Callable[[Cluster, Json], T]) -> T:
    require_admin(actor, "change queues")
    row = get_queue(actor=actor, name=name)
    with reaching_cluster(_blamed_field) as cluster:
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
    now = queue_row(_typed(live), Owners([]), None, None)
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
    if settings.get("parent") and not OBJECT_NAME.fullmatch(settings["parent"]):
        errors["parent"] = [NAME_RULE]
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
    row = queue_row(queue, Owners([]), None, stored_queues([queue.key]).get(queue.key))
    tables.write(Queue, [row], keep=REPORT_COLUMNS)
    return Queue.objects.filter(key=queue.key).first() or Queue(**row)
