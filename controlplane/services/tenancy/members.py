"""Who belongs to a tenant. Owners invite by link, so that they never learn which other users exist.

Each service raises PermissionDenied, ValidationError or a model's DoesNotExist.
"""

import secrets
from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, transaction
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import Invitation, MemberRole, Membership, Tenant
from controlplane.selectors.tenants import get_invitation, get_member, get_tenant
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import Problems, checked_choice, checked_text
from controlplane.services.credentials import digest_of
from controlplane.services.errors import WrongState
from controlplane.services.permissions import may_own, require_admin, require_owner

INVITATION_LIFETIME = timedelta(days=7)
MAX_INVITATIONS = 100

_NAME_TAKEN = "That username is taken. Choose another, or sign in if it is yours."
_VOID = "This invitation has been used or revoked, or has expired. Ask for a new one."


@transaction.atomic
def add_member(*, actor: User, tenant: str, username: str, role: str = MemberRole.MEMBER) -> Membership:
    """For admins."""
    team = _locked(get_tenant(actor=actor, name=tenant))
    require_admin(actor, "add a member by name; an owner can invite one")
    with Problems() as problems:
        with problems.field("role"):
            checked_choice(role, MemberRole.values)
        with problems.field("username"):
            user = _newcomer(team, User.normalize_username(checked_text(username, 150, required=True)))
    return _join(actor, team, user, role, "create")


@transaction.atomic
def set_member_role(*, actor: User, tenant: str, username: str, role: str) -> Membership:
    """Raises WrongState if the last owner would step down."""
    team = _locked(get_tenant(actor=actor, name=tenant))
    require_owner(actor, team, "change roles")
    member = get_member(actor=actor, tenant=tenant, username=username)
    with Problems() as problems, problems.field("role"):
        checked_choice(role, MemberRole.values)
    if member.from_groups and role == member.role:
        return member
    if role != MemberRole.OWNER:
        _leave_to_groups(member)
        _keep_an_owner(actor, member)
    _set_role(actor, member, role)
    _revoke_void_invitations(actor, member)
    return member


@transaction.atomic
def remove_member(*, actor: User, tenant: str, username: str) -> None:
    """Anyone may remove themselves. Raises WrongState if the last owner would leave."""
    team = _locked(get_tenant(actor=actor, name=tenant))
    if username != actor.get_username():
        require_owner(actor, team, "remove members")
    member = get_member(actor=actor, tenant=tenant, username=username)
    if not actor.is_admin:
        _leave_to_groups(member)
    _keep_an_owner(actor, member)
    _remove(actor, member)


def follow_groups(*, actor: User, tenant: Tenant, user: User, role: str) -> None:
    """`role` is what the user's OIDC groups give, or empty. What was given by hand stays. The caller locks `tenant`."""
    member = tenant.memberships.filter(user=user).first()
    by_hand = "" if member is None else member.role_by_hand if member.from_groups else member.role
    highest = max(by_hand, role, key=["", MemberRole.MEMBER, MemberRole.OWNER].index)
    if member is None:
        member = _join(actor, tenant, user, role, "join", through="groups") if role else None
    elif not highest:
        return _remove(actor, member)
    elif highest != member.role:
        _revoke_void_invitations(actor, _set_role(actor, member, highest))
    if member and highest != by_hand:
        member.from_groups, member.role_by_hand = True, by_hand
        member.save(update_fields=["from_groups", "role_by_hand"])
    return None


@transaction.atomic
def invite_member(*, actor: User, tenant: str, role: str = MemberRole.MEMBER, note: str = "") -> tuple[Invitation, str]:
    """The invitation and the secret for its link, which cannot be had again."""
    team = _locked(get_tenant(actor=actor, name=tenant))
    require_owner(actor, team, "invite members")
    with Problems() as problems:
        with problems.field("role"):
            checked_choice(role, MemberRole.values)
        with problems.field("note"):
            note = checked_text(note, 200)
    now, secret = timezone.now(), secrets.token_urlsafe(32)
    if team.invitations.filter(expires_at__gt=now).count() >= MAX_INVITATIONS:
        raise ValidationError(f"A tenant can have at most {MAX_INVITATIONS} open invitations. Revoke one first.")
    invitation = team.invitations.create(
        role=role, note=note, digest=digest_of(secret), invited_by=actor, expires_at=now + INVITATION_LIFETIME
    )
    _record_invitation(actor, "create", invitation)
    return invitation, secret


@transaction.atomic
def revoke_invitation(*, actor: User, pk: int) -> None:
    invitation = get_invitation(actor=actor, pk=pk)
    _record_invitation(actor, "revoke", invitation)
    invitation.delete()


