"""Who may change what. Each `require_` raises PermissionDenied."""

from django.core.exceptions import PermissionDenied

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.selectors.scope import namespaces_of, teams_of, tenants_of


def require_admin(actor: User, action: str) -> None:
    if not _is_admin(actor):
        raise PermissionDenied(f"Only an admin can {action}.")


def may_own(actor: User, tenant: Tenant) -> bool:
    """Whether the actor may do what the tenant's owners may."""
    return _is_admin(actor) or tenants_of(actor, role=MemberRole.OWNER).filter(pk=tenant.pk).exists()


def may_submit_for(actor: User, tenant: Tenant) -> bool:
    return _is_admin(actor) or any(each.pk == tenant.pk for each in teams_of(actor))


def may_own_namespace(actor: User, namespace: str) -> bool:
    """Whether the actor may change its queues. For "", which stands for cluster Queues, only an admin may."""
    return _is_admin(actor) or namespace in namespaces_of(actor, role=MemberRole.OWNER)


def may_make_namespace_queue(actor: User) -> bool:
    return _is_admin(actor) or bool(namespaces_of(actor, role=MemberRole.OWNER))


def may_work_in(actor: User, namespace: str) -> bool:
    """Whether the actor may submit and change its jobs."""
    return _is_admin(actor) or namespace in namespaces_of(actor)


def require_owner(actor: User, tenant: Tenant, action: str) -> None:
    if not may_own(actor, tenant):
        raise PermissionDenied(f"Only an admin or an owner of {tenant.name} can {action}.")


def require_tenant_owner(actor: User, namespace: str) -> None:
    """An admin passes. The refusal is the same for another tenant's namespace as for one that does not exist."""
    if not may_own_namespace(actor, namespace):
        raise PermissionDenied("Only an admin or an owner of the namespace's tenant can do that.")


def require_tenant_member(actor: User, namespace: str, action: str) -> None:
    """An admin passes."""
    if not may_work_in(actor, namespace):
        raise PermissionDenied(f"Only an admin or a member of the namespace's tenant can {action}.")


def _is_admin(actor: User) -> bool:
    return actor.is_authenticated and actor.is_admin
