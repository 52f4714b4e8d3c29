from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Bias, GroupShortfall, Rejection, Site
from scheduler.framework.stages import Admission, Filtering, Scoring
from scheduler.manifests.amounts import Amounts, excess, parse_amounts
from scheduler.manifests.meta import ManifestError, Requirement, ResourceList
from scheduler.manifests.volcano.scheduling import NodeGroupTerms, Queue, QueueAffinity
from scheduler.plugins.nodegroup.book import LIMITS, NODE_GROUP, NodeGroupBook
from scheduler.queues.references import is_namespaced
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.gang import SetAside
from scheduler.state.arrays import Floats, Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

#: Each costs time in every session.
MAX_LIMITED_GROUPS = 256

_NOT_ALLOWED = Cause(CauseCode.NODE_GROUP)


@dataclass(frozen=True, slots=True)
class NodeGroupSettings:
    strict: bool
    ranks_preferred: bool


class NodeGroup(Plugin[NodeGroupSettings], Admission, Filtering, Scoring):
    """Keeps each queue to its node groups, and to its limit in each."""

    name = "nodegroup"
    reads = Reads(queue=True)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> NodeGroupSettings:
        return NodeGroupSettings(arguments.flag("strict", True), arguments.flag("enablePreferredOrder", False))

    def bars(self, job: Job) -> Reason | None:
        limits = self._limits(job.queue)
        return SetAside("Queue", job.queue, limits) if isinstance(limits, str) else None

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        nodes = self.state.nodes
        if affinity := self._affinity(queue):
            liked, disliked = _terms(affinity)
            allowed = self._in({*liked.required, *liked.preferred, *disliked.preferred} - {*disliked.required})
        else:
            allowed = ~nodes.labels.column(NODE_GROUP).labelled & (not self.settings.strict)
        yield Rejection(~allowed, _NOT_ALLOWED)
        if isinstance(limits := self._limits(queue), dict):
            for group in (group for group, most in limits.items() if not _pods_within(most, {}, shape)):
                yield Rejection(self._in([group]), _at_limit(group))

    def reject_for_queue(self, queue: str, shape: Shape, room: Room) -> Iterator[Rejection]:
        for group, pods in self._room_by_group(queue, shape).items():
            if not pods:
                yield Rejection(self._in([group]), _at_limit(group))

    def group_shortfalls(self, queue: str, asked: Amounts) -> Iterator[GroupShortfall]:
        limits = self._limits(queue)
        for group, most in limits.items() if isinstance(limits, dict) else ():
            held = self.state.book(NodeGroupBook).held_by(queue).get(group, {})
            if lack := excess({name: held.get(name, 0) + asked[name] for name in asked if name in most}, most):
                yield GroupShortfall(group, self._in([group]), most, lack)

    def bias(self, job: Job, tasks: Sequence[Task], site: Site) -> Bias | None:
        """Adds no points. It makes pods go one by one into a group that cannot take them all."""
        tight = [
            group for group, pods in self._room_by_group(job.queue, tasks[0].shape).items() if 0 < pods < len(tasks)
        ]
        return Bias(np.zeros(self.state.nodes.size), steady=~self._in(tight), firm=False) if tight else None

    def score_nodes(self, queue: str, shape: Shape, allowed: Mask) -> Floats | None:
        if not (affinity := self._affinity(queue)):
            return None
        liked, disliked = _terms(affinity)
        points = 100.0 * self._in(liked.required)
        for group in dict.fromkeys(liked.preferred):
            rank = 1 - liked.preferred.index(group) / len(liked.preferred) if self.settings.ranks_preferred else 1
            points += 50 * rank * self._in([group])
        return np.where(self._in(disliked.preferred), -1.0, points)

    def _affinity(self, key: str) -> QueueAffinity | None:
        """A NamespaceQueue has none of its own, and always takes its Queue's."""
        tree = self.state.queues
        in_cluster = [name for name in tree.path(key) if name in tree.records and not is_namespaced(name)]
        for name in in_cluster if "enableHierarchy" in self.switches else in_cluster[:1]:
            manifest = tree.records[name].manifest
            affinity = manifest.spec.affinity if isinstance(manifest, Queue) else None
            if affinity and any(each.required or each.preferred for each in _terms(affinity)):
                return affinity
        return None

    def _limits(self, key: str) -> dict[str, Amounts] | str:
        record = self.state.queues.records.get(key)
        return _read_limits(record.manifest.metadata.annotations.get(LIMITS, "")) if record else {}

    def _room_by_group(self, queue: str, shape: Shape) -> dict[str, int]:
        if not (limits := self._limits(queue)) or isinstance(limits, str):
            return {}
        held = self.state.book(NodeGroupBook).held_by(queue)
        return {group: _pods_within(most, held.get(group, {}), shape) for group, most in limits.items()}

    def _in(self, groups: Iterable[str]) -> Mask:
        return self.state.nodes.labels.column(NODE_GROUP).accepted(Requirement(NODE_GROUP, "In", tuple(groups)))


def _terms(affinity: QueueAffinity) -> tuple[NodeGroupTerms, NodeGroupTerms]:
    return affinity.node_group_affinity or NodeGroupTerms(), affinity.node_group_anti_affinity or NodeGroupTerms()


def _pods_within(most: Amounts, held: Amounts, shape: Shape) -> int:
    counts = ((most[name] - held.get(name, 0)) // amount for name, amount in shape.request.items() if name in most)
    return max(0, min(counts, default=2**31))


def _at_limit(group: str) -> Cause:
    return Cause(CauseCode.NODE_GROUP_LIMIT, label=group)


@lru_cache(maxsize=4096)
def _read_limits(text: str) -> dict[str, Amounts] | str:
    """The limits by group, or what is wrong with them."""
    field = f"metadata.annotations.{LIMITS}"
    try:
        groups = msgspec.json.decode(text, type=dict[str, ResourceList]) if text.strip() else {}
        if len(groups) > MAX_LIMITED_GROUPS:
            return f"{field}: it names more than {MAX_LIMITED_GROUPS} groups"
        return {group: parse_amounts(amounts, f"{field}.{group}") for group, amounts in sorted(groups.items())}
    except (msgspec.MsgspecError, RecursionError):
        return f'{field}: expected JSON like {{"group": {{"cpu": "8"}}}}'
    except ManifestError as error:
        return str(error)
