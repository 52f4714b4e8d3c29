"""Stands in for the runtime's cache where a benchmark has no API server."""

from typing import Any

from controlplane.cluster.cache import Store
from scheduler.manifests.kinds import Kind


class Stores:
    """A cache with no watches."""

    def __init__(self) -> None:
        self._stores: dict[Kind, Store[Any]] = {}

    def store(self, kind: Kind, labels: str = "") -> Store[Any]:
        if kind not in self._stores:
            self._stores[kind] = Store(kind)
            self._stores[kind].synced.set()
        return self._stores[kind]
