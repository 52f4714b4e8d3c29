"""Receipts: ConfigMaps beside the Leases, each with some records that the database has yet to take."""

import base64
import logging
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from uuid import uuid4

import msgspec

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused, Unavailable
from controlplane.runtime.receipts.sightings import Sighting, trimmed
from scheduler.manifests.kinds import CONFIG_MAP
from scheduler.manifests.meta import Manifest
from scheduler.plan.plan import Eviction

log = logging.getLogger(__name__)

T = TypeVar("T")
MOST_RECORDS = 200
#: A ConfigMap holds 1 MiB.
MOST_BYTES = 900_000
#: For how long a refusal is taken to be a passing one.
PATIENCE_S = 10.0


@dataclass(frozen=True)
class ReceiptKind(Generic[T]):
    """What receipts are for."""

    name: str
    records: type[list[T]]
    #: Leaves out of a record what must not be stored.
    trim: Callable[[T], Any] = lambda record: record

    @property
    def label(self) -> str:
        return f"pumice.dev/{self.name}-receipt"


#: An eviction, and when it was about to be sent. Not all of them land.
Intent = tuple[float, Eviction]
USAGE = ReceiptKind("usage", list[Sighting], trimmed)
EVICTIONS = ReceiptKind("eviction", list[Intent])


class Drawer(Generic[T]):
    """Its methods raise ClusterError. Anyone may label a ConfigMap, so those of other namespaces are passed over."""

    def __init__(self, cluster: Cluster, cache: Cache, namespace: str, kind: ReceiptKind[T]) -> None:
        self._cluster, self._cache, self._namespace, self._kind = cluster, cache, namespace, kind
        self._refused_since: float | None = None
        self._has_warned = False

    def keep(self, records: Sequence[T]) -> None:
        """A refusal that lasts is only logged, since it would stop every eviction."""
        if not records:
            return
        packed = self._packed(records) if len(records) <= MOST_RECORDS else None
        if packed is None or (len(packed) > MOST_BYTES and len(records) > 1):
            self.keep(records[: len(records) // 2])
            self.keep(records[len(records) // 2 :])
            return
        what = self._kind.name
        metadata = {
            "namespace": self._namespace,
            "name": f"pumice-{what}-{uuid4().hex}",
            "labels": {self._kind.label: "1"},
        }
        try:
            self._cluster.create(CONFIG_MAP, {"metadata": metadata, "data": {"records": packed}})
            self._refused_since, self._has_warned = None, False
        except (Refused, NotFound) as error:
            self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() - self._refused_since < PATIENCE_S:
                raise Unavailable(error.status, f"the {what} receipt was refused: {error}") from error
            if not self._has_warned:
                log.warning("Cannot keep %s receipts in %s, so a crash may lose some: %s", what, self._namespace, error)
            self._has_warned = True

    def names(self) -> list[str] | None:
        """Oldest first. None until they are first listed."""
        store: Store[Manifest] = self._cache.store(CONFIG_MAP, labels=self._kind.label)
        if not (store.synced.is_set() or store.trouble):
            return None
        ours = (each.metadata for each in store.all() if each.metadata.namespace == self._namespace)
        return [meta.name for meta in sorted(ours, key=lambda meta: meta.created)]

    def read(self, name: str) -> list[T]:
        try:
            packed = self._cluster.get(CONFIG_MAP, self._namespace, name).get("data", {})["records"]
            return msgspec.json.decode(zlib.decompress(base64.b64decode(packed)), type=self._kind.records)
        except NotFound:
            return []
        except (KeyError, ValueError, zlib.error, msgspec.DecodeError) as error:
            log.warning("The receipt %s/%s cannot be read, and is dropped: %r", self._namespace, name, error)
            return []

    def discard(self, name: str) -> None:
        with suppress(NotFound):
            self._cluster.delete(CONFIG_MAP, self._namespace, name)

    def _packed(self, records: Sequence[T]) -> str:
        return base64.b64encode(zlib.compress(msgspec.json.encode(list(map(self._kind.trim, records))))).decode()
