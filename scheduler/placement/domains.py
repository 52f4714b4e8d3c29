"""Choosing a network domain for a gang or a subgroup: the lowest tier first, and there the best that holds it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from scheduler.framework.nodes.ranking import SCORE_DIGITS
from scheduler.framework.session import Session
from scheduler.framework.site import Site
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import Amounts, is_gpu
from scheduler.placement.bounds import Crowding, Need, crowding_in
from scheduler.placement.topology.reach import Reach, reach_of
from scheduler.reasons.causes import NodeCount
from scheduler.reasons.topology import TopologyUnfit
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.subgroups import Subgroup


def hosts_of(session: Session, job: Job, subgroup: Subgroup | None) -> Mask:
    """The nodes of the subgroup's pods, or of all the job's."""
    nodes, subgroup_of = session.state.nodes, job.subgroups.of_task
    subgroup = subgroup and job.subgroups.current(subgroup)
    names = {task.node for task in job.placed_tasks() if not subgroup or subgroup_of.get(task) is subgroup}
    return nodes.mask_of(nodes.records[name].index for name in names) & nodes.exists


def keeps_its_limits(session: Session, job: Job) -> bool:
    """Whether the job's pods, and each subgroup's, lie within their hard limits."""
    assert job.group
    parts = [(each, each.policy.network_topology) for each in job.subgroups.all.values() if each.placed]
    for subgroup, topology in [(None, job.group.spec.network_topology), *parts]:
        if (reach := reach_of(session.state.network, topology)) and reach.limit is not None:
            hosts = hosts_of(session, job, subgroup)
            if not any((tier.sums(hosts) == hosts.sum()).any() for tier in reach.tiers):
                return False
    return True


class Search:
    """Counts can rule a domain out, never in: the caller tries each that is left."""

    def __init__(
        self,
        session: Session,
        job: Job,
        reach: Reach,
        needs: Sequence[Need],
        site: Site,
        subgroup: Subgroup | None = None,
    ) -> None:
        self._session, self._job, self._needs, self._site, self._subgroup = session, job, needs, site, subgroup
        self.reach = reach

    def sites(self, asked: Amounts) -> Iterator[Site]:
        for tier in self.reach.tiers:
            yield from self.sites_in(tier, asked)

    def sites_in(self, tier: Tier, asked: Amounts) -> Iterator[Site]:
        """The best first. With a clearer, those that need the cheapest and fewest victims."""
        if not len(found := self.possible(tier)):
            return
        scores = self._scores(tier, asked)
        keys = [-scores[found], *(each[found] for each in self._eviction_keys(tier))]
        for domain in map(int, found[np.lexsort(keys)]):
            yield self.site(tier, domain, float(scores[domain]))

    def least_cost(self, tier: Tier, asked: Amounts | None) -> tuple[Any, ...]:
        """No domain is cleared for less. `asked` is what the pods that get placed ask for, if that is certain."""
        assert self._site.clearer
        found, nodes = self.possible(tier), self._session.state.nodes
        lacking, too_few = self._eviction_needs(tier)
        if not len(found) or not lacking[found].all():
            return ()
        gpus = np.zeros(len(tier.domains))
        for name, amount in (asked or {}).items():
            if is_gpu(name) and name in nodes.rows:
                free = self._site.limit(np.maximum(nodes.free(self._site.room)[nodes.rows[name]], 0))
                gpus += np.maximum(float(amount) - tier.sums(free), 0)
        best = found[np.lexsort((gpus[found], too_few[found]))[0]]
        return self._site.clearer.least_cost(int(too_few[best]), int(gpus[best]))

    def site(self, tier: Tier, domain: int, score: float = 0.0) -> Site:
        return self._site.inside(tier.number, tier.mask(domain), self._subgroup, score)

    def possible(self, tier: Tier) -> Ints:
        placer, queue = self._session.placer, self._job.queue
        shapes = {shape for need in self._needs for shape in need.pods}
        held = {shape: placer.most_slots_by_domain(queue, shape, self._site, tier) for shape in shapes}
        found = self._holds_its_pods(tier) & (self._short_with(tier, held) == 0)
        for _, needed, fit in self._crowding(tier, held, found) if len(shapes) > 1 else ():
            found = found & (fit >= needed)
        return np.flatnonzero(found)

    def fits(self, tier: Tier) -> Floats:
        """How many of the pods each domain holds, at the most. Only like pods are counted past what is needed."""
        (pods, least), slots = self._needs[-1], self._slots()
        held = {shape: tier.sums(np.where(each < MAX_SLOTS, each, least)) for shape, each in slots.items()}
        short, is_open = self._short_with(tier, held), self._holds_its_pods(tier)
        if len(slots) == 1:
            return np.where(is_open, held[next(iter(pods))], 0)
        for _, needed, fit in self._crowding(tier, held, is_open):
            short = np.maximum(short, needed - fit)
        return np.where(is_open, np.maximum(least - short, 0), 0)

    def rules_out_all(self) -> bool:
        return not any(len(self.possible(tier)) for tier in self.reach.tiers)

    def nearest(self, among: "Search | None" = None) -> tuple[Tier, int] | None:
        """The domain that falls least short; the smaller, on a tie. Only those that `among` finds possible."""
        slots, found = self._slots(), []
        for tier in self.reach.tiers:
            open_to_it = np.flatnonzero(self._holds_its_pods(tier)) if among is None else among.possible(tier)
            if len(open_to_it):
                short = (self._short(tier, slots) if among or len(slots) == 1 else -self.fits(tier))[open_to_it]
                found.append((short.min(), tier.number, tier, int(open_to_it[short.argmin()])))
        return min(found, key=lambda each: each[:2])[2:] if found else None

    def reason(self, tried: tuple[int, int] | None = None) -> TopologyUnfit:
        """`tried` is how many pods of how many fitted where the counts had promised more."""
        slots, (pods, least) = self._slots(), self._needs[-1]
        shape, name, fit = max(pods, key=pods.__getitem__), "", 0
        causes: tuple[NodeCount, ...] = ()
        in_all, fit_in_all = least * (len(slots) > 1), 0
        if nearest := self.nearest():
            tier, domain = nearest
            held = {each: int(slots[each][tier.members[domain]].sum()) for each in slots}
            pods, least = max(self._needs, key=lambda need: need.least - _fit(need, held))
            shape = max(pods, key=lambda each: pods[each] - held[each])
            name, fit = tier.domains[domain], min(pods[shape], held[shape])
            least = min(pods[shape], fit + max(0, least - _fit(Need(pods, least), held)))
            if fit >= least:
                sums = {each: tier.sums(slots[each]) for each in slots}
                crowding = self._crowding(tier, sums, np.arange(len(tier.domains)) == domain)
                if crowded := next((each for each in crowding if each.fit[domain] < each.needed), None):
                    shape, least, fit = crowded.shape, crowded.needed, int(crowded.fit[domain])
            causes = self._session.placer.causes(self._job.queue, shape, self.site(tier, domain))
            fit_in_all = min(int(self.fits(tier)[domain]), in_all - 1) if in_all else 0
        if tried and fit >= least:
            fit, least = tried
        limit = self.reach.limit or 0
        return TopologyUnfit(
            tier=limit,
            tier_name=next((each.name for each in self.reach.tiers if each.number == limit), ""),
            needed=least,
            fit=fit,
            request=shape.stated_request,
            domain=name,
            causes=causes,
            elsewhere=int(slots[shape].sum()),
            subgroup=self._subgroup.name if self._subgroup else "",
            anchored=bool(self._hosts.any()),
            never=self._site.room is Room.EMPTY,
            in_all=in_all,
            fit_in_all=fit_in_all,
        )

    @cached_property
    def _hosts(self) -> Mask:
        return hosts_of(self._session, self._job, self._subgroup)

    def _holds_its_pods(self, tier: Tier) -> Mask:
        """Or has any node that it may use, if it has no pods yet."""
        if self._hosts.any():
            return tier.sums(self._hosts) >= int(self._hosts.sum())
        return (tier.sizes if self._site.domain is None else tier.sums(self._site.domain)) > 0

    def _slots(self) -> dict[Shape, Ints]:
        placer, queue = self._session.placer, self._job.queue
        return {shape: placer.most_slots(queue, shape, self._site) for need in self._needs for shape in need.pods}

    def _short(self, tier: Tier, slots: dict[Shape, Ints]) -> Floats:
        """By how many pods each domain falls short, at the least."""
        return self._short_with(tier, {shape: tier.sums(each) for shape, each in slots.items()})

    def _short_with(self, tier: Tier, held: dict[Shape, Floats]) -> Floats:
        short = np.zeros(len(tier.domains))
        for pods, least in self._needs:
            short = np.maximum(short, least - sum(np.minimum(held[shape], count) for shape, count in pods.items()))
        return short

    def _crowding(self, tier: Tier, held: dict[Shape, Floats], among: Mask) -> Iterator[Crowding]:
        for need in self._needs:
            yield from crowding_in(self._session, self._job, need, self._site, tier, held, among)

    def _scores(self, tier: Tier, asked: Amounts) -> Floats:
        total = np.zeros(len(tier.domains))
        is_compared = len(tier.domains) > 1 or self._site.subgroup_scores is not None
        for plugin in self._session.plugins[Scoring.score_domains] if is_compared else ():
            if (points := plugin.score_domains(self._job, tier, asked, self._site)) is not None:
                total += points
        return total.round(SCORE_DIGITS)

    def _eviction_keys(self, tier: Tier) -> tuple[Floats, ...]:
        """How many pods have no room yet and, counting for more, how dear a victim it takes."""
        if not self._site.clearer:
            return ()
        lacking, too_few = self._eviction_needs(tier)
        return lacking, too_few + (lacking > 0)

    def _eviction_needs(self, tier: Tier) -> tuple[Floats, Floats]:
        """How many pods have no room yet, and how many of the cheapest ranks of victims would not make enough."""
        site, placer = self._site, self._session.placer
        assert site.clearer
        shapes = list(self._slots())
        plain = Site(site.room, within=site.within)
        lacking = self._short(tier, {shape: placer.most_slots(self._job.queue, shape, plain) for shape in shapes})
        ranks = zip(*(site.clearer.slots_by_rank(shape) for shape in shapes), strict=True)
        too_few = [self._short(tier, dict(zip(shapes, map(site.limit, each), strict=True))) > 0 for each in ranks]
        return lacking, np.sum(too_few, axis=0, dtype=float)


def _fit(need: Need, held: dict[Shape, int]) -> int:
    return sum(min(count, held[shape]) for shape, count in need.pods.items())
