"""The one client of the REST API."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import click
import urllib3

from controlplane.cli.client.credentials import Login
from controlplane.cli.terminal import printable
from controlplane.http.outbound import connections
from controlplane.http.proxies import environment_proxy

T = TypeVar("T")
Json = dict[str, Any]

LARGEST_PAGE = 1000
#: How long a command that waits or follows bears with a server that is away.
OUTAGE_S = 600
_RATE_LIMITED_TRIES = 5
_DOUBT = " It may have acted all the same: look at `pumice jobs` before you try again."


class Refused(click.ClickException):
    """The server's own error. `fields` has its messages by field."""

    def __init__(self, message: str, fields: Mapping[str, list[str]] | None = None) -> None:
        super().__init__(message)
        self.fields = fields or {}


class Missing(Refused):
    pass


class Unavailable(click.ClickException):
    """Asking again later may help."""


def route(*parts: str) -> str:
    return "".join(quote(each, safe="") + "/" for each in parts)


class Api:
    """It follows no redirect and no link, so the token goes only to the server that was named."""

    def __init__(self, login: Login, timeout: float = 90) -> None:
        if not (login.token.isascii() and login.token.isprintable()):
            raise click.ClickException(
                f"The token has characters that no token has. Make one at {login.server}/tokens/"
            )
        self.server, self._token = login.server, login.token
        self._timeout = urllib3.Timeout(connect=min(10, timeout), read=timeout)

    def get(self, path: str, **query: object) -> Json:
        return self._call("GET", path, query, None)

    def find(self, path: str, **query: object) -> Json | None:
        try:
            return self.get(path, **query)
        except Missing:
            return None

    def post(self, path: str, body: object, **query: object) -> Json:
        """Bytes are YAML, and anything else is sent as JSON."""
        return self._call("POST", path, query, body)

    def listed(self, path: str, most: int | None = None, **query: object) -> tuple[list[Json], int]:
        """The first `most` rows, and how many there are."""
        rows: list[Json] = []
        count = 0
        for page in self._pages(path, min(most or LARGEST_PAGE, LARGEST_PAGE), query):
            rows, count = rows + page["results"], page["count"]
            if most and len(rows) >= most:
                break
        return rows[:most], count

    def _pages(self, path: str, size: int, query: Mapping[str, object]) -> Iterator[Json]:
        number = 1
        page: Json | None = self.get(path, page_size=size, **query)
        while page is not None:
            if not {"count", "next", "results"} <= page.keys():
                raise click.ClickException(f"{self.server} answered, and not as Pumice's API does.")
            yield page
            number += 1
            # The list may have shrunk since, so that its next page is gone.
            page = self.find(path, page_size=size, page=number, **query) if page["next"] else None

    def _call(self, method: str, path: str, query: Mapping[str, object], body: object) -> Json:
        given = {name: "true" if value is True else value for name, value in query.items() if value}
        url = f"{self.server}/api/v1/{path}" + f"?{urlencode(given, errors='replace')}" * bool(given)
        writes = method == "POST" and path != "what-if/" and not query.get("dry_run")
        doubt = _DOUBT * writes
        for _ in range(_RATE_LIMITED_TRIES):
            response = self._send(method, url, body, doubt)
            wait = response.headers.get("Retry-After", "")
            if response.status != 429 or not wait.isdecimal() or int(wait) > 10:
                break
            time.sleep(int(wait))
        return self._read(response, doubt)

    def _send(self, method: str, url: str, body: object, doubt: str) -> urllib3.BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json"}
        if body is not None:
            headers["Content-Type"] = "application/yaml" if isinstance(body, bytes) else "application/json"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            pool = connections(True, environment_proxy(urlsplit(url)))
            return pool.urlopen(method, url, body=data, headers=headers, timeout=self._timeout, redirect=False)
        except urllib3.exceptions.SSLError as error:
            advice = "Check the scheme, or trust its certificate with SSL_CERT_FILE."
            raise click.ClickException(printable(f"TLS with {self.server} failed: {error}. {advice}")) from None
        except (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError) as error:
            raise Unavailable(printable(f"Cannot reach {self.server}: {error.__cause__ or error}")) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unavailable(printable(f"{self.server} gave no answer: {error}.{doubt}")) from None

    def _read(self, response: urllib3.BaseHTTPResponse, doubt: str) -> Json:
        status = response.status
        try:
            body = json.loads(response.data)
        except (ValueError, RecursionError):
            body = None
        if isinstance(body, dict) and 200 <= status < 300:
            return body
        is_ours = isinstance(body, dict) and "detail" in body
        detail = (
            printable(str(body["detail"]))
            if is_ours
            else f"{self.server} answered {status}, and not as Pumice's API does."
        )
        if status >= 500 or status == 429:
            raise Unavailable(detail + doubt * (status != 429))
        if not is_ours:
            elsewhere = response.get_redirect_location()
            raise click.ClickException(detail + printable(f" It points to {elsewhere}") * bool(elsewhere))
        if status == 401:
            detail += f" Make a token at {self.server}/tokens/ and run: pumice login {self.server}"
        raise (Missing if status == 404 else Refused)(detail, body.get("fields"))


def patiently(ask: Callable[[], T]) -> T:
    """For reads that go on for hours, which a restart of the server must not end."""
    deadline = None
    while True:
        try:
            return ask()
        except Unavailable as error:
            if deadline is None:
                deadline = time.monotonic() + OUTAGE_S
                click.echo(f"{error.message}\nTrying again for {OUTAGE_S // 60} minutes.", err=True)
            if time.monotonic() >= deadline:
                raise
        time.sleep(3)
