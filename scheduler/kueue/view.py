"""A cluster that Kueue runs, at one moment."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from scheduler.kueue import manifests
from scheduler.kueue.manifests import (
    POD_WORKLOAD,
    ClusterQueue,
    LocalQueue,
    PodSetAssignment,
    ResourceFlavor,
    Topology,
    Workload,
    WorkloadPriorityClass,
)
from scheduler.manifests import kinds
from scheduler.manifests.amounts import Amounts, parse_amounts
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import HERO_ENABLED, HOSTNAME

#: In the order of the fields of `View`.
VIEWED = (*manifests.KUEUE_KINDS, kinds.NODE, kinds.POD, kinds.DISRUPTION_BUDGET)


@dataclass(frozen=True)
class View:
    """Each kind is by key."""

    workloads: Mapping[str, Workload]
    cluster_queues: Mapping[str, ClusterQueue]
    local_queues: Mapping[str, LocalQueue]
    flavors: Mapping[str, ResourceFlavor]
    topologies: Mapping[str, Topology]
    priority_classes: Mapping[str, WorkloadPriorityClass]
    nodes: Mapping[str, Node]
    pods: Mapping[str, Pod]
    budgets: Mapping[str, PodDisruptionBudget]

    def queue_of(self, workload: Workload) -> str:
        """Its ClusterQueue's name, or ""."""
        if workload.status.admission:
            return workload.status.admission.cluster_queue
        local = self.local_queues.get(object_key(workload.metadata.namespace, workload.spec.queue_name))
        return local.spec.cluster_queue if local else ""

    def levels_of(self, flavor: str) -> list[str]:
        """The node labels of its topology, the widest first."""
        topology = self.topologies.get(self.flavors[flavor].spec.topology_name) if flavor in self.flavors else None
        return [each.node_label for each in topology.spec.levels] if topology else []

    def flavor_at(self, workload: str, node: str) -> str:
        """The first of the Workload's ClusterQueue that has the node, or ""."""
        queue, labels = (
            self.cluster_queues.get(self.queue_of(self.workloads[workload])),
            self.nodes[node].metadata.labels,
        )
        names = (each.name for each in queue.flavors if self.levels_of(each.name)) if queue else ()
        return next((name for name in names if self.flavors[name].spec.node_labels.items() <= labels.items()), "")

    @cached_property
    def opted_in(self) -> set[str]:
        return {name for name, each in self.cluster_queues.items() if each.metadata.labels.get(HERO_ENABLED) == "true"}

    @cached_property
    def node_of_host(self) -> dict[str, str]:
        return {node.metadata.labels.get(HOSTNAME, name): name for name, node in self.nodes.items()}

    @cached_property
    def bound_pods(self) -> Mapping[str, Sequence[Pod]]:
        """By the key of their Workload, with "" for those that are not Kueue's. Some may have ended."""
        found: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.pods.values():
            if pod.spec.node_name:
                key = object_key(pod.metadata.namespace, pod.metadata.annotations.get(POD_WORKLOAD, ""))
                found[key if key in self.workloads else ""].append(pod)
        return dict(found)

    @cached_property
    def used(self) -> Counter[tuple[str, str, str]]:
        """By ClusterQueue, flavor and resource."""
        found: Counter[tuple[str, str, str]] = Counter()
        for workload in self.workloads.values():
            if admission := workload.admission:
                for each in admission.pod_set_assignments:
                    for resource, amount in _quota_held(workload, each).items():
                        found[admission.cluster_queue, each.flavors.get(resource, ""), resource] += amount
        return found


def _quota_held(workload: Workload, assignment: PodSetAssignment) -> Amounts:
    """Pods that have finished for good give their quota back, though not their place in the topology."""
    usage = parse_amounts(assignment.resource_usage, "resourceUsage")
    asked = sum(each.count for each in workload.spec.pod_sets if each.name == assignment.name)
    finished = sum(each.count for each in workload.status.reclaimable_pods if each.name == assignment.name)
    admitted, left = asked if assignment.count is None else assignment.count, max(0, asked - finished)
    return {resource: amount // admitted * left for resource, amount in usage.items()} if left < admitted else usage
