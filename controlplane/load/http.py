"""One JSON exchange with a metrics server."""

import time
from typing import TypeVar
from urllib.parse import unquote

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from scheduler.load.source import MetricsSource

T = TypeVar("T")

TIMEOUT_S = 30.0
MAX_REPLY_BYTES = 64 * 2**20


class PollFailed(Exception):
    """Its text names the cause, and holds neither credentials nor anything that the server sent."""


def post(source: MetricsSource, path: str, body: bytes, content_type: str, into: type[T]) -> T:
    """Raises PollFailed."""
    try:
        reply = _exchange(source, path, body, content_type)
    except NewConnectionError:
        raise PollFailed("it cannot be reached") from None
    except (TimeoutError, urllib3.exceptions.TimeoutError):
        raise PollFailed(f"it did not answer within {TIMEOUT_S:g} s") from None
    except SSLError:
        raise PollFailed("TLS failed; check the scheme, or trust its certificate with SSL_CERT_FILE") from None
    except (HTTPError, OSError, ValueError) as error:
        raise PollFailed(f"the exchange broke off ({type(error).__name__})") from None
    try:
        return msgspec.json.decode(reply, type=into)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise PollFailed(f"its reply is not what {source.type} sends; check metrics.address") from None


def _exchange(source: MetricsSource, path: str, body: bytes, content_type: str) -> bytearray:
    deadline, headers = time.monotonic() + TIMEOUT_S, {"Content-Type": content_type, "Accept": "application/json"}
    url = urllib3.util.parse_url(source.address + path)
    if user := f"{source.username}:{source.password}" if source.username else unquote(url.auth or ""):
        headers |= urllib3.make_headers(basic_auth=user.encode().decode("latin-1"))
    with (
        urllib3.PoolManager(retries=False, cert_reqs="CERT_REQUIRED" if source.verifies_tls else "CERT_NONE") as pool,
        # A redirect could take the credentials to another server.
        pool.urlopen(
            "POST",
            url._replace(auth=None).url,
            body=body,
            headers=headers,
            timeout=TIMEOUT_S,
            redirect=False,
            preload_content=False,
        ) as response,
    ):
        if response.status != 200:
            hint = "; check the username and password" if response.status in (401, 403) else ""
            raise PollFailed(f"it answered with HTTP status {response.status}{hint}")
        data = bytearray()
        while part := response.read1(2**16, decode_content=False):
            data += part
            if len(data) > MAX_REPLY_BYTES:
                raise PollFailed(f"its reply is larger than the limit of {MAX_REPLY_BYTES / 2**20:g} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
        return data
