"""Manifests from files, filled in as an API server would store them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from controlplane.files import InputError, read_documents
from scheduler.manifests import kinds
from scheduler.manifests.batch import Job
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, Manifest, ManifestError, object_key
from scheduler.manifests.node import Node
from scheduler.manifests.storage import PersistentVolumeClaim, StoragePhase
from scheduler.resources import PODS
from scheduler.state.cluster import KINDS
from scheduler.workloads.validation import job_problems

KUBELET_MAX_PODS = 110
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class ManifestFiles:
    #: By kind and key, each object and the file that it came from.
    objects: dict[tuple[str, str], tuple[Manifest, Path]] = field(default_factory=dict)
    #: How many objects of each kind that scheduling does not read were passed over.
    skipped: Counter[str] = field(default_factory=Counter)


def read_manifests(paths: Sequence[Path]) -> ManifestFiles:
    """A folder stands for the YAML and JSON files in it. Raises InputError."""
    found = ManifestFiles()
    for path in _files(paths):
        for place, document in _objects(path):
            kind = _kind(document, f"{path}: {place}")
            if not kind:
                found.skipped[f"{document['apiVersion']} {document['kind']}"] += 1
                continue
            obj = _read(kind, document, path, place)
            earlier, earlier_path = found.objects.setdefault((kind.name, obj.key), (obj, path))
            if earlier != obj:
                raise InputError(f"{path}: {kind.name} {obj.key} is defined twice; the other is in {earlier_path}")
    if not (found.objects or found.skipped):
        raise InputError(f"no objects were found in {', '.join(map(str, paths))}")
    return found


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES) if path.is_dir() else [path]


def _objects(path: Path) -> Iterator[tuple[str, Json]]:
    def unpack(place: str, value: Any) -> Iterator[tuple[str, Json]]:
        if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
            # The API's own lists, such as a PodList, leave the kind out of their items.
            implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
            items = value["items"] or []
            value = (
                [implied | each if isinstance(each, dict) else each for each in items] if type(items) is list else items
            )
        if isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from unpack(f"{place}, item {number}", item)
        elif isinstance(value, dict):
            yield place, value
        elif value is not None:
            raise InputError(f"{path}: {place}: expected a Kubernetes object, not {value!r:.60}")

    for number, document in enumerate(read_documents(path), 1):
        yield from unpack(f"document {number}", document)


def _kind(document: Json, where: str) -> kinds.Kind | None:
    """None for a kind that scheduling does not read."""
    for key in ("apiVersion", "kind"):
        if not document.get(key) or not isinstance(document[key], str):
            raise InputError(f"{where}: {key} is missing")
    version, name = document["apiVersion"], document["kind"]
    group = version.rpartition("/")[0]
    for kind in KINDS:
        if (kind.api_version, kind.name) == (version, name):
            return kind
    for kind in KINDS:
        if kind.name.lower() == name.lower() and (group == kind.group or group.endswith("volcano.sh") or not group):
            raise InputError(f"{where}: {version} has no kind {name}; did you mean {kind.api_version} {kind.name}?")
    return None


def _read(kind: kinds.Kind, document: Json, path: Path, place: str) -> Manifest:
    metadata = document.get("metadata")
    given = metadata if isinstance(metadata, dict) else {}
    name = given.get("name") and object_key(
        (given.get("namespace") or "default") if kind.namespaced else "", given["name"]
    )
    try:
        obj = _with_server_defaults(kind, convert(document, kind.struct), place)
        if isinstance(obj, Job):
            for problem in job_problems(obj):
                raise problem
    except ManifestError as error:
        raise InputError(f"{path}: {kind.name} {name or f'in {place}'}: {error}") from None
    return obj


def _with_server_defaults(kind: kinds.Kind, obj: Manifest, place: str) -> Manifest:
    meta = obj.metadata
    if not (meta.name or meta.generate_name):
        raise ManifestError("metadata.name", "it is missing")
    name = meta.name or meta.generate_name + "-".join(word for word in place.replace(",", "").split() if word.isdigit())
    obj = replace(obj, metadata=replace(meta, name=name, namespace=(meta.namespace or "default") * kind.namespaced))
    if isinstance(obj, PersistentVolumeClaim) and obj.spec.volume_name and not obj.status.phase:
        return replace(obj, status=StoragePhase("Bound"))
    if isinstance(obj, Node):
        allocatable = obj.status.allocatable or obj.status.capacity
        return replace(obj, status=replace(obj.status, allocatable={PODS: KUBELET_MAX_PODS, **allocatable}))
    return obj
