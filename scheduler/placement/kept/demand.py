"""A job's minimum as numbers, and where on given free room it would lie. It counts resources, and moves no pod."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY, SOON
from scheduler.manifests.names import HOSTNAME
from scheduler.placement.gang import lineup_of
from scheduler.placement.topology.reach import reach_of
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Batch, Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.labels import LabelColumn
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status
from scheduler.times.runs import RunBook

#: How many of the domains that counting allows are tried for pods of several shapes.
TRIED_DOMAINS = 4


class Spread(NamedTuple):
    """How pods that avoid each other lie over the values of a node label."""

    #: By node, its domain.
    codes: Ints
    #: How many more of them a domain may have than the one with the fewest. None for one in each at most.
    skew: int | None

    def pick(self, slots: Floats, at: Ints, pods: int, hosts: Mask) -> Floats | None:
        """How many go to each node of `at`. The domains take turns, each with its first nodes first."""
        most = 1
        if self.skew is not None:
            most = self.skew + int(np.bincount(self.codes, slots)[self.codes[hosts]].min())
        offers = np.repeat(np.arange(len(at)), np.minimum(slots[at], min(most, pods)).astype(np.int64))
        offers = offers[np.argsort(self.codes[at[offers]], kind="stable")]
        domains = self.codes[at[offers]]
        turns = np.arange(len(offers)) - np.searchsorted(domains, domains)
        if np.count_nonzero(turns < most) < pods:
            return None
        return np.bincount(offers[np.lexsort((offers, turns))[:pods]], minlength=len(at)).astype(float)


class Part(NamedTuple):
    """Like pods."""

    shape: Shape
    pods: int
    #: In the rows of the node table, and those of its rows that are not 0.
    request: Floats
    rows: Ints
    #: How many each node would take if nothing ran.
    most: Ints
    #: If they come in subgroups that must each lie in one domain: its tier, and their size.
    tier: Tier | None = None
    size: int = 1
    spread: Spread | None = None

    def slots(self, free: Floats) -> Floats:
        """`free` is resources by nodes."""
        enough = np.floor(free[self.rows] / self.request[self.rows, None]).min(axis=0)
        slots: Floats = np.minimum(np.maximum(enough, 0), self.most)
        return slots


class Demand(NamedTuple):
    #: The largest first.
    parts: tuple[Part, ...]
    #: It must lie in one domain of one of these. Empty if any nodes will do.
    tiers: Sequence[Tier]
    #: If it needs what is not counted, such as devices: the nodes that have that now. Others do once their jobs end.
    open_now: Mask | None = None
    with_devices: bool = False
    #: Whether a pod without GPUs can keep a node shut to it too, by a port or a rule.
    minds_every_pod: bool = False

    def on(self, nodes: Mask) -> "Demand":
        return self._replace(parts=tuple(each._replace(most=each.most * nodes) for each in self.parts))

    def fits(self, free: Floats) -> bool:
        if len(self.parts) > 1 or self.parts[0].tier or self.parts[0].spread:
            return self.lay_out(free, None, np.zeros(free.shape[1])) is not None
        slots, pods = self.parts[0].slots(free), self.parts[0].pods
        return slots.sum() >= pods and (not self.tiers or any(each.sums(slots).max() >= pods for each in self.tiers))

    def lay_out(self, free: Floats, spared: Floats | None, costs: Floats) -> Floats | None:
        """What it takes of each resource on each node, the cheapest nodes first. None if it does not fit.

        `spared` is the part of `free` that it takes only where it must.
        """
        slots = [each.slots(free) for each in self.parts]
        if any(own.sum() < each.pods for each, own in zip(self.parts, slots, strict=True)):
            return None
        if not self.tiers:
            return self._lay_out(free, spared, costs)
        for tier in self.tiers:
            holds = [tier.sums(own) >= each.pods for each, own in zip(self.parts, slots, strict=True)]
            for domain in _cheapest(tier, np.logical_and.reduce(holds), slots[0], costs):
                if (taken := self._lay_out(free * tier.mask(domain), spared, costs)) is not None:
                    return taken
        return None

    def _lay_out(self, free: Floats, spared: Floats | None, costs: Floats) -> Floats | None:
        taken = np.zeros_like(free)
        for part in self.parts:
            for _ in range(part.pods // part.size if part.tier else 1):
                slots = part.slots(free - taken)
                if part.tier:
                    domains = _cheapest(part.tier, part.tier.sums(slots) >= part.size, slots, costs)
                    slots = slots * part.tier.mask(domains[0]) if domains else slots * 0
                if slots.sum() < (pods := part.size if part.tier else part.pods):
                    return None
                at = np.flatnonzero(slots)
                at = at[np.argsort(costs[at], kind="stable")]
                if part.spread:
                    if (spread := part.spread.pick(slots, at, pods, part.most > 0)) is None:
                        return None
                    taken[:, at] += part.request[:, None] * spread
                    continue
                last = slots[at] if spared is None else np.minimum(slots, part.slots(spared))[at]
                offered = np.concatenate((slots[at] - last, last))
                picked = np.clip(pods - (offered.cumsum() - offered), 0, offered).reshape(2, -1).sum(axis=0)
                taken[:, at] += part.request[:, None] * picked
        return taken


def minimum_of(session: Session, job: Job) -> list[tuple[Batch, Tier | None, int]]:
    """The pods of the minimum of a job that has none placed, or its templates' if it has too few."""
    if not job.has_its_pods:
        return [(each, None, 1) for each in _first_of(job.templates, job)]
    counts: Counter[tuple[Shape, Tier | None, int]] = Counter()
    pending, _, wanted, batches, *_ = lineup_of(session, job)
    if wanted and not job.subgroups.policies:
        return [(each, None, 1) for each in batches]
    for unit in wanted:
        reach = unit.subgroup and reach_of(session.state.network, unit.subgroup.policy.network_topology)
        is_tied = reach and reach.limit is not None and reach.tiers and len(set(unit.cohorts)) == 1
        tier, size = (reach.tiers[-1], len(unit.tasks)) if reach and is_tied else (None, 1)
        for task in unit.tasks:
            counts[task.shape, tier, size] += 1
    if not wanted and pending and not job.min_member:
        counts[pending[0].shape, None, 1] = 1
    return [(Batch("", shape, pods), tier, size) for (shape, tier, size), pods in counts.items()]


