"""All that it takes to book a pod's run once the pod has gone."""

from typing import NamedTuple

import msgspec

from controlplane.cluster.cache import Cache
from controlplane.cluster.workloads import asks_for_devices
from scheduler.manifests.gpus import model_of
from scheduler.manifests.health import lost_since
from scheduler.manifests.kinds import NODE, POD_GROUP
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.volcano.scheduling import PodGroup


class Measure(NamedTuple):
    """What the engine said that a pod holds, and when."""

    since: int
    model: str
    thousandths: int


class Sighting(msgspec.Struct):
    """A bound pod as last seen, with its group and its node's model, since those may go before it is booked."""

    pod: Pod
    group: PodGroup | None = None
    model: str = ""
    #: Oldest first.
    measures: list[Measure] = []
    #: When it was seen to end or go. None if it runs, or had ended before it was first seen.
    left: float | None = None
    #: It went unseen, and `left` is only the last time that it was known to be there.
    vanished: bool = False

    @property
    def uid(self) -> str:
        return self.pod.metadata.uid

    @property
    def is_over(self) -> bool:
        return self.left is not None or self.pod.ended

    def if_last(self, now: float) -> "Sighting":
        """What to book if nobody sees the pod again."""
        return self if self.is_over else msgspec.structs.replace(self, left=now, vanished=True)


class Surroundings:
    def __init__(self, cache: Cache) -> None:
        self._groups, self._nodes = self.stores = cache.store(POD_GROUP), cache.store(NODE)

    def placed(self, seen: Sighting) -> Sighting:
        """Fills in what it lacks."""
        meta = seen.pod.metadata
        seen.group = seen.group or self._groups.get(object_key(meta.namespace, meta.annotations.get(GROUP_NAME, "")))
        if not seen.model and (node := self._nodes.get(seen.pod.spec.node_name)):
            seen.model = model_of(node.metadata.labels)
        return seen

    def lost_at(self, pod: Pod, now: float) -> float | None:
        """When its run ended, if it is being deleted on a node that is not ready."""
        node = self._nodes.get(pod.spec.node_name)
        return min(since, now) if node and (since := lost_since(pod, node)) is not None else None


def may_have_run(pod: Pod) -> bool:
    """Whether it may have usage to book."""
    return bool(pod.spec.node_name) and asks_for_devices(pod)


def end_of(seen: Sighting, started: int) -> tuple[float | None, bool]:
    """The time, or None while it runs, and whether that is an estimate."""
    status = seen.pod.status
    if not seen.pod.ended:
        return seen.left, seen.vanished
    # A container that never ran has no time, or one of 1970. Those that failed first do not end the pod.
    ends = [each.state.terminated for each in (*status.container_statuses, *status.init_container_statuses)]
    times = [end.finished_at.timestamp() if end and end.finished_at else 0 for end in ends]
    if times and min(times[: len(status.container_statuses)] or times) >= started:
        return max(times), False
    if seen.left is not None:
        return seen.left, seen.vanished
    changes = [each.last_transition_time.timestamp() for each in status.conditions if each.last_transition_time]
    return max([started, *times, *changes]), True


def trimmed(seen: Sighting) -> Sighting:
    """kubectl's annotation repeats the whole manifest, with whatever secrets its environment has."""

    def without_manifest(obj: Manifest) -> Manifest:
        kept = {key: text for key, text in obj.metadata.annotations.items() if not key.startswith("kubectl.")}
        return msgspec.structs.replace(obj, metadata=msgspec.structs.replace(obj.metadata, annotations=kept))

    return msgspec.structs.replace(
        seen, pod=without_manifest(seen.pod), group=seen.group and without_manifest(seen.group)
    )
