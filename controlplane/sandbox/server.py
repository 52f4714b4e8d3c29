"""The sandbox's API server."""

import random
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from controlplane.admission import Operation
from controlplane.cluster.eviction import evict
from controlplane.cluster.port import Conflict, Listing, LogPart, NotFound, Refused, Watch
from controlplane.cluster.timestamps import timestamp
from controlplane.sandbox.deletion import Reaper
from controlplane.sandbox.output import log_of
from controlplane.sandbox.pods import merge_conditions, resolve_priority
from controlplane.sandbox.policies import require_room
from controlplane.sandbox.storage import ObjectStore, Selection, Stored
from controlplane.sandbox.validation import checked, merged, received
from scheduler.manifests.kinds import NAMESPACE, NODE, POD, PRIORITY_CLASS, RESOURCE_QUOTA, Kind, find_kind
from scheduler.manifests.meta import Json, object_key

#: Takes the kind, the operation, the new object and the old. Returns the object to store (None for the new one as it
#: is) or raises Refused. It runs with no lock held, so it may read the cluster. Status writes do not pass through it.
AdmissionHook = Callable[[Kind, Operation, Json | None, Json | None], Json | None]

_LASTING_NAMESPACES = ("default", "kube-system")
_IDENTITY = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp")
_SERVER_OWNED = (*_IDENTITY, "deletionTimestamp", "deletionGracePeriodSeconds")
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


class Sandbox:
    """A `Cluster` in this process. It lives in memory, and also in the folder `path` if one is given."""

    is_sandbox = True

    def __init__(self, path: Path | None = None) -> None:
        self.admission: AdmissionHook | None = None
        self._storage = ObjectStore(path)
        self._reaper = Reaper(self._storage)
        for name in _LASTING_NAMESPACES:
            if name not in self._storage.objects[NAMESPACE]:
                self.create(NAMESPACE, {"metadata": {"name": name}})

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        within = {"metadata.namespace": namespace} if namespace and kind.namespaced else {}
        selection = Selection(labels, {**(fields or {}), **within})
        with self._storage.transaction():
            objects, version = sorted(self._storage.objects[_own(kind)].items()), self._storage.version
        return Listing([stored.raw for _, stored in objects if selection.matches(stored.document)], str(version))

    def watch(self, kind: Kind, version: str, *, labels: str = "", fields: Mapping[str, str] | None = None) -> Watch:
        if not version.isdecimal():
            raise Refused(400, f"invalid resource version {version!r}")
        with self._storage.transaction():
            return self._storage.watch(_own(kind), int(version), Selection(labels, fields))

    def get(self, kind: Kind, namespace: str, name: str) -> Json:
        return self._read(kind, namespace, name).copy()

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        document = merged(None, received(body))
        identity = _new_identity(kind, _metadata(document))
        document = checked(kind, _with_identity(kind, document, identity))
        with self._storage.transaction():
            self._require_namespace(kind, identity)
            if kind is POD:
                resolve_priority(document, (each.document for each in self._storage.objects[PRIORITY_CLASS].values()))
        document = self._admit(kind, document, None)
        _set_first_status(kind, document)
        with self._storage.transaction():
            self._require_namespace(kind, identity)
            if object_key(identity.get("namespace", ""), identity["name"]) in self._storage.objects[kind]:
                raise Conflict(409, f'{_resource(kind)} "{identity["name"]}" already exists')
            if kind is POD:
                namespace = identity["namespace"]
                require_room(document, [*self._within(RESOURCE_QUOTA, namespace)], self._within(POD, namespace))
            return document if dry_run else self._write(kind, document)

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        kind, merge = _own(kind), received(merge)
        wanted = _metadata(merge)
        while True:
            old = self._read(kind, namespace, name)
            _require(old, wanted.get("uid"), wanted.get("resourceVersion"))
            document = _patched(old, merge, status)
            if not status:
                document = self._admit(kind, document, old)
            if _intent(kind, document) != _intent(kind, old.document):
                document["metadata"]["generation"] += 1
            with self._storage.transaction():
                # If someone wrote meanwhile, the patch is applied again to what they left.
                if self._find(kind, namespace, name) is old:
                    return document if dry_run or document == old.document else self._write(kind, document)

    def delete(
        self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "", at_once: bool = False
    ) -> None:
        if kind is NAMESPACE and name in _LASTING_NAMESPACES:
            raise Refused(403, f'namespaces "{name}" is forbidden: this namespace may not be deleted')
        while True:
            old = self._read(kind, namespace, name)
            _require(old, uid, version)
            if self.admission:
                self.admission(kind, "DELETE", None, old.copy())
            with self._storage.transaction():
                if self._find(kind, namespace, name) is old:
                    return self._reaper.delete(old, now=at_once)

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        with self._storage.transaction():
            old = self._find(POD, namespace, name)
            _require(old, uid, None)
            pod = old.copy()
            if "deletionTimestamp" in old.metadata:
                raise Conflict(409, f"pod {name} is being deleted, cannot be assigned to a host")
            if taken := pod["spec"].get("nodeName"):
                raise Conflict(409, f'pod {name} is already assigned to node "{taken}"')
            if pod["spec"].get("schedulingGates"):
                raise Conflict(409, f"pod {name} has non-empty .spec.schedulingGates")
            pod["spec"]["nodeName"] = node
            if annotations:
                pod["metadata"].setdefault("annotations", {}).update(annotations)
            status = pod.setdefault("status", {})
            status["conditions"] = [
                *(each for each in status.get("conditions", ()) if each.get("type") != "PodScheduled"),
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp()},
            ]
            self._storage.put(POD, pod)

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        evict(self, namespace, name, uid, reason, message)

    def log(self, namespace: str, name: str, part: LogPart) -> bytes:
        return log_of(self.get(POD, namespace, name), part, time.time())

    def finish_deletion(self, namespace: str, name: str, uid: str) -> None:
        """A kubelet's word that the pod has stopped, which ends its grace period."""
        with self._storage.transaction():
            pod = self._find(POD, namespace, name)
            _require(pod, uid, None)
            self._reaper.delete(pod, now=True)

    def close(self) -> None:
        self._storage.close()

    def _read(self, kind: Kind, namespace: str, name: str) -> Stored:
        with self._storage.transaction():
            return self._find(kind, namespace, name)

    def _find(self, kind: Kind, namespace: str, name: str) -> Stored:
        if found := self._storage.objects[_own(kind)].get(object_key(namespace if kind.namespaced else "", name)):
            return found
        raise NotFound(404, f'{_resource(kind)} "{name}" not found')

    def _within(self, kind: Kind, namespace: str) -> Iterator[Json]:
        return (
            each.document for each in self._storage.objects[kind].values() if each.metadata["namespace"] == namespace
        )

    def _write(self, kind: Kind, document: Json) -> Json:
        stored = self._storage.put(kind, document)
        self._reaper.written(stored)
        return stored.copy()

    def _require_namespace(self, kind: Kind, identity: Json) -> None:
        if kind.namespaced and "deletionTimestamp" in self._find(NAMESPACE, "", identity["namespace"]).metadata:
            raise Refused(
                403, f"unable to create new content in namespace {identity['namespace']} because it is being terminated"
            )

    def _admit(self, kind: Kind, document: Json, old: Stored | None) -> Json:
        if self.admission is None:
            return document
        admitted = self.admission(kind, "UPDATE" if old else "CREATE", received(document), old.copy() if old else None)
        if admitted is None or admitted == document:
            return document
        admitted = _with_identity(kind, merged(None, received(admitted)), document["metadata"])
        return checked(kind, admitted, old.document if old else None)


