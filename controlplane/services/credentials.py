"""Issues and checks passwords, sign-in links and API tokens."""

import hashlib
import secrets
from datetime import datetime, timedelta

from django.contrib.auth import authenticate
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, Role, Scope, SentForm, SignInAttempt, SignInLink, User
from controlplane.db.tenants.models import Invitation
from controlplane.services.audit import Values, record_change

TOKEN_PREFIX = "pumice_"
LINK_LIFETIME = timedelta(hours=24)
LAST_USE_PRECISION = timedelta(minutes=1)

ATTEMPT_WINDOW_MINUTES = 5
# The wider limits are higher, so that one stranger cannot lock a user out, nor one user an office.
ATTEMPTS_FOR_USER_AT_ADDRESS = 5
ATTEMPTS_FOR_ADDRESS = 30
ATTEMPTS_FOR_USER = 50

#: Only the OIDC provider may vouch for its accounts, so links and `pumice token` never pick one.
_LOCAL_ADMIN = Q(role=Role.ADMIN, is_active=True, oidc_subject="")


def issue_token(
    *, actor: User, user: User, name: str, scope: str = Scope.READ, expires_at: datetime | None = None
) -> tuple[ApiToken, str]:
    """The token and its secret, which cannot be had again."""
    if actor != user and not actor.is_admin:
        raise PermissionDenied("Only an admin can issue a token for someone else.")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    prefix = secret[: len(TOKEN_PREFIX) + 4]
    token = user.tokens.create(name=name, scope=scope, expires_at=expires_at, digest=digest_of(secret), prefix=prefix)
    return token, secret


def issue_admin_token() -> str:
    admin = _first_admin()
    token, secret = issue_token(actor=admin, user=admin, name="pumice token", scope=Scope.WRITE)
    record_token(admin, "create", token, before=None, after=token_values(token))
    return secret


def token_values(token: ApiToken) -> Values:
    """For the audit log."""
    return {"user": token.user.username, "name": token.name, "scope": token.scope, "expires_at": token.expires_at}


def record_token(actor: User, action: str, token: ApiToken, *, before: Values | None, after: Values | None) -> None:
    record_change(actor=actor, action=action, kind="Token", name=str(token), tenant=None, before=before, after=after)


def check_token(secret: str) -> ApiToken | None:
    """The token, unless it is unknown, has expired, or its user is deactivated or may have left the OIDC provider."""
    now = timezone.now()
    token = ApiToken.objects.select_related("user").filter(digest=digest_of(secret), user__is_active=True).first()
    if token is None or (token.expires_at and token.expires_at <= now):
        return None
    if token.user.has_lapsed:
        return None
    if token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def first_sign_in_path() -> str | None:
    """A new sign-in link, for as long as no admin has a password."""
    with_password = User.objects.filter(_LOCAL_ADMIN).exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    return None if with_password.exists() else new_sign_in_path()


def new_sign_in_path() -> str:
    """A link that signs the first admin in once. It cancels their earlier links, which may linger in logs."""
    admin, secret = _first_admin(), secrets.token_urlsafe(32)
    with transaction.atomic():
        admin.sign_in_links.all().delete()
        admin.sign_in_links.create(digest=digest_of(secret), expires_at=timezone.now() + LINK_LIFETIME)
    return f"/sign-in/{secret}/"


def redeem_sign_in_link(secret: str) -> User | None:
    links = SignInLink.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now(), user__is_active=True)
    link = links.select_related("user").first()
    # Of two requests at once, only one deletes the row.
    return link.user if link and link.delete()[0] else None


def check_password_sign_in(*, username: str, password: str, address: str) -> User:
    """Raises a ValidationError, with the code `rate_limited` or `invalid_login`."""
    wrong = ValidationError("The username or password is wrong.", code="invalid_login")
    username, address = User.normalize_username(username), address[:64]
    if not username.isprintable() or len(username) > 150:
        raise wrong
    # Recorded before the slow check, so that attempts made in parallel count against each other.
    attempt = SignInAttempt.objects.create(username=username, address=address)
    if _over_limit(attempt):
        attempt.delete()
        message = f"Too many failed attempts. Try again in {ATTEMPT_WINDOW_MINUTES} minutes."
        raise ValidationError(message, code="rate_limited")
    user = authenticate(username=username, password=password)
    if user is None or user.oidc_subject:
        raise wrong
    SignInAttempt.objects.filter(username=username, address=address).delete()
    return user


def prune_expired() -> None:
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lte=now).delete()
    SignInAttempt.objects.filter(at__lte=now - timedelta(days=1)).delete()
    Invitation.objects.filter(expires_at__lte=now).delete()
    SentForm.objects.filter(expires_at__lte=now).delete()
    SentForm.objects.filter(shown_until__lte=now).exclude(answer="").update(answer="")
    Session.objects.filter(expire_date__lte=now).delete()


def _over_limit(attempt: SignInAttempt) -> bool:
    user, address = Q(username=attempt.username), Q(address=attempt.address)
    recent = SignInAttempt.objects.filter(at__gt=attempt.at - timedelta(minutes=ATTEMPT_WINDOW_MINUTES))
    counts: dict[str, int] = recent.aggregate(
        both=Count("pk", filter=user & address), place=Count("pk", filter=address), user=Count("pk", filter=user)
    )
    return (
        counts["both"] > ATTEMPTS_FOR_USER_AT_ADDRESS
        or counts["place"] > ATTEMPTS_FOR_ADDRESS
        or counts["user"] > ATTEMPTS_FOR_USER
    )


def _first_admin() -> User:
    """Made without a password if there is none. Someone who was demoted or deactivated stays so."""
    while not (admin := User.objects.filter(_LOCAL_ADMIN).order_by("pk").first()):
        others = User.objects.exclude(_LOCAL_ADMIN)
        name = f"admin-{secrets.token_hex(2)}" if others.filter(username="admin").exists() else "admin"
        unusable = UNUSABLE_PASSWORD_PREFIX + secrets.token_hex(20)
        User.objects.get_or_create(username=name, defaults={"role": Role.ADMIN, "password": unusable})
    return admin


def digest_of(secret: str) -> str:
    """The secrets have 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
