"""Claims that wait for their first consumer: on each node, an existing volume or a new one for each."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework.memo import Memo
from scheduler.framework.site import Rejection
from scheduler.manifests import names
from scheduler.manifests.kubernetes.storage import PersistentVolumeClaim
from scheduler.manifests.meta import Requirement
from scheduler.manifests.selectors import requirements_of
from scheduler.plan.plan import ClaimBinding
from scheduler.plugins.predicates.volume_catalog import NO_VOLUME, catalog_of
from scheduler.plugins.predicates.volumes import is_bound
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.storage import size_of

NO_PROVISIONER = "kubernetes.io/no-provisioner"
_PROVISION = -1


class LateBinding:
    """For one pod, as things stand. Smaller claims choose first, and each takes the smallest volume that is enough."""

    def __init__(self, state: State, shape: Shape, memo: Memo) -> None:
        self._state, self._storage, self._memo = state, state.storage, memo
        claims = (self._storage.claims.get(key) for key in shape.claims)
        unbound = sorted((claim for claim in claims if claim and not is_bound(claim)), key=size_of)
        #: For each claim and node: the number of a volume in the catalog, or one of the two other outcomes.
        self._choices: list[tuple[PersistentVolumeClaim, Ints]] = []
        for claim in unbound:
            self._choices.append((claim, self._choose(claim)))

    def rejections(self) -> Iterator[Rejection]:
        for claim, choice in self._choices:
            name = claim.metadata.name
            yield Rejection(choice == NO_VOLUME, Cause(CauseCode.NO_VOLUME, name))

    def bindings(self, index: int) -> Iterator[ClaimBinding]:
        for claim, choice in self._choices:
            volume = catalog_of(self._state, self._memo).volumes[choice[index]].key if choice[index] >= 0 else ""
            yield ClaimBinding(claim.key, volume, self._state.nodes.names[index])

    def _choose(self, claim: PersistentVolumeClaim) -> Ints:
        nodes, catalog, promised = self._state.nodes, catalog_of(self._state, self._memo), self._storage.promised
        promise = promised.get(claim.key)
        if promise and promise.volume:
            candidates = catalog.named([promise.volume])
        elif node := promise.node if promise else claim.metadata.annotations.get(names.SELECTED_NODE):
            choice = np.full(nodes.size, NO_VOLUME)
            if node in nodes.records:
                choice[nodes.records[node].index] = _PROVISION
            return choice
        else:
            candidates = catalog.candidates(claim, taken=catalog.named(each.volume for each in promised.values()))
        choice = catalog.smallest(candidates, [earlier for _, earlier in self._choices])
        if not promise:
            choice[(choice == NO_VOLUME) & self._can_provision(claim)] = _PROVISION
        return choice

    def _can_provision(self, claim: PersistentVolumeClaim) -> Mask:
        labels, size = self._state.nodes.labels, self._state.nodes.size
        storage_class = self._storage.classes.get(claim.spec.storage_class_name)
        if not storage_class or storage_class.provisioner in ("", NO_PROVISIONER):
            return np.zeros(size, bool)
        allowed: Mask = np.full(size, not storage_class.allowed_topologies)
        for term in storage_class.allowed_topologies:
            if expressions := term.match_label_expressions:
                allowed |= labels.matching(Requirement(each.key, "In", each.values) for each in expressions)
        driver = self._storage.drivers.get(storage_class.provisioner)
        if not (driver and driver.spec.storage_capacity and size_of(claim)):
            return allowed
        has_capacity = np.zeros(size, bool)
        for pool in self._storage.capacities.values():
            if pool.storage_class_name == storage_class.key and pool.node_topology and size_of(pool) >= size_of(claim):
                has_capacity |= labels.matching(requirements_of(pool.node_topology))
        return allowed & has_capacity
