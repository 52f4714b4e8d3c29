from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.load import Load
from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Cohort, Rejection
from scheduler.framework.stages import Filtering, Scoring
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.meta import Count
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import EVERY_NODE, Floats, Ints, Mask
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape

MOST, LEAST = "MostAllocated", "LeastAllocated"
#: What a proportion of 1 keeps free, in the engine's units: a CPU, and a decimal gigabyte.
UNITS = {CPU: 1000, MEMORY: 10**9}


class Strategy(NamedTuple):
    packs: bool
    weight: float


@dataclass(frozen=True, slots=True)
class FitSettings:
    weight: float
    #: By resource name, or by a prefix and `*`.
    strategies: dict[str, Strategy]
    sra_weight: float
    scarce: dict[str, float]
    #: By device, the CPU and memory to keep free for each idle one.
    reserves: dict[str, dict[str, float]]


class ResourceStrategyFit(Plugin[FitSettings], Filtering, Scoring):
    """Packs some resources and spreads others, and keeps other work from crowding out scarce devices."""

    name = "resource-strategy-fit"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> FitSettings:
        return FitSettings(
            arguments.number("resourceStrategyFitWeight", 10),
            _read_strategies(arguments.section("resources")),
            *_read_sra(arguments.section("sra")),
            _read_reserves(arguments.section("proportional")),
        )

    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        strategy_of = _of_pod(*shape.strategy).get if shape.strategy else self._configured
        counted = [
            (resource, strategy)
            for resource in shape.request
            if resource in self.state.nodes.rows and (strategy := strategy_of(resource))
        ]
        whole = sum(strategy.weight for _, strategy in counted)
        if not (whole and self.settings.weight):
            return None
        parts = [
            (load.fraction(name) if packs else 1 - load.fraction(name)) * weight for name, (packs, weight) in counted
        ]
        return sum(parts[1:], parts[0]) * (100 * self.settings.weight / whole)

    def score_nodes(self, queue: str, shape: Shape, allowed: Mask) -> Floats | None:
        nodes, scarce = self.state.nodes, self.settings.scarce
        whole = sum(scarce.values())
        if not (whole and self.settings.sra_weight):
            return None
        present = np.zeros(nodes.size)
        for resource, weight in scarce.items():
            if resource in nodes.rows:
                present += weight * (nodes.free(Room.EMPTY)[nodes.rows[resource]] > 0)
        return (1 - present / whole) * (100 * self.settings.sra_weight)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        for device, slots in self._slots_beside_reserves(cohort.shape, room):
            would_fit = slots_by_resource(self.state.nodes, room, cohort.shape, EVERY_NODE).all(axis=0)
            cause = Cause(CauseCode.PROPORTIONAL, device)
            yield Rejection(would_fit & (slots == 0), cause)

    def slot_limits(self, shape: Shape, room: Room) -> Iterator[Ints]:
        return (slots for _, slots in self._slots_beside_reserves(shape, room))

    def _slots_beside_reserves(self, shape: Shape, room: Room) -> Iterator[tuple[str, Ints]]:
        """Such pods take no device, so placing them leaves the reserves as they are."""
        nodes, reserves = self.state.nodes, self.settings.reserves
        if not reserves.keys().isdisjoint(shape.request):
            return
        free = nodes.free(room)
        for device in filter(nodes.rows.__contains__, reserves):
            idle, slots = free[nodes.rows[device]], np.full(nodes.size, float(MAX_SLOTS))
            for resource, each in reserves[device].items():
                spare, asked = free[nodes.rows[resource]] - idle * each, float(shape.request.get(resource, 0))
                slots = np.minimum(slots, spare // asked) if asked else slots * (spare >= 0)
            yield device, np.where(idle > 0, np.maximum(slots, 0), MAX_SLOTS).astype(np.int64)

    def _configured(self, resource: str) -> Strategy | None:
        """The exact name wins, then the longest prefix."""
        strategies = self.settings.strategies
        if resource in strategies:
            return strategies[resource]
        patterns = (each for each in strategies if each.endswith("*") and resource.startswith(each[:-1]))
        return strategies.get(max(patterns, key=len, default=""))


@lru_cache(maxsize=256)
def _of_pod(kind: str, weights: str) -> Mapping[str, Strategy]:
    """Annotations that cannot be read give every node the same score."""
    try:
        given = msgspec.json.decode(weights, type=dict[str, Count]) if kind in (MOST, LEAST) else {}
    except msgspec.DecodeError:
        return {}
    return {resource: Strategy(kind == MOST, weight) for resource, weight in given.items()}


def _read_strategies(resources: Arguments) -> dict[str, Strategy]:
    strategies = {}
    for name in resources.keys():  # noqa: SIM118
        if name in ("", "*") or "*" in name[:-1]:
            raise resources.error(name, "expected a resource name, or a prefix and one *, such as nvidia.com/*")
        entry = resources.section(name)
        kind = entry.text("type", LEAST)
        if kind not in (MOST, LEAST):
            raise entry.error("type", f"expected {MOST} or {LEAST}, not {kind!r:.60}")
        strategies[name] = Strategy(kind == MOST, entry.number("weight", 1) or 1)
        entry.finish()
    return strategies or dict.fromkeys((CPU, MEMORY), Strategy(False, 1))


def _read_sra(sra: Arguments) -> tuple[float, dict[str, float]]:
    enabled, weight, weights = sra.flag("enable", False), sra.number("weight", 0), sra.section("resourceWeight")
    scarce = {name: weights.number(name, 1) for name in sra.words("resources")}
    sra.finish()
    if enabled:
        weights.finish()
    return weight, scarce if enabled else {}


def _read_reserves(proportional: Arguments) -> dict[str, dict[str, float]]:
    enabled, rates = proportional.flag("enable", False), proportional.section("resourceProportion")
    reserves = {
        device: {resource: rates.number(f"{device}.{resource}", 1) * unit for resource, unit in UNITS.items()}
        for device in proportional.words("resources")
    }
    proportional.finish()
    if enabled:
        rates.finish()
    return reserves if enabled else {}
