"""Which nodes a waiting job's pods may use, so that the map can show each domain's room for them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from scheduler.manifests.amounts import pod_request
from scheduler.manifests.kubernetes.node import Node, Taint
from scheduler.manifests.kubernetes.pod import NodeSelector, Pod, Toleration
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta, Part
from scheduler.manifests.selectors import equalities, tolerates
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import NodeTable

#: A gang has few kinds of pod, and a row may be written in every session.
_PODS_TRIED = 16


class StoredNodeRules(Part, frozen=True):
    node_selector: dict[str, str] = {}
    required: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()

    @property
    def label_keys(self) -> list[str]:
        terms = self.required.node_selector_terms if self.required else ()
        return sorted({*self.node_selector, *(each.key for term in terms for each in term.match_expressions)})

    @property
    def names_nodes(self) -> bool:
        return bool(self.required and any(term.match_fields for term in self.required.node_selector_terms))

    def allowed(self, nodes: Sequence[tuple[str, dict[str, str]]]) -> list[bool]:
        """For each name and labels, whether the engine's node selection lets the pods go there."""
        table = NodeTable()
        for name, labels in nodes:
            table.put(Node(ObjectMeta(name=name, labels=labels)))
        mask = table.labels.matching(equalities(self.node_selector))
        if self.required is not None:
            mask &= selected(table, self.required)
        return [bool(mask[table.records[name].index]) for name, _ in nodes]

    def tolerate(self, taints: Iterable[Taint]) -> bool:
        return all(tolerates(self.tolerations, each) for each in taints if each.is_hard)


def unfit_details(reasons: Iterable[Json]) -> Json:
    """Those of the first reason which says that some number of like pods lack room. Empty if none does."""
    return next((each["details"] for each in reasons if {"request", "needed", "fit"} <= each["details"].keys()), {})


def rules_of(reasons: Iterable[Json], waiting: Iterable[Pod]) -> StoredNodeRules:
    """Those of a pod that asks for what the reasons say."""
    if not (details := unfit_details(reasons)):
        return StoredNodeRules()
    pods = list(islice(waiting, _PODS_TRIED))
    if not pods:
        return StoredNodeRules()
    spec = (max(pods, key=lambda pod: _likeness(pod, details["request"])) if len(pods) > 1 else pods[0]).spec
    required = spec.affinity.node_affinity.required if spec.affinity else None
    return StoredNodeRules(spec.node_selector, required, spec.tolerations)


def _likeness(pod: Pod, request: Mapping[str, int]) -> int:
    with suppress(ManifestError):
        return len(pod_request(pod.spec).items() & request.items())
    return 0
