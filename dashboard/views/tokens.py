"""A user's own API tokens."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache

from controlplane.selectors.tenants import get_token, list_tokens
from controlplane.services.accounts import tokens as services
from dashboard.forms.accounts import TokenForm
from dashboard.pages import PageRequest, confirm, or_404, posted, render_page


@never_cache
def token_list(request: PageRequest) -> HttpResponse:
    actor, form = request.user, TokenForm(posted(request))
    context: dict[str, Any] = {"form": form, "now": timezone.now(), "api": request.build_absolute_uri("/api/v1/")}
    if form.is_valid():
        name, scope = form.cleaned_data["name"], form.cleaned_data["scope"]
        with form.showing_refusal():
            _, secret = services.create_token(actor=actor, name=name, scope=scope, expires_at=form.expires_at())
            context |= {"secret": secret, "form": TokenForm(None)}
    context["tokens"] = list_tokens(actor=actor, username=actor.get_username())
    return render_page(request, "accounts/tokens.html", context)


@or_404
def revoke_token(request: PageRequest, pk: int) -> HttpResponse:
    token = get_token(actor=request.user, pk=pk)
    if request.method != "POST":
        consequence = "Whatever uses this token is refused from then on. It cannot be undone."
        return confirm(request, f"Revoke {token}?", [consequence], verb="Revoke token", back=reverse("tokens"))
    services.revoke_token(actor=request.user, pk=pk)
    messages.success(request, f"Token {token.name} is revoked.")
    return redirect("tokens")
