"""Which Workloads are heroes, whether only the lack of a domain holds one back, and what it asks of a domain."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.kueue.manifests import QUOTA_RESERVED, TAINT, WORKLOAD_PRIORITY_CLASS, PodSet, ResourceFlavor, Workload
from scheduler.kueue.nodes import drain_taint, tier_of
from scheduler.kueue.quota import Usage, within_quota
from scheduler.kueue.view import View
from scheduler.manifests.amounts import Amounts, add_to, pod_request
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import Affinity, NodeAffinity, NodeSelector, NodeSelectorTerm, PodSpec
from scheduler.manifests.meta import LabelSelector
from scheduler.manifests.names import HOSTNAME
from scheduler.manifests.selectors import equalities, tolerates
from scheduler.manifests.volcano.scheduling import NetworkTopology, SubGroupPolicy
from scheduler.state.drains.record import DrainRecord

MOST_PODS = 10_000
#: Labels of the pods that stand for a waiting hero's.
SET, SLICE = "pumice.dev/pod-set", "pumice.dev/slice"

#: Kueue gives the cause of a wait only in words.
_NO_DOMAIN = re.compile(r'pod set ([^:]+): topology "[^"]*" (?:doesn\'t allow to fit|allows to fit only)')
_NO_QUOTA, _PREEMPTS = re.compile("insufficient (unused )?quota"), "Pending the preemption"
_POD_SET, _FLAVOR = re.compile("assign flavors to pod set ([^:]+):"), re.compile(r'\b[Ff]lavor "?([a-z0-9.-]*[a-z0-9])')
_LACKS_QUOTA = "It waits for quota, which no drain gives."
_BEHIND = "Another hero is ahead of it for this quota, and is about to get its room."
_OTHER_CAUSE = (
    "It gets a drain once Kueue finds that only the lack of a domain holds it back. "
    f"Its condition {QUOTA_RESERVED} says what does now."
)


class NoDrain(Exception):
    """Says why, to the hero's owner."""


class Demand(NamedTuple):
    #: Those that require a topology. Each template keeps its pods to the flavors in which Kueue could admit them.
    pod_sets: Sequence[PodSet]
    tier: int
    subgroups: tuple[SubGroupPolicy, ...]


def has_class(workload: Workload, priority_class: str) -> bool:
    named = workload.spec.priority_class_ref
    return (named.kind, named.name) == (WORKLOAD_PRIORITY_CLASS.name, priority_class)


def is_hero(view: View, workload: Workload, priority_class: str) -> bool:
    is_wanted = has_class(workload, priority_class) and not workload.is_over and bool(required_sets(workload))
    return is_wanted and view.queue_of(workload) in view.opted_in


def required_sets(workload: Workload) -> list[PodSet]:
    return [each for each in workload.spec.pod_sets if each.topology_request.required and each.count > 0]


def request_of(pod_sets: Sequence[PodSet]) -> Amounts:
    """Raises ManifestError."""
    total: Amounts = {}
    for each in pod_sets:
        add_to(total, pod_request(each.template.spec), each.count)
    return total


def demand_of(view: View, hero: Workload, promised: Usage) -> Demand:
    """For one that is not admitted. Heroes ahead have been `promised` quota. Raises NoDrain and ManifestError."""
    pod_sets = required_sets(hero)
    if not hero.spec.active:
        raise NoDrain("It is deactivated, and gets no drain until spec.active is true.")
    if sum(each.count for each in pod_sets) > MOST_PODS:
        raise NoDrain(f"Drains are for at most {MOST_PODS:,} pods.")
    flavors = _flavors(view, hero, pod_sets, promised)
    tiers = {level: min(tier_of(view.levels_of(each.key), level) for each in flavors) for level in _levels_in(pod_sets)}
    widest = max(tiers[each.topology_request.required] for each in pod_sets)
    confined = [replace(each, template=replace(each.template, spec=_in(flavors, each))) for each in pod_sets]
    return Demand(confined, widest, tuple(_subgroups(pod_sets, tiers, widest)))


def slice_size(pod_set: PodSet) -> int:
    request = pod_set.topology_request
    return max(1, request.pod_set_slice_size) if request.pod_set_slice_required_topology else pod_set.count


def as_kueue_sees(spec: PodSpec) -> PodSpec:
    """Kueue finds a domain by amounts, node selectors and taints alone."""
    return PodSpec(
        containers=tuple(replace(each, ports=()) for each in spec.containers),
        init_containers=tuple(replace(each, ports=()) for each in spec.init_containers),
        overhead=spec.overhead,
        resources=spec.resources,
        priority_class_name=spec.priority_class_name,
        node_selector=spec.node_selector,
        affinity=spec.affinity and Affinity(spec.affinity.node_affinity),
        tolerations=spec.tolerations,
    )


