"""Which rows a user may see. Every selector starts here."""

from collections.abc import Callable
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from controlplane.accounts.models import ApiToken, User
from controlplane.audit.models import AuditEntry
from controlplane.mirror.models import HyperNode, Node, Queue, Revision, SchedulerHealth, TrendSample
from controlplane.tenants.models import Invitation, MemberRole, Membership, Quota, QuotaRequest, Tenant, TenantNamespace
from controlplane.usage.models import Price

M = TypeVar("M", bound=Model)

#: As a filter's value, asks for the rows that have none. No reason's code or label's value looks like it.
UNSET = "-"

#: About the whole cluster, so every tenant sees the rows. Their selectors blank what could name a tenant.
_SHARED = (HyperNode, Node, Price, Revision, SchedulerHealth, TrendSample)
_TENANT_PATHS: dict[type[Model], str] = {
    Tenant: "pk",
    TenantNamespace: "tenant",
    Membership: "tenant",
    Quota: "tenant",
    QuotaRequest: "quota__tenant",
    AuditEntry: "tenant",
}
#: Credentials, which being a viewer does not show.
_PRIVATE: dict[type[Model], Callable[[User], Q]] = {
    User: lambda actor: Q(pk=actor.pk),
    ApiToken: lambda actor: Q(user=actor),
    Invitation: lambda actor: Q(tenant__in=tenants_of(actor, role=MemberRole.OWNER)),
}


def sees_all(actor: User) -> bool:
    return actor.is_authenticated and actor.sees_everything


def tenants_of(actor: User, *, role: str = "") -> QuerySet[Tenant]:
    """Those that the actor belongs to, in that role if one is given. Being an admin or a viewer adds none."""
    if not (actor.is_authenticated and actor.is_active):
        return Tenant.objects.none()
    return Tenant.objects.filter(pk__in=matching(Membership.objects.filter(user=actor), role=role).values("tenant"))


def namespaces_of(actor: User, *, role: str = "") -> list[str]:
    """The namespaces of `tenants_of`."""
    return list(_namespaces(tenants_of(actor, role=role)).values_list("name", flat=True))


def visible(model: type[M], actor: User) -> QuerySet[M]:
    """A model with no rule here is a tenant's by its text field `tenant`, else by `namespace`, else not at all."""
    rows = model._default_manager.all()
    if not (actor.is_authenticated and actor.is_active):
        return rows.none()
    if model._meta.app_label == User._meta.app_label or model in _PRIVATE:
        return rows if actor.is_admin else rows.filter(_PRIVATE[model](actor)) if model in _PRIVATE else rows.none()
    if sees_all(actor):
        return rows
    tenants = tenants_of(actor)
    if model in _SHARED:
        return rows if tenants.exists() else rows.none()
    if path := _TENANT_PATHS.get(model):
        return rows.filter(**{f"{path}__in": tenants})
    by_tenant, by_namespace = Q(tenant__in=tenants.values("name")), Q(namespace__in=_namespaces(tenants).values("name"))
    if model is Queue:
        return rows.filter(by_tenant & Q(namespace="") | by_namespace)
    fields = {field.name for field in model._meta.concrete_fields}
    if "tenant" in fields:
        return rows.filter(by_tenant)
    return rows.filter(by_namespace) if "namespace" in fields else rows.none()


def matching(rows: QuerySet[M], **lookups: str) -> QuerySet[M]:
    """Filters by the lookups that are not empty."""
    return rows.filter(**{lookup: value for lookup, value in lookups.items() if value})


def _namespaces(tenants: QuerySet[Tenant]) -> QuerySet[TenantNamespace]:
    return TenantNamespace.objects.filter(tenant__in=tenants)
