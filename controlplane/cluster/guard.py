"""Clusters whose writes must pass a check: one that is written only while its user leads, and one that is only read.

The check comes at the last moment, however long the adapter has waited or how often it has tried.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from controlplane.cluster.port import Cluster, Listing, LogPart, Refused, Unavailable, Watch
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json

_guard: ContextVar[Callable[[], None] | None] = ContextVar("guard", default=None)


@contextmanager
def guarded(guard: Callable[[], None]) -> Iterator[None]:
    """Calls `guard` now, and again before each request that this thread writes with. It raises a ClusterError."""
    guard()
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


def check_guard() -> None:
    if guard := _guard.get():
        guard()


class GuardedCluster:
    """`check` raises to keep a write from being sent. Reads always go through."""

    def __init__(self, cluster: Cluster, check: Callable[[], None]) -> None:
        self._cluster, self._check = cluster, check

    @property
    def is_sandbox(self) -> bool:
        return self._cluster.is_sandbox

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        return self._cluster.list(kind, namespace, labels=labels, fields=fields)

    def watch(self, kind: Kind, version: str, *, labels: str = "", fields: Mapping[str, str] | None = None) -> Watch:
        return self._cluster.watch(kind, version, labels=labels, fields=fields)

    def get(self, kind: Kind, namespace: str, name: str) -> Json:
        return self._cluster.get(kind, namespace, name)

    def log(self, namespace: str, name: str, part: LogPart) -> bytes:
        return self._cluster.log(namespace, name, part)

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        with guarded(self._check):
            return self._cluster.create(kind, body, dry_run=dry_run)

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        with guarded(self._check):
            return self._cluster.patch(kind, namespace, name, merge, status=status, dry_run=dry_run)

    def delete(
        self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "", at_once: bool = False
    ) -> None:
        with guarded(self._check):
            self._cluster.delete(kind, namespace, name, uid=uid, version=version, at_once=at_once)

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        with guarded(self._check):
            self._cluster.bind(namespace, name, uid, node, annotations)

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        with guarded(self._check):
            self._cluster.evict(namespace, name, uid, reason=reason, message=message)

    def close(self) -> None:
        """Leaves the connection open: it belongs to whoever made this."""


class Fenced(Unavailable):
    """The write was not sent."""

    def __init__(self) -> None:
        super().__init__(0, "this worker no longer holds the Lease")


class FencedCluster(GuardedCluster):
    """Asks `may_write` just before each request, so that a thread which slept through a change of leader stops."""

    def __init__(self, cluster: Cluster, may_write: Callable[[], bool]) -> None:
        def check() -> None:
            if not may_write():
                raise Fenced

        super().__init__(cluster, check)


class OnlyObserving(Refused):
    """The write was not sent."""

    def __init__(self) -> None:
        super().__init__(403, "Pumice only observes this cluster (--observe), so it sends it no change. Use kubectl.")


class ReadOnlyCluster(GuardedCluster):
    """Dry runs are refused too, since they need the right to write."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, _refuse)

    def close(self) -> None:
        self._cluster.close()


def _refuse() -> None:
    raise OnlyObserving
