"""Discovery from UFM: leaf switches that share a node make one domain, and one spine holds them all."""

from collections.abc import Iterable

from controlplane.cluster.agenda import backoff
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster
from controlplane.controllers.discovery.config import UfmSource
from controlplane.controllers.discovery.discoverer import APPLY, Discoverer
from controlplane.controllers.discovery.domains import Domains, FoundDomain, suffix
from controlplane.controllers.discovery.ufm_client import Port, fetch_ports
from controlplane.http.outbound import ExchangeFailed
from scheduler.manifests.dns import is_dns_subdomain

SPINE = "spine-hn"
#: After a failure the next poll comes this soon, then twice as late each time, and never after the interval.
FIRST_RETRY_S = 5.0
_POLL = "poll"
#: Taken for a switch's name, one of these would join every node that has a loose cable.
_NO_PEER = ("", "N/A")


def ufm_domains(ports: Iterable[Port]) -> Domains:
    """Empty if no computer is linked to a switch."""
    nodes_on: dict[str, set[str]] = {}
    switches_of: dict[str, set[str]] = {}
    for port in ports:
        # The kubelet registers a host under its name in lower case.
        node, switch = (port.system_name or "").lower(), port.peer_node_name or ""
        if "Computer" in (port.description or "") and switch not in _NO_PEER and is_dns_subdomain(node):
            nodes_on.setdefault(switch, set()).add(node)
            switches_of.setdefault(node, set()).add(switch)
    leaves: dict[str, FoundDomain] = {}
    for first in sorted(nodes_on):
        if first in nodes_on:
            leaves[f"1 {first}"] = leaf = FoundDomain(f"leaf-hn-{suffix(first)}", 1)
            reached = [first]
            while reached:
                for node in nodes_on.pop(reached.pop(), set()) - leaf.members:
                    leaf.members.add(node)
                    reached += switches_of[node]
    return leaves | {SPINE: FoundDomain(SPINE, 2, members=set(leaves))} if leaves else {}


class UfmDiscoverer(Discoverer):
    """It has one worker, so polls never overlap and a late reply cannot replace a newer one."""

    name = "ufm-discovery"

    def __init__(self, cluster: Cluster, cache: Cache, source: UfmSource) -> None:
        super().__init__(cluster, cache, source.name)
        self._settings = source
        #: What the last poll found. Empty if it failed.
        self._domains: Domains = {}
        self._failures = 0
        self.work.add(_POLL)

    def reconcile(self, key: str) -> None:
        if key == _POLL:
            self.work.add(_POLL, min(self._poll(), self._settings.interval))
        elif self._domains:
            self.apply(self._domains)

    def _poll(self) -> float:
        """Returns how long to wait for the next."""
        self._domains = {}
        try:
            if not (domains := ufm_domains(fetch_ports(self.cluster, self._settings))):
                raise ExchangeFailed("it lists no computer that is linked to a switch")
        except ExchangeFailed as failure:
            self.complain(f"Discovery from UFM at {self._settings.endpoint} failed and changed nothing: {failure}.")
            self._failures += 1
            return backoff(self._failures, FIRST_RETRY_S, self._settings.interval)
        self._domains, self._failures = domains, 0
        self.work.add(APPLY)
        return self._settings.interval
