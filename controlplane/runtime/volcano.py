"""Looks for a live Volcano, because two schedulers would give the same room away twice."""

import logging
import time
from collections.abc import Iterator, Mapping
from datetime import datetime

from controlplane.cluster.listing import key_of, objects
from controlplane.cluster.port import Cluster, ClusterError, Refused
from scheduler.manifests.kinds import DEPLOYMENT, LEASE, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import SCHEDULER_NAME

log = logging.getLogger(__name__)

APP_LABELS = ("app=volcano-scheduler", "app=volcano-controller")
WEBHOOK_PREFIX = "volcano-admission-service"


class VolcanoGuard:
    """If not `needed`, it never looks and is always clear."""

    def __init__(self, cluster: Cluster, *, needed: bool = True) -> None:
        self._cluster, self._needed = cluster, needed
        #: Whether the last look that got an answer found no Volcano. False before the first.
        self.clear = not needed
        self.signs: tuple[str, ...] = ()
        self.problems: tuple[str, ...] = ()

    def look(self) -> None:
        if not self._needed:
            return
        forbidden: set[str] = set()
        try:
            signs = list(self._signs(forbidden))
        except ClusterError as error:
            if not self.clear:
                self._say([f"Cannot tell whether Volcano is running, so nothing is scheduled yet: {error}"])
            return
        self.clear, self.signs = not signs, tuple(signs)
        problems = []
        if signs:
            problems.append(
                f"Volcano is running in this cluster, so Pumice schedules nothing. Found: {'; '.join(signs)}. "
                "Scale Volcano's Deployments to zero and delete its webhook configurations."
            )
        if forbidden:
            problems.append(f"Pumice may not list {', '.join(sorted(forbidden))}, so it could miss a running Volcano.")
        self._say(problems)

    def _say(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self.problems:
                log.warning("%s", problem)
        self.problems = tuple(problems)

    def _signs(self, forbidden: set[str]) -> Iterator[str]:
        def find(kind: Kind, labels: str = "", fields: Mapping[str, str] | None = None) -> list[Json]:
            try:
                return objects(self._cluster, kind, fields, labels)
            except Refused:
                forbidden.add(kind.plural)
                return []

        for labels in APP_LABELS:
            for found in find(DEPLOYMENT, labels):
                if found.get("spec", {}).get("replicas", 1) or found.get("status", {}).get("replicas"):
                    yield f"Deployment {key_of(found)}"
        for found in find(LEASE, fields={"metadata.name": SCHEDULER_NAME}):
            if is_held(found.get("spec", {})):
                yield f"Lease {key_of(found)}"
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            if names := sorted(name for found in find(kind) if (name := key_of(found)).startswith(WEBHOOK_PREFIX)):
                yield f"{kind.name} {', '.join(names)}"


def is_held(spec: Json) -> bool:
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    duration: int = spec.get("leaseDurationSeconds", 0)
    return time.time() < datetime.fromisoformat(spec["renewTime"]).timestamp() + duration
