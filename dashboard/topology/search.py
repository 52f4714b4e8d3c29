"""Finds the domain, node or job that the map's search box names."""

from dataclasses import dataclass
from itertools import islice

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES
from controlplane.selectors.hardware.topology import NetworkMap
from controlplane.selectors.workloads.jobs import list_jobs

MOST_MATCHES = 8


@dataclass(frozen=True, slots=True)
class Match:
    kind: str
    name: str
    #: The parameters of the address that shows it.
    query: dict[str, str]


def search(actor: User, network: NetworkMap, text: str) -> list[Match]:
    """A whole name first, then nodes, domains and jobs by name."""
    text, domains = text.lower(), list(network.root.walk())
    indexes = [index for index, node in enumerate(network.nodes) if text in node.name]
    homes = {index: domain.key for domain in domains for index in domain.own} if indexes else {}
    nodes = sorted(indexes, key=lambda index: network.nodes[index].name != text)[:MOST_MATCHES]
    matches = [
        Match("node", name, {"at": homes.get(index, ""), "node": name})
        for index in nodes
        if (name := network.nodes[index].name)
    ]
    named = sorted((each.name for each in domains if each.tier is not None and text in each.name), key=text.__ne__)
    matches += [Match("domain", name, {"at": name, "node": ""}) for name in islice(named, MOST_MATCHES)]
    if all(match.name != text for match in matches):
        jobs = list_jobs(actor=actor, search=text, ordering="name").exclude(state__in=ENDED_STATES)[:MOST_MATCHES]
        matches += [Match("job", job.title, {"at": "", "node": "", "job": job.key, "owner": ""}) for job in jobs]
    return sorted(matches, key=lambda match: match.name != text)[:MOST_MATCHES]
