"""For each GPU model, how much of what is free can really be used."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from statistics import median_low
from typing import NamedTuple

from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import HyperNode, Job, Node, NodeState, ReservationPhase
from controlplane.selectors.hardware.nodes import GpuCounts, gpus_by_model
from controlplane.selectors.hardware.topology import tier_label
from controlplane.selectors.json_columns import AMOUNTS, as_text
from controlplane.selectors.scope import visible
from controlplane.selectors.time.kept_room import kept_by_node
from controlplane.selectors.time.reservations import list_reservations
from scheduler.manifests.amounts import CPU, MEMORY, Amounts
from scheduler.manifests.gpus import whole_gpus
from scheduler.state.nodes.fit import slots_on_node

POD_SIZES = (1, 2, 4, 8)

_JOBS_SAMPLED = 200


class Stranded(NamedTuple):
    node: str
    gpus: int
    #: The resource that has run out.
    resource: str


class FreestDomain(NamedTuple):
    kind: str
    name: str
    free: int
    gpus: int
    #: Nodes with every GPU free.
    idle_nodes: int


@dataclass(slots=True)
class ModelRoom:
    """Beyond `counts`, only ready nodes count, and free GPUs behind a taint do not."""

    counts: GpuCounts
    #: The most GPUs that one node has.
    node_size: int = 0
    #: From a number of free GPUs to how many nodes have it.
    nodes_by_free: Counter[int] = field(default_factory=Counter)
    #: From each of `POD_SIZES` to how many such pods fit now.
    pods: Counter[int] = field(default_factory=Counter)
    #: Free GPUs that are kept for waiting jobs, or reserved now. They count in neither `pods` nor `freest`.
    promised: int = 0
    #: The most first.
    stranded: list[Stranded] = field(default_factory=list)
    #: One for each tier, the lowest first.
    freest: list[FreestDomain] = field(default_factory=list)

    @property
    def stranded_gpus(self) -> int:
        return sum(each.gpus for each in self.stranded)

    @property
    def usable(self) -> int:
        return self.pods[1]


def usual_request(*, actor: User) -> Amounts:
    """The CPU and memory that the latest GPU jobs ask for with each GPU: the median, and never nothing."""
    latest = visible(Job, actor).filter(gpus__gt=0).order_by("-created_at").values_list("gpus", "requested")
    jobs = list(latest[:_JOBS_SAMPLED]) or [(1, {})]
    return {name: max(1, median_low(asked.get(name, 0) // gpus for gpus, asked in jobs)) for name in (CPU, MEMORY)}


def room_by_model(*, actor: User, usual: Amounts) -> list[ModelRoom]:
    """The most numerous model first. A free GPU is stranded if its node has less than `usual` left for it."""
    models = {counts.gpu_model: ModelRoom(counts) for counts in gpus_by_model(actor=actor)}
    counts = ("gpus", "gpus_free", "gpus_tainted")
    rows = visible(Node, actor).filter(gpus__gt=0)

    @cache
    def gpus_fed(gpus: int, allocatable: str, allocated: str) -> tuple[int, str]:
        return _gpus_fed(usual, gpus, AMOUNTS.decode(allocatable), AMOUNTS.decode(allocated))

    kept, now = kept_by_node(), timezone.now()
    booked = list_reservations(actor=actor, phase=ReservationPhase.ACTIVE, since=now).values_list("nodes", flat=True)
    reserved = {name for names in booked for name in names}
    nodes = {}
    for name, model, state, gpus, free, tainted, allocatable, allocated in rows.values_list(
        "name", "gpu_model", "state", *counts, as_text("allocatable"), as_text("allocated")
    ):
        if not (room := models.get(model)):  # It came between the two queries.
            continue
        promised = free - tainted if name in reserved else min(free - tainted, whole_gpus(kept[name]))
        room.promised += promised
        nodes[name] = model, free - tainted - promised, gpus
        room.node_size = max(room.node_size, gpus)
        if state != NodeState.READY or tainted:
            continue
        room.nodes_by_free[free] += 1
        if free:
            fed, scarcest = gpus_fed(gpus, allocatable, allocated)
            for size in POD_SIZES:
                room.pods[size] += max(0, min(free, fed) - promised) // size
            if fed < free:
                room.stranded.append(Stranded(name, free - fed, scarcest))
    for room in models.values():
        room.stranded.sort(key=lambda each: (-each.gpus, each.node))
    for (_, model), domain in sorted(_freest_domains(actor, nodes).items()):
        models[model].freest.append(domain)
    return list(models.values())


def _gpus_fed(usual: Amounts, gpus: int, allocatable: Amounts, allocated: Amounts) -> tuple[int, str]:
    """No GPU is taken to need more than its share of the node, so an empty node strands none."""
    request = {
        name: max(1, min(most, whole // gpus)) for name, most in usual.items() if (whole := allocatable.get(name))
    }
    slots = slots_on_node(request, allocatable, allocated)
    return min(((count, name) for name, count in slots.items()), default=(gpus, ""))


def _freest_domains(actor: User, nodes: dict[str, tuple[str, int, int]]) -> dict[tuple[int, str], FreestDomain]:
    """By tier and model. Of equals, the first by name."""
    freest: dict[tuple[int, str], FreestDomain] = {}
    rows = visible(HyperNode, actor).filter(fault="").values_list("name", "tier", "tier_name", "nodes")
    for name, tier, tier_name, inside in sorted(rows):
        sums: dict[str, tuple[int, int, int]] = {}
        for (model, free, gpus), alike in Counter(nodes[each] for each in inside if each in nodes).items():
            before = sums.get(model, (0, 0, 0))
            sums[model] = before[0] + free * alike, before[1] + gpus * alike, before[2] + (free == gpus) * alike
        for model, totals in sums.items():
            if (tier, model) not in freest or totals[0] > freest[tier, model].free:
                freest[tier, model] = FreestDomain(tier_label(tier, tier_name), name, *totals)
    return freest
