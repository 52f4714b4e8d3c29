"""Creates, changes, closes, opens and deletes Queues: in the cluster first, then in the mirror and the audit log.

Each service raises PermissionDenied, ValidationError (by field where one is to blame) or ClusterDown. Those for an
existing queue also raise Queue.DoesNotExist and StaleEdit, or WrongState if it cannot be closed, opened or deleted.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypedDict

from django.core.exceptions import ValidationError

from controlplane.cluster.port import Cluster, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import SHUT_STATES, Queue
from controlplane.db.tenants.models import Quota
from controlplane.selectors.sharing.queues import get_queue
from controlplane.services.checks import NAME_RULE
from controlplane.services.commands import Commanded, send_command
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.sharing import queue_store, queue_writes
from scheduler.manifests.dns import is_dns_label, is_dns_subdomain
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.meta import Json, Quantity
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.queues.tenancy import ANY_NAMESPACE

MAX_NAMESPACES = 1000


class QueueSettings(TypedDict, total=False):
    """A setting that is given replaces the queue's own whole; the others stay as they are."""

    parent: str
    weight: int
    priority: int
    reclaimable: bool
    allowed_namespaces: list[str]
    capability: Mapping[str, Quantity]
    deserved: Mapping[str, Quantity]
    guarantee: Mapping[str, Quantity]
    user_capability: Mapping[str, Quantity]
    #: Durations, or "" for none.
    max_runtime: str
    default_runtime: str
    min_runtime: str
    idle_timeout: str
    reserve_after: str


def create_queue(*, actor: User, name: str, settings: QueueSettings) -> Queue:
    require_admin(actor, "change queues")
    _check_names(settings)
    return queue_writes.create(actor, "", name, settings)


def update_queue(*, actor: User, name: str, settings: QueueSettings, seen_version: str) -> Queue:
    row = _changeable(actor, name)
    _check_names(settings)

    def allowed(live: Json) -> QueueSettings:
        namespaces = (live.get("spec") or {}).get("allowedNamespaces") or []
        if set(settings.get("allowed_namespaces", namespaces)) != set(namespaces) and (tenant := _quota_holder(name)):
            raise ValidationError({"allowed_namespaces": f"These are the namespaces of tenant {tenant}; edit that."})
        return settings

    return queue_writes.update(actor, row, seen_version, allowed)


def delete_queue(*, actor: User, name: str, seen_version: str | None = None) -> None:
    row = _changeable(actor, name)
    if tenant := _quota_holder(name):
        raise WrongState(f"Queue {name} is a quota of tenant {tenant}. Delete that quota, or the tenant.")
    queue_writes.delete(actor, row, seen_version)


def close_queue(*, actor: User, name: str) -> Commanded[Queue]:
    """It takes and starts nothing new, and nor do the queues below it. What runs carries on."""

    def check(cluster: Cluster, live: Json) -> None:
        if name == ROOT_QUEUE:
            raise WrongState("The queue root cannot be closed. Close the queues below it.")
        if _is_shut(live):
            raise WrongState(f"Queue {name} is {_state(live)} already.")

    return _command(actor, name, check, shut=True)


def open_queue(*, actor: User, name: str) -> Commanded[Queue]:
    def check(cluster: Cluster, live: Json) -> None:
        if not _is_shut(live):
            raise WrongState(f"Queue {name} is Open already.")
        with suppress(NotFound):
            if (parent := (live.get("spec") or {}).get("parent")) and _is_shut(cluster.get(QUEUE, "", parent)):
                raise WrongState(f"Queue {name} cannot open while its parent is closed. Open {parent} first.")

    return _command(actor, name, check, shut=False)


def _command(actor: User, name: str, check: Callable[[Cluster, Json], None], *, shut: bool) -> Commanded[Queue]:
    verb, state = ("close", "Closed") if shut else ("open", "Open")

    def send(cluster: Cluster, live: Json) -> tuple[str, Json, bool]:
        check(cluster, live)
        action = f"{verb.title()}Queue"
        latest, done = send_command(cluster, QUEUE, live, action, actor=actor, done=lambda it: _is_shut(it) == shut)
        return _state(live), latest, done

    before, latest, done = queue_writes.if_unchanged(_changeable(actor, name), None, send)
    row = queue_store.mirror(latest)
    return Commanded(
        queue_writes.audited(actor, verb, row, {"spec": {"state": before}}, {"spec": {"state": state}}), done
    )


def _changeable(actor: User, name: str) -> Queue:
    require_admin(actor, "change queues")
    return get_queue(actor=actor, name=name)


def _quota_holder(name: str) -> str | None:
    return Quota.objects.filter(name=name).values_list("tenant__name", flat=True).first()


def _check_names(settings: QueueSettings) -> None:
    errors = {}
    if settings.get("parent") and not is_dns_subdomain(settings["parent"]):
        errors["parent"] = NAME_RULE
    namespaces = settings.get("allowed_namespaces", [])
    if len(namespaces) > MAX_NAMESPACES:
        errors["allowed_namespaces"] = f"Name at most {MAX_NAMESPACES} namespaces."
    elif wrong := [each for each in namespaces if each != ANY_NAMESPACE and not is_dns_label(each)]:
        errors["allowed_namespaces"] = f"{wrong[0][:80]!r} is neither a namespace's name nor “{ANY_NAMESPACE}”."
    if errors:
        raise ValidationError(errors)


def _state(queue: Json) -> str:
    return (queue.get("status") or {}).get("state") or "Open"


def _is_shut(queue: Json) -> bool:
    return _state(queue) in SHUT_STATES
