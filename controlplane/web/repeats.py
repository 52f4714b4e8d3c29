"""Keeps a reload from making a second secret.

The page that shows a token or an invitation answers the POST itself, since a redirect would have to store the secret.
"""

from django.contrib import messages
from django.http import HttpRequest

from controlplane.services.credentials import digest_of

_SESSION_KEY = "answered_forms"
_FORMS_KEPT = 20


def note_secret_shown(request: HttpRequest) -> None:
    # Django masks this token anew for each page, which tells a reload from a second form with the same answers.
    if "csrfmiddlewaretoken" in request.POST:
        request.session[_SESSION_KEY] = [*request.session.get(_SESSION_KEY, ()), _digest(request)][-_FORMS_KEPT:]


def announce_repeat(request: HttpRequest, noun: str) -> bool:
    """Whether this very form has had its secret already. If so, the next page says that."""
    if request.method != "POST" or _digest(request) not in request.session.get(_SESSION_KEY, ()):
        return False
    messages.warning(request, f"That {noun} was shown once. If you did not copy it, revoke it and make another.")
    return True


def _digest(request: HttpRequest) -> str:
    return digest_of(f"{request.path}?{request.POST.urlencode()}")
