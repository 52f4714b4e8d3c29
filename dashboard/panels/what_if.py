"""Asks what a change would do, for the panel beside a form."""

from collections.abc import Callable, Mapping
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpResponse
from msgspec.structs import replace

from controlplane.db.accounts.models import User
from controlplane.offline.answer import NoAnswer, WhatIf
from controlplane.services.errors import ClusterDown, WrongState
from controlplane.services.what_if import try_changes
from dashboard.pages import PageRequest, render_part

_PANEL = "what_if/effects.html"


def is_trial(request: PageRequest) -> bool:
    """Whether a form is sent only to be tried. Its view must then save nothing."""
    return "what-if" in request.GET


def effects_of(actor: User, **changes: Any) -> dict[str, Any]:
    """The context of the panel, for the arguments of `try_changes`."""
    try:
        return {"effects": as_shown(try_changes(actor=actor, **changes))}
    except ValidationError as error:
        return {"untried": error.messages}
    except (ClusterDown, NoAnswer, PermissionDenied, WrongState) as error:
        return {"untried": [str(error)]}


def as_shown(effects: WhatIf) -> WhatIf:
    """A job that is only tried has its own line, and no page to link to."""
    tried = {(each.namespace, each.name) for each in effects.submitted}
    return replace(effects, starts=tuple(each for each in effects.starts if (each.namespace, each.name) not in tried))


def try_form(request: PageRequest, form: forms.Form, queues: Callable[[], Mapping[str, Any]]) -> HttpResponse:
    """`queues` gives the settings of a valid form, by the queue's key."""
    if form.is_valid():
        return try_queues(request, queues())
    rows = getattr(form, "amounts", ())
    wrong = [f"{field.label}: {field.errors[0]}" for each in (form, *rows) for field in each if field.errors]
    return render_part(request, _PANEL, {"untried": wrong or form.non_field_errors() or ["Fill in the form."]})


def try_queues(request: PageRequest, queues: Mapping[str, Any]) -> HttpResponse:
    return render_part(request, _PANEL, effects_of(request.user, queues=queues))
