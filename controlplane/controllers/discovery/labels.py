"""Discovery from node labels: each value of each configured label is one domain."""

from collections.abc import Iterable

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import Retry
from controlplane.controllers.discovery.config import LabelSource
from controlplane.controllers.discovery.discoverer import APPLY, Discoverer
from controlplane.controllers.discovery.domains import Domains, FoundDomain, slug, suffix
from scheduler.manifests.kinds import NODE
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Manifest


def label_domains(source: LabelSource, nodes: Iterable[Manifest]) -> Domains:
    """A node climbs until it lacks a label. Types that have the same label at the same tier share its domains."""
    readable = [node.metadata for node in nodes if isinstance(node, Node)]
    domains: dict[str, FoundDomain] = {}
    for type_name, labels in source.types.items():
        for node in readable:
            member = node.name
            for tier, label in enumerate(labels, 1):
                if (value := node.labels.get(label)) is None:
                    break
                if (key := f"{tier} {label}={value}") not in domains:
                    name = f"hypernode-{slug(type_name)}-tier{tier}-{suffix(value)}"
                    domains[key] = FoundDomain(name, tier, (label, value))
                domains[key].members.add(member)
                member = key
    return domains


class LabelDiscoverer(Discoverer):
    name = "label-discovery"

    def __init__(self, cluster: Cluster, cache: Cache, source: LabelSource) -> None:
        super().__init__(cluster, cache, source.name)
        self._settings = source
        self._labels = {label for labels in source.types.values() for label in labels}
        self._nodes: Store[Node] = self.watch(NODE, self._node_changed)
        self.work.add(APPLY)

    def reconcile(self, key: str) -> None:
        if self._nodes.trouble:
            self.complain("Discovery from label changes nothing until the nodes can be watched again.")
            raise Retry
        self.apply(
            label_domains(self._settings, self._nodes.all()),
            second_look=lambda: label_domains(self._settings, self.listed(NODE)),
        )

    def _node_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if self._place(old) != self._place(new):
            self.schedule_apply()

    def _place(self, node: Manifest | None) -> dict[str, str]:
        labels = node.metadata.labels if isinstance(node, Node) else {}
        return {label: labels[label] for label in self._labels if label in labels}
