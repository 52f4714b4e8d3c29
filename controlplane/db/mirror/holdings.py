"""Who holds each node's GPUs, kept up pod by pod so that no page has to sum pod rows."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from controlplane.db.mirror.foreign_pods import is_foreign_gpu_pod
from controlplane.db.mirror.recent import Recent
from scheduler.manifests.amounts import gpus_in, pod_request
from scheduler.manifests.kubernetes.pod import Pod, PodSpec
from scheduler.manifests.meta import ManifestError, object_key
from scheduler.manifests.names import GROUP_NAME

_gpus_for = Recent[PodSpec, int](lambda spec: gpus_in(pod_request(spec)))


def gpus_of(pod: Pod) -> int:
    """Raises ManifestError."""
    return _gpus_for(replace(pod.spec, node_name=""))


class Owner(NamedTuple):
    """The keys of a job's row and of its queue, and its tenant's name. Each is "" if there is none."""

    job: str = ""
    queue: str = ""
    tenant: str = ""


class HoldingGroup(NamedTuple):
    #: Of the PodGroup, or of a lone pod that another scheduler placed.
    key: str
    foreign: bool


class _Held(NamedTuple):
    uid: str
    node: str
    gang: HoldingGroup
    gpus: int


class Holdings:
    """What changes something returns the names of the nodes whose `holders` are then different."""

    def __init__(self, owner_of: Callable[[HoldingGroup], Owner]) -> None:
        self._owner_of = owner_of
        self._pods: dict[str, _Held] = {}
        self._by_node: dict[str, Counter[HoldingGroup]] = {}
        self._nodes: dict[HoldingGroup, set[str]] = {}
        self._owners: dict[HoldingGroup, Owner] = {}

    def put(self, key: str, pod: Pod | None) -> set[str]:
        before = self._pods.pop(key, None)
        after = _held(pod, before) if pod else None
        if after:
            self._pods[key] = after
        if after == before:
            return set()
        if after:
            self._add(after, after.gpus)
        if before:
            self._add(before, -before.gpus)
        return {each.node for each in (before, after) if each}

    def review(self, groups: Iterable[str] | None = None) -> set[str]:
        """Looks again at whose these PodGroups are, or at whose everything is."""
        changed: set[str] = set()
        for gang in self._owners if groups is None else (HoldingGroup(key, False) for key in groups):
            if gang in self._owners and (owner := self._owner_of(gang)) != self._owners[gang]:
                self._owners[gang] = owner
                changed |= self._nodes[gang]
        return changed

    def holders(self, node: str) -> list[tuple[Owner, int]]:
        held: Counter[Owner] = Counter()
        for gang, gpus in self._by_node.get(node, {}).items():
            held[self._owners[gang]] += gpus
        return sorted(held.items(), key=lambda pair: (pair[0].tenant, pair[0].queue, pair[0].job))

    def _add(self, held: _Held, gpus: int) -> None:
        gang, on_node = held.gang, self._by_node.setdefault(held.node, Counter())
        if gang not in self._owners:
            self._owners[gang], self._nodes[gang] = self._owner_of(gang), set()
        on_node[gang] += gpus
        self._nodes[gang].add(held.node)
        if not on_node[gang]:
            del on_node[gang]
            self._nodes[gang].remove(held.node)
            if not on_node:
                del self._by_node[held.node]
            if not self._nodes[gang]:
                del self._nodes[gang], self._owners[gang]


def _held(pod: Pod, before: _Held | None) -> _Held | None:
    meta = pod.metadata
    if not pod.spec.node_name or pod.status.phase in ("Succeeded", "Failed"):
        return None
    if group := meta.annotations.get(GROUP_NAME):
        gang = HoldingGroup(object_key(meta.namespace, group), False)
    elif is_foreign_gpu_pod(pod):
        gang = HoldingGroup(pod.key, True)
    else:
        return None
    try:
        # A pod's devices cannot be resized.
        gpus = before.gpus if before and before.uid == meta.uid else gpus_of(pod)
    except ManifestError:
        return None
    return _Held(meta.uid, pod.spec.node_name, gang, gpus) if gpus else None
