"""Renders pages in the frame, and answers the polls of static/js/live.js."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django_htmx.middleware import HtmxDetails

from controlplane.db.accounts.models import User
from controlplane.selectors.overview import scheduler_health
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState

P = ParamSpec("P")

PAGE_SIZE = 50
# The browser keeps these counting, so their text is no reason to send a page again.
_TICKING_TEXT = re.compile(r"(<time data-(?:since|until) [^>]*>)[^<]*")


class PageRequest(HttpRequest):
    """A request that the middleware has let through."""

    user: User
    htmx: HtmxDetails


def is_poll(request: PageRequest) -> bool:
    return bool(request.htmx) and request.htmx.request_type == "partial"


def posted(request: HttpRequest) -> QueryDict | None:
    """What to bind a form to."""
    return request.POST if request.method == "POST" else None


def posted_uid(request: HttpRequest) -> str:
    """Of the object that the page showed, which tells it from a later one of the same name."""
    return request.POST.get("uid", "")


def posted_confirmation(request: HttpRequest) -> str:
    """Of the effect that the page showed."""
    return request.POST.get("confirm", "")


def or_404(view: Callable[P, HttpResponse]) -> Callable[P, HttpResponse]:
    """What a selector does not find, or hides from this user, is not there."""

    @wraps(view)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> HttpResponse:
        try:
            return view(*arguments, **keywords)
        except ObjectDoesNotExist:
            raise Http404 from None

    return guarded


@contextmanager
def announcing_refusal(request: HttpRequest) -> Iterator[None]:
    """For an action without a form to show it in: a service's refusal becomes a message on the next page."""
    try:
        yield
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    except (ClusterDown, ObjectDoesNotExist, StaleEdit, WrongState) as error:
        messages.error(request, str(error))


def announce_command(request: HttpRequest, done: bool, subject: str, outcome: str) -> None:
    if done:
        messages.success(request, f"{subject} is {outcome}.")
    else:
        messages.warning(request, f"{subject} will be {outcome} once its controller acts, which it has not done yet.")


def render_page(request: PageRequest, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render(request, template, context | {"scheduler": scheduler_health(actor=request.user)}, status=status)


def confirm(request: PageRequest, question: str, consequences: Sequence[str], *, verb: str, back: str) -> HttpResponse:
    """Asks before something that cannot be undone. The answer is a POST to the same address."""
    context = {"question": question, "consequences": consequences, "verb": verb, "back": back}
    return render_page(request, "parts/confirm.html", context)


def render_live(
    request: PageRequest, template: str, fragment: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """`template` with `fragment` as its live part. A poll gets only that part, or 204 if it has it already."""
    health = scheduler_health(actor=request.user)
    context = context | {"scheduler": health, "fragment": fragment}
    html = render_to_string("parts/live.html", context, request)
    stamps = {
        "version": _version(html),
        "now": f"{time.time():.1f}",
        "reported": f"{health.reported_at.timestamp():.1f}" if health else "",
    }
    if is_poll(request):
        unchanged = request.headers.get("Pumice-Version") == stamps["version"]
        response = HttpResponse(status=204) if unchanged else HttpResponse(html)
        for name, value in stamps.items():
            response[f"Pumice-{name.title()}"] = value
    else:
        response = render(request, template, context | {"live": stamps | {"html": html}}, status=status)
    patch_vary_headers(response, ["HX-Request-Type"])
    add_never_cache_headers(response)
    return response


def remember(request: HttpRequest, response: HttpResponse, cookie: str, value: str) -> None:
    """For this page alone."""
    if value != request.COOKIES.get(cookie):
        secure = settings.SESSION_COOKIE_SECURE
        response.set_cookie(cookie, value, path=request.path, secure=secure, httponly=True, samesite="Lax")


def render_part(
    request: PageRequest, template: str | None, context: dict[str, Any], *, answered: bool = True
) -> HttpResponse:
    """Answers a `<live-part>` of static/js/parts.js. Without a `template`, it keeps what it has.

    What is not `answered` has no version, so the part asks again at the next chance.
    """
    held = request.headers.get("Pumice-Version", "")
    html = render_to_string(template, context, request) if template else None
    version = held if html is None else _version(html) * answered
    response = HttpResponse(status=204) if html is None or (held and version == held) else HttpResponse(html)
    response["Pumice-Part"] = version
    patch_vary_headers(response, ["HX-Request"])
    add_never_cache_headers(response)
    return response


def _version(html: str) -> str:
    return hashlib.sha256(_TICKING_TEXT.sub(r"\1", html).encode()).hexdigest()[:16]
