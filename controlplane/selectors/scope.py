"""Which rows a user may see. Every selector starts here."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from django.db.models import Model, Q, QuerySet

from controlplane.db.accounts.models import ApiToken, User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import HyperNode, Node, Queue, Reservation, SchedulerHealth, TrendSample
from controlplane.db.notices.models import Webhook
from controlplane.db.tenants.models import (
    Invitation,
    MemberRole,
    Membership,
    Quota,
    QuotaRequest,
    ReservationRequest,
    Tenant,
    TenantNamespace,
)
from controlplane.db.usage.models import Price
from controlplane.selectors.once import once_a_reading

M = TypeVar("M", bound=Model)

#: As a filter's value, asks for the rows that have none. No reason's code or label's value looks like it.
UNSET = "-"

#: About the whole cluster, so every tenant sees the rows. Their selectors blank what could name a tenant.
_SHARED = (HyperNode, Node, Price, Reservation, SchedulerHealth, TrendSample)
_TENANT_PATHS: dict[type[Model], str] = {
    Tenant: "pk",
    TenantNamespace: "tenant",
    Membership: "tenant",
    Quota: "tenant",
    QuotaRequest: "quota__tenant",
    ReservationRequest: "quota__tenant",
    AuditEntry: "tenant",
}
#: Credentials, which being a viewer does not show.
_PRIVATE: dict[type[Model], Callable[[User], Q]] = {
    User: lambda actor: Q(pk=actor.pk),
    ApiToken: lambda actor: Q(user=actor),
    Invitation: lambda actor: Q(tenant__in=tenants_of(actor, role=MemberRole.OWNER)),
    Webhook: lambda actor: Q(tenant__in=tenants_of(actor, role=MemberRole.OWNER)),
}


class Team(NamedTuple):
    """A tenant that someone belongs to."""

    pk: int
    name: str
    title: str
    role: str
    namespaces: list[str]


def sees_all(actor: User) -> bool:
    return actor.is_authenticated and actor.sees_everything


def tenants_of(actor: User, *, role: str = "") -> QuerySet[Tenant]:
    """Those that the actor belongs to, in that role if one is given. Being an admin or a viewer adds none."""
    if not (actor.is_authenticated and actor.is_active):
        return Tenant.objects.none()
    return Tenant.objects.filter(pk__in=matching(Membership.objects.filter(user=actor), role=role).values("tenant"))


@once_a_reading
def teams_of(actor: User) -> list[Team]:
    """`tenants_of`, with what a page needs of each, in one query."""
    if not (actor.is_authenticated and actor.is_active):
        return []
    columns = ("tenant", "tenant__name", "tenant__display_name", "role", "tenant__namespaces__name")
    teams: dict[str, Team] = {}
    for pk, name, display_name, role, namespace in Membership.objects.filter(user=actor).values_list(*columns):
        team = teams.setdefault(name, Team(pk, name, display_name or name, role, []))
        team.namespaces.extend(filter(None, [namespace]))
    return [teams[name] for name in sorted(teams)]


def namespaces_of(actor: User, *, role: str = "") -> list[str]:
    """The namespaces of `tenants_of`."""
    return sorted(name for team in teams_of(actor) if role in ("", team.role) for name in team.namespaces)


def visible(model: type[M], actor: User) -> QuerySet[M]:
    """A model with no rule here is a tenant's by its text field `tenant`, else by `namespace`, else not at all."""
    rows = model._default_manager.all()
    if not (actor.is_authenticated and actor.is_active):
        return rows.none()
    if model._meta.app_label == User._meta.app_label or model in _PRIVATE:
        return rows if actor.is_admin else rows.filter(_PRIVATE[model](actor)) if model in _PRIVATE else rows.none()
    if sees_all(actor):
        return rows
    if not (teams := teams_of(actor)):
        return rows.none()
    if model in _SHARED:
        return rows
    if path := _TENANT_PATHS.get(model):
        return rows.filter(**{f"{path}__in": [team.pk for team in teams]})
    by_tenant = Q(tenant__in=[team.name for team in teams])
    by_namespace = Q(namespace__in=[name for team in teams for name in team.namespaces])
    if model is Queue:
        return rows.filter(by_tenant & Q(namespace="") | by_namespace)
    fields = {field.name for field in model._meta.concrete_fields}
    if "tenant" in fields:
        return rows.filter(by_tenant)
    return rows.filter(by_namespace) if "namespace" in fields else rows.none()


def matching(rows: QuerySet[M], **lookups: str) -> QuerySet[M]:
    """Filters by the lookups that are not empty."""
    return rows.filter(**{lookup: value for lookup, value in lookups.items() if value})
