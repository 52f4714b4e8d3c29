"""Users and their credentials in Django's admin."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.db.accounts.models import ApiToken, Role, SignInAttempt, SignInLink, User
from controlplane.services.accounts import tokens, users
from controlplane.services.errors import WrongState
from controlplane.web.admin.base import AdminRequest, ServiceAdmin, actor_of

admin.site.unregister(Group)


class UserForm(UserChangeForm):  # type: ignore[type-arg]
    def clean(self) -> None:
        """The service refuses it too. Here the refusal stands beside what was typed."""
        super().clean()
        field = "role" if self.cleaned_data.get("role") != Role.ADMIN else "is_active"
        if field == "role" or not self.cleaned_data.get("is_active"):
            try:
                users.require_another_admin(self.instance)
            except WrongState as error:
                self.add_error(field, str(error))


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    form = UserForm
    fieldsets = (
        (None, {"fields": ("username", "password", "email", "kubernetes_user", "role", "is_active", "last_login")}),
    )
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)
    readonly_fields = ("last_login", "oidc_issuer", "oidc_subject", "oidc_groups")
    filter_horizontal = ()
    list_display = ("username", "email", "kubernetes_user", "role", "is_active", "last_login")
    list_filter = ("role", "is_active")
    search_fields = ("username", "email", "kubernetes_user")

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj and obj.oidc_subject:
            fields = ("username", "email", "kubernetes_user", "role", "is_active", *self.readonly_fields)
            return [(None, {"fields": fields})]
        return super().get_fieldsets(request, obj)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        return self._refusing(request, partial(super().delete_view, request, object_id, extra_context))

    def response_action(self, request: HttpRequest, *given: Any, **options: Any) -> HttpResponse:
        return self._refusing(request, partial(super().response_action, request, *given, **options))

    def _refusing(self, request: HttpRequest, view: Callable[[], Any]) -> HttpResponse:
        try:
            with transaction.atomic():
                return cast("HttpResponse", view())
        except WrongState as error:
            messages.error(request, f"Nobody was deleted. {error}")
            return redirect("admin:accounts_user_changelist")

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        users.save_user(actor=actor_of(request), user=obj)

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        users.delete_user(actor=actor_of(request), user=obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            self.delete_model(request, user)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        # Django's password page saves by itself, and this is its only hook.
        if request.resolver_match and request.resolver_match.url_name == "auth_user_password_change":
            users.record_password_change(actor=actor_of(request), user=obj)
        return super().log_change(request, obj, message)


@admin.register(ApiToken)
class ApiTokenAdmin(ServiceAdmin):
    list_display = ("name", "user", "prefix", "scope", "created_at", "expires_at", "last_used_at")
    list_filter = ("scope", "expires_at")
    search_fields = ("name", "prefix", "user__username")

    def get_readonly_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> tuple[str, ...]:
        return ("user", "scope", "prefix", "created_at", "last_used_at") if obj else ()

    def save_model(self, request: HttpRequest, obj: ApiToken, form: Any, change: bool) -> None:
        if change:
            tokens.update_token(actor=actor_of(request), pk=obj.pk, **form.cleaned_data)
            return
        token, cast("AdminRequest", request).secret = tokens.create_token(actor=actor_of(request), **form.cleaned_data)
        obj.pk, obj.prefix = token.pk, token.prefix

    def remove(self, actor: User, obj: ApiToken) -> None:
        tokens.revoke_token(actor=actor, pk=obj.pk)


class DeleteOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def delete_model(self, request: HttpRequest, obj: SignInLink | SignInAttempt) -> None:
        users.delete_sign_in(actor=actor_of(request), row=obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)


@admin.register(SignInLink)
class SignInLinkAdmin(DeleteOnlyAdmin):
    list_display = ("user", "expires_at")
    list_filter = ("expires_at",)
    search_fields = ("user__username",)


@admin.register(SignInAttempt)
class SignInAttemptAdmin(DeleteOnlyAdmin):
    """Deleting a user's attempts lifts their rate limit."""

    list_display = ("username", "address", "at")
    list_filter = ("at",)
    search_fields = ("username", "address")
