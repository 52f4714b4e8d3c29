"""Answers a second send of a form, as by a double click or a reload, with the result of the first.

Django masks the CSRF token anew for each page, which tells a second send from another form with the same answers.
Only a send that did something is kept, so a refusal or a dry run is worked out again.
"""

from contextvars import ContextVar
from http.cookies import SimpleCookie

import msgspec
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.sessions.backends.db import SessionStore
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from controlplane.db.audit.models import AuditEntry
from controlplane.services.accounts.sent_forms import AnswerGone, Send, StillInFlight
from controlplane.web.middleware import Handler

_audited: ContextVar[list[int] | None] = ContextVar("audited", default=None)


class _Result(msgspec.Struct):
    status: int
    headers: dict[str, str]
    set_cookies: list[str]
    content: bytes
    #: The sender's CSRF and session cookies, as they were sent and as the result leaves them. Signing in changes both.
    before: tuple[str, str]
    after: tuple[str, str]
    user: int | None


def answer_second_sends(get_response: Handler) -> Handler:
    """It goes around the session, CSRF and message middleware, whose cookies are part of the result."""

    def once(request: HttpRequest) -> HttpResponseBase:
        if request.method != "POST" or request.path.startswith("/api/") or "csrfmiddlewaretoken" not in request.POST:
            return get_response(request)
        send = Send(f"{request.get_full_path()} {request.POST.urlencode()}")
        try:
            earlier = send.claim()
        except (AnswerGone, StillInFlight) as error:
            return _sent_already(request, in_flight=isinstance(error, StillInFlight))
        if earlier is None:
            return _first(request, send, get_response)
        result = msgspec.msgpack.decode(earlier, type=_Result)
        return _again(result) if _is_for(request, result) else _sent_already(request, in_flight=False)

    return once


def _first(request: HttpRequest, send: Send, get_response: Handler) -> HttpResponseBase:
    entries: list[int] = []
    watching = _audited.set(entries)
    try:
        response = get_response(request)
        if isinstance(response, HttpResponse) and _did_something(request, response, entries):
            result = _result_of(request, response)
            send.keep(msgspec.msgpack.encode(result), session=result.after[1], is_page="Location" not in response)
        return response
    finally:
        _audited.reset(watching)
        send.release()


@receiver(post_save, sender=AuditEntry)
def _note_entry(instance: AuditEntry, **_: object) -> None:
    if (entries := _audited.get()) is not None:
        entries.append(instance.pk)


def _did_something(request: HttpRequest, response: HttpResponse, entries: list[int]) -> bool:
    """A service's write leaves an audit entry. What leaves none, such as signing in, leads on without a complaint."""
    if response.status_code >= 500:
        return False
    if AuditEntry.objects.filter(pk__in=entries[-100:]).exists():
        return True
    is_refused = any(each.level >= messages.ERROR for each in messages.get_messages(request))
    has_session = request.user.is_authenticated or settings.SESSION_COOKIE_NAME in response.cookies
    return "Location" in response and has_session and not is_refused


def _result_of(request: HttpRequest, response: HttpResponse) -> _Result:
    given = {name: each.value for name, each in response.cookies.items()}
    return _Result(
        status=response.status_code,
        headers=dict(response.items()),
        set_cookies=[each.OutputString() for each in response.cookies.values()],
        content=response.content,
        before=_identity(request.COOKIES),
        after=_identity(request.COOKIES | given),
        user=_user_of(_identity(request.COOKIES | given)[1]),
    )


def _identity(cookies: dict[str, str]) -> tuple[str, str]:
    return cookies.get(settings.CSRF_COOKIE_NAME, ""), cookies.get(settings.SESSION_COOKIE_NAME, "")


def _user_of(session: str) -> int | None:
    request = HttpRequest()
    request.session = SessionStore(session)
    return auth.get_user(request).pk


def _is_for(request: HttpRequest, result: _Result) -> bool:
    """Only for the browser that sent it, and only while its user stays signed in."""
    return _identity(request.COOKIES) in (result.before, result.after) and _user_of(result.after[1]) == result.user


def _again(result: _Result) -> HttpResponse:
    response = HttpResponse(result.content, status=result.status, headers=result.headers)
    for line in result.set_cookies:
        response.cookies.update(SimpleCookie(line))
    add_never_cache_headers(response)
    return response


def _sent_already(request: HttpRequest, *, in_flight: bool) -> HttpResponse:
    response = render(request, "accounts/sent_already.html", {"in_flight": in_flight}, status=409)
    add_never_cache_headers(response)
    return response
