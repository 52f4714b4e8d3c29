"""The config's `metrics`: where the runtime is to ask for measured load."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scheduler.framework.arguments import Arguments, ConfigError, unknown

PROMETHEUS, ADAPTOR, ELASTICSEARCH = TYPES = "prometheus", "prometheus_adaptor", "elasticsearch"
_SECTIONS = ("tls", ELASTICSEARCH)


@dataclass(frozen=True, slots=True)
class MetricsSource:
    type: str
    address: str = field(repr=False)
    interval: float
    verifies_tls: bool
    index: str
    hostname_field: str
    username: str
    password: str = field(repr=False)


def read_source(given: object) -> MetricsSource | None:
    """None if it names neither a type nor an address. Raises ConfigError."""
    arguments = Arguments(_flattened(given), "metrics", noun="key")
    address = arguments.text("address").rstrip("/")
    source = MetricsSource(
        type=arguments.text("type") or (PROMETHEUS if address else ""),
        address=address,
        interval=period_of(arguments, "interval", 30.0),
        verifies_tls=not arguments.flag("tls.insecureSkipVerify", False),
        index=arguments.text("elasticsearch.index") or "metricbeat-*",
        hostname_field=arguments.text("elasticsearch.hostnameFieldName") or "host.hostname",
        username=arguments.text("elasticsearch.username"),
        password=str(arguments.raw("elasticsearch.password") or ""),
    )
    arguments.finish()
    if not source.type:
        return None
    if source.type not in TYPES:
        raise arguments.error("type", unknown("type", source.type, TYPES))
    if source.type != ADAPTOR and not _is_url(address):
        raise arguments.error("address", "expected a URL like http://prometheus.monitoring:9090, with no query")
    return source


def period_of(arguments: Arguments, key: str, default: float) -> float:
    """How often something is done. Raises ConfigError."""
    seconds = arguments.duration(key, default) or 0.0
    if not 1 <= seconds <= 7 * 86400:
        raise arguments.error(key, "expected a duration from 1s to 168h")
    return seconds


def _flattened(given: object) -> object:
    """Volcano reads dotted keys, and its docs show nested ones."""
    if given is None:
        return None
    if not isinstance(given, dict):
        raise ConfigError("metrics: expected keys and values, such as type and address")
    flat: dict[object, object] = {}
    for key, value in given.items():
        if key in _SECTIONS and isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in value.items()}
        else:
            flat[key] = value
    return flat


def _is_url(address: str) -> bool:
    try:
        parts = urlsplit(address)
        is_bare = not (parts.query or parts.fragment) and address.isprintable() and " " not in address
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and is_bare
    except ValueError:
        return False
