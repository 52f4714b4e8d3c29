"""Sends the admin's visitors to the one sign-in page and the one password page."""

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect


def admin_sign_in(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect_to_login(request.GET.get("next", "/admin/"))
    if not request.user.is_admin:
        raise PermissionDenied("Only an admin can open the admin.")
    return redirect("admin:index")


def admin_password(request: HttpRequest) -> HttpResponse:
    """The admin's own form would leave no audit entry."""
    return redirect("password")
