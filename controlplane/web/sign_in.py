"""Who is asking, and whether they have signed in."""

from collections.abc import Callable
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect


class SignInRequired(LoginRequiredMiddleware):
    def handle_no_permission(  # type: ignore[override]
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase]
    ) -> HttpResponse:
        if "HX-Request" not in request.headers:
            return super().handle_no_permission(request, view_func)
        # htmx would follow a redirect and swap the sign-in page into a panel.
        return HttpResponse(status=204, headers={"HX-Redirect": redirect_to_login(_page_of(request)).url})


def client_address(request: HttpRequest) -> str:
    """Believes only the entries of `X-Forwarded-For` that the configured proxies wrote."""
    forwarded = [each.strip() for each in request.headers.get("X-Forwarded-For", "").split(",") if each.strip()]
    hops: list[str] = [*forwarded, request.META.get("REMOTE_ADDR", "")]
    return hops[max(0, len(hops) - 1 - settings.PROXIES)]


def _page_of(request: HttpRequest) -> str:
    """The page in the browser's address bar, which is where the user wants to come back to."""
    try:
        page = urlsplit(request.headers.get("HX-Current-URL", ""))
    except ValueError:
        return "/"
    if page.netloc != request.get_host():
        return request.get_full_path()
    return page._replace(scheme="", netloc="").geturl()


def admin_sign_in(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect_to_login(request.GET.get("next", "/admin/"))
    if not request.user.is_admin:
        raise PermissionDenied("Only an admin can open the admin.")
    return redirect("admin:index")


def admin_password(request: HttpRequest) -> HttpResponse:
    """The admin's own form would leave no audit entry."""
    return redirect("password")
