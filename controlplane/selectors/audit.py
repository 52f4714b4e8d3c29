"""The audit log. A tenant's people see the entries of their tenant."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.selectors.scope import matching, visible


@dataclass(frozen=True, slots=True)
class AuditFacets:
    """The values that each filter can find, sorted."""

    actors: list[str]
    actions: list[str]
    kinds: list[str]
    tenants: list[str]


def list_audit(
    *,
    actor: User,
    tenant: str = "",
    by: str = "",
    action: str = "",
    kind: str = "",
    search: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[AuditEntry]:
    """Newest first. `by` is a username, `search` part of the changed object's name, and `until` is exclusive."""
    rows = matching(visible(AuditEntry, actor), tenant_name=tenant, action=action, kind=kind)
    rows = matching(rows, actor=by, name__icontains=search.strip())
    rows = rows.filter(at__gte=since) if since else rows
    return rows.filter(at__lt=until) if until else rows


def audit_facets(*, actor: User) -> AuditFacets:
    columns = ("actor", "action", "kind", "tenant_name")
    found = list(visible(AuditEntry, actor).order_by().values_list(*columns).distinct())
    return AuditFacets(*(sorted({row[at] for row in found} - {""}) for at in range(len(columns))))
