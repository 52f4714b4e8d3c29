from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scheduler.framework.arguments import Arguments
from scheduler.framework.load import Load
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Cohort, Rejection
from scheduler.framework.stages import Filtering, Scoring
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.quantity import QuantityError, to_amount
from scheduler.plugins.load.book import MEASURED, Gauges, LoadBook
from scheduler.plugins.load.estimates import Estimator, Pair
from scheduler.plugins.load.shadow import Shadow
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats
from scheduler.state.nodes.table import Room
from scheduler.state.readings import USAGE_PERIOD
from scheduler.state.shapes import Shape


@dataclass(frozen=True, slots=True)
class UsageSettings:
    weight: float
    weights: Pair
    #: In percent.
    thresholds: Pair
    estimator: Estimator


class MeasuredUsage(Plugin[UsageSettings], Filtering, Scoring):
    """Keeps new pods off nodes whose measured load is high, and prefers those where it is low."""

    name = "usage"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> UsageSettings:
        limits, given = arguments.section("thresholds"), arguments.section("estimator")
        thresholds = limits.number("cpu", 80, most=100), limits.number("mem", 80, most=100)
        estimator = Estimator(
            request_ratio=given.number("request_ratio", 0.7, most=1),
            burst_ratio=given.number("burst_ratio", 0, most=1),
            risk_threshold=given.number("risk_threshold", 0.6, most=1),
            risk_factor=given.number("risk_factor", 1.2, least=1),
            best_effort={
                CPU: _amount(given, "be_cpu", CPU, 250, "m"),
                MEMORY: _amount(given, "be_mem", MEMORY, 200, "Mi"),
            },
        )
        limits.finish()
        given.finish()
        weights = arguments.number("cpu.weight", 1), arguments.number("memory.weight", 1)
        return UsageSettings(arguments.number("usage.weight", 5) * any(weights), weights, thresholds, estimator)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> list[Rejection]:
        """Load passes, so it is no reason why a job could never fit."""
        return [] if room is Room.EMPTY else self._too_busy

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        """Pods of one shape may have different limits."""
        return self.settings.estimator.reads_limits and "enableNodeOrder" in self.switches and bool(self._shadow)

    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        if not (self._gauges and self._shadow):
            return None
        spare = 1 - self._shadow.load(shape, load.at, load.added - 1)
        points: Floats = spare * self._gauges.fresh[load.at] * (100 * self.settings.weight)
        return points

    @cached_property
    def _gauges(self) -> Gauges | None:
        return self.state.book(LoadBook).gauges(USAGE_PERIOD, self.session.now)

    @cached_property
    def _shadow(self) -> Shadow | None:
        if not (self._gauges and self.settings.weight):
            return None
        return Shadow(self.session, self._gauges, self.settings.estimator, self.settings.weights)

    @cached_property
    def _too_busy(self) -> list[Rejection]:
        return list(self._over_thresholds(self._gauges)) if self._gauges else []

    def _over_thresholds(self, gauges: Gauges) -> Iterator[Rejection]:
        for resource, percent, most in zip(MEASURED, gauges.percent, self.settings.thresholds, strict=True):
            if (busy := percent > most).any():
                if self.state.book(LoadBook).held_at is None:
                    self.session.wake_by(float(gauges.until[busy].min()))
                yield Rejection(busy, Cause(CauseCode.LOAD, resource, detail=f"{most:g}"))


def _amount(arguments: Arguments, key: str, resource: str, default: int, unit: str) -> int:
    """As in Volcano, a bare whole number is in `unit`."""
    given = arguments.raw(key)
    value = default if given is None else given
    try:
        return to_amount(resource, f"{value}{unit}" if isinstance(value, int) else str(value))
    except QuantityError:
        raise arguments.error(key, f"expected a quantity like {default}{unit}, not {given!r:.60}") from None
