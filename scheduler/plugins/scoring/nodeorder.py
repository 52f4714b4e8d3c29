from dataclasses import dataclass, fields

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.load import Load
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Cohort
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.names import GPU
from scheduler.manifests.selectors import tolerates
from scheduler.plugins.predicates import images, pod_affinity, spread
from scheduler.state.arrays import Floats, Mask, scaled_to_100
from scheduler.state.nodes.selection import preference_points
from scheduler.state.shapes import Shape


@dataclass(frozen=True, slots=True)
class Weights:
    leastrequested: float = 1
    mostrequested: float = 0
    balancedresource: float = 1
    nodeaffinity: float = 2
    podaffinity: float = 2
    tainttoleration: float = 3
    imagelocality: float = 1
    podtopologyspread: float = 2


class NodeOrder(Plugin[Weights], Scoring):
    """kube-scheduler's scores, each from 0 to 100 and times its weight."""

    name = "nodeorder"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> Weights:
        defaults = Weights()
        return Weights(
            *(arguments.number(f"{each.name}.weight", getattr(defaults, each.name)) for each in fields(Weights))
        )

    def score_nodes(self, queue: str, shape: Shape, allowed: Mask) -> Floats:
        nodes, weights = self.state.nodes, self.settings
        preferred = preference_points(nodes, shape.rules.affinity.preferred)
        untolerated = np.zeros(nodes.size)
        for taint, tainted in nodes.taints.items():
            if taint.effect == "PreferNoSchedule" and not tolerates(shape.rules.tolerations, taint):
                untolerated[list(tainted)] += 1
        return (
            weights.nodeaffinity * scaled_to_100(preferred, allowed)
            + weights.tainttoleration * (100 - scaled_to_100(untolerated, allowed))
            + weights.imagelocality * images.points(nodes, shape.images)
        )

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return "enableNodeOrder" in self.switches and (
            pod_affinity.has_preferences(cohort) or bool(spread.soft(cohort))
        )

    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats:
        weights = self.settings
        near = weights.podaffinity * pod_affinity.points(self.state, cohort, feasible)
        return near + weights.podtopologyspread * spread.points(self.state, cohort, feasible)

    def score_load(self, shape: Shape, load: Load) -> Floats:
        weights = self.settings
        requested = 50 * (load.fraction(CPU, with_unstated=True) + load.fraction(MEMORY, with_unstated=True))
        points = weights.leastrequested * (100 - requested) + weights.mostrequested * requested
        if weights.balancedresource and not shape.best_effort:
            points += (100 * weights.balancedresource) * (1 - self._imbalance(shape, load))
        return points

    def _imbalance(self, shape: Shape, load: Load) -> Floats:
        """The standard deviation of how full the node's CPUs, memory and, for a GPU pod, GPUs would be."""
        cpu, memory = load.fraction(CPU), load.fraction(MEMORY)
        if GPU not in shape.request or GPU not in self.state.nodes.rows:
            return np.abs(cpu - memory) / 2
        gpu = load.fraction(GPU)
        return np.sqrt((cpu - memory) ** 2 + (cpu - gpu) ** 2 + (memory - gpu) ** 2) / 3
