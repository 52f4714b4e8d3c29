"""Tenants, their people, quotas and webhooks, and users' tokens. Each `get_` raises its model's DoesNotExist."""

from collections.abc import Iterable
from datetime import timedelta
from typing import TypeVar

from django.db.models import Model, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, User
from controlplane.db.mirror.models import Queue
from controlplane.db.notices.models import Delivery, Webhook
from controlplane.db.tenants.models import (
    Invitation,
    Membership,
    Quota,
    QuotaRequest,
    RequestState,
    Tenant,
    TenantNamespace,
)
from controlplane.selectors.scope import matching, visible

M = TypeVar("M", bound=Model)

#: How long the answer to a request is news.
NEWS_LIFETIME = timedelta(days=3)


def list_tenants(*, actor: User, search: str = "") -> QuerySet[Tenant]:
    """`search` looks in names, display names and namespaces."""
    rows = visible(Tenant, actor).prefetch_related("namespaces", "quotas")
    if text := search.strip():
        by_namespace = TenantNamespace.objects.filter(name__icontains=text).values("tenant")
        return rows.filter(Q(name__icontains=text) | Q(display_name__icontains=text) | Q(pk__in=by_namespace))
    return rows


def get_tenant(*, actor: User, name: str) -> Tenant:
    return _one(list_tenants(actor=actor), "tenant", name=name)


def list_members(*, actor: User, tenant: str = "", role: str = "") -> QuerySet[Membership]:
    """Owners first."""
    rows = visible(Membership, actor).select_related("tenant", "user")
    return matching(rows, tenant__name=tenant, role=role).order_by("tenant__name", "-role", "user__username")


def get_member(*, actor: User, tenant: str, username: str) -> Membership:
    of_tenant = list_members(actor=actor).filter(tenant=get_tenant(actor=actor, name=tenant))
    return _one(of_tenant, "member", user__username=username)


def list_invitations(*, actor: User, tenant: str = "") -> QuerySet[Invitation]:
    """Those that have not expired, newest first. Only owners and admins see any."""
    rows = visible(Invitation, actor).filter(expires_at__gt=timezone.now()).select_related("tenant", "invited_by")
    return matching(rows, tenant__name=tenant).order_by("-created_at", "-pk")


def get_invitation(*, actor: User, pk: int) -> Invitation:
    return _one(visible(Invitation, actor).select_related("tenant", "invited_by"), "invitation", pk=pk)


def list_quotas(*, actor: User, tenant: str = "", search: str = "") -> QuerySet[Quota]:
    """The amounts of each are those of its `queue`."""
    return matching(visible(Quota, actor).select_related("tenant"), tenant__name=tenant, name__icontains=search.strip())


def with_queues(quotas: Iterable[Quota]) -> list[Quota]:
    """Reads the `queue` of them all at once."""
    found = list(quotas)
    queues = Queue.objects.in_bulk([quota.name for quota in found])
    for quota in found:
        quota.queue = queues.get(quota.name)
    return found


def get_quota(*, actor: User, name: str) -> Quota:
    return _one(list_quotas(actor=actor), "quota", name=name)


def list_quota_requests(*, actor: User, tenant: str = "", quota: str = "", state: str = "") -> QuerySet[QuotaRequest]:
    """Newest first."""
    rows = visible(QuotaRequest, actor).select_related("quota__tenant", "requested_by", "decided_by")
    return matching(rows, quota__tenant__name=tenant, quota__name=quota, state=state)


def get_quota_request(*, actor: User, pk: int) -> QuotaRequest:
    return _one(list_quota_requests(actor=actor), "quota request", pk=pk)


def list_tokens(*, actor: User, username: str = "") -> QuerySet[ApiToken]:
    """Newest first. An admin sees everybody's, unless `username` is given."""
    rows = visible(ApiToken, actor).select_related("user")
    return matching(rows, user__username=username).order_by("-created_at", "-pk")


def get_token(*, actor: User, pk: int) -> ApiToken:
    return _one(list_tokens(actor=actor), "token", pk=pk)


def _one(rows: QuerySet[M], noun: str, **lookup: str | int) -> M:
    [wanted] = lookup.values()
    # PostgreSQL refuses to look for a NUL.
    if str(wanted).isprintable() and (row := rows.filter(**lookup).first()):
        return row
    raise rows.model.DoesNotExist(f"There is no {noun} {wanted!s:.253}.")  # type: ignore[attr-defined]


def tenant_of_namespace(namespace: str) -> Tenant | None:
    return Tenant.objects.filter(namespaces__name=namespace).first()


def request_news(*, actor: User, team: Tenant) -> list[QuotaRequest]:
    """Each quota's latest request, if it is pending or has just been answered."""
    requests, lately = list_quota_requests(actor=actor, tenant=team.name), timezone.now() - NEWS_LIFETIME
    newest = QuotaRequest.objects.filter(quota=OuterRef("quota")).values("pk")[:1]
    latest = requests.filter(pk=Subquery(newest)).order_by("quota__name")
    return [each for each in latest if each.state != RequestState.WITHDRAWN and (each.decided_at or lately) >= lately]


def list_webhooks(*, actor: User, tenant: str = "") -> QuerySet[Webhook]:
    """Oldest first. Only owners and admins see any."""
    return matching(visible(Webhook, actor).select_related("tenant", "added_by"), tenant__name=tenant)


def get_webhook(*, actor: User, pk: int, tenant: str = "") -> Webhook:
    if webhook := list_webhooks(actor=actor, tenant=tenant).filter(pk=pk).first():
        return webhook
    raise Webhook.DoesNotExist(f"There is no webhook {pk}.")


def list_deliveries(*, actor: User, tenant: str = "") -> QuerySet[Delivery]:
    """Newest first."""
    return Delivery.objects.filter(webhook__in=list_webhooks(actor=actor, tenant=tenant))