def find_invitation(*, secret: str) -> Invitation:
    """The secret is the permission. An invitation holds only while its sender could still send it."""
    rows = Invitation.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now())
    invitation = rows.select_related("tenant", "invited_by").first()
    if invitation is None or not may_own(invitation.invited_by, invitation.tenant):
        raise Invitation.DoesNotExist(_VOID)
    return invitation


@transaction.atomic
def accept_invitation(*, actor: User, secret: str) -> Membership:
    """For someone with an account. If it would give them nothing, it stays good for whom it was meant."""
    if not (actor.is_authenticated and actor.is_active):
        raise PermissionDenied("Sign in to accept an invitation.")
    invitation = find_invitation(secret=secret)
    team = _locked(invitation.tenant)
    member = team.memberships.filter(user=actor).first()
    if member and member.role in (MemberRole.OWNER, invitation.role):
        return member
    # Of two requests at once, only one deletes the row.
    if not invitation.delete()[0]:
        raise Invitation.DoesNotExist(_VOID)
    if member:
        return _set_role(actor, member, invitation.role)
    return _join(actor, team, actor, invitation.role, "join", invited_by=invitation.invited_by.username)


def register_by_invitation(*, secret: str, username: str, password: str) -> Membership:
    """Makes an account that sees only this tenant. The caller signs its `user` in."""
    find_invitation(secret=secret)
    user = User(username=User.normalize_username(username.strip()))
    with Problems() as problems:
        with problems.field("username"):
            User._meta.get_field("username").clean(user.username, user)
            if User.objects.filter(username__iexact=user.username).exists():
                raise ValidationError(_NAME_TAKEN)
        with problems.field("password"):
            checked_text(password, 1000, required=True)
            validate_password(password, user)
    # Slow, so outside the transaction.
    user.set_password(password)
    try:
        with transaction.atomic():
            user.save()
            return accept_invitation(actor=user, secret=secret)
    except IntegrityError:
        raise ValidationError({"username": _NAME_TAKEN}) from None


def _locked(tenant: Tenant) -> Tenant:
    """Changes to one tenant's people take turns, or two owners could each remove the other."""
    return Tenant.objects.select_for_update().get(pk=tenant.pk)


def _newcomer(tenant: Tenant, username: str) -> User:
    if not (user := User.objects.filter(username=username).first()):
        raise ValidationError(f"There is no user {username}. Invite them instead.")
    if tenant.memberships.filter(user=user).exists():
        raise ValidationError(f"{username} belongs to {tenant.name} already.")
    return user


def _join(actor: User, tenant: Tenant, user: User, role: str, action: str, **details: str) -> Membership:
    member = tenant.memberships.create(user=user, role=role)
    _record(actor, action, member, None, {"role": role, **details})
    return member


def _set_role(actor: User, member: Membership, role: str) -> Membership:
    before, member.role, member.from_groups, member.role_by_hand = member.role, role, False, ""
    member.save(update_fields=["role", "from_groups", "role_by_hand"])
    _record(actor, "update", member, {"role": before}, {"role": role})
    return member


def _remove(actor: User, member: Membership) -> None:
    member.delete()
    _record(actor, "delete", member, {"role": member.role}, None)
    _revoke_void_invitations(actor, member)


def _leave_to_groups(member: Membership) -> None:
    if member.from_groups:
        raise WrongState(f"{member.user} has this role through a group of the identity provider. Change it there.")


def _keep_an_owner(actor: User, leaving: Membership) -> None:
    """An admin may leave a tenant without one."""
    others = leaving.tenant.memberships.filter(role=MemberRole.OWNER, user__is_active=True).exclude(pk=leaving.pk)
    if leaving.role == MemberRole.OWNER and not actor.is_admin and not others.exists():
        raise WrongState(f"{leaving.user} is the only owner of {leaving.tenant}. Make someone else an owner first.")


def _revoke_void_invitations(actor: User, member: Membership) -> None:
    if not may_own(member.user, member.tenant):
        for invitation in member.tenant.invitations.filter(invited_by=member.user):
            _record_invitation(actor, "revoke", invitation)
            invitation.delete()


def _record(actor: User, action: str, member: Membership, before: Values | None, after: Values | None) -> None:
    name, tenant = member.user.username, member.tenant
    record_change(actor=actor, action=action, kind="Membership", name=name, tenant=tenant, before=before, after=after)


def _record_invitation(actor: User, action: str, invitation: Invitation) -> None:
    values = {"role": invitation.role, "note": invitation.note, "expires_at": invitation.expires_at}
    before, after = (None, values) if action == "create" else (values, None)
    name, tenant = str(invitation), invitation.tenant
    record_change(actor=actor, action=action, kind="Invitation", name=name, tenant=tenant, before=before, after=after)
