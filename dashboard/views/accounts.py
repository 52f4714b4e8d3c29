"""Signing in, passwords and the theme."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from controlplane.services.accounts.users import set_own_password
from controlplane.services.credentials import redeem_sign_in_link
from dashboard import theme
from dashboard.forms.accounts import ChangePasswordForm, NewPasswordForm, SignInForm
from dashboard.navigation import home_of
from dashboard.pages import PageRequest, posted, render_page


class SignIn(LoginView):
    template_name = "accounts/sign_in.html"
    authentication_form = SignInForm

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given) | {"has_oidc": bool(settings.OIDC_ISSUER)}

    def get_success_url(self) -> str:
        wanted, user = self.get_redirect_url(), self.request.user
        return home_of(user) if wanted in ("", "/") and user.is_authenticated else wanted


sign_in = SignIn.as_view()


@login_not_required
@never_cache
@sensitive_post_parameters()
def sign_in_by_link(request: HttpRequest, secret: str) -> HttpResponse:
    skipped = "skip" in request.POST
    with transaction.atomic():
        user = redeem_sign_in_link(secret)
        if user is None:
            return render(request, "accounts/link_used.html", status=410)
        form = NewPasswordForm(user, posted(request))
        if not (skipped or form.is_valid()):
            # Neither a link preview nor a refused password uses the link up.
            transaction.set_rollback(True)
    if not skipped:
        if not form.is_valid():
            return render(request, "accounts/link.html", {"form": form})
        set_own_password(actor=user, password=form.cleaned_data["new_password1"])
    login(request, user)
    return redirect("overview")


@sensitive_post_parameters()
def change_password(request: PageRequest) -> HttpResponse:
    if request.user.oidc_subject:
        raise PermissionDenied("You sign in through the identity provider, so you have no password here.")
    form_class = ChangePasswordForm if request.user.has_usable_password() else NewPasswordForm
    form = form_class(request.user, posted(request))
    if not form.is_valid():
        return render_page(request, "accounts/password.html", {"form": form})
    set_own_password(actor=request.user, password=form.cleaned_data["new_password1"])
    update_session_auth_hash(request, request.user)
    messages.success(request, "Your password is set. Your other sessions are signed out.")
    return redirect(home_of(request.user))


@require_POST
def set_theme(request: PageRequest) -> HttpResponse:
    # The referrer rather than a form field, since filters change the address after the page is rendered.
    page = request.headers.get("Referer", "")
    response = HttpResponseRedirect(page if url_has_allowed_host_and_scheme(page, request.get_host()) else "/")
    if (chosen := request.POST.get("theme")) in theme.THEMES:
        response.set_cookie(
            theme.COOKIE, chosen, max_age=timedelta(days=365), secure=request.is_secure(), httponly=True, samesite="Lax"
        )
    return response
