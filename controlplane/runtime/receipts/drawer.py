"""Receipts: ConfigMaps beside the Leases, each with the sightings of some pods."""

import base64
import logging
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

import msgspec

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused, Unavailable
from controlplane.runtime.receipts.sightings import Sighting
from scheduler.manifests.kinds import CONFIG_MAP
from scheduler.manifests.meta import Manifest

log = logging.getLogger(__name__)

LABEL = "pumice.dev/usage-receipt"
MOST_SIGHTINGS = 200
#: A ConfigMap holds 1 MiB.
MOST_BYTES = 900_000
#: For how long a refusal is taken to be a passing one.
PATIENCE_S = 10.0


class Drawer:
    """Its methods raise ClusterError. Anyone may label a ConfigMap, so those of other namespaces are passed over."""

    def __init__(self, cluster: Cluster, cache: Cache, namespace: str) -> None:
        self._cluster, self._cache, self._namespace = cluster, cache, namespace
        self._refused_since: float | None = None
        self._has_warned = False

    def keep(self, sightings: Sequence[Sighting]) -> None:
        """A refusal that lasts is only logged, since it would stop every eviction."""
        if not sightings:
            return
        packed = _packed(sightings) if len(sightings) <= MOST_SIGHTINGS else None
        if packed is None or (len(packed) > MOST_BYTES and len(sightings) > 1):
            self.keep(sightings[: len(sightings) // 2])
            self.keep(sightings[len(sightings) // 2 :])
            return
        metadata = {"namespace": self._namespace, "name": f"pumice-usage-{uuid4().hex}", "labels": {LABEL: "1"}}
        try:
            self._cluster.create(CONFIG_MAP, {"metadata": metadata, "data": {"sightings": packed}})
            self._refused_since, self._has_warned = None, False
        except (Refused, NotFound) as error:
            self._refused_since = self._refused_since or time.monotonic()
            if time.monotonic() - self._refused_since < PATIENCE_S:
                raise Unavailable(error.status, f"the usage receipt was refused: {error}") from error
            if not self._has_warned:
                log.warning("Cannot keep usage receipts in %s, so a crash may lose runs: %s", self._namespace, error)
            self._has_warned = True

    def names(self) -> list[str] | None:
        """Oldest first. None until they are first listed."""
        store: Store[Manifest] = self._cache.store(CONFIG_MAP, labels=LABEL)
        if not (store.synced.is_set() or store.trouble):
            return None
        ours = (each.metadata for each in store.all() if each.metadata.namespace == self._namespace)
        return [meta.name for meta in sorted(ours, key=lambda meta: meta.created)]

    def read(self, name: str) -> list[Sighting]:
        try:
            packed = self._cluster.get(CONFIG_MAP, self._namespace, name).get("data", {})["sightings"]
            return msgspec.json.decode(zlib.decompress(base64.b64decode(packed)), type=list[Sighting])
        except NotFound:
            return []
        except (KeyError, ValueError, zlib.error, msgspec.DecodeError) as error:
            log.warning("The usage receipt %s/%s cannot be read, and is dropped: %r", self._namespace, name, error)
            return []

    def discard(self, name: str) -> None:
        with suppress(NotFound):
            self._cluster.delete(CONFIG_MAP, self._namespace, name)


def _packed(sightings: Sequence[Sighting]) -> str:
    return base64.b64encode(zlib.compress(msgspec.json.encode(list(map(_trimmed, sightings))))).decode()


def _trimmed(seen: Sighting) -> Sighting:
    """kubectl's annotation repeats the whole manifest, with whatever secrets its environment has."""

    def without_manifest(obj: Manifest) -> Manifest:
        kept = {key: text for key, text in obj.metadata.annotations.items() if not key.startswith("kubectl.")}
        return msgspec.structs.replace(obj, metadata=msgspec.structs.replace(obj.metadata, annotations=kept))

    return msgspec.structs.replace(
        seen, pod=without_manifest(seen.pod), group=seen.group and without_manifest(seen.group)
    )
