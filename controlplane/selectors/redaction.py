"""Hides other tenants' names in what a tenant may read: shared nodes, and the texts about its own jobs."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.query import ModelIterable

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, Queue
from controlplane.db.tenants.models import Quota, Tenant, TenantNamespace
from controlplane.selectors.once import once_a_reading
from controlplane.selectors.scope import sees_all, teams_of, visible
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.queues.references import IN_CLUSTER, IN_NAMESPACE

M = TypeVar("M", bound=Model)

IN_USE = "(in use)"

_NAME = r"[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?"
_PATH = re.compile(rf"(?<![-\w./])({_NAME})/{_NAME}")
_INTRODUCED = re.compile(rf"(?i:\b(?:queue|tenant|namespace|ancestor|parent) )({_NAME})(?![-\w/])")
_TAINT = re.compile(r"(?<!\S)\S+:(?:NoSchedule|NoExecute|PreferNoSchedule)\b")
#: Names that say nothing of anyone.
_COMMON = {DEFAULT_QUEUE, ROOT_QUEUE, IN_CLUSTER.rstrip("/"), IN_NAMESPACE.rstrip("/")}


class Veil:
    """It looks the names up only once a text could hold one."""

    def __init__(self, actor: User) -> None:
        self._actor = actor

    def names_another(self, text: str) -> bool:
        """For a label or a taint, whose parts have no fixed meaning."""
        words = re.split(r"[=:/]", text.lower())
        return not self._hidden.isdisjoint([*words, *(part for word in words for part in word.split("."))])

    def text(self, text: str, *, own: str = "") -> str:
        """`own` is a name that the user wrote themselves."""

        def hide(match: re.Match[str], keep_before: int) -> str:
            hidden = match[1] != own and match[1] in self._hidden
            return match[0][:keep_before] + IN_USE if hidden else match[0]

        text = _PATH.sub(lambda match: hide(match, 0), text)
        text = _INTRODUCED.sub(lambda match: hide(match, match.start(1) - match.start()), text)
        return _TAINT.sub(lambda match: IN_USE if self.names_another(match[0]) else match[0], text)

    def data(self, value: Any, *, own: str = "", field: str = "") -> Any:
        """Every text in some JSON."""
        if isinstance(value, dict):
            return {key: self.data(item, own=own, field=key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, own=own, field=field) for item in value]
        if not isinstance(value, str):
            return value
        is_name = field.removesuffix("s").endswith(("queue", "tenant", "namespace"))
        return IN_USE if is_name and value != own and value in self._hidden else self.text(value, own=own)

    @cached_property
    def _hidden(self) -> frozenset[str]:
        return _hidden_from(self._actor)


class TenantVeil(Veil):
    """For what is sent to a tenant as a whole."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant

    @cached_property
    def _hidden(self) -> frozenset[str]:
        tenant = self._tenant
        own = _names(
            tenant.namespaces.all(), tenant.quotas.all(), Queue.objects.filter(namespace="", tenant=tenant.name)
        )
        return _all_but({tenant.name, *(name for (name,) in own)})


def veiled(rows: QuerySet[M], actor: User, hide: Callable[[M, Veil], None]) -> QuerySet[M]:
    """For a tenant's member, `hide` is applied to each row as it is read. The rows can still be filtered and paged."""
    if sees_all(actor):
        return rows
    veil = Veil(actor)

    class Veiled(ModelIterable):  # type: ignore[type-arg]
        def __iter__(self) -> Iterator[M]:
            for row in list(super().__iter__()):
                hide(row, veil)
                yield row

    rows = rows.all()
    rows._iterable_class = Veiled
    return rows


def own_victims(victims: list[Any], namespace: str) -> list[Any]:
    """Those of a drain's victims that the hero's tenant may know of. The others show only in its totals."""
    return [victim for victim in victims if victim["namespace"] == namespace]


@once_a_reading
def _hidden_from(actor: User) -> frozenset[str]:
    own = {name for team in teams_of(actor) for name in (team.name, *team.namespaces)}
    own.update(name for (name,) in _names(visible(Quota, actor), visible(Queue, actor).filter(namespace="")))
    return _all_but(own)


def _all_but(own: set[str]) -> frozenset[str]:
    queues = Queue.objects.filter(namespace="").exclude(tenant="")
    in_use = Job.objects.values_list("namespace").distinct()
    names = _names(Tenant.objects.all(), TenantNamespace.objects.all(), Quota.objects.all(), queues).union(in_use)
    return frozenset({name for (name,) in names} - own - _COMMON)


def _names(*tables: QuerySet[Any]) -> QuerySet[Any]:
    first, *others = (rows.order_by().values_list("name") for rows in tables)
    return first.union(*others)
