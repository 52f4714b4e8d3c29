"""`/healthz`, `/readyz` and `/metrics`: a WSGI layer that needs neither sign-in nor the database."""

import hmac
from collections.abc import Callable, Iterable, Mapping, Sequence
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

_Check = Callable[[], Sequence[str]]


class Probes:
    """`unready` gives the reasons for not being ready, and each of `stages` does so for `/readyz/NAME`.

    Other paths go to `site`, which may be set later. With a `token`, the metrics are only for its bearer.
    """

    def __init__(
        self,
        unready: _Check,
        *,
        metrics: CollectorRegistry | None,
        site: WSGIApplication,
        stages: Mapping[str, _Check] = {},
        token: str = "",
    ) -> None:
        self.site, self._token = site, token
        self._checks = {"/readyz": unready} | {f"/readyz/{name}": check for name, check in stages.items()}
        self._metrics: WSGIApplication = make_wsgi_app(metrics) if metrics else no_site

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        match environ.get("PATH_INFO"):
            case "/healthz":
                return _text(start_response, "200 OK", "ok")
            case str(path) if path in self._checks:
                if reasons := self._checks[path]():
                    return _text(start_response, "503 Service Unavailable", "\n".join(reasons))
                return _text(start_response, "200 OK", "ok")
            case "/metrics":
                scheme, _, shown = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
                is_bearer = scheme.lower() == "bearer" and hmac.compare_digest(shown.encode(), self._token.encode())
                if self._token and not is_bearer:
                    advice = "Send PUMICE_METRICS_TOKEN as a bearer token."
                    return _text(start_response, "401 Unauthorized", advice, [("WWW-Authenticate", "Bearer")])
                return self._metrics(environ, start_response)
        return self.site(environ, start_response)


def no_site(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    return _text(start_response, "404 Not Found", "Not found.")


def starting_site(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    again = [("Retry-After", "1"), ("Refresh", "1")]
    return _text(start_response, "503 Service Unavailable", "Pumice is starting.", again)


def _text(
    start_response: StartResponse, status: str, text: str, headers: Sequence[tuple[str, str]] = ()
) -> Iterable[bytes]:
    body = f"{text}\n".encode(errors="replace")
    plain = [("Content-Type", "text/plain; charset=utf-8"), ("X-Content-Type-Options", "nosniff")]
    start_response(status, [*plain, ("Content-Length", str(len(body))), ("Cache-Control", "no-store"), *headers])
    return [body]
