"""Manifests from files, filled in as an API server would store them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from controlplane.cluster import device_config
from controlplane.inputs.files import InputError, read_documents
from controlplane.offline.proofreading import Proofreader
from controlplane.sandbox.policies import with_status
from scheduler.manifests import kinds
from scheduler.manifests.amounts import PODS
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.apps import PodOwner
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, PodTemplate
from scheduler.manifests.kubernetes.storage import PersistentVolumeClaim, StorageClass, StoragePhase
from scheduler.manifests.meta import Json, Manifest, ManifestError, object_key
from scheduler.manifests.volcano.batch import Job
from scheduler.plugins.books import KINDS
from scheduler.workloads.jobs import pod_name, with_defaults
from scheduler.workloads.pods import min_member_problem, owner_key
from scheduler.workloads.validation import job_problems
from scheduler.workloads.volumes import claims_of, ephemeral_claims

log = logging.getLogger(__name__)

KUBELET_MAX_PODS = 110
MAX_MADE_CLAIMS = 100_000
_SUFFIXES = (".yaml", ".yml", ".json")
_OWNER_KINDS = {
    (kind.api_version, kind.name): kind
    for kind in (kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.BATCH_JOB)
}
_POLICY_KINDS = (kinds.DISRUPTION_BUDGET, kinds.RESOURCE_QUOTA)
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


@dataclass
class ManifestFiles:
    #: By kind and key, each object and the file that it came from.
    objects: dict[tuple[str, str], tuple[Manifest, Path]] = field(default_factory=dict)
    #: How many objects of each kind that scheduling does not read were passed over.
    skipped: Counter[str] = field(default_factory=Counter)
    #: The StatefulSets and the like that own some of the pods, and may set their gang's minimum.
    owners: list[PodOwner] = field(default_factory=list)


def read_manifests(paths: Sequence[Path]) -> ManifestFiles:
    """A folder stands for the YAML and JSON files in it. Logs a warning for an unknown field. Raises InputError."""
    found, proofreader = ManifestFiles(), Proofreader()
    classless: list[str] = []
    owners: list[tuple[kinds.Kind, Json, Path, str]] = []
    statusless: list[tuple[kinds.Kind, str, Json]] = []
    for path in _files(paths):
        for place, document in _objects(path):
            kind = _kind(document, f"{path}: {place}")
            if device_config.holds_device_config(document):
                _add_device_config(found, document, path)
                continue
            if not kind:
                if owner_kind := _OWNER_KINDS.get((document["apiVersion"], document["kind"])):
                    owners.append((owner_kind, document, path, place))
                    continue
                found.skipped[f"{document['apiVersion']} {document['kind']}"] += 1
                continue
            # First, since a misspelt field is often why an object is refused.
            proofreader.check(kind, document, f"{path}: {_title(kind, document, place)}")
            obj = _read(kind, document, path, place)
            if isinstance(obj, PersistentVolumeClaim) and _is_classless(document.get("spec") or {}):
                classless.append(obj.key)
            if kind in _POLICY_KINDS and not document.get("status"):
                statusless.append((kind, obj.key, document))
            earlier, earlier_path = found.objects.setdefault((kind.name, obj.key), (obj, path))
            if earlier != obj:
                raise InputError(f"{path}: {kind.name} {obj.key} is defined twice; the other is in {earlier_path}")
    _add_owners(found, owners)
    if not (found.objects or found.skipped):
        raise InputError(f"no objects were found in {', '.join(map(str, paths))}")
    classless += _add_made_claims(found)
    _give_default_class(found, classless)
    _give_statuses(found, statusless)
    return found


def _add_device_config(found: ManifestFiles, config_map: Json, path: Path) -> None:
    try:
        config = device_config.parse_device_config(str(config_map["data"][device_config.KEY]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    earlier, earlier_path = found.objects.setdefault((kinds.DEVICE_CONFIG.name, config.key), (config, path))
    if earlier != config:
        raise InputError(f"{path}: a second ConfigMap has {device_config.KEY}; the other is in {earlier_path}")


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


def _title(kind: kinds.Kind, document: Json, place: str) -> str:
    metadata = document.get("metadata")
    given = metadata if isinstance(metadata, dict) else {}
    name = given.get("name") and object_key(
        (given.get("namespace") or "default") if kind.namespaced else "", given["name"]
    )
    return f"{kind.name} {name or f'in {place}'}"


def _read(kind: kinds.Kind, document: Json, path: Path, place: str) -> Manifest:
    try:
        obj = _with_server_defaults(kind, convert(document, kind.struct), place)
        if isinstance(obj, Job):
            for problem in job_problems(obj):
                raise problem
    except ManifestError as error:
        raise InputError(f"{path}: {_title(kind, document, place)}: {error}") from None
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


def _add_owners(found: ManifestFiles, given: Sequence[tuple[kinds.Kind, Json, Path, str]]) -> None:
    """No pods are made for them, so one that owns none of the given pods is passed over."""
    pods = (obj for obj, _ in found.objects.values() if given and isinstance(obj, Pod))
    named = {owner_key(pod) for pod in pods}
    for kind, document, path, place in given:
        owner = _read(kind, {"metadata": document.get("metadata")}, path, place)
        if isinstance(owner, PodOwner) and (kind.api_version, kind.name, owner.key) in named:
            found.owners.append(owner)
            if problem := min_member_problem(owner):
                log.warning("Warning: %s: %s %r: %s", path, kind.name, owner.key, problem)
        else:
            found.skipped[f"{kind.api_version} {kind.name}"] += 1


def _give_statuses(found: ManifestFiles, policies: Sequence[tuple[kinds.Kind, str, Json]]) -> None:
    pods: dict[str, list[Pod]] = {}
    for obj, _ in found.objects.values() if policies else ():
        if isinstance(obj, Pod):
            pods.setdefault(obj.metadata.namespace, []).append(obj)
    for kind, key, document in policies:
        policy, path = found.objects[kind.name, key]
        try:
            neighbours = pods.get(policy.metadata.namespace, ())
            found.objects[kind.name, key] = with_status(policy, document, neighbours), path
        except ManifestError as error:
            raise InputError(f"{path}: {kind.name} {key}: {error}") from None


def _add_made_claims(found: ManifestFiles) -> list[str]:
    """Adds the claims that controllers would make. Returns the keys of those that name no storage class."""
    kind, classless, made = kinds.PERSISTENT_VOLUME_CLAIM, [], 0
    for owner, path in list(found.objects.values()):
        for name, spec in _claims_made_for(owner):
            if (made := made + 1) > MAX_MADE_CLAIMS:
                raise InputError(f"{path}: the volumes need more than {MAX_MADE_CLAIMS:,} claims, which is the limit")
            document = {"metadata": {"name": name, "namespace": owner.metadata.namespace}, "spec": spec}
            claim = _read(kind, document, path, "")
            if (kind.name, claim.key) not in found.objects:
                found.objects[kind.name, claim.key] = claim, path
                classless += [claim.key] if _is_classless(spec) else []
    return classless


def _claims_made_for(obj: Manifest) -> Iterator[tuple[str, Json]]:
    if isinstance(obj, Pod):
        yield from ephemeral_claims(obj.metadata.name, obj.spec)
    elif isinstance(obj, Job):
        yield from ((name, each.volume_claim or {}) for name, each in claims_of(obj) if not each.volume_claim_name)
        for task in with_defaults(obj).spec.tasks:
            spec = convert(task.template, PodTemplate).spec
            for index in range(task.replicas if any(ephemeral_claims("", spec)) else 0):
                yield from ephemeral_claims(pod_name(obj, task, index), spec)


def _is_classless(claim_spec: Json) -> bool:
    """An empty `storageClassName` asks for no class, and a missing one for the default."""
    return claim_spec.get("storageClassName") is None and not claim_spec.get("volumeName")


def _give_default_class(found: ManifestFiles, claims: Iterable[str]) -> None:
    classes = (obj.metadata for obj, _ in found.objects.values() if isinstance(obj, StorageClass))
    defaults = (meta for meta in classes if meta.annotations.get(_DEFAULT_CLASS) == "true")
    if not (newest := min(defaults, key=lambda meta: (-meta.created, meta.name), default=None)):
        return
    for key in ((kinds.PERSISTENT_VOLUME_CLAIM.name, each) for each in claims):
        claim, path = found.objects[key]
        assert isinstance(claim, PersistentVolumeClaim)
        found.objects[key] = replace(claim, spec=replace(claim.spec, storage_class_name=newest.name)), path
