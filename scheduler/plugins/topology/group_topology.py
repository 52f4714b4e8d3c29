from collections.abc import Sequence

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Bias, Site
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import Amounts
from scheduler.placement.topology.apart import satisfying, terms_of
from scheduler.state.arrays import Floats
from scheduler.state.jobs import Job
from scheduler.state.network.fabric import Tier
from scheduler.state.tasks import Task


class GroupTopologyAffinity(Plugin[float], Scoring):
    """Scores the share of a group's preferred anti-affinity that a place satisfies. Required terms always hold."""

    name = "group-topology-affinity"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float:
        return arguments.number("weight", 1)

    def score_domains(self, job: Job, tier: Tier, asked: Amounts, site: Site) -> Floats | None:
        points, exists = self._points(job, site), self.state.nodes.exists
        return None if points is None else tier.sums(points) / np.maximum(tier.sums(exists), 1)

    def bias(self, job: Job, tasks: Sequence[Task], site: Site) -> Bias | None:
        points = self._points(job, site)
        return None if points is None else Bias(points)

    def _points(self, job: Job, site: Site) -> Floats | None:
        if not (terms := [term for term in terms_of(job).preferred if 0 < term.weight <= 100]):
            return None
        points = np.zeros(self.state.nodes.size)
        for term in terms:
            points += term.weight * satisfying(self.session, job, term, site.room)
        return points * (100 * self.settings / sum(term.weight for term in terms))
