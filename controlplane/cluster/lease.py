"""A Kubernetes Lease: at most one worker holds it at a time."""

import secrets
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime

from controlplane.cluster.port import Cluster, Conflict, NotFound
from scheduler.manifests.kinds import LEASE
from scheduler.manifests.meta import Json

DEFAULT_NAMESPACE = "kube-system"
DURATION_S = 12
#: The holder gives up well before others may take over, which leaves time for its writes in flight to land.
TRUSTED_S = 8.0


def new_identity() -> str:
    """A name under which to hold Leases."""
    return f"{socket.gethostname()}_{secrets.token_hex(4)}"


class Lease:
    """One thread renews and releases it; any thread may read `term`."""

    def __init__(
        self, cluster: Cluster, namespace: str, name: str, identity: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.namespace, self.name, self.identity = namespace, name, identity
        #: Who held it when it was last read.
        self.holder = ""
        self._cluster, self._clock = cluster, clock
        self._held = (0, float("-inf"))
        self._seen = ("", 0.0)

    @property
    def term(self) -> int | None:
        """None unless it is held at this instant. After any lapse the number is a new one."""
        term, until = self._held
        return term if self._clock() < until else None

    def renew(self) -> None:
        """Takes or keeps the Lease if it can. Raises ClusterError."""
        asked = self._clock()
        try:
            won = self._claim()
        except Conflict:
            return
        if won:
            self.holder = self.identity
            self._held = (self.term or self._held[0] + 1, asked + TRUSTED_S)
        else:
            self._lapse()

    def release(self) -> None:
        """Lets another worker take over at once. Raises ClusterError."""
        self._lapse()
        if self.holder != self.identity:
            return
        self.holder = ""
        found = self._cluster.get(LEASE, self.namespace, self.name)
        if found.get("spec", {}).get("holderIdentity") == self.identity:
            self._write(found, {"holderIdentity": None})

    def _lapse(self) -> None:
        self._held = (self._held[0], float("-inf"))

    def _claim(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Json = {"holderIdentity": self.identity, "leaseDurationSeconds": DURATION_S, "renewTime": now}
        try:
            found = self._cluster.get(LEASE, self.namespace, self.name)
        except NotFound:
            metadata = {"namespace": self.namespace, "name": self.name}
            self._cluster.create(LEASE, {"metadata": metadata, "spec": spec | {"acquireTime": now}})
            return True
        record = found.get("spec", {})
        self.holder = record.get("holderIdentity") or ""
        if self.holder != self.identity:
            self._lapse()
            if self.holder and not self._abandoned(found):
                return False
            spec |= {"acquireTime": now, "leaseTransitions": record.get("leaseTransitions", 0) + 1}
        self._write(found, spec)
        return True

    def _abandoned(self, found: Json) -> bool:
        # Machines' clocks differ, so the holder's timestamp is not read: only how long the record has stood still.
        version = found["metadata"]["resourceVersion"]
        if self._seen[0] != version:
            self._seen = (version, self._clock())
        duration: int = found["spec"].get("leaseDurationSeconds") or DURATION_S
        return self._clock() - self._seen[1] > duration

    def _write(self, found: Json, spec: Json) -> None:
        unchanged = {"resourceVersion": found["metadata"]["resourceVersion"]}
        self._cluster.patch(LEASE, self.namespace, self.name, {"metadata": unchanged, "spec": spec})
