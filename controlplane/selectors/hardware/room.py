"""How many of a waiting job's pods each node has room for, by its requests, node selection and tolerations."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import compress

import msgspec
from django.db.models.fields.json import KeyTextTransform

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, Node, NodeState
from controlplane.db.mirror.node_rules import StoredNodeRules, unfit_details
from controlplane.selectors.hardware.topology import tier_label
from controlplane.selectors.json_columns import AMOUNTS, as_text
from controlplane.selectors.scope import visible
from scheduler.manifests.amounts import PODS, Amounts, gpus_in
from scheduler.manifests.codec import convert
from scheduler.manifests.gpus import model_of
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.names import DRAIN_TAINT
from scheduler.state.nodes.fit import MAX_SLOTS, slots_on_node

_TAINTS = msgspec.json.Decoder(list[Taint])
#: Each is a column of a query. Past this many, whole label sets are read.
_MOST_LABELS = 16


@dataclass(frozen=True, slots=True)
class JobRoom:
    """`needed` pods that each ask for `request` must lie in one domain of `tier` or lower, if there is a tier."""

    needed: int
    request: Amounts
    tier: int | None
    #: What such a domain is called, as in "one rack".
    kind: str
    #: The one that its node selector names, or "".
    gpu_model: str
    #: Pods, for the nodes that have room for any.
    by_node: Mapping[str, int]

    @property
    def gpus(self) -> int:
        return gpus_in(self.request)


def room_for(*, actor: User, job: Job) -> JobRoom | None:
    """None unless one of its reasons is a lack of room."""
    if not (details := unfit_details(job.reasons)):
        return None
    rules, request, needed = convert(job.node_rules, StoredNodeRules), details["request"], details["needed"]
    keys, hero = rules.label_keys, f"{job.namespace}/{job.group}"
    few = len(keys) <= _MOST_LABELS
    labels = [KeyTextTransform(key, "labels") for key in keys] if few else ["labels"]

    @cache
    def tolerated(taints: str, own_drain: bool) -> bool:
        return rules.tolerate(each for each in _TAINTS.decode(taints) if not (own_drain and each.key == DRAIN_TAINT))

    @cache
    def fit(allocatable: str, allocated: str) -> int:
        has = AMOUNTS.decode(allocatable)
        slots = slots_on_node(request | {PODS: 1} if PODS in has else request, has, AMOUNTS.decode(allocated))
        return min((count for count in slots.values() if count < MAX_SLOTS), default=needed)

    nodes = visible(Node, actor).filter(state=NodeState.READY, thousandths_free__gte=min(1, gpus_in(request)))
    rows = nodes.values_list("name", "drained_for", *map(as_text, ("taints", "allocatable", "allocated")), *labels)
    # Nodes that the rules cannot tell apart are judged as one.
    alike: dict[tuple[str, tuple[str | None, ...]], dict[str, int]] = {}
    by_name = rules.names_nodes
    for name, drained_for, taints, allocatable, allocated, *found in rows:
        if tolerated(taints, drained_for == hero) and (pods := fit(allocatable, allocated)):
            values = tuple(found if few else map(found[0].get, keys))
            alike.setdefault((name if by_name else "", values), {})[name] = pods
    samples = [
        (next(iter(group)), {key: value for key, value in zip(keys, values, strict=True) if value is not None})
        for (_, values), group in alike.items()
    ]
    by_node = {name: pods for group in compress(alike.values(), rules.allowed(samples)) for name, pods in group.items()}
    tier = details.get("tier")
    kind = "" if tier is None else tier_label(tier, details["tier_name"] or f"tier {tier} domain")
    return JobRoom(needed, request, tier, kind, model_of(rules.node_selector), by_node)
