"""Where a pod's volumes let it run: bound volumes, zones, exclusive use and attach limits."""

from collections.abc import Iterator

import numpy as np

from scheduler.framework.memo import Memo
from scheduler.framework.site import Rejection
from scheduler.manifests import kinds, names
from scheduler.manifests.kubernetes.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.manifests.meta import Requirement
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.gang import SetAside
from scheduler.reasons.nodes import ClaimNotReady
from scheduler.state.arrays import INT64_MAX, Ints
from scheduler.state.cluster import State
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape

#: Each label by which a volume may name its zones or regions, and the label that has replaced it on nodes.
ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


def is_bound(claim: PersistentVolumeClaim) -> bool:
    done = names.BIND_COMPLETED in claim.metadata.annotations or claim.status.phase == "Bound"
    return bool(claim.spec.volume_name) and done


def not_ready(state: State, shape: Shape) -> Reason | None:
    for key in shape.claims:
        if error := state.set_aside.get((kinds.PERSISTENT_VOLUME_CLAIM.name, key)):
            return SetAside(kinds.PERSISTENT_VOLUME_CLAIM.name, key, error)
        if problem := _problem(state, key):
            return ClaimNotReady(key.partition("/")[2], problem)
    return None


def affinity_rejections(state: State, shape: Shape) -> Iterator[Rejection]:
    for volume in _bound_volumes(state, shape):
        if required := volume.spec.node_affinity.required:
            cause = Cause(CauseCode.VOLUME_AFFINITY, volume.key)
            yield Rejection(~selected(state.nodes, required), cause)


def zone_rejections(state: State, shape: Shape) -> Iterator[Rejection]:
    """A node without any zone label is in every zone."""
    labels = state.nodes.labels
    for volume in _bound_volumes(state, shape):
        for key in sorted(ZONE_LABELS.keys() & volume.metadata.labels.keys()):
            zones = tuple(zone.strip() for zone in volume.metadata.labels[key].split("__"))
            allowed = labels.matching([Requirement(each, "DoesNotExist") for each in ZONE_LABELS])
            allowed |= labels.matching([Requirement(key, "In", zones)])
            allowed |= labels.matching([Requirement(key, "DoesNotExist"), Requirement(ZONE_LABELS[key], "In", zones)])
            yield Rejection(~allowed, Cause(CauseCode.VOLUME_ZONE, volume.key))


def exclusive_rejections(state: State, shape: Shape, room: Room) -> Iterator[Rejection]:
    storage = state.storage
    for key in shape.claims:
        claim = storage.claims.get(key)
        users = storage.users[key].total() if key in storage.users else 0
        staying = users - storage.leaving_users[key] * (room is Room.FUTURE)
        if staying and claim and "ReadWriteOncePod" in claim.spec.access_modes:
            yield Rejection(state.nodes.exists, Cause(CauseCode.CLAIM_IN_USE, claim.metadata.name))


def limit_rejections(state: State, shape: Shape, memo: Memo) -> Iterator[Rejection]:
    nodes, storage = state.nodes, state.storage
    added: dict[str, Ints] = {}
    for key in shape.volumes:
        if driver := storage.driver_of(key):
            added[driver] = added.get(driver, 0) + (~nodes.mask_of(storage.users.get(key, ()))).astype(np.int64)
    for driver, new in added.items():
        attached = np.zeros(nodes.size, np.int64)
        if counts := storage.attached.get(driver):
            attached[list(counts)] = list(counts.values())
        yield Rejection(
            (new > 0) & (attached + new > _limits(state, driver, memo)), Cause(CauseCode.VOLUME_LIMIT, driver)
        )


def _limits(state: State, driver: str, memo: Memo) -> Ints:
    def read() -> Ints:
        limits = np.full(state.nodes.size, INT64_MAX)
        for name, node in state.storage.csi_nodes.items():
            for each in node.spec.drivers:
                if each.name == driver and each.allocatable.count is not None and name in state.nodes.records:
                    limits[state.nodes.records[name].index] = max(0, min(each.allocatable.count, INT64_MAX))
        return limits

    return memo.get("attach limits", driver, (state.nodes.epoch, state.storage.limits_epoch), read)


def _bound_volumes(state: State, shape: Shape) -> Iterator[PersistentVolume]:
    for key in shape.claims:
        claim = state.storage.claims.get(key)
        if claim and (volume := state.storage.volumes.get(claim.spec.volume_name)):
            yield volume


def _problem(state: State, key: str) -> str:
    storage = state.storage
    claim = storage.claims.get(key)
    if not claim:
        return "was not found"
    if claim.metadata.deletion_timestamp:
        return "is being deleted"
    volume, class_name = claim.spec.volume_name, claim.spec.storage_class_name
    if claim.status.phase == "Lost" or (is_bound(claim) and volume not in storage.volumes):
        return f"is bound to volume {volume}, which was not found"
    if is_bound(claim):
        return ""
    storage_class = storage.classes.get(class_name)
    if storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer" and not volume:
        return ""
    missing_class = f", and its storage class {class_name} was not found" if class_name and not storage_class else ""
    return f"is not bound to a volume{missing_class}"
