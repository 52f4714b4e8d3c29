"""Writes tenants into the cluster. Every step may be repeated, so a second attempt finishes a failed one.

Each function raises ClusterError, beside what it names.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

import msgspec
from django.core.exceptions import ValidationError

from controlplane.admission.lookups import Lookups
from controlplane.admission.queues import some
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused
from controlplane.db.mirror.queues import new_queue
from controlplane.services.errors import StaleEdit
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queue_settings import with_settings
from controlplane.services.sharing.queues import QueueSettings
from controlplane.services.tenancy.tenant_manifests import (
    Terms,
    allowing,
    bound_queue,
    grant,
    grant_name,
    marked_default,
    owner_of,
    stand_in_name,
    unbound_queue,
)
from controlplane.services.writing import despite_conflicts, find_object
from scheduler.manifests.amounts import PODS
from scheduler.manifests.kinds import NAMESPACE, PRIORITY_CLASS, QUEUE, ROLE, ROLE_BINDING, Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import GPU, TENANT

Edit = Callable[[Json], Json]


def check_namespaces(cluster: Cluster, tenant: str, namespaces: Collection[str]) -> None:
    """Raises ValidationError for those that are going, or that the cluster gives to another tenant."""
    problems = [
        f"{name} is listed by the Queue {queue['metadata']['name']} of the tenant {owner}. Take it from there first."
        for queue in labelled(cluster, QUEUE, TENANT)
        if (owner := owner_of(queue)) not in ("", tenant)
        for name in (queue.get("spec") or {}).get("allowedNamespaces") or ()
        if name in namespaces
    ]
    for name in sorted(namespaces):
        if (live := find_object(cluster, NAMESPACE, name)) and live["metadata"].get("deletionTimestamp"):
            problems.append(f"{name} is being deleted. Wait until it has gone.")
    if problems:
        raise ValidationError({"namespaces": problems})


def check_vacated(cluster: Cluster, namespaces: Collection[str]) -> None:
    """Raises ValidationError for those with unfinished work, which their next tenant could see and delete."""
    lookups = Lookups(cluster, None)
    problems = [
        f"{name} has unfinished work ({some(work)}). Wait for it to end, or delete it, before you take the namespace."
        for name in sorted(namespaces)
        if (work := [each.metadata.name for each in lookups.unfinished(name)])
    ]
    if problems:
        raise ValidationError({"namespaces": problems})


def check_priority_classes(cluster: Cluster, names: Collection[str]) -> None:
    """Raises ValidationError for those that the cluster does not have."""
    known = {each.key for each in Lookups(cluster, None).all_of(PRIORITY_CLASS)} if names else set()
    if missing := sorted(set(names) - known):
        usable = [name for name in known if not name.startswith("system-")]
        advice = f"It has {some(usable)}." if usable else "Create it first."
        raise ValidationError({"priority_classes": f"The cluster has no PriorityClass {some(missing)}. {advice}"})


def listed_namespaces(cluster: Cluster, tenant: str) -> frozenset[str]:
    """Those that the tenant's Queues allow now."""
    specs = (queue.get("spec") or {} for queue in labelled(cluster, QUEUE, f"{TENANT}={tenant}"))
    return frozenset(name for spec in specs for name in spec.get("allowedNamespaces") or ())


def apply_access(cluster: Cluster, terms: Terms) -> None:
    """Makes the namespaces that are missing, and grants the groups their rights there and nowhere else."""
    granted = terms.namespaces if terms.groups else frozenset()
    for kind in (ROLE_BINDING, ROLE):
        for meta in (each["metadata"] for each in labelled(cluster, kind, f"{TENANT}={terms.tenant}")):
            if meta["name"] == grant_name(terms.tenant) and meta["namespace"] not in granted:
                with suppress(NotFound):
                    cluster.delete(kind, meta["namespace"], meta["name"])
    for namespace in sorted(terms.namespaces):
        if not find_object(cluster, NAMESPACE, namespace):
            with suppress(Conflict):
                cluster.create(NAMESPACE, {"metadata": {"name": namespace}})
        for kind, body in grant(terms, namespace).items() if granted else ():
            try:
                cluster.create(kind, body)
            except Conflict:
                cluster.patch(kind, namespace, body["metadata"]["name"], body)


