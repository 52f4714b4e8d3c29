"""NamespaceQueues, which admins and the owners of the namespace's tenant manage. They raise what `queues` does."""

from collections.abc import Mapping
from typing import TypedDict

from django.core.exceptions import ValidationError

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.selectors.sharing.queues import get_queue
from controlplane.services.checks import LABEL_RULE
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_tenant_owner
from controlplane.services.sharing import queue_writes
from scheduler.manifests.dns import is_dns_label, is_dns_subdomain
from scheduler.manifests.meta import Json, Quantity
from scheduler.queues.references import IN_CLUSTER


class NamespaceQueueSettings(TypedDict, total=False):
    """A setting that is given replaces the queue's own whole; the others stay as they are."""

    #: `cluster/NAME`, or the name of a NamespaceQueue beside it.
    parent: str
    priority: int
    reclaimable: bool
    capability: Mapping[str, Quantity]
    deserved: Mapping[str, Quantity]
    guarantee: Mapping[str, Quantity]
    user_capability: Mapping[str, Quantity]
    #: Durations, or "" for none.
    max_runtime: str
    default_runtime: str
    idle_timeout: str
    reserve_after: str


def create_namespace_queue(*, actor: User, namespace: str, name: str, settings: NamespaceQueueSettings) -> Queue:
    require_tenant_owner(actor, namespace)
    if not is_dns_label(namespace):
        raise ValidationError({"namespace": LABEL_RULE})
    _check_parent(settings.get("parent", ""))
    return queue_writes.create(actor, namespace, name, settings)


def update_namespace_queue(
    *, actor: User, namespace: str, name: str, settings: NamespaceQueueSettings, seen_version: str
) -> Queue:
    row = _changeable(actor, namespace, name)
    if settings.get("parent", row.named_parent) != row.named_parent:
        _check_parent(settings["parent"])
    return queue_writes.update(actor, row, seen_version, lambda live: settings)


def delete_namespace_queue(*, actor: User, namespace: str, name: str, seen_version: str | None = None) -> None:
    queue_writes.delete(actor, _changeable(actor, namespace, name), seen_version)


def close_namespace_queue(*, actor: User, namespace: str, name: str) -> Queue:
    """It takes and starts nothing new, and is Closed once its work has ended."""
    return _set_state(actor, namespace, name, "close", "Closed")


def open_namespace_queue(*, actor: User, namespace: str, name: str) -> Queue:
    return _set_state(actor, namespace, name, "open", "Open")


def _set_state(actor: User, namespace: str, name: str, action: str, state: str) -> Queue:
    def settings(live: Json) -> Json:
        if ((live.get("spec") or {}).get("state") or "Open") == state:
            raise WrongState(f"Queue {namespace}/{name} is {state.lower()} already.")
        return {"state": state}

    return queue_writes.update(actor, _changeable(actor, namespace, name), None, settings, action)


def _changeable(actor: User, namespace: str, name: str) -> Queue:
    require_tenant_owner(actor, namespace)
    return get_queue(actor=actor, namespace=namespace, name=name)


def _check_parent(parent: str) -> None:
    if parent and not is_dns_subdomain(parent.removeprefix(IN_CLUSTER)):
        raise ValidationError({"parent": f"Write “{IN_CLUSTER}NAME”, or the name of a queue in the same namespace."})
