"""The controller config's `networkTopologyDiscovery`, checked. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

import msgspec

from scheduler.manifests.codec import convert
from scheduler.manifests.dns import DNS_SUBDOMAIN, is_dns_subdomain
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import HOSTNAME, TOPOLOGY_SOURCE

MAX_TYPE_NAME_LENGTH = 20
DEFAULT_INTERVAL_S = 3600.0
SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 0.1, 8760 * 3600.0

_LABEL_KEY = re.compile(rf"(?=.{{1,253}}$)({DNS_SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?")


class _Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class SecretRef(_Section, frozen=True):
    name: str = ""
    namespace: str = ""


class _Credentials(_Section, frozen=True):
    secret_ref: SecretRef = SecretRef()


class SourceEntry(_Section, frozen=True):
    source: str
    enabled: bool = False
    interval: str = "0"
    credentials: _Credentials = _Credentials()
    config: Json = {}


class _Level(_Section, frozen=True):
    node_label: str


class _LabelSettings(_Section, frozen=True):
    network_topology_types: Json = {}


class _UfmSettings(_Section, frozen=True):
    endpoint: str = ""
    insecure_skip_verify: bool = False


@dataclass(frozen=True, slots=True)
class LabelSource:
    name: ClassVar[str] = "label"
    #: By topology type, the label keys of tier 1, tier 2 and so on.
    types: Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class UfmSource:
    name: ClassVar[str] = "ufm"
    #: With a scheme, and no slash at the end.
    endpoint: str
    secret: SecretRef
    interval: float = DEFAULT_INTERVAL_S
    verify: bool = True


Source = LabelSource | UfmSource


def enabled_sources(entries: Sequence[SourceEntry], field: str) -> dict[str, Source]:
    """By name. The settings of a disabled source are not looked at. Raises ManifestError."""
    sources: dict[str, Source] = {}
    for position, entry in enumerate(entries):
        at = f"{field}[{position}]"
        if not entry.enabled:
            continue
        if entry.source in sources:
            raise ManifestError(f"{at}.source", f"{entry.source} is enabled twice; keep one")
        interval = _interval(entry.interval, f"{at}.interval")
        if entry.source == LabelSource.name:
            sources[entry.source] = _label_source(entry, f"{at}.config")
        elif entry.source == UfmSource.name:
            sources[entry.source] = _ufm_source(entry, interval, at)
        else:
            raise ManifestError(f"{at}.source", f"{entry.source[:64]!r} is not supported; use label or ufm")
    return sources


def _interval(text: str, field: str) -> float:
    try:
        seconds = parse_duration(text) or DEFAULT_INTERVAL_S
    except ValueError as error:
        raise ManifestError(field, str(error)) from None
    if not SHORTEST_INTERVAL_S <= seconds <= LONGEST_INTERVAL_S:
        raise ManifestError(field, f"it is {text}; use 100ms to 8760h")
    return seconds


def _label_source(entry: SourceEntry, field: str) -> LabelSource:
    given = convert(entry.config, _LabelSettings, field).network_topology_types
    field += ".networkTopologyTypes"
    if not given:
        raise ManifestError(field, "there is none; map a name to a list of {nodeLabel}, widest first")
    types = {}
    for name, levels in sorted(given.items()):
        at = f"{field}.{name[:64]}"
        if not 0 < len(name) <= MAX_TYPE_NAME_LENGTH:
            raise ManifestError(at, f"a name has 1 to {MAX_TYPE_NAME_LENGTH} characters")
        keys = [level.node_label for level in convert(levels, list[_Level], at)]
        for position, key in enumerate(keys):
            if not _LABEL_KEY.fullmatch(key) or key == TOPOLOGY_SOURCE:
                raise ManifestError(f"{at}[{position}].nodeLabel", f"{key[:64]!r} cannot be the label of a tier")
        if len(set(keys)) < len(keys):
            raise ManifestError(at, "a label is listed twice; keep one")
        if len(keys) < 2 or keys[-1] != HOSTNAME:
            raise ManifestError(at, f"list a label for each tier, widest first, and then {HOSTNAME}")
        types[name] = tuple(reversed(keys[:-1]))
    return LabelSource(types)


def _ufm_source(entry: SourceEntry, interval: float, field: str) -> UfmSource:
    settings, secret = convert(entry.config, _UfmSettings, f"{field}.config"), entry.credentials.secret_ref
    endpoint = settings.endpoint if "://" in settings.endpoint else f"https://{settings.endpoint}"
    if not _is_address(endpoint):
        # The value is not shown, since it may hold a password.
        raise ManifestError(f"{field}.config.endpoint", "write it like https://HOST:PORT, with no user or query")
    if not (is_dns_subdomain(secret.name) and is_dns_subdomain(secret.namespace)):
        problem = "give the name and namespace of a Secret that has a username and a password"
        raise ManifestError(f"{field}.credentials.secretRef", problem)
    return UfmSource(endpoint.rstrip("/"), secret, interval, verify=not settings.insecure_skip_verify)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and url.isprintable() and not set(url) & set("@?# \\")
