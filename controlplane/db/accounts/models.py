"""Users, their tokens and sign-in links. Secrets are stored only as digests."""

from datetime import timedelta
from typing import ClassVar

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

#: People choose their own usernames, by invitation or at their OIDC provider, so none may pass for a Kubernetes name.
LOCAL_PREFIX = "pumice:"


def validate_kubernetes_user(name: str) -> None:
    if name.startswith(LOCAL_PREFIX):
        raise ValidationError(f"Names that start with {LOCAL_PREFIX} are those of accounts that are not linked.")
    if not name.isprintable():
        raise ValidationError("Use only printable characters.")


class Role(models.TextChoices):
    ADMIN = "admin"
    VIEWER = "viewer"
    NONE = "none", "Only their tenants"


class Scope(models.TextChoices):
    READ = "read"
    WRITE = "write"


class UserManager(BaseUserManager["User"]):
    def create_user(self, username: str, password: str | None = None, role: str = Role.NONE) -> "User":
        user = User(username=User.normalize_username(username), role=role)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, username: str, password: str | None = None) -> "User":
        return self.create_user(username, password, Role.ADMIN)


class User(AbstractBaseUser):
    """The role and memberships decide what a user may do; Django's groups and permissions are not used."""

    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    email = models.EmailField(blank=True)
    role = models.CharField(max_length=16, choices=Role, default=Role.NONE)
    kubernetes_user = models.CharField(
        "Kubernetes user",
        max_length=253,
        blank=True,
        default="",
        db_default="",
        validators=[validate_kubernetes_user],
        help_text="As “kubectl auth whoami” prints it. Its jobs then count as this person's.",
    )
    is_active = models.BooleanField("active", default=True)
    date_joined = models.DateTimeField(default=timezone.now, editable=False)
    #: Who this is at the OIDC provider. Both are empty for an account with a password.
    oidc_issuer = models.CharField("OIDC issuer", max_length=255, blank=True, editable=False)
    oidc_subject = models.CharField("OIDC subject", max_length=255, blank=True, editable=False)
    #: As of the last sign-in.
    oidc_groups = models.JSONField("OIDC groups", default=list, blank=True, editable=False)
    #: What `role` falls back to when no group gives more.
    role_by_hand = models.CharField(max_length=16, choices=Role, default=Role.NONE, editable=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["oidc_issuer", "oidc_subject"], condition=~models.Q(oidc_subject=""), name="one_oidc_user"
            ),
            models.UniqueConstraint(
                fields=["kubernetes_user"],
                condition=~models.Q(kubernetes_user=""),
                name="one_kubernetes_user",
                violation_error_message="Another account is linked to this Kubernetes user.",
            ),
        ]

    @property
    def workload_name(self) -> str:
        """What `pumice.dev/user` says on this person's work."""
        return self.kubernetes_user or LOCAL_PREFIX + self.username

    @property
    def has_lapsed(self) -> bool:
        """Whether the OIDC provider, which never says that someone has left, vouched for them too long ago."""
        unseen = timezone.now() - (self.last_login or self.date_joined)
        return bool(self.oidc_subject) and unseen > timedelta(days=settings.OIDC_TOKEN_DAYS)

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.role == Role.ADMIN

    @property
    def sees_everything(self) -> bool:
        return self.is_active and self.role in (Role.ADMIN, Role.VIEWER)

    @property
    def is_staff(self) -> bool:
        return self.is_admin

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_admin

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_admin


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, help_text="What it is for.")
    scope = models.CharField(
        max_length=8, choices=Scope, default=Scope.READ, help_text="A token never allows more than its user's role."
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField("starts with", max_length=16, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="Leave it empty for a token that lasts.")
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"


class SignInLink(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="sign_in_links")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()

    class Meta:
        verbose_name = "sign-in link"

    def __str__(self) -> str:
        return f"Sign-in link {self.pk}"


class SignInAttempt(models.Model):
    """A password attempt that has not succeeded. It is in the database so that all web processes share one limit."""

    username = models.CharField(max_length=150)
    address = models.CharField(max_length=64)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        verbose_name = "failed sign-in"

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"


class SentForm(models.Model):
    """A form that is being answered or has done its work. All web processes look here before they act on one."""

    digest = models.CharField(max_length=64, primary_key=True)
    #: Encrypted. Empty while it is in flight, and once it is no longer shown.
    answer = models.TextField(blank=True)
    #: A digest of the session, if the answer is a redirect.
    redirected = models.CharField(max_length=64, blank=True, db_index=True)
    #: None while it is in flight.
    shown_until = models.DateTimeField(null=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sent form {self.digest[:8]}"
