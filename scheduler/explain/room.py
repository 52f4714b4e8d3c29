"""How many of a waiting job's pods each node and each network domain has room for."""

import msgspec
import numpy as np

from scheduler.explain.world import World
from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Site
from scheduler.manifests.amounts import gpus_in
from scheduler.manifests.gpus import ONE
from scheduler.placement.bounds import Need, needs_of, unbound_batches
from scheduler.placement.confinement import confined
from scheduler.placement.domains import Search
from scheduler.placement.gang import Gang
from scheduler.placement.kept.keeping import restore_kept_rooms
from scheduler.placement.models import hosts_of_shape
from scheduler.placement.subgroups import needs_of_unit
from scheduler.placement.topology.reach import Reach, reach_of
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.topology import TopologyUnfit
from scheduler.state.jobs import Job
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.shapes import Shape

#: Counts can promise too much. The gang is tried in so many of the domains that they leave.
MOST_TRIED = 32


class JobRoom(msgspec.Struct, frozen=True):
    """`needed` pods must lie in one domain of `tier` or lower, if there is a tier."""

    needed: int
    #: What each asks for. None if they differ.
    gpus: int | None
    tier: int | None
    tier_name: str
    #: The subgroup whose pods these are, or "" for the gang's.
    subgroup: str
    #: The one that all the nodes which it may use have, in a cluster of several. Or "".
    gpu_model: str
    #: Where there is room for any: pods by HyperNode, with "" for the whole cluster.
    by_domain: dict[str, int]
    #: And by node, with the thousandths of a GPU that they would take.
    by_node: dict[str, tuple[int, int]]


def room_of(world: World, key: str) -> JobRoom | None:
    """For its minimum or, once it has that, for its other pods. None if no pod of it waits."""
    session, job = world.session(), world.state.jobs[key]
    if not (job.group and job.queue in world.state.queues.records):
        return None
    restore_kept_rooms(session, ())
    site, gang = confined(session, job, SOON), Gang(session, job)
    if not (needs := needs_of(session, job, unbound_batches(job))):
        return None
    network = world.state.network
    reach, subgroup = reach_of(network, job.group.spec.network_topology), None
    if not (reach and reach.limit is not None):
        for unit in gang.wanted:
            own = reach_of(network, unit.subgroup.policy.network_topology) if unit.subgroup else None
            if own and own.limit is not None:
                reach, subgroup, needs = own, unit.subgroup, needs_of_unit(unit)
                break
    limit, tiers = reach.limit if reach else None, network.fabric.tiers
    search = Search(session, job, reach or Reach(tiers, None), needs, site, subgroup)
    need, by_domain, trials = needs[-1], {}, MOST_TRIED * (not subgroup and bool(gang.wanted))
    for tier in tiers:
        fits = search.fits(tier)
        for index in np.flatnonzero(fits).tolist():
            fit = int(fits[index])
            if trials and fit >= need.least and limit is not None and tier.number <= limit:
                trials -= 1
                fit = fit if _has_room(session, gang, search.site(tier, index)) else need.least - 1
            by_domain["" if tier is tiers[-1] else tier.domains[index]] = fit
    sizes = {gpus_in(shape.request) for shape in need.pods}
    return JobRoom(
        needed=need.least,
        gpus=sizes.pop() if len(sizes) == 1 else None,
        tier=limit,
        tier_name=next((each.name for each in tiers if each.number == limit), ""),
        subgroup=subgroup.name if subgroup else "",
        gpu_model=_only_model(session, job, _chief(need)),
        by_domain=by_domain,
        by_node=_by_node(session, job, need, site),
    )


def _has_room(session: Session, gang: Gang, site: Site) -> bool:
    """A quota that stops it is no lack of room."""
    with session.journal.statement():
        shortage = gang.place(site)
    return not (shortage and isinstance(shortage.reason, NodesUnfit | TopologyUnfit))


def _chief(need: Need) -> Shape:
    return max(need.pods, key=lambda shape: (shape.gpus * need.pods[shape], need.pods[shape]))


def _by_node(session: Session, job: Job, need: Need, site: Site) -> dict[str, tuple[int, int]]:
    """Of unlike pods, those that ask for the most GPUs together."""
    shape, names = _chief(need), session.state.nodes.names
    slots = session.placer.most_slots(job.queue, shape, site)
    slots = np.where(slots < MAX_SLOTS, slots, need.least)
    each = gpus_in(shape.request) * ONE
    return {names[at]: (int(slots[at]), int(slots[at]) * each) for at in np.flatnonzero(slots).tolist()}


def _only_model(session: Session, job: Job, shape: Shape) -> str:
    hosts = hosts_of_shape(session, job.queue, shape).samples
    has_several = len(set(filter(None, session.state.gpus.models))) > 1
    return next(iter(hosts)) if shape.gpus and has_several and len(hosts) == 1 else ""
