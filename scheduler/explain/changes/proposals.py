"""What might lift each reason. Nothing here is shown until the engine has placed the job with it."""

import difflib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np

from scheduler.actions.evicting import Evicting
from scheduler.explain.changes import blockers
from scheduler.explain.changes.base import Change
from scheduler.explain.changes.job import (
    AllowTier,
    DropPriorityClass,
    FixSelector,
    LowerMinimum,
    MakePods,
    RemoveGates,
    Resume,
    Tolerate,
    UseQueue,
    asked_labels,
)
from scheduler.explain.changes.models import other_models
from scheduler.explain.changes.quota import (
    CreateQueue,
    LowerGuarantee,
    OpenQueue,
    RaiseDeserved,
    RaiseGroupLimit,
    RaiseLimit,
    RaiseResourceQuota,
    RaiseUserLimit,
)
from scheduler.explain.changes.room import AddNodes, Uncordon, WaitForJobs
from scheduler.explain.changes.time import LimitRuntime, WaitForMinRuntime, WaitForReservation, limits_within
from scheduler.explain.outcomes import ref_of
from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY
from scheduler.manifests.amounts import PODS, Amounts, excess, is_gpu, total_of
from scheduler.manifests.gpus import folded, is_model
from scheduler.manifests.names import DRAIN_TAINT, QUARANTINE, ROOT_QUEUE
from scheduler.manifests.selectors import tolerates
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.jobs import no_room
from scheduler.placement.models import admission_needs
from scheduler.placement.windows import name_as_seen, windows_against
from scheduler.queues.references import is_namespaced
from scheduler.reasons import Reason, access, gang, life, nodes, queue, topology
from scheduler.reasons.causes import CauseCode
from scheduler.reasons.health import VictimsTooYoung
from scheduler.reasons.kept import RoomKept
from scheduler.reasons.reservations import NodesReserved
from scheduler.state.jobs import Job
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status
from scheduler.times.runs import RunBook
from scheduler.workloads.jobs import total_replicas

#: How many taints, queues and the like are suggested for one reason, and how many nodes at most.
FEW, MAX_NEW_NODES = 3, 2000
#: How many known names a misspelt one is compared with.
MAX_COMPARED = 2000


