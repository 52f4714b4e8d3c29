"""What is done for every route."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from whitenoise.middleware import WhiteNoiseMiddleware

from controlplane.selectors.once import only_reading

Handler = Callable[[HttpRequest], HttpResponseBase]

_NUL = "The address has a NUL character (%00), which no name or filter can hold. Remove it."


def refuse_nul(get_response: Handler) -> Handler:
    """No row holds a NUL, and PostgreSQL fails a query that looks for one."""

    def guard(request: HttpRequest) -> HttpResponseBase:
        query = request.META.get("QUERY_STRING", "")
        if "\0" not in request.path + query and "%00" not in query:
            return get_response(request)
        if request.path.startswith("/api/"):
            return JsonResponse({"code": "bad_request", "detail": _NUL, "fields": {}}, status=400)
        return HttpResponse(_NUL, content_type="text/plain", status=400)

    return guard


def mark_readings(get_response: Handler) -> Handler:
    def marked(request: HttpRequest) -> HttpResponseBase:
        with only_reading() if request.method in ("GET", "HEAD") else nullcontext():
            return get_response(request)

    return marked


class StaticFiles(WhiteNoiseMiddleware):  # type: ignore[misc]
    """`STATIC_URL` changes with the files, so a browser fetches each once and compressing needs no build step."""

    def immutable_file_test(self, path: str, url: str) -> bool:
        return True

    def serve(self, static_file: Any, request: HttpRequest) -> HttpResponseBase:
        response = cast("HttpResponseBase", super().serve(static_file, request))
        if request.method == "GET" and response.status_code == 200:
            return GZipMiddleware(self.get_response).process_response(request, response)
        return response
