"""Anti-affinity between PodGroups: the domains that a job's peers occupy."""

import numpy as np

from scheduler.framework.session import Session
from scheduler.manifests.selectors import requirements_of
from scheduler.manifests.volcano.scheduling import GroupAntiAffinity, GroupTerm
from scheduler.placement.topology.reach import tier_number
from scheduler.state.arrays import Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status
from scheduler.state.terms import PodQuery


def terms_of(job: Job) -> GroupAntiAffinity:
    affinity = job.group.spec.topology_affinity if job.group else None
    return affinity.pod_group_anti_affinity if affinity else GroupAntiAffinity()


def satisfying(session: Session, job: Job, term: GroupTerm, room: Room) -> Mask:
    """The nodes that have a domain at the term's tier, with no pod of a peer in it."""
    nodes, fabric = session.state.nodes, session.state.network.fabric
    number = tier_number(fabric, term.topology_tier, term.topology_tier_name)
    tier = next((each for each in fabric.tiers[:-1] if each.number == number), None)
    if not tier:
        return np.zeros(nodes.size, bool)
    statuses = (Status.BOUND, Status.PIPELINED, Status.STUCK, Status.LEAVING)[: 3 + (room is Room.IDLE)]
    peers = (peer for peer in peers_of(session, job, term) if peer is not job)
    hosts = {task.node for peer in peers for status in statuses for task in peer.tasks[status].values()}
    return tier.around(nodes.exists) & ~tier.around(nodes.mask_of(nodes.records[name].index for name in hosts))


def peers_of(session: Session, job: Job, term: GroupTerm) -> list[Job]:
    if not term.pod_group_selector:
        return []
    namespaces = requirements_of(term.namespace_selector) if term.namespace_selector else None
    query = PodQuery(requirements_of(term.pod_group_selector), (job.namespace,) * (namespaces is None), namespaces)
    state = session.state

    def find() -> list[Job]:
        labels_of = state.neighbours.namespace_labels
        return [
            each
            for each in state.jobs.values()
            if each.group and query.picks(each.group.metadata, labels_of(each.namespace))
        ]

    return session.memo.get("peer groups", query, state.version, find)
