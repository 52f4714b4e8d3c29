"""Looks for a live Volcano, because two schedulers would give the same room away twice."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from controlplane.cluster.cache import Cache
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Cluster, ClusterError
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import DEPLOYMENT, LEASE, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Kind
from scheduler.manifests.kubernetes.apps import Scale
from scheduler.manifests.meta import Json, Manifest, Part
from scheduler.manifests.names import SCHEDULER_NAME

log = logging.getLogger(__name__)

APP_LABELS = ("app=volcano-scheduler", "app=volcano-controller")
WEBHOOK_PREFIX = "volcano-admission-service"


class _Replicas(Part, frozen=True):
    replicas: int = 0


class _Deployment(Manifest, frozen=True):
    spec: Scale = Scale()
    status: _Replicas = _Replicas()


class _Lease(Manifest, frozen=True):
    spec: Json = {}


class _Place(NamedTuple):
    kind: Kind
    labels: str = ""
    name: str = ""


_PLACES = (
    *(_Place(replace(DEPLOYMENT, struct=_Deployment), labels) for labels in APP_LABELS),
    _Place(replace(LEASE, struct=_Lease), name=SCHEDULER_NAME),
    _Place(MUTATING_WEBHOOKS),
    _Place(VALIDATING_WEBHOOKS),
)


class VolcanoGuard:
    """Watches raise the alarm, and only a listing clears it. If not `needed`, it never looks and is always clear."""

    def __init__(self, cache: Cache, *, needed: bool = True) -> None:
        self._cache, self._needed = cache, needed
        #: Whether the last look that got an answer found no Volcano. False before the first.
        self.clear = not needed
        self.problems: tuple[str, ...] = ()

    def look(self) -> None:
        if not self._needed:
            return
        stores = {place: self._cache.store(*place) for place in _PLACES}
        signs = list(_signs(lambda place: stores[place].all()))
        if any(store.trouble for store in stores.values()) or not (signs or self.clear):
            try:
                signs = find_volcano(self._cache.cluster)
            except ClusterError as error:
                # A refusal is no answer: an API server that has just started refuses everybody for a moment.
                if not (signs or self.clear):
                    self._say(f"Cannot tell whether Volcano is running, so nothing is scheduled yet: {error}")
                    return
        self.clear = not signs
        if self.clear:
            self.problems = ()
        else:
            self._say(
                f"Volcano is running in this cluster, so Pumice schedules nothing. Found: {'; '.join(signs)}. "
                "Scale Volcano's Deployments to zero and delete its webhook configurations."
            )

    def _say(self, problem: str) -> None:
        if problem not in self.problems:
            log.warning("%s", problem)
        self.problems = (problem,)


def find_volcano(cluster: Cluster) -> list[str]:
    """The signs of it, by listing. Raises ClusterError."""

    def listed(place: _Place) -> Iterator[Manifest]:
        fields = {"metadata.name": place.name} if place.name else None
        return (read(place.kind, found) for found in objects(cluster, place.kind, fields, place.labels))

    return list(_signs(listed))


def is_held(spec: Json) -> bool:
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    duration: int = spec.get("leaseDurationSeconds", 0)
    return time.time() < datetime.fromisoformat(spec["renewTime"]).timestamp() + duration


def _signs(objects_at: Callable[[_Place], Iterable[Manifest]]) -> Iterator[str]:
    for place in _PLACES:
        if keys := sorted(found.key for found in objects_at(place) if _is_sign(found)):
            yield f"{place.kind.name} {', '.join(keys)}"


def _is_sign(found: Manifest) -> bool:
    if isinstance(found, _Deployment):
        return bool(found.spec.replicas or found.status.replicas)
    if isinstance(found, _Lease):
        return is_held(found.spec)
    return found.key.startswith(WEBHOOK_PREFIX)
