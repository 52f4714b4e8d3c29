"""Who holds each node's GPUs, kept up pod by pod so that no page has to sum pod rows."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from controlplane.db.mirror.foreign_pods import is_foreign
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import GROUP_NAME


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
    node: str
    gang: HoldingGroup
    thousandths: int


class Holdings:
    """What changes something returns the names of the nodes whose `holders` are then different."""

    def __init__(self, owner_of: Callable[[HoldingGroup], Owner]) -> None:
        self._owner_of = owner_of
        self._pods: dict[str, _Held] = {}
        self._by_node: dict[str, Counter[HoldingGroup]] = {}
        self._nodes: dict[HoldingGroup, set[str]] = {}
        self._owners: dict[HoldingGroup, Owner] = {}

    def put(self, key: str, pod: Pod | None, holding: Holding | None) -> set[str]:
        before = self._pods.pop(key, None)
        after = _held(pod, holding) if pod else None
        if after:
            self._pods[key] = after
        if after == before:
            return set()
        if after:
            self._add(after, after.thousandths)
        if before:
            self._add(before, -before.thousandths)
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
        """With their thousandths."""
        held: Counter[Owner] = Counter()
        for gang, thousandths in self._by_node.get(node, {}).items():
            held[self._owners[gang]] += thousandths
        return sorted(held.items(), key=lambda pair: (pair[0].tenant, pair[0].queue, pair[0].job))

    def _add(self, held: _Held, thousandths: int) -> None:
        gang, on_node = held.gang, self._by_node.setdefault(held.node, Counter())
        if gang not in self._owners:
            self._owners[gang], self._nodes[gang] = self._owner_of(gang), set()
        on_node[gang] += thousandths
        self._nodes[gang].add(held.node)
        if not on_node[gang]:
            del on_node[gang]
            self._nodes[gang].remove(held.node)
            if not on_node:
                del self._by_node[held.node]
            if not self._nodes[gang]:
                del self._nodes[gang], self._owners[gang]


def _held(pod: Pod, holding: Holding | None) -> _Held | None:
    if not holding or not holding.thousandths or pod.ended:
        return None
    if group := pod.metadata.annotations.get(GROUP_NAME):
        gang = HoldingGroup(object_key(pod.metadata.namespace, group), False)
    elif is_foreign(pod):
        gang = HoldingGroup(pod.key, True)
    else:
        return None
    return _Held(pod.spec.node_name, gang, holding.thousandths)
