"""The cluster's volumes as arrays, so that choosing one on every node takes no loop over them."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from scheduler.framework.memo import Memo
from scheduler.manifests.kubernetes.pod import NodeSelector
from scheduler.manifests.kubernetes.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.manifests.meta import object_key
from scheduler.manifests.selectors import matches, requirements_of
from scheduler.state.arrays import Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import NodeTable
from scheduler.state.storage import size_of

REMEMBERED_REACHES = 100_000
NO_VOLUME = -2


def catalog_of(state: State, memo: Memo) -> "VolumeCatalog":
    version = state.storage.epoch, state.nodes.epoch
    return memo.get("volume catalog", None, version, lambda: VolumeCatalog(state, memo))


class VolumeCatalog:
    """Volumes are numbered from the smallest. Those with equal node affinity share a *reach*."""

    def __init__(self, state: State, memo: Memo) -> None:
        self.volumes = sorted(state.storage.volumes.values(), key=lambda volume: (size_of(volume), volume.key))
        self._numbers = {volume.key: number for number, volume in enumerate(self.volumes)}
        self._node_count = state.nodes.size
        self._offers: dict[bytes, Mask] = {}
        self._reserved: dict[str, list[PersistentVolume]] = {}
        reaches: dict[NodeSelector | None, int] = {}
        for volume in self.volumes:
            reaches.setdefault(volume.spec.node_affinity.required, len(reaches))
            if owner := volume.spec.claim_ref:
                self._reserved.setdefault(object_key(owner.namespace, owner.name), []).append(volume)
        self._reach_of = np.array([reaches[each.spec.node_affinity.required] for each in self.volumes], np.int64)
        members = [_nodes_within(state.nodes, required, memo) for required in reaches]
        #: One entry in both for each node of each reach.
        self._reach = np.repeat(np.arange(len(members)), np.array([len(each) for each in members], np.int64))
        self._node = np.concatenate([np.zeros(0, np.int64), *members])

    def named(self, keys: Iterable[str]) -> Mask:
        mask = np.zeros(len(self.volumes), bool)
        mask[[self._numbers[key] for key in keys if key in self._numbers]] = True
        return mask

    def candidates(self, claim: PersistentVolumeClaim, taken: Mask) -> Mask:
        """A volume that is reserved for the claim, or else all that suit it and are free."""
        size = size_of(claim)
        for volume in self._reserved.get(claim.key, ()):
            is_for_it = volume.spec.claim_ref and volume.spec.claim_ref.uid in ("", claim.metadata.uid)
            if is_for_it and _suits(volume, claim, size) and not taken[self._numbers[volume.key]]:
                return self.named([volume.key])
        wish = msgspec.json.encode(claim.spec)
        if wish not in self._offers:
            offered = (_is_offered(volume, claim) and _suits(volume, claim, size) for volume in self.volumes)
            self._offers[wish] = np.fromiter(offered, bool)
        return self._offers[wish] & ~taken

    def smallest(self, candidates: Mask, earlier: Sequence[Ints]) -> Ints:
        """For each node, the first candidate that it reaches and that is not among its `earlier` choices."""
        none = len(self.volumes)
        best, left = np.full(self._node_count, none), np.flatnonzero(candidates)
        # Each earlier choice rules out one volume on a node, so the first few of each reach are enough.
        for _ in range(len(earlier) + 1):
            reaches, firsts = np.unique(self._reach_of[left], return_index=True)
            by_reach = np.full(none, none)
            by_reach[reaches] = left[firsts]
            offer = by_reach[self._reach]
            for choice in earlier:
                offer[choice[self._node] == offer] = none
            np.minimum.at(best, self._node, offer)
            left = np.delete(left, firsts)
        return np.where(best == none, NO_VOLUME, best)


def _nodes_within(nodes: NodeTable, required: NodeSelector | None, memo: Memo) -> Ints:
    def find() -> Ints:
        return np.flatnonzero(selected(nodes, required) if required else nodes.exists)

    return memo.get("volume reach", required, nodes.epoch, find, REMEMBERED_REACHES)


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim, size: int) -> bool:
    has, wants = volume.spec, claim.spec
    return (
        (has.storage_class_name, has.volume_mode) == (wants.storage_class_name, wants.volume_mode)
        and has.volume_attributes_class_name == wants.volume_attributes_class_name
        and not volume.metadata.deletion_timestamp
        and size_of(volume) >= size
    )


def _is_offered(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    selector = claim.spec.selector
    return (
        not volume.spec.claim_ref
        and volume.status.phase in ("Available", "")
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (selector is None or matches(requirements_of(selector), volume.metadata.labels))
    )
