"""The API tokens that users manage. Each service raises PermissionDenied, ValidationError or ApiToken.DoesNotExist."""

from datetime import datetime

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, Scope, User
from controlplane.selectors.tenants import get_token
from controlplane.services.checks import Problems, checked_choice, checked_text
from controlplane.services.credentials import issue_token, record_token, token_values

MAX_TOKENS = 100
MAX_YEARS = 100


@transaction.atomic
def create_token(
    *,
    actor: User,
    name: str,
    scope: str = Scope.READ,
    expires_at: datetime | None = None,
    user: User | None = None,
    using: ApiToken | None = None,
) -> tuple[ApiToken, str]:
    """The token and its secret, which cannot be had again. Only an admin may name another `user`.

    `using` is the token that the request came with. The new one may not outlive it.
    """
    user = user or actor
    if not (actor.is_authenticated and actor.is_active):
        raise PermissionDenied("Sign in to make a token.")
    with Problems() as problems:
        with problems.field("name"):
            name = checked_text(name, 100, required=True)
        with problems.field("scope"):
            checked_choice(scope, Scope.values)
        with problems.field("expires_at"):
            _check_expiry(expires_at, using)
    token, secret = issue_token(actor=actor, user=user, name=name, scope=scope, expires_at=expires_at)
    if user.tokens.count() > MAX_TOKENS:
        raise ValidationError(f"A user can have at most {MAX_TOKENS} tokens. Revoke one first.")
    record_token(actor, "create", token, before=None, after=token_values(token))
    return token, secret


@transaction.atomic
def update_token(*, actor: User, pk: int, name: str, expires_at: datetime | None) -> ApiToken:
    """For admins, since a longer life is as good as a new token."""
    token = get_token(actor=actor, pk=pk)
    if not actor.is_admin:
        raise PermissionDenied("Only an admin can change a token. Revoke it, and make another.")
    before = token_values(token)
    with Problems() as problems:
        with problems.field("name"):
            token.name = checked_text(name, 100, required=True)
        with problems.field("expires_at"):
            if expires_at != token.expires_at:
                _check_expiry(expires_at, None)
    token.expires_at = expires_at
    token.save(update_fields=["name", "expires_at"])
    record_token(actor, "update", token, before=before, after=token_values(token))
    return token


@transaction.atomic
def revoke_token(*, actor: User, pk: int) -> None:
    token = get_token(actor=actor, pk=pk)
    record_token(actor, "revoke", token, before=token_values(token), after=None)
    token.delete()


def _check_expiry(expires_at: datetime | None, using: ApiToken | None) -> None:
    now = timezone.now()
    if expires_at and expires_at <= now:
        raise ValidationError("That time has passed. Choose a later one.")
    if expires_at and expires_at.year > now.year + MAX_YEARS:
        raise ValidationError(f"That is over {MAX_YEARS} years away. Leave it empty for a token that lasts.")
    if using and using.expires_at and (expires_at is None or expires_at > using.expires_at):
        latest = using.expires_at.isoformat(timespec="seconds")
        raise ValidationError(f"A token cannot outlive the one that makes it. Choose {latest} or earlier.")
