"""Asks what a change would do, for the panel beside a form."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from django import forms
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, ValidationError
from django.http import HttpResponse
from django.urls import reverse
from msgspec.structs import replace

from controlplane.db.accounts.models import User
from controlplane.offline.answer import NoAnswer, WhatIf
from controlplane.services.errors import ClusterDown, StaleEdit, Unconfirmed, WrongState
from controlplane.services.sharing.previews import Preview, carry_out, preview
from controlplane.services.what_if import try_changes
from dashboard.pages import PageRequest, posted_confirmation, render_page, render_part

T = TypeVar("T")
View = Callable[..., HttpResponse]

_PANEL = "what_if/effects.html"


def is_trial(request: PageRequest) -> bool:
    """Whether a form is sent only to be tried. Its view must then save nothing."""
    return "what-if" in request.GET


def effects_of(actor: User, **changes: Any) -> dict[str, Any]:
    """The context of the panel, for the arguments of `try_changes`."""
    return context_of(lambda: Preview(as_shown(try_changes(actor=actor, **changes))))


def context_of(ask: Callable[[], Preview]) -> dict[str, Any]:
    try:
        shown = ask()
    except ValidationError as error:
        return {"refused": error.messages}
    except (ObjectDoesNotExist, StaleEdit, WrongState) as error:
        return {"refused": [str(error)]}
    except (ClusterDown, NoAnswer, PermissionDenied) as error:
        return {"untried": [str(error)]}
    return {"effects": shown.effects, "untried": [shown.untried], "preview": shown}


def as_shown(effects: WhatIf) -> WhatIf:
    """A job that is only tried has its own line, and no page to link to."""
    tried = {(each.namespace, each.name) for each in effects.submitted}
    return replace(effects, starts=tuple(each for each in effects.starts if (each.namespace, each.name) not in tried))


def try_form(request: PageRequest, form: forms.Form, save: Callable[[], object]) -> HttpResponse:
    """`save` is what the view does with the form once it is valid."""
    return show_trial(request, form, lambda: preview(request.user, save))


def show_trial(request: PageRequest, form: forms.Form, ask: Callable[[], Preview]) -> HttpResponse:
    if form.is_valid():
        return render_part(request, _PANEL, context_of(ask))
    rows = getattr(form, "amounts", ())
    wrong = [f"{field.label}: {field.errors[0]}" for each in (form, *rows) for field in each if field.errors]
    return render_part(request, _PANEL, {"untried": wrong or form.non_field_errors() or ["Fill in the form."]})


def confirmed(request: PageRequest, change: Callable[[], T]) -> T:
    """Raises Unconfirmed, unless the change is harmless or the form says that its effect was accepted."""
    return carry_out(request.user, change, posted_confirmation(request))


def asking_first(verb: str, *kept: str, back: str = "") -> Callable[[View], View]:
    """For an action without a form to show its effect in. `kept` are the fields to send again.

    `back` is the route of the page that Cancel leads to, if not the queues.
    """

    def decorate(view: View) -> View:
        @wraps(view)
        def asking(request: PageRequest, **names: str) -> HttpResponse:
            try:
                return view(request, **names)
            except Unconfirmed as error:
                fields = {name: request.POST[name] for name in kept if name in request.POST}
                context = {"unconfirmed": error, "verb": verb, "name": "/".join(names.values()), "fields": fields}
                context["back"] = reverse(back, kwargs=names, query=request.GET) if back else reverse("queues")
                return render_page(request, "what_if/confirm_page.html", context)

        return asking

    return decorate
