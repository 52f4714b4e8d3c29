"""How fast one user, or one address that has not signed in, may ask. Each web process counts for itself."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from controlplane.cluster.rate_limit import TokenBucket
from controlplane.web.sign_in import client_address

#: A caller who has been quiet may use this many seconds' worth at once.
BURST_S = 30
#: What a request counts as, if it runs the engine, reads a long history, hashes a password or calls another server.
COSTLY = 5
_COSTLY_ROUTES = {"what-if", "job-why", "job-remedy", "job-remedies", "usage-csv", "schema", "oidc-start"}
_COSTLY_POSTS = {"jobs", "simple-jobs", "job-new", "job-rerun", "sign-in", "password", "join"}
MAX_CALLERS = 10_000


class Allowances:
    """A bucket of seconds for each caller."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._buckets: OrderedDict[str, TokenBucket] = OrderedDict()

    def spend(self, caller: str, seconds: float) -> int:
        """0 if the caller had that much left. Otherwise nothing is spent, and this is how many seconds to wait."""
        with self._lock:
            bucket = self._buckets.setdefault(caller, TokenBucket(1, BURST_S, self._clock))
            self._buckets.move_to_end(caller)
            bucket.refill()
            if not (wait := bucket.seconds_until(seconds)):
                bucket.spend(seconds)
            if len(self._buckets) > MAX_CALLERS:
                self._buckets.popitem(last=False)
        return math.ceil(wait)


allowances = Allowances()


def seconds_to_wait(request: HttpRequest, user_pk: int | None) -> int:
    """Counts the request, unless the caller must wait."""
    if not settings.REQUEST_RATE:
        return 0
    route = request.resolver_match.url_name if request.resolver_match else ""
    is_costly = route in _COSTLY_ROUTES or (request.method == "POST" and route in _COSTLY_POSTS)
    caller = f"user {user_pk}" if user_pk else f"address {client_address(request)[:64]}"
    return allowances.spend(caller, (COSTLY if is_costly else 1) / settings.REQUEST_RATE)


def too_many(wait: float) -> str:
    return f"Too many requests: the limit is {settings.REQUEST_RATE} a second. Try again in {wait:.0f} s."


class PageRate(MiddlewareMixin):
    """REST counts its own requests, once it knows whose token they carry."""

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        if request.path.startswith("/api/") or not (wait := seconds_to_wait(request, request.user.pk)):
            return None
        return HttpResponse(too_many(wait), content_type="text/plain", status=429, headers={"Retry-After": wait})
