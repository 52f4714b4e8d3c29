"""Asks NVIDIA's Unified Fabric Manager for its ports."""

import base64

import msgspec

from controlplane.cluster.port import Cluster, ClusterError
from controlplane.controllers.discovery.config import SecretRef, UfmSource
from controlplane.http.outbound import Exchange, ExchangeFailed
from scheduler.manifests.kinds import SECRET

PORTS_PATH = "/ufmRest/resources/ports"
TIMEOUT_S = 30.0
MAX_REPLY_BYTES = 100 * 2**20


class Port(msgspec.Struct, frozen=True, gc=False):
    description: str | None = None
    system_name: str | None = None
    peer_node_name: str | None = None


def fetch_ports(cluster: Cluster, source: UfmSource) -> list[Port]:
    """Raises ExchangeFailed."""
    headers = {"Authorization": _authorization(cluster, source.secret), "Accept": "application/json"}
    exchange = Exchange(source.endpoint + PORTS_PATH, TIMEOUT_S, MAX_REPLY_BYTES, headers, verifies_tls=source.verify)
    try:
        return msgspec.json.decode(exchange.reply(), type=list[Port])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ExchangeFailed("its reply is not a JSON list of ports") from None


def _authorization(cluster: Cluster, secret: SecretRef) -> str:
    named = f"Secret {secret.namespace}/{secret.name}"
    try:
        data = cluster.get(SECRET, secret.namespace, secret.name).get("data") or {}
        username, password = (base64.b64decode(data.get(key, "")) for key in ("username", "password"))
    except (ClusterError, ValueError) as error:
        raise ExchangeFailed(f"{named} cannot be read ({error})") from None
    if not (username and password):
        raise ExchangeFailed(f"{named} needs the keys username and password")
    return "Basic " + base64.b64encode(username + b":" + password).decode()
