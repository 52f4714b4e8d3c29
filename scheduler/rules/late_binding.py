"""Claims that wait for their first consumer: on each node, an existing volume or a new one for each."""

from collections.abc import Iterator

import numpy as np

from scheduler.arrays import Ints, Mask
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Rejection
from scheduler.manifests import names
from scheduler.manifests.meta import Requirement
from scheduler.manifests.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.plan import ClaimBinding
from scheduler.reasons.nodes import Cause
from scheduler.rules.node_affinity import selected
from scheduler.rules.volumes import is_bound
from scheduler.selectors import matches, requirements_of
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.storage import size_of

NO_PROVISIONER = "kubernetes.io/no-provisioner"
REMEMBERED_VOLUMES = 100_000
_NOTHING, _PROVISION = -2, -1


class LateBinding:
    """For one pod, as things stand. Smaller claims choose first, and each takes the smallest volume that is enough."""

    def __init__(self, state: State, shape: Shape, memo: Memo) -> None:
        self._state, self._storage, self._memo = state, state.storage, memo
        claims = (self._storage.claims.get(key) for key in shape.claims)
        unbound = sorted((claim for claim in claims if claim and not is_bound(claim)), key=size_of)
        self._volumes: dict[str, int] = {}
        #: For each claim and node: the number of a volume in `_volumes`, or one of the two other outcomes.
        self._choices: list[tuple[PersistentVolumeClaim, Ints]] = []
        for claim in unbound:
            self._choices.append((claim, self._choose(claim)))

    def rejections(self) -> Iterator[Rejection]:
        for claim, choice in self._choices:
            name = claim.metadata.name
            yield Rejection(choice == _NOTHING, Cause("NoVolume", f"with no volume for the claim {name}", name))

    def bindings(self, index: int) -> Iterator[ClaimBinding]:
        volumes = list(self._volumes)
        for claim, choice in self._choices:
            volume = volumes[choice[index]] if choice[index] >= 0 else ""
            yield ClaimBinding(claim.key, volume, self._state.nodes.names[index])

    def _choose(self, claim: PersistentVolumeClaim) -> Ints:
        nodes = self._state.nodes
        choice = np.full(nodes.size, _NOTHING)
        promise = self._storage.promised.get(claim.key)
        if promise and promise.volume:
            candidates = [volume] if (volume := self._storage.volumes.get(promise.volume)) else []
        elif node := promise.node if promise else claim.metadata.annotations.get(names.SELECTED_NODE):
            if node in nodes.records:
                choice[nodes.records[node].index] = _PROVISION
            return choice
        else:
            candidates = self._candidates(claim)
        for volume in candidates:
            number = self._volumes.setdefault(volume.key, len(self._volumes))
            reach = self._reach(volume)
            free = choice[reach] == _NOTHING
            for _, earlier in self._choices:
                free &= earlier[reach] != number
            choice[reach[free]] = number
        if not promise:
            choice[(choice == _NOTHING) & self._can_provision(claim)] = _PROVISION
        return choice

    def _candidates(self, claim: PersistentVolumeClaim) -> list[PersistentVolume]:
        taken = {promise.volume for promise in self._storage.promised.values()}
        size, found = size_of(claim), []
        for volume in self._storage.volumes.values():
            owner = volume.spec.claim_ref
            if owner and (owner.namespace, owner.name) != (claim.metadata.namespace, claim.metadata.name):
                continue
            if not _is_of_the_kind(volume, claim) or size_of(volume) < size or volume.key in taken:
                continue
            if owner and owner.uid in ("", claim.metadata.uid):
                return [volume]
            if not owner and _is_offered(volume, claim):
                found.append(volume)
        return sorted(found, key=lambda volume: (size_of(volume), volume.key))

    def _reach(self, volume: PersistentVolume) -> Ints:
        nodes, required = self._state.nodes, volume.spec.node_affinity.required

        def find() -> Ints:
            return np.flatnonzero(selected(nodes, required) if required else nodes.exists)

        return self._memo.get("volume reach", required, nodes.epoch, find, REMEMBERED_VOLUMES)

    def _can_provision(self, claim: PersistentVolumeClaim) -> Mask:
        labels, nowhere = self._state.nodes.labels, np.zeros(self._state.nodes.size, bool)
        storage_class = self._storage.classes.get(claim.spec.storage_class_name)
        if not storage_class or storage_class.provisioner in ("", NO_PROVISIONER):
            return nowhere
        allowed = nowhere.copy() if storage_class.allowed_topologies else ~nowhere
        for term in storage_class.allowed_topologies:
            if expressions := term.match_label_expressions:
                allowed |= labels.matching(Requirement(each.key, "In", each.values) for each in expressions)
        driver = self._storage.drivers.get(storage_class.provisioner)
        if not (driver and driver.spec.storage_capacity and size_of(claim)):
            return allowed
        for pool in self._storage.capacities.values():
            if pool.storage_class_name == storage_class.key and pool.node_topology and size_of(pool) >= size_of(claim):
                nowhere |= labels.matching(requirements_of(pool.node_topology))
        return allowed & nowhere


def _is_of_the_kind(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    has, wants = volume.spec, claim.spec
    return (
        (has.storage_class_name, has.volume_mode) == (wants.storage_class_name, wants.volume_mode)
        and has.volume_attributes_class_name == wants.volume_attributes_class_name
        and not volume.metadata.deletion_timestamp
    )


def _is_offered(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    selector = claim.spec.selector
    return (
        volume.status.phase in ("Available", "")
        and set(claim.spec.access_modes) <= set(volume.spec.access_modes)
        and (selector is None or matches(requirements_of(selector), volume.metadata.labels))
    )