def _refused_flavors(hero: Workload) -> set[str]:
    """Kueue's words may be of the last flavor that it tried alone, so they rule out only those that they name.

    Raises NoDrain if they give another cause. A drain under way outlasts passing words, such as that another
    Workload came first.
    """
    said = hero.condition(QUOTA_RESERVED)
    is_preempting = _PREEMPTS in said.message
    required = {each.name for each in required_sets(hero)}
    refused, pod_sets = set(_FLAVOR.findall(said.message)), set(_POD_SET.findall(said.message))
    if said.reason == "Pending" and refused and pod_sets and pod_sets <= required and not is_preempting:
        return refused
    if _NO_QUOTA.search(said.message) and not is_preempting:
        raise NoDrain(_LACKS_QUOTA)
    unfit = set(_NO_DOMAIN.findall(said.message))
    lacks_domain = unfit and unfit <= required and not is_preempting
    if said.reason != "Pending" or not (lacks_domain or DrainRecord.read(hero.drain_record).domain):
        raise NoDrain(_OTHER_CAUSE)
    return set()


def _flavors(view: View, hero: Workload, pod_sets: Sequence[PodSet], promised: Usage) -> list[ResourceFlavor]:
    refused, said = _refused_flavors(hero), hero.condition(QUOTA_RESERVED).message
    queue, levels = view.cluster_queues[view.queue_of(hero)], _levels_in(pod_sets)
    usable = [
        each.name
        for each in queue.flavors
        if levels <= set(view.levels_of(each.name)) and _suits(view.flavors[each.name], pod_sets)
    ]
    if not usable:
        raise NoDrain("No one flavor of its ClusterQueue suits all of its pod sets that require a topology.")
    usable = [name for name in usable if name not in refused]
    # A flavor stands in only for those of its own resource group.
    groups = ({each.name for each in group.flavors} for group in queue.spec.resource_groups)
    if not usable or any(names & refused and names.isdisjoint(usable) for names in groups):
        raise NoDrain(_LACKS_QUOTA if _NO_QUOTA.search(said) else _OTHER_CAUSE)
    asked, agrees = request_of(pod_sets), not refused or bool(_NO_DOMAIN.search(said))
    if not (usable := within_quota(view, queue, usable, asked, Counter(), kueue_agrees=agrees)):
        raise NoDrain(_LACKS_QUOTA)
    if promised and not (usable := within_quota(view, queue, usable, asked, promised, kueue_agrees=agrees)):
        raise NoDrain(_BEHIND)
    if not (usable := [name for name in usable if view.levels_of(name)[-1] == HOSTNAME]):
        raise NoDrain(
            f"Kueue would put the victims back: it heeds taints only if a Topology's last level is {HOSTNAME}. "
            "Ask an admin to add that level."
        )
    taint = drain_taint(queue.key)
    if not (flavors := [view.flavors[name] for name in usable if _tolerate(pod_sets, view.flavors[name], taint)]):
        raise NoDrain(
            "It could not enter a drained domain, so nobody is evicted for it. Submit it again with the toleration "
            f"{{key: {TAINT}, value: {taint.value}, effect: NoSchedule}} on its pods."
        )
    return flavors


def _levels_in(pod_sets: Sequence[PodSet]) -> set[str]:
    requests = [each.topology_request for each in pod_sets]
    return {level for each in requests for level in (each.required, each.pod_set_slice_required_topology) if level}


def _suits(flavor: ResourceFlavor, pod_sets: Sequence[PodSet]) -> bool:
    wanted = (pair for each in pod_sets for pair in each.template.spec.node_selector.items())
    is_selected = all(flavor.spec.node_labels.get(key, value) == value for key, value in wanted)
    return is_selected and all(_tolerate(pod_sets, flavor, each) for each in flavor.spec.node_taints if each.is_hard)


def _tolerate(pod_sets: Sequence[PodSet], flavor: ResourceFlavor, taint: Taint) -> bool:
    return all(tolerates((*each.template.spec.tolerations, *flavor.spec.tolerations), taint) for each in pod_sets)


def _in(flavors: Sequence[ResourceFlavor], pod_set: PodSet) -> PodSpec:
    spec = as_kueue_sees(pod_set.template.spec)
    own = spec.affinity.node_affinity.required if spec.affinity else None
    terms = tuple(
        replace(term, match_expressions=(*term.match_expressions, *equalities(each.spec.node_labels)))
        for each in flavors
        for term in (own.node_selector_terms if own else (NodeSelectorTerm(),))
    )
    tolerations = (*spec.tolerations, *(toleration for each in flavors for toleration in each.spec.tolerations))
    return replace(spec, affinity=Affinity(NodeAffinity(NodeSelector(terms))), tolerations=tolerations)


def _subgroups(pod_sets: Sequence[PodSet], tiers: dict[str, int], widest: int) -> Iterator[SubGroupPolicy]:
    for each in pod_sets:
        request, size = each.topology_request, slice_size(each)
        sliced, is_narrower = request.pod_set_slice_required_topology, tiers[request.required] < widest
        if request.podset_slice_required_topology_constraints or (sliced and is_narrower):
            raise NoDrain(f"Drains cannot plan for the three or more topology levels around its pod set {each.name}.")
        if sliced or is_narrower:
            topology = NetworkTopology("hard", tiers[sliced or request.required])
            yield SubGroupPolicy(
                each.name, LabelSelector({SET: each.name}), (SLICE,), size, each.count // size, topology
            )
