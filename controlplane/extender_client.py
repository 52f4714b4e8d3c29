"""The HTTP client that the `extender` plugin is given."""

import threading
import time
from concurrent.futures import Future
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from scheduler.framework.calls import CallFailed, NoAnswer

MAX_REPLY_BYTES = 10 * 2**20
#: What a proxy answers when the service behind it is down.
_GATEWAY_ERRORS = (502, 503, 504)

_pool = urllib3.PoolManager(retries=False)


def post(url: str, body: bytes, timeout: float) -> bytes:
    """Raises CallFailed."""
    # A socket's timeout covers neither the name lookup nor a reply that trickles in, so a thread does the waiting.
    reply: Future[bytes] = Future()

    def run() -> None:
        try:
            reply.set_result(_exchange(url, body, timeout))
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=run, name="extender", daemon=True).start()
    try:
        return reply.result(timeout)
    except NewConnectionError:
        raise NoAnswer("it cannot be reached") from None
    except (TimeoutError, urllib3.exceptions.TimeoutError):
        raise NoAnswer(f"it did not answer within {timeout:g}s") from None
    except SSLError:
        raise NoAnswer("TLS failed; its certificate may not be trusted") from None
    except (HTTPError, OSError, ValueError) as error:
        raise CallFailed(f"the exchange broke off ({type(error).__name__})") from None


def _exchange(url: str, body: bytes, timeout: float) -> bytes:
    deadline, headers = time.monotonic() + timeout, {"Content-Type": "application/json"}
    if user := urllib3.util.parse_url(url).auth:
        headers |= urllib3.make_headers(basic_auth=unquote(user))
    response = _pool.urlopen(
        "POST", url, body=body, headers=headers, timeout=timeout, redirect=False, preload_content=False
    )
    try:
        if response.status != 200:
            raise (NoAnswer if response.status in _GATEWAY_ERRORS else CallFailed)(f"HTTP status {response.status}")
        data = bytearray()
        while part := response.read1(2**16):
            data += part
            if len(data) > MAX_REPLY_BYTES:
                raise CallFailed(f"its reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MiB")
            if time.monotonic() > deadline:
                raise TimeoutError
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()
    return bytes(data)
