"""One HTTP exchange with a server that an admin has named, bounded in time and in size."""

import socket
import threading
import time
from base64 import b64encode
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, NewConnectionError, ProxyError, SSLError

from controlplane.http.proxies import environment_proxy

#: What a proxy answers when the service behind it is down.
_GATEWAY_ERRORS = (502, 503, 504)


class ExchangeFailed(Exception):
    """An exchange or a poll gave nothing of use. Its text names the cause.

    It holds neither credentials nor anything that the server sent.
    """


class Silence(ExchangeFailed):
    """The server is down or out of reach, so asking again at once is no use."""


@dataclass(frozen=True)
class Exchange:
    """With a body it is a POST. A user and password in the URL are sent as basic auth."""

    url: str
    timeout: float
    #: With 0, any 2xx status will do, and the reply is not read.
    max_bytes: int
    headers: Mapping[str, str]
    body: bytes | None = None
    verifies_tls: bool = True
    #: Whether it leaves the site, and so goes by `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    egress: bool = False

    def reply(self) -> bytearray:
        """Raises ExchangeFailed."""
        # A socket's timeout covers neither the name lookup nor headers that trickle in, so a thread does the waiting.
        reply: Future[bytearray] = Future()

        def run() -> None:
            try:
                reply.set_result(self._send())
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=run, name="outbound", daemon=True).start()
        try:
            return reply.result(self.timeout)
        except ProxyError:
            raise Silence("the proxy cannot be reached, or refuses to connect to it") from None
        except NewConnectionError:
            raise Silence("it cannot be reached") from None
        except (TimeoutError, urllib3.exceptions.TimeoutError):
            raise Silence(f"it did not answer within {self.timeout:g} s") from None
        except SSLError:
            raise Silence("TLS failed; check the scheme, or trust its certificate with SSL_CERT_FILE") from None
        except (HTTPError, OSError, ValueError) as error:
            raise ExchangeFailed(f"the exchange broke off ({type(error).__name__})") from None

    def _send(self) -> bytearray:
        deadline, url = time.monotonic() + self.timeout, urllib3.util.parse_url(self.url)
        headers = {**(basic_auth(unquote(url.auth)) if url.auth else {}), **self.headers}
        proxy = environment_proxy(urlsplit(self.url)) if self.egress else ""
        response = connections(self.verifies_tls, proxy).urlopen(
            "GET" if self.body is None else "POST",
            url._replace(auth=None).url,
            body=self.body,
            headers=headers,
            timeout=self.timeout,
            redirect=False,  # it could take the credentials to another server
            preload_content=False,
        )
        try:
            return self._read(response, deadline)
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytearray:
        if not self.max_bytes and 200 <= response.status < 300:
            response.close()
            return bytearray()
        if response.status != 200:
            hint = "; check the username and password" if self.max_bytes and response.status in (401, 403) else ""
            failure = Silence if response.status in _GATEWAY_ERRORS else ExchangeFailed
            raise failure(f"it answered with HTTP status {response.status}{hint}")
        data = bytearray()
        while part := response.read1(2**16, decode_content=False):
            data += part
            if len(data) > self.max_bytes:
                raise ExchangeFailed(f"its reply is larger than the limit of {self.max_bytes / 2**20:g} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
        return data


def basic_auth(user_and_password: str) -> dict[str, str]:
    return {"Authorization": "Basic " + b64encode(user_and_password.encode()).decode()}


class _Impatient(HTTPConnection):
    """Hangs up on headers that trickle in, which would keep a thread and a socket for days after each exchange."""

    def getresponse(self) -> Any:
        assert isinstance(self.timeout, int | float)
        deadline, timer = time.monotonic() + self.timeout, threading.Timer(self.timeout, _hang_up, [self.sock])
        timer.daemon = True
        timer.start()
        try:
            return super().getresponse()
        finally:
            timer.cancel()
            # Headers that were cut short can pass for a whole reply.
            if time.monotonic() >= deadline:
                raise TimeoutError


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        # Not a TLS socket's own method, which would take its state from under the thread that reads.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Impatient


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = type("_ImpatientTls", (_Impatient, HTTPSConnection), {})


@cache
def connections(verifies_tls: bool, proxy: str) -> urllib3.PoolManager:
    options: dict[str, Any] = {"retries": False, "cert_reqs": "CERT_REQUIRED" if verifies_tls else "CERT_NONE"}
    if proxy:
        url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = {"Proxy-Authorization": basic_auth(unquote(url.auth))["Authorization"]} if url.auth else {}
        pools: urllib3.PoolManager = urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=login, **options)
    else:
        pools = urllib3.PoolManager(**options)
    pools.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}
    return pools
