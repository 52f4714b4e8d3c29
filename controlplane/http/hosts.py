"""Which addresses a webhook may have. It reads them with the sender's own parser, so that both see the same host."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from urllib3.util import parse_url

_PORTS = {"https": 443, "http": 80}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
#: Printable ASCII without a space, a backslash or a fragment.
_PLAIN = re.compile(r'[!"$-\[\]-~]+')
_BELOW = "*."


class Origin(NamedTuple):
    scheme: str
    #: In an allow-list, `*.example.com` stands for every name below that one.
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}" + ("" if self.port == _PORTS[self.scheme] else f":{self.port}")

    def covers(self, other: "Origin") -> bool:
        below = self.host.startswith(_BELOW) and other.host.endswith(self.host[1:])
        return (self.scheme, self.port) == (other.scheme, other.port) and (below or self.host == other.host)


def origin_of(url: str) -> Origin:
    """Raises ValueError, with advice."""
    try:
        parts = parse_url(url) if _PLAIN.fullmatch(url) else None
    except ValueError:
        parts = None
    if not (parts and parts.scheme in _PORTS and parts.host and _HOST.fullmatch(parts.host) and parts.port != 0):
        raise ValueError("Write it like https://hooks.example.com/path, in ASCII, with no space or '#'.")
    if parts.auth is not None:
        raise ValueError("Leave out the user and password. The signature shows who sends.")
    return Origin(parts.scheme, parts.host, parts.port or _PORTS[parts.scheme])


def allowed_origins(entries: Iterable[str]) -> list[Origin]:
    """Each entry is `[http://][*.]HOST[:PORT]`. Raises ValueError."""
    return [_allowed_origin(entry.strip()) for entry in entries if entry.strip()]


def refusal(url: str, allowed: Sequence[Origin]) -> str:
    """Why nothing may be sent there, or ""."""
    try:
        origin = origin_of(url)
    except ValueError as error:
        return str(error)
    if any(each.covers(origin) for each in allowed):
        return ""
    return f"{origin} is not allowed. An admin can add it to PUMICE_NOTIFY_HOSTS."


def _allowed_origin(entry: str) -> Origin:
    scheme, _, address = entry.rpartition("://")
    below = _BELOW if address.startswith(_BELOW) else ""
    try:
        origin = origin_of(f"{scheme or 'https'}://{address.removeprefix(below)}")
    except ValueError:
        origin = None
    if not origin or "/" in address or "?" in address or (below and not origin.host[-1].isalpha()):
        raise ValueError(f"PUMICE_NOTIFY_HOSTS has {entry!r}; write each like HOST, *.DOMAIN or http://HOST:PORT.")
    return origin._replace(host=below + origin.host)