class Proposer:
    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._state, self._job = session, session.state, job
        unbound = [*job.tasks[Status.PENDING].values(), *job.tasks[Status.HELD].values()]
        shapes = [task.shape for task in sorted(unbound, key=lambda task: task.position)] or [
            each.shape for each in job.templates
        ]
        self._shapes = list(dict.fromkeys(shapes))

    def changes(self, reasons: Sequence[Reason]) -> list[Change]:
        """For the first reason that suggests any: every remedy has to lift that one, and the others then show again.

        Those about time only say more of a lack of room, so their changes come beside that one's.
        """
        first = next(filter(None, (list(self._for(reason)) for reason in reasons)), [])
        timed = () if any(each.permanent for each in reasons) else self._for_time(reasons)
        return list(dict.fromkeys((*timed, *first)))

    def _for_time(self, reasons: Sequence[Reason]) -> Iterator[Change]:
        session, state, job = self._session, self._state, self._job
        causes = [each.cause for reason in reasons for each in getattr(reason, "causes", ())]
        titles = {each.owner for each in reasons if isinstance(each, RoomKept)}
        named = {each.label for each in causes if each.code is CauseCode.RESERVED}
        named.update(each.reservation for each in reasons if isinstance(each, NodesReserved))
        windows = [each for each in windows_against(session, job) if name_as_seen(session, each, job) in named]
        is_kept_out = titles or any(each.code is CauseCode.KEPT for each in causes)
        rooms = [room for key, room in state.kept.items() if is_kept_out and key != job.key]
        yield from self._limit([*(each.start for each in windows), *(each.start for each in rooms if each.start)])
        yield from self._wait_for([each for key in state.kept if (each := state.jobs[key]).title in titles])
        for window in sorted(windows, key=lambda each: each.end)[:1]:
            yield WaitForReservation(math.ceil(window.end), name_as_seen(session, window, job))
        yield from (WaitForMinRuntime(each.until) for each in reasons if isinstance(each, VictimsTooYoung))

    def _limit(self, needed_from: list[float]) -> Iterator[Change]:
        """Never less than the job declares that it needs, and none for a service or for a job that has begun."""
        job, book = self._job, self._state.book(RunBook)
        said, has = book.said_by(job), book.run_time_of(job).limit
        if not (said.is_service or job.count(Status.BOUND)):
            limits = limits_within((each - self._session.now for each in needed_from), said.declared or 0)
            if shorter := tuple(each for each in limits if each < has):
                yield LimitRuntime(shorter)

    def _for(self, reason: Reason) -> Iterator[Change]:
        match reason:
            case life.Suspended():
                yield Resume()
            case gang.PodsGated():
                yield RemoveGates()
            case gang.TooFewPods():
                yield MakePods(reason.need - reason.have, reason.role)
                yield from () if reason.role else self._lower_minimum(reason.have)
            case queue.QueueMissing():
                meant = closest(reason.queue, self._usable_queues())
                yield from map(UseQueue, meant) if meant else self._other_queues()
                yield from () if is_namespaced(reason.queue) else [CreateQueue(reason.queue)]
            case queue.QueueClosed() | access.QueueNotReady(cause="ParentNotReady"):
                yield OpenQueue(reason.queue)
                yield from self._other_queues()
            case access.QueueNotAllowed() | access.QueueNotReady() | queue.FairShareReached():
                yield from self._other_queues()
            case access.PriorityClassNotAllowed():
                yield DropPriorityClass(reason.priority_class)
            case queue.OverLimit():
                yield from self._for_limit(reason)
            case nodes.NodesUnfit() | topology.TopologyUnfit():
                yield from self._for_room(reason)
            case topology.UnknownTier():
                yield from self._for_tier_name(reason)

    def _for_limit(self, reason: queue.OverLimit) -> Iterator[Change]:
        short, kinds = reason.shortfalls, {each.limited_by for each in reason.shortfalls}
        totals = tuple((each.resource, each.limit + each.over) for each in short if each.limited_by == "capability")
        if any(is_model(each.resource) for each in short):
            yield from other_models(self._session, self._job, self._shapes)[:FEW]
        if isinstance(reason, queue.NamespaceQuota):
            yield RaiseResourceQuota(reason.quota, totals)
        elif isinstance(reason, queue.QueueLimit):
            yield from [RaiseLimit(reason.queue, totals)] if totals else ()
            yield from self._other_queues() if kinds != {"cluster"} else ()
            yield from self._lower_guarantees(reason)
        elif isinstance(reason, queue.UserLimit):
            yield RaiseUserLimit(reason.queue, totals)
            yield from self._other_queues()
        if not reason.permanent:
            yield from self._wait_for(blockers.holding_quota(self._session, self._job, reason))
        yield from self._lower_minimum(min(self._job.min_member * each.free // max(1, each.needs) for each in short))
        batches = unbound_batches(self._job)
        if "capability" not in kinds and (not batches or no_room(self._session, self._job, batches)):
            yield from self._add_nodes(self._shapes, lack={each.resource: each.over for each in short})

    def _for_room(self, reason: nodes.NodesUnfit | topology.TopologyUnfit) -> Iterator[Change]:
        shapes = [each for each in self._shapes if each.stated_request == reason.request] or self._shapes
        codes, short, domain = {each.cause.code for each in reason.causes}, reason.needed - reason.fit, ""
        if isinstance(reason, topology.TopologyUnfit):
            domain = reason.domain
            above = next(each for each in self._state.network.fabric.tiers if each.number > reason.tier)
            yield AllowTier(above.number, above.name if self._names_its_tier() else "", subgroups=bool(reason.subgroup))
        if codes & {CauseCode.NODE_SELECTOR, CauseCode.NODE_AFFINITY}:
            yield from other_models(self._session, self._job, shapes)[:FEW]
            yield from self._fix_selectors(shapes)
        if CauseCode.TAINT in codes:
            yield from self._tolerate(shapes)
        if CauseCode.NODE_GROUP_LIMIT in codes:
            yield from self._raise_group_limits(shapes[0], short)
        if CauseCode.NODE_GROUP in codes and reason.never:
            yield from self._other_queues()
        if CauseCode.GROUP_ANTI_AFFINITY in codes:
            yield from (WaitForJobs((ref_of(each),)) for each in blockers.repelling(self._session, self._job)[:FEW])
        yield from self._lower_minimum(self._job.min_member - short)
        if not reason.never and self._job.admitted:
            yield from self._wait_for(blockers.holding_nodes(self._session, self._job, domain))
            yield from self._raise_deserved()
        if CauseCode.CORDONED in codes:
            yield from self._uncordon(short)
        yield from self._add_nodes(shapes, pods=short, domain=domain)

    def _for_tier_name(self, reason: topology.UnknownTier) -> Iterator[Change]:
        assert self._job.group
        own, fabric = self._job.group.spec.network_topology, self._state.network.fabric
        subgroups = not (own and own.highest_tier_name == reason.tier_name)
        yield from (AllowTier(number, "", subgroups) for number in reason.tiers)
        for name in closest(reason.tier_name, fabric.tier_names):
            yield AllowTier(fabric.numbers_of(name)[0], name, subgroups, misspelt=reason.tier_name)

    def _names_its_tier(self) -> bool:
        own = self._job.group.spec.network_topology if self._job.group else None
        return bool(own and own.highest_tier_name)

    def _usable_queues(self) -> Iterator[str]:
        tree, job = self._state.queues, self._job
        for key, record in tree.records.items():
            is_leaf = all(is_namespaced(each.name) != is_namespaced(key) for each in tree.children(key))
            in_reach = record.manifest.metadata.namespace in ("", job.namespace) and key not in (ROOT_QUEUE, job.queue)
            if is_leaf and in_reach and record.state == "Open" and tree.tenancy.may_use(job.namespace, tree.path(key)):
                yield key

    def _other_queues(self) -> Iterator[Change]:
        """Those with room for it, first the ones in which its namespace has work already."""
        tree, accounts = self._state.queues, self._state.charges.by_namespace
        needs = admission_needs(self._session, self._job)
        keys = sorted(self._usable_queues(), key=lambda key: (self._job.namespace not in accounts.get(key, ()), key))
        found = 0
        for key in keys:
            usage = tree.total(key)
            wanted = total_of((needs, usage.allocated, usage.inqueue))
            capability = tree.records[key].capability
            if not any(name in capability for name in needs.keys() & excess(wanted, capability)):
                yield UseQueue(key)
                if (found := found + 1) == FEW:
                    return

    def _lower_guarantees(self, reason: queue.QueueLimit) -> Iterator[Change]:
        tree = self._state.queues
        lack = {each.resource: each.over for each in reason.shortfalls if each.limited_by in ("guarantees", "kept")}
        # What is kept is told of the queue that they all share.
        is_kept = any(each.limited_by == "kept" for each in reason.shortfalls)
        parent = reason.queue if is_kept else tree.records[reason.queue].parent
        siblings = tree.children(parent) if self._session.config.has_hierarchy else tree.records.values()
        own = tree.path(self._job.queue)
        others = [each for each in siblings if each.name not in own and any(map(each.guarantee.get, lack))]
        for each in sorted(others, key=lambda each: (bool(tree.total(each.name).allocated), each.name))[:1]:
            was = tuple((name, has) for name, has in each.guarantee.items() if has and name in lack)
            yield LowerGuarantee(each.name, tuple((name, max(0, has - lack[name])) for name, has in was), was)

    def _raise_deserved(self) -> Iterator[Change]:
        config, job = self._session.config, self._job
        if config.setup_of("capacity") and any(isinstance(each, Evicting) and each.reclaims for each in config.actions):
            tree, needs = self._state.queues, admission_needs(self._session, job) or job.unbound
            record = tree.records[job.queue]
            asked, after = (
                folded(each, record.named) for each in (needs, total_of((needs, tree.own(job.queue).allocated)))
            )
            scarce = list(filter(is_gpu, asked)) or [name for name in asked if name != PODS]
            models = (name for name in asked if is_model(name) and after[name] > record.deserved.get(name, math.inf))
            yield RaiseDeserved(job.queue, tuple((name, math.ceil(after[name])) for name in (*scarce[:1], *models)))

    def _raise_group_limits(self, shape: Shape, pods: int) -> Iterator[Change]:
        """By what the whole job lacks there, or by its pods that found no place if that is less."""
        job = self._job
        for each in self._session.group_shortfalls(job.queue, job.unbound or job.still_needs())[:FEW]:
            was = tuple((name, each.limits[name]) for name in each.lack)
            over = excess(each.lack, job.unbound or job.still_needs())
            more = {name: over.get(name, 0) + max(1, pods) * shape.request.get(name, 0) for name in each.lack}
            totals = tuple((name, has + min(each.lack[name], more[name] or each.lack[name])) for name, has in was)
            yield RaiseGroupLimit(job.queue, totals, was, each.group)

    def _lower_minimum(self, minimum: int) -> Iterator[Change]:
        """A job whose minimum is all of its pods has said that it needs them all, and with fewer would hang."""
        job = self._job
        pods = total_replicas(job.owner) if job.owner else sum(map(len, job.tasks[: Status.LEAVING]))
        if 0 < minimum < job.min_member < pods and not any(each.min_sub_groups for each in job.subgroups.policies):
            yield LowerMinimum(minimum, job.min_member)

    def _wait_for(self, jobs: list[Job]) -> Iterator[Change]:
        if jobs:
            yield WaitForJobs(tuple(ref_of(each) for each in sorted(jobs, key=lambda each: each.key)))

    def _fix_selectors(self, shapes: Sequence[Shape]) -> Iterator[Change]:
        labels = self._state.nodes.labels
        for rules in dict.fromkeys(shape.rules for shape in shapes):
            for requirement in asked_labels(rules)[: 2 * FEW]:
                key, value = label = requirement.key, requirement.values[0]
                meant = []
                if labels.values_of(key).isdisjoint(requirement.values):
                    meant = [(key, each) for each in closest(value, labels.values_of(key))]
                    meant += [
                        (each, value) for each in closest(key, labels.known_keys) if value in labels.values_of(each)
                    ]
                yield from [FixSelector(label, each) for each in meant] or [FixSelector(label, None)]

    def _tolerate(self, shapes: Sequence[Shape]) -> Iterator[Change]:
        """Kubernetes' own taints mark nodes that are unwell."""
        taints = self._state.nodes.taints
        barring = [
            each
            for each in taints
            if each.effect != "PreferNoSchedule"
            and each.key not in (DRAIN_TAINT, QUARANTINE)
            and not each.key.startswith("node.kubernetes.io/")
            if not all(tolerates(shape.rules.tolerations, each) for shape in shapes)
        ]
        yield from map(Tolerate.of, sorted(barring, key=lambda each: (-len(taints[each]), each))[:FEW])

    def _uncordon(self, pods: int) -> Iterator[Change]:
        table = self._state.nodes
        cordoned = np.flatnonzero(table.cordoned & table.ready)
        rows = [table.rows[name] for name in self._shapes[0].request if name in table.rows]
        room = (
            table.free(Room.IDLE)[rows][:, cordoned] / np.maximum(table.free(Room.EMPTY)[rows].max(axis=1), 1)[:, None]
        ).min(axis=0)
        if best := cordoned[np.lexsort((table.rank[cordoned], -room))][: max(1, pods)].tolist():
            yield Uncordon(tuple(table.names[index] for index in best))

    def _add_nodes(
        self, shapes: Sequence[Shape], *, pods: int = 0, lack: Amounts | None = None, domain: str = ""
    ) -> Iterator[Change]:
        """Like the node that takes the most such pods, or has the most of what is lacking."""
        table, fabric = self._state.nodes, self._state.network.fabric
        yields = np.where(table.ready & ~table.cordoned, float(MAX_SLOTS), 0.0)
        for shape in shapes:
            yields = np.minimum(yields, self._session.placer.most_slots(self._job.queue, shape, EMPTY))
        if lack:
            has = (
                table.free(Room.EMPTY)[table.rows[name]] / amount if name in table.rows else 0
                for name, amount in lack.items()
            )
            yields = reduce(np.minimum, has, np.where(yields > 0, np.inf, 0.0))
        if domain in fabric.members:
            yields *= table.mask_of(fabric.members[domain].tolist())
        if not yields.any():
            return
        best = int(np.lexsort((table.rank, -yields))[0])
        if (count := math.ceil((1 if lack else pods) / yields[best] - 1e-9)) <= MAX_NEW_NODES:
            yield AddNodes(table.names[best], max(1, count), self._leaf_of(best))

    def _leaf_of(self, node: int) -> str:
        """The HyperNode that new nodes like this one must join, if the job cares."""
        network, spec = self._state.network, self._job.group.spec if self._job.group else None
        if not (spec and (spec.network_topology or any(each.network_topology for each in spec.sub_group_policy))):
            return ""
        around = (name for name, members in network.fabric.members.items() if node in members)
        return next((name for name in around if name in network.hyper_nodes), "")


def closest(written: str, known: Iterable[str]) -> list[str]:
    """The names that were probably meant. Up to two, the likeliest first.

    By case and punctuation, then as part of a longer name, then by likeness.
    """
    options = sorted(known)[:MAX_COMPARED]
    bare = _bare(written)
    same = [each for each in options if _bare(each) == bare]
    longer = sorted((each for each in options if len(bare) > 1 and bare in _bare(each)), key=len)
    lowered = {each.lower(): each for each in options}
    alike = [lowered[each] for each in difflib.get_close_matches(written.lower()[:100], lowered, n=2, cutoff=0.6)]
    return list(dict.fromkeys(each for each in (*same, *longer, *alike) if each != written))[:2]


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
