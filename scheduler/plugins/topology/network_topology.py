from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Bias, Site
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import Amounts
from scheduler.placement.domains import hosts_of
from scheduler.plugins.scoring.binpack import resource_weights
from scheduler.state.arrays import Floats
from scheduler.state.jobs import Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Task


@dataclass(frozen=True, slots=True)
class TopologySettings:
    weight: float
    resources: dict[str, float]
    packs_other_pods: bool
    fading: float


class NetworkTopologyAware(Plugin[TopologySettings], Scoring):
    """Prefers the fullest domain, which keeps the others whole, and in it the nodes nearest to the gang's own."""

    name = "network-topology-aware"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> TopologySettings:
        return TopologySettings(
            weight=arguments.number("weight", 1),
            resources=resource_weights(arguments, "hypernode.binpack"),
            packs_other_pods=arguments.flag("hypernode.binpack.normal-pod.enable", True),
            fading=arguments.number("hypernode.binpack.normal-pod.fading", 0.8, most=100),
        )

    def score_domains(self, job: Job, tier: Tier, asked: Amounts, site: Site) -> Floats:
        return 100 * self.settings.weight * self._fullness(tier, asked, site.room)

    def bias(self, job: Job, tasks: Sequence[Task], site: Site) -> Bias | None:
        tiers = self.state.network.fabric.tiers if self.state.network.hyper_nodes else []
        if len(tiers) < 2:
            return None
        if site.tier is None:
            return self._packed(job, tiers[:-1], tasks[0], site) if self.settings.packs_other_pods else None
        return self._near(job, tiers, tasks, site) if site.tier > tiers[0].number else None

    def _near(self, job: Job, tiers: list[Tier], tasks: Sequence[Task], site: Site) -> Bias:
        """Among domains that are equally near, the one with room for the most of these pods has half a step more."""
        hosts, lowest, top = hosts_of(self.session, job, site.subgroup), tiers[0], tiers[-1].number
        steps = np.zeros(len(hosts))
        for tier in reversed(tiers[:-1]):
            steps[tier.around(hosts)] = top - tier.number
        own = lowest.around(hosts)
        room = lowest.sums(
            self.session.placer.most_slots(job.queue, tasks[0].shape, Site(site.room, within=site.within))
        )
        steps += ~own * lowest.spread(np.minimum(room / len(tasks), 1)) / 2
        return Bias(steps * (100 * self.settings.weight / (top - lowest.number)), steady=own)

    def _packed(self, job: Job, tiers: list[Tier], task: Task, site: Site) -> Bias:
        """Like pods of one job are placed on the scores as they stood before the first of them."""
        weights = [self.settings.fading ** min(tier.number - tiers[0].number, 64) for tier in tiers]
        points = np.zeros(self.state.nodes.size)
        for tier, weight in zip(tiers, weights, strict=True):
            points += weight * tier.spread(self._fullness(tier, task.shape.request, site.room), otherwise=1.0)
        return Bias(points * (100 * self.settings.weight / sum(weights)), firm=job.min_member > 1)

    def _fullness(self, tier: Tier, asked: Amounts, room: Room) -> Floats:
        nodes, sums = self.state.nodes, self.session.placer.domain_sums
        weights = {
            name: weight for name, weight in self.settings.resources.items() if name in asked and name in nodes.rows
        }
        total = np.zeros(len(tier.domains))
        for name, weight in weights.items():
            row = nodes.rows[name]
            allocatable, free = (sums.of(tier, (name, each), nodes.free(each)[row]) for each in (Room.EMPTY, room))
            used = allocatable - free
            total += weight * np.minimum((used + float(asked[name])) / np.maximum(allocatable, 1), 1)
        return total / (sum(weights.values()) or 1)
