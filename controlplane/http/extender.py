"""The HTTP client that the `extender` plugin is given."""

from controlplane.http.outbound import Exchange, ExchangeFailed, Silence
from scheduler.framework.setup import CallFailed, NoAnswer

MAX_REPLY_BYTES = 10 * 2**20


def post(url: str, body: bytes, timeout: float) -> bytes:
    """Raises CallFailed."""
    try:
        return bytes(Exchange(url, timeout, MAX_REPLY_BYTES, {"Content-Type": "application/json"}, body).reply())
    except ExchangeFailed as error:
        raise (NoAnswer if isinstance(error, Silence) else CallFailed)(str(error)) from None
