"""What a pod is expected to use, until the metrics show it."""

from dataclasses import dataclass

from scheduler.manifests.amounts import Amounts, parse_amounts, peak_of
from scheduler.manifests.kubernetes.pod import PodSpec
from scheduler.manifests.meta import ManifestError
from scheduler.plugins.load.book import MEASURED
from scheduler.state.shapes import Shape

#: CPU and memory. Estimates are whole numbers, so their sums do not depend on the order of adding.
Pair = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Estimator:
    request_ratio: float
    burst_ratio: float
    risk_threshold: float
    risk_factor: float
    best_effort: Amounts

    @property
    def reads_limits(self) -> bool:
        """If not, all pods of a shape have one estimate."""
        return self.burst_ratio > 0 or self.request_ratio * self.risk_factor > 1

    def estimate(self, shape: Shape, limits: Amounts, *, at_risk: bool) -> Pair:
        risk = self.risk_factor if at_risk else 1.0

        def of(resource: str) -> float:
            if shape.best_effort:
                return round(self.best_effort[resource] * risk, 0)
            request = shape.request.get(resource, 0)
            limit = max(request, limits.get(resource, 0))
            expected = request * self.request_ratio + (limit - request) * self.burst_ratio
            return round(min(expected * risk, float(limit)), 0)

        return of(MEASURED[0]), of(MEASURED[1])


def limits_of(spec: PodSpec) -> Amounts:
    """Added up as requests are. Limits that cannot be read count as none."""
    try:
        limits = peak_of(spec, lambda container, field: parse_amounts(container.resources.limits, field))
        limits |= parse_amounts(spec.resources.limits, "") if spec.resources else {}
        overhead = parse_amounts(spec.overhead, "")
    except ManifestError:
        return {}
    return {name: amount + overhead.get(name, 0) for name, amount in limits.items()}
