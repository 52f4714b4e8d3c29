"""Lays out a job's stored reasons: the stage track, and the tables behind each reason's numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar, get_args

import msgspec

from controlplane.db.mirror.models import as_gpus
from dashboard.panels.bars import Bar, stacked_bar
from dashboard.panels.gpu_models import with_model_names
from scheduler.manifests.meta import Json
from scheduler.reasons import Stage
from scheduler.reasons.causes import NodeCount
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.queue import Shortfall, UserLimit
from scheduler.reasons.stored import read_reason
from scheduler.reasons.topology import TopologyUnfit

T = TypeVar("T")

#: Few jobs meet these stages, so the track has them only where they block.
_RARE_STAGES = ("suspended", "topology", "pods")
_LIMIT_SOURCES = {
    "capability": "the queue's capability",
    "guarantees": "what other queues' guarantees leave",
    "kept": "what other queues' unused guarantees leave",
    "factor": "the size of the cluster times the overcommit factor",
    "cluster": "the size of the cluster",
    "share": "the queue's weighted share",
    "oversold": "the quota's max times the oversell rate",
}


@dataclass(frozen=True, slots=True)
class TrackStage:
    stage: str
    state: str
    tone: str
    icon: str


@dataclass(frozen=True, slots=True)
class Sum:
    """One resource's arithmetic."""

    shortfall: Shortfall
    #: With parts of GPUs exact, which `shortfall` rounds up.
    needs: float
    allocated: float
    left: float
    limited_by: str
    bar: Bar

    @property
    def short_by(self) -> float:
        return self.needs - self.left


@dataclass(frozen=True, slots=True)
class ReasonPanel:
    """Any reason has its wording in `reason`; the tables are there if its details have the numbers for them."""

    reason: Json
    sums: list[Sum]
    unfit: NodesUnfit | None
    causes: list[tuple[NodeCount, Bar]]
    #: Only if there is a nearest domain.
    topology: TopologyUnfit | None

    @property
    def title(self) -> str:
        """The reason's own would blame a lack of room even where empty nodes would not do."""
        return "The nodes cannot hold it" if self.unfit and self.unfit.never else str(self.reason["title"])

    @property
    def unplaced(self) -> int:
        pods = self.unfit or self.topology
        return pods.needed - pods.fit if pods else 0


def stage_track(reasons: Sequence[Json], *, admitted: bool) -> list[TrackStage]:
    blocked = {reason["stage"] for reason in reasons}
    for_good = {reason["stage"] for reason in reasons if reason["permanent"]}
    stages = get_args(Stage)
    # Pods are tried on nodes only once every stage before has been judged, whether or not one of them blocks.
    judged = not blocked.isdisjoint(stages[stages.index("nodes") :])
    steps, reached = [], True
    for stage in stages:
        if stage in for_good:
            steps.append(TrackStage(stage, "Blocked", "bad", "circle-x"))
        elif stage in blocked:
            steps.append(TrackStage(stage, "Waiting", "wait", "clock"))
        elif stage in _RARE_STAGES:
            continue
        elif judged or (reached and (admitted or stage != "queue")):
            steps.append(TrackStage(stage, "Passed", "good", "circle-check"))
        else:
            steps.append(TrackStage(stage, "Not yet", "muted", "circle-dashed"))
        reached = reached and stage not in blocked
    return steps


def explain(reason: Json) -> ReasonPanel:
    details = reason.get("details", {})
    shortfalls = _read(details.get("shortfalls"), list[Shortfall]) or []
    typed = read_reason(reason)
    unfit = typed if isinstance(typed, NodesUnfit) else None
    causes = [(count, _cause_bar(count, unfit.nodes)) for count in unfit.causes] if unfit else []
    topology = typed if isinstance(typed, TopologyUnfit) and typed.domain else None
    sources = {"capability": "the queue's limit for each user"} if isinstance(typed, UserLimit) else _LIMIT_SOURCES
    return ReasonPanel(reason, [_sum(shortfall, sources) for shortfall in shortfalls], unfit, causes, topology)


def _read(data: object, shape: type[T]) -> T | None:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError:
        return None


def _cause_bar(count: NodeCount, nodes: int) -> Bar:
    return stacked_bar({"needs": count.nodes}, scale=nodes, label=f"{count.nodes} of {nodes} nodes")


def _sum(shortfall: Shortfall, sources: Mapping[str, str]) -> Sum:
    exactly = [as_gpus(each) for each in shortfall.exactly or ()]
    needs, allocated = exactly or (shortfall.needs, shortfall.allocated)
    left = max(0, shortfall.limit - allocated - shortfall.inqueue + shortfall.elastic)
    parts = {
        "allocated": max(0, allocated - shortfall.elastic),
        "inqueue": shortfall.inqueue,
        "needs": min(left, needs),
        "over": needs - left,
    }
    label = with_model_names(shortfall.arithmetic, tuple)
    bar = stacked_bar(parts, scale=sum(parts.values()), ticks={"limit": shortfall.limit}, label=label)
    return Sum(shortfall, needs, allocated, left, sources.get(shortfall.limited_by, shortfall.limited_by), bar)
