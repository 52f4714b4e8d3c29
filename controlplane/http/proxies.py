"""Which proxy the environment names for an address."""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import SplitResult


def environment_proxy(url: SplitResult) -> str:
    """By Go's rules, as kubectl follows them: loopback is direct, and NO_PROXY may hold networks."""
    proxy, exempt = (os.environ.get(v.upper()) or os.environ.get(v, "") for v in (f"{url.scheme}_proxy", "no_proxy"))
    host = url.hostname or ""
    for rule in (each.strip().lower() for each in f"localhost,127.0.0.0/8,::1,{exempt}".split(",")):
        if rule == "*" or (rule and (rule == url.netloc or f".{host}".endswith("." + rule.lstrip("*.")))):
            return ""
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False):
                return ""
    return proxy
