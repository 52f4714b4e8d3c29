"""Users and their credentials in Django's admin."""

from typing import Any, cast

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from controlplane.accounts.models import ApiToken, SignInAttempt, SignInLink, User
from controlplane.accounts.services import issue_token

admin.site.unregister(Group)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    fieldsets = ((None, {"fields": ("username", "password", "email", "role", "is_active", "last_login")}),)
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)
    readonly_fields = ("last_login",)
    filter_horizontal = ()
    list_display = ("username", "email", "role", "is_active", "last_login")
    list_filter = ("role", "is_active")
    search_fields = ("username", "email")


class TokenRequest(HttpRequest):
    secret: str


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ("name", "user", "prefix", "scope", "created_at", "expires_at", "last_used_at")
    list_filter = ("scope", "expires_at")
    search_fields = ("name", "prefix", "user__username")

    def get_readonly_fields(self, request: HttpRequest, obj: ApiToken | None = None) -> tuple[str, ...]:
        return ("user", "scope", "prefix", "created_at", "last_used_at") if obj else ()

    def save_model(self, request: HttpRequest, obj: ApiToken, form: Any, change: bool) -> None:
        if change:
            obj.save()
            return
        token, cast("TokenRequest", request).secret = issue_token(actor=cast("User", request.user), **form.cleaned_data)
        obj.pk, obj.prefix = token.pk, token.prefix

    def response_add(self, request: HttpRequest, obj: ApiToken, post_url_continue: str | None = None) -> HttpResponse:
        # A page of its own, because a message would put the secret in a cookie.
        context = {"title": f"API token “{obj.name}”", "secret": cast("TokenRequest", request).secret}
        return TemplateResponse(
            request, "admin/accounts/token_issued.html", self.admin_site.each_context(request) | context
        )


class DeleteOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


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