def demand_of(session: Session, job: Job, minimum: list[tuple[Batch, Tier | None, int]]) -> Demand:
    assert job.group
    book, parts = session.state.book(RunBook), []
    for (_, shape, pods), tier, size in minimum:
        request, most = book.request_of(shape), session.placer.most_slots(job.queue, shape, EMPTY)
        part = Part(shape, pods, request, np.flatnonzero(request), most, tier, size)
        parts.append(_among_themselves(session, job, part) if shape.terms else part)
    if len(parts) > 1:
        parts.sort(key=lambda each: (not each.tier, each.most.sum()))
    reach = reach_of(session.state.network, job.group.spec.network_topology)
    demand = Demand(tuple(parts), reach.tiers if reach and reach.limit is not None else ())
    if shapes := [each.shape for each in parts if each.shape.wants and session.state.gpus.may_hold_parts(each.shape)]:
        demand = demand._replace(open_now=_with_devices_free(session, job, parts, shapes[0]), with_devices=True)
    task = next(iter(job.tasks[Status.PENDING].values()), None)
    if not (task and (task.shape.terms or task.shape.ports or session.state.neighbours.terms_picking(task))):
        return demand
    is_open = ~session.placer.barred_now(session.cohort_of(task), SOON.room)
    if any(term.kind == "affinity" and not term.weight for term in task.shape.terms):
        return demand.on(is_open)  # no job's end brings it the neighbours that it needs
    is_open = is_open if demand.open_now is None else is_open & demand.open_now
    return demand._replace(open_now=is_open, minds_every_pod=True)


def _with_devices_free(session: Session, job: Job, parts: list[Part], shape: Shape) -> Mask:
    """The nodes that would now take as many such pods as they are counted on for."""
    placer, part = session.placer, next(each for each in parts if each.shape is shape)
    slots = placer.most_slots(job.queue, shape, SOON)
    # Only a pod shows where a claim that it names would fit.
    if task := next((each for each in job.tasks[Status.PENDING].values() if each.shape is shape), None):
        slots = slots * ~placer.barred_now(session.cohort_of(task), SOON.room)
    is_free: Mask = slots >= np.clip(part.most, 1, part.pods)
    return is_free


def _among_themselves(session: Session, job: Job, part: Part) -> Part:
    """With the hard rules that its pods have about each other."""
    nodes, neighbours = session.state.nodes, session.state.neighbours
    task = next((each for each in job.tasks[Status.PENDING].values() if each.shape is part.shape), None)
    own = neighbours.terms_picking(task) if task else ()
    for term in (each for each in part.shape.terms if not each.weight):
        column = nodes.labels.column(term.topology_key)
        if term.kind != "anti-affinity":
            part = part._replace(most=part.most * column.labelled)
        if term not in own or part.pods < 2 or not part.most.any():
            continue
        if term.kind == "spread":
            part = part._replace(spread=part.spread or Spread(column.codes, term.max_skew))
        elif term.kind == "anti-affinity" and term.topology_key != HOSTNAME:
            # A node without the label is in no domain, and so bars none.
            codes = np.where(column.labelled, column.codes, len(column.values) + np.arange(nodes.size))
            part = part._replace(spread=Spread(codes, None))
        elif term.kind == "affinity" and not (part.tier or neighbours.census((term.query,)).staying):
            tier = session.memo.get("label tier", term.topology_key, nodes.epoch, partial(_tier_of, column))
            part = part._replace(tier=tier, size=part.pods)
    return part


def _tier_of(column: LabelColumn) -> Tier:
    at = np.flatnonzero(column.labelled)
    at = at[np.argsort(column.codes[at], kind="stable")]
    codes, firsts = np.unique(column.codes[at], return_index=True)
    return Tier.of(0, "", dict(zip(map(str, codes), np.split(at, firsts[1:]), strict=True)), len(column.codes))


def _first_of(templates: Sequence[Batch], job: Job) -> list[Batch]:
    """Each role's own minimum, and then the first of the others."""
    least = [min(each.size, job.min_roles.get(each.role, 0)) for each in templates]
    left, batches = max(1, job.min_member) - sum(least), []
    for each, own in zip(templates, least, strict=True):
        more = max(0, min(left, each.size - own))
        left -= more
        batches += [each._replace(size=own + more)] if own + more else []
    return batches


def _cheapest(tier: Tier, possible: Mask, slots: Floats, costs: Floats) -> list[int]:
    """By the mean cost of a slot."""
    if len(found := np.flatnonzero(possible)) > 1:
        found = found[np.argsort(tier.sums(slots * costs)[found] / tier.sums(slots)[found], kind="stable")]
    return [int(each) for each in found[:TRIED_DOMAINS]]
