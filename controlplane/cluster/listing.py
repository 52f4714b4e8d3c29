"""Objects as plain JSON, with every field."""

from collections.abc import Mapping

import msgspec

from controlplane.cluster.port import Cluster, NotFound
from scheduler.manifests.kinds import LEASE, Kind
from scheduler.manifests.meta import Json, object_key


def objects(cluster: Cluster, kind: Kind, fields: Mapping[str, str] | None = None, labels: str = "") -> list[Json]:
    """In every namespace. Empty if the cluster lacks the kind. Raises ClusterError."""
    try:
        return [msgspec.json.decode(raw) for raw in cluster.list(kind, fields=fields, labels=labels).items]
    except NotFound:
        return []


def leases_named(cluster: Cluster, *names: str) -> list[Json]:
    return [lease for name in names for lease in objects(cluster, LEASE, {"metadata.name": name})]


def key_of(found: Json) -> str:
    return object_key(found["metadata"].get("namespace", ""), found["metadata"]["name"])
