"""The names that Kubernetes allows (RFC 1123)."""

import re

MAX_LABEL_LENGTH = 63
MAX_SUBDOMAIN_LENGTH = 253
#: Patterns without a limit on length, for CRDs and for longer patterns.
DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DNS_SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"

_LABEL, _SUBDOMAIN = re.compile(DNS_LABEL), re.compile(DNS_SUBDOMAIN)


def is_dns_label(name: str) -> bool:
    """As the name of a namespace, a container or a task must be."""
    return len(name) <= MAX_LABEL_LENGTH and bool(_LABEL.fullmatch(name))


def is_dns_subdomain(name: str) -> bool:
    """As the name of most other objects must be."""
    return len(name) <= MAX_SUBDOMAIN_LENGTH and bool(_SUBDOMAIN.fullmatch(name))
