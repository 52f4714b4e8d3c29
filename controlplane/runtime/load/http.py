"""One JSON exchange with a metrics server."""

from typing import TypeVar

import msgspec

from controlplane.http.outbound import Exchange, ExchangeFailed, basic_auth
from scheduler.framework.metrics_source import MetricsSource

T = TypeVar("T")

TIMEOUT_S = 30.0
MAX_REPLY_BYTES = 64 * 2**20


def post(source: MetricsSource, path: str, body: bytes, content_type: str, into: type[T]) -> T:
    """Raises ExchangeFailed."""
    headers = {"Content-Type": content_type, "Accept": "application/json"}
    if source.username:
        headers |= basic_auth(f"{source.username}:{source.password}")
    reply = Exchange(source.address + path, TIMEOUT_S, MAX_REPLY_BYTES, headers, body, source.verifies_tls).reply()
    try:
        return msgspec.json.decode(reply, type=into)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ExchangeFailed(f"its reply is not what {source.type} sends; check metrics.address") from None
