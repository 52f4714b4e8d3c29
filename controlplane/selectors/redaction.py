"""Whose names a user or a tenant may not be told, and rows that are redacted as they are read."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, Queue
from controlplane.db.tenants.models import Quota, Tenant, TenantNamespace
from controlplane.selectors.once import once_a_reading
from controlplane.selectors.scope import namespaces_of, sees_all, teams_of, visible
from scheduler.reasons.redaction import Naming, Redactor

M = TypeVar("M", bound=Model)

#: It looks the names up when it is first called, which most rows never need.
LazyRedactor = Callable[[], Redactor]


def redactor_for(actor: User) -> Redactor | None:
    """None for an admin or a viewer."""
    return None if sees_all(actor) else _for_member(actor)


def redactor_for_tenant(tenant: Tenant) -> Redactor:
    """For what is sent to a tenant as a whole."""
    queues = _names(tenant.quotas.all(), Queue.objects.filter(namespace="", tenant=tenant.name))
    return _redactor(tenant.namespace_names, [tenant.name], queues)


def redacted(rows: QuerySet[M], actor: User, hide: Callable[[M, LazyRedactor], None]) -> QuerySet[M]:
    """For a tenant's member, `hide` is applied to each row as it is read. The rows can still be filtered and paged."""
    if sees_all(actor):
        return rows
    redactor = cache(lambda: _for_member(actor))

    class Redacted(ModelIterable):  # type: ignore[type-arg]
        def __iter__(self) -> Iterator[M]:
            for row in list(super().__iter__()):
                hide(row, redactor)
                yield row

    rows = rows.all()
    rows._iterable_class = Redacted
    return rows


def own_victims(victims: list[Any], namespace: str, redactor: Redactor) -> list[Any]:
    """Those of a drain's victims that the hero's tenant may know of. The others show only in its totals."""
    own = (victim for victim in victims if victim["namespace"] == namespace)
    return [victim | {"queue": redactor.shown(victim["queue"], Naming.QUEUE)} for victim in own]


@once_a_reading
def _for_member(actor: User) -> Redactor:
    queues = _names(visible(Quota, actor), visible(Queue, actor).filter(namespace=""))
    return _redactor(namespaces_of(actor), [team.name for team in teams_of(actor)], queues)


def _redactor(namespaces: Iterable[str], tenants: Iterable[str], queues: QuerySet[Any]) -> Redactor:
    owned = Queue.objects.filter(namespace="").exclude(tenant="")
    in_use = Job.objects.values_list("namespace").distinct()
    taken = _names(Tenant.objects.all(), TenantNamespace.objects.all(), Quota.objects.all(), owned).union(in_use)
    known = frozenset(tenants).union(name for (name,) in queues)
    return Redactor(frozenset(namespaces), frozenset(name for (name,) in taken), known)


def _names(*tables: QuerySet[Any]) -> QuerySet[Any]:
    first, *others = (rows.order_by().values_list("name") for rows in tables)
    return first.union(*others)
