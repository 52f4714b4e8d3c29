"""Signing in through the OIDC provider."""

from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from controlplane.services.accounts import oidc as services
from controlplane.services.accounts.oidc_provider import ProviderError, identity_of, send_to_provider
from dashboard.navigation import home_of

#: The provider does not tell when it removes someone, so it is asked again this often.
SESSION_LIFETIME = timedelta(hours=12)
_WANTED_PAGE = "oidc_next"


@login_not_required
@never_cache
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    """Reached by a link: the CSP's `form-action` would stop a form's redirect to another site."""
    if not settings.OIDC_ISSUER:
        return redirect("sign-in")
    try:
        response = send_to_provider(request, request.build_absolute_uri(reverse("oidc-callback")))
    except ProviderError as error:
        return _refused(request, error)
    wanted = request.GET.get("next", "")
    is_here = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    request.session[_WANTED_PAGE] = wanted if is_here else "/"
    return response


@login_not_required
@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC_ISSUER:
        return redirect("sign-in")
    try:
        user = services.sign_in(identity_of(request))
    except (ProviderError, PermissionDenied) as error:
        return _refused(request, error)
    wanted = request.session.pop(_WANTED_PAGE, "/")
    login(request, user)
    request.session.set_expiry(SESSION_LIFETIME)
    return redirect(home_of(user) if wanted == "/" else wanted)


def _refused(request: HttpRequest, error: Exception) -> HttpResponse:
    messages.error(request, str(error))
    return redirect("sign-in")