def put_queue(
    cluster: Cluster, terms: Terms, name: str, settings: QueueSettings, *, is_default: bool, check_only: bool = False
) -> None:
    """Makes a quota's Queue, or takes over the one that has the tenant's label. Raises ValidationError."""

    def edit(queue: Json) -> Json:
        return marked_default(bound_queue(with_settings(queue, settings), terms), is_default)

    if not (live := queue_store.find(cluster, name)):
        queue_store.create(cluster, edit(new_queue("", name)), for_tenant=True, check_only=check_only)
    elif live["metadata"].get("deletionTimestamp"):
        raise ValidationError({"name": f"The queue {name} is being deleted. Wait until it has gone."})
    elif owner_of(live) != terms.tenant:
        advice = (
            f"Choose another name, adopt it as a new tenant, or hand it over with the label {TENANT}={terms.tenant}."
        )
        raise ValidationError({"name": f"A queue named {name} exists already. {advice}"})
    else:
        edit_queue(cluster, name, edit, check_only=check_only)


def put_stand_in(cluster: Cluster, terms: Terms) -> None:
    """For a tenant with no quota. The cluster knows a tenant only by its Queues, so it gets one that holds nothing."""
    name = stand_in_name(terms.tenant)
    if queue_store.find(cluster, name):
        edit_queue(cluster, name, lambda queue: bound_queue(allowing(queue, []), terms))
    else:
        put_queue(cluster, terms, name, {"capability": {PODS: "0", GPU: "0"}}, is_default=False)


def drop_stand_in(cluster: Cluster, tenant: str) -> None:
    """It is disowned first, so that work which names no queue leaves it. Work that names it keeps it."""
    name = stand_in_name(tenant)
    if (live := queue_store.find(cluster, name)) and owner_of(live) == tenant:
        edit_queue(cluster, name, unbound_queue)
        with suppress(Refused):
            queue_store.delete(cluster, [live])


def edit_queue(cluster: Cluster, name: str, edit: Edit, *, only_of: str = "", check_only: bool = False) -> None:
    """A Queue that has gone, or is not the tenant `only_of`'s, is left so. Raises StaleEdit if it never holds still."""

    def attempt() -> None:
        if (live := queue_store.find(cluster, name)) and only_of in ("", owner_of(live)):
            queue_store.change(cluster, live, edit(live), for_tenant=True, check_only=check_only)

    with suppress(NotFound):
        despite_conflicts(attempt, StaleEdit(f"Queue {name} keeps changing. Try again."))


def delete_queues(cluster: Cluster, tenant: str, names: Iterable[str]) -> None:
    """All are judged before any goes, except parents of the others. A Queue that lost the tenant's label stays."""
    found = {name: queue_store.find(cluster, name) for name in names}
    left = {name: live for name, live in found.items() if live and owner_of(live) == tenant}
    while left:
        parents = {(live.get("spec") or {}).get("parent") for live in left.values()}
        queue_store.delete(cluster, [left.pop(name) for name in sorted(left.keys() - parents or left)])


def disown_queues(cluster: Cluster, tenant: str) -> None:
    """Takes the tenant's marks off its Queues, which keep their specs."""
    for queue in labelled(cluster, QUEUE, f"{TENANT}={tenant}"):
        edit_queue(cluster, queue["metadata"]["name"], unbound_queue, only_of=tenant)


def labelled(cluster: Cluster, kind: Kind, labels: str) -> list[Json]:
    return [msgspec.json.decode(item) for item in cluster.list(kind, labels=labels).items]
