"""Changes to accounts, with their audit entries. Django's own forms judge the input. Each raises PermissionDenied."""

from django.db import transaction

from controlplane.db.accounts.models import Role, SignInAttempt, SignInLink, User
from controlplane.services.audit import Values, record_change
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.tenancy.members import remove_member

_AUDITED = ("username", "email", "kubernetes_user", "role", "is_active")


@transaction.atomic
def save_user(*, actor: User, user: User) -> None:
    require_admin(actor, "change users")
    if not user.is_admin:
        require_another_admin(user)
    stored = User.objects.filter(pk=user.pk).first()
    if stored and user.oidc_subject and user.role != stored.role:
        user.role_by_hand = user.role
    user.save()
    before = user_values(stored) if stored else None
    record_user(actor, "update" if stored else "create", user, before, user_values(user))


@transaction.atomic
def delete_user(*, actor: User, user: User) -> None:
    require_admin(actor, "delete users")
    require_another_admin(user)
    # One by one, so that each tenant's own log shows it.
    for tenant in user.memberships.values_list("tenant__name", flat=True):
        remove_member(actor=actor, tenant=tenant, username=user.username)
    record_user(actor, "delete", user, user_values(user), None)
    user.delete()


def require_another_admin(user: User) -> None:
    """In the transaction that ends a user's being an admin. Its lock keeps two admins from removing each other."""
    admins = User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True).order_by("pk")
    if [each.pk for each in admins] == [user.pk]:
        raise WrongState(f"{user.username} is the only admin. Make someone else an admin first.")


@transaction.atomic
def set_own_password(*, actor: User, password: str) -> None:
    actor.set_password(password)
    actor.save(update_fields=["password"])
    record_password_change(actor=actor, user=actor)


def record_password_change(*, actor: User, user: User) -> None:
    record_user(actor, "set password", user, None, None)


@transaction.atomic
def delete_sign_in(*, actor: User, row: SignInLink | SignInAttempt) -> None:
    """Cancels a link, or forgets a failed attempt."""
    require_admin(actor, "delete sign-ins")
    kind, before = type(row).__name__, {"user": row.user.username if isinstance(row, SignInLink) else row.username}
    record_change(actor=actor, action="delete", kind=kind, name=str(row), tenant=None, before=before, after=None)
    row.delete()


def user_values(user: User) -> Values:
    return {field: getattr(user, field) for field in _AUDITED}


def record_user(actor: User, action: str, user: User, before: Values | None, after: Values | None) -> None:
    record_change(actor=actor, action=action, kind="User", name=user.username, tenant=None, before=before, after=after)
