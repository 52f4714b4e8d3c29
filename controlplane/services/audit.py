"""Writes the audit log."""

from collections.abc import Mapping

from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.tenants.models import Tenant

Values = Mapping[str, object]


def record_change(
    *,
    actor: User,
    action: str,
    kind: str,
    name: str,
    tenant: Tenant | None,
    before: Values | None,
    after: Values | None,
) -> None:
    """`action` is a verb such as "create", and `kind` a type such as "Queue". The `tenant`'s members can read it.

    An update that changed nothing is left out.
    """
    if action == "update" and before == after:
        return
    AuditEntry.objects.create(
        actor=actor.get_username(),
        action=action,
        kind=kind,
        name=name,
        tenant=tenant,
        tenant_name=tenant.name if tenant else "",
        before=before,
        after=after,
    )