def _own(kind: Kind) -> Kind:
    """A caller may read a kind into a struct of its own."""
    return find_kind(kind.api_version, kind.name) or kind


def _resource(kind: Kind) -> str:
    return f"{kind.plural}.{kind.group}".rstrip(".")


def _metadata(body: Json) -> Json:
    metadata = body.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise Refused(400, "metadata: must be of type object")
    return metadata


def _new_identity(kind: Kind, given: Json) -> Json:
    name = given.get("name", "")
    if not name and (prefix := given.get("generateName")):
        name = str(prefix)[:58] + "".join(random.choices(_SUFFIX_LETTERS, k=5))
    identity = {"name": name, "uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": timestamp()}
    return identity | ({"namespace": given.get("namespace") or "default"} if kind.namespaced else {})


def _with_identity(kind: Kind, document: Json, identity: Json) -> Json:
    metadata = {key: value for key, value in _metadata(document).items() if key not in _SERVER_OWNED}
    metadata |= {key: identity[key] for key in _SERVER_OWNED if key in identity}
    return document | {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def _set_first_status(kind: Kind, document: Json) -> None:
    if kind is POD:
        document["status"] = {"phase": "Pending"}
    elif kind is NAMESPACE:
        document["status"] = {"phase": "Active"}
        document["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = document["metadata"]["name"]
    elif kind.has_status and kind is not NODE:
        document.pop("status", None)


def _patched(old: Stored, merge: Json, status: bool) -> Json:
    kind = old.kind
    if kind.has_status:
        # Unlike other kinds, a pod takes labels and annotations along with its status.
        through_status = ("status", "metadata") if kind is POD else ("status",)
        merge = {key: part for key, part in merge.items() if (key in through_status if status else key != "status")}
    match merge:
        case {"status": {"conditions": list(changes)}} if kind is POD and all(isinstance(c, dict) for c in changes):
            merge = merge | {"status": merge["status"] | {"conditions": merge_conditions(old.document, changes)}}
    return checked(kind, _with_identity(kind, merged(old.copy(), merge), old.metadata), old.document)


def _intent(kind: Kind, document: Json) -> Json:
    """The part whose change makes a new generation."""
    return document | {"metadata": None} | ({"status": None} if kind.has_status else {})


def _require(stored: Stored, uid: str | None, version: str | None) -> None:
    if uid and uid != stored.metadata["uid"]:
        problem = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {stored.metadata['uid']}"
    elif version and version != stored.metadata["resourceVersion"]:
        problem = "the object has been modified; please apply your changes to the latest version and try again"
    else:
        return
    raise Conflict(
        409, f'Operation cannot be fulfilled on {_resource(stored.kind)} "{stored.metadata["name"]}": {problem}'
    )
