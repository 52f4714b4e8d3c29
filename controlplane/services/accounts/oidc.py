"""Accounts that the OIDC provider vouches for, and the roles and tenants that their groups give them."""

import re
import secrets
from collections.abc import Iterable

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction

from controlplane.db.accounts.models import Role, User
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.selectors.tenants import get_tenant
from controlplane.services.accounts.oidc_provider import Identity
from controlplane.services.accounts.users import record_user, user_values
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import Problems, checked_names
from controlplane.services.permissions import require_admin
from controlplane.services.tenancy.members import follow_groups

_GROUP_RULE = "Use at most 255 printable characters."


@transaction.atomic
def sign_in(identity: Identity) -> User:
    """Finds or makes the account, and brings it in line with the groups. Raises PermissionDenied."""
    user, is_new = _account(identity)
    if not user.is_active:
        raise PermissionDenied("Your account has been deactivated. Ask an admin.")
    before = None if is_new else user_values(user)
    user.email, user.oidc_groups = identity.email[:254], list(identity.groups)
    user.role = _role(user)
    user.save(update_fields=["email", "oidc_groups", "role"])
    record_user(user, "create" if is_new else "update", user, before, user_values(user))
    given = dict(user.memberships.filter(from_groups=True).values_list("tenant", "role"))
    for tenant in Tenant.objects.order_by("pk"):
        if tenant.pk in given or _role_in(tenant, user):
            # Read again under its lock, in case an admin is changing its groups just now.
            for locked in Tenant.objects.select_for_update().filter(pk=tenant.pk):
                follow_groups(actor=user, tenant=locked, user=user, role=_role_in(locked, user))
    return user


@transaction.atomic
def set_tenant_groups(
    *, actor: User, tenant: str, owner_groups: Iterable[str] | None = None, member_groups: Iterable[str] | None = None
) -> Tenant:
    """A list that is not given stays. It applies at once, by the groups that each user had at their last sign-in."""
    found = get_tenant(actor=actor, name=tenant)
    require_admin(actor, "map groups to a tenant")
    team = Tenant.objects.select_for_update().get(pk=found.pk)
    before = _groups(team)
    with Problems() as problems:
        for field, names in (("owner_groups", owner_groups), ("member_groups", member_groups)):
            with problems.field(field):
                if names is not None:
                    setattr(team, field, checked_names(names, _is_group, _GROUP_RULE))
    team.save(update_fields=list(before))
    record_change(
        actor=actor, action="update", kind="Tenant", name=team.name, tenant=team, before=before, after=_groups(team)
    )
    given = set(team.memberships.filter(from_groups=True).values_list("user", flat=True))
    for user in User.objects.exclude(oidc_subject=""):
        if (role := _role_in(team, user)) or user.pk in given:
            follow_groups(actor=actor, tenant=team, user=user, role=role)
    return team


def _account(identity: Identity) -> tuple[User, bool]:
    """And whether it is new. A name that is taken gets a suffix: it never leads to the account that has it."""
    own = User.objects.select_for_update().filter(oidc_issuer=identity.issuer, oidc_subject=identity.subject)
    wanted = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(identity.name or identity.email))[:140] or "user"
    while not (user := own.first()):
        name = f"{wanted}-{secrets.token_hex(2)}" if User.objects.filter(username__iexact=wanted).exists() else wanted
        user = User(username=name, oidc_issuer=identity.issuer, oidc_subject=identity.subject)
        user.set_unusable_password()
        try:
            with transaction.atomic():
                user.save()
        except IntegrityError:
            continue  # Another sign-in has just taken the name, or made this very account.
        return user, True
    return user, False


def _role(user: User) -> str:
    for role, groups in ((Role.ADMIN, settings.OIDC_ADMIN_GROUPS), (Role.VIEWER, settings.OIDC_VIEWER_GROUPS)):
        if user.role_by_hand == role or _is_in(user, groups):
            return role
    return Role.NONE


def _role_in(tenant: Tenant, user: User) -> str:
    if _is_in(user, tenant.owner_groups):
        return MemberRole.OWNER
    return MemberRole.MEMBER if _is_in(user, tenant.member_groups) else ""


def _is_in(user: User, groups: Iterable[str]) -> bool:
    """An earlier provider's groups may have the same names as this one's."""
    return user.oidc_issuer == settings.OIDC_ISSUER and any(group in user.oidc_groups for group in groups)


def _is_group(name: str) -> bool:
    return name.isprintable() and len(name) <= 255


def _groups(tenant: Tenant) -> Values:
    return {"owner_groups": tenant.owner_groups, "member_groups": tenant.member_groups}
