"""The port's calls as Kubernetes API requests."""

import random
import re
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from controlplane.cluster.eviction import evict
from controlplane.cluster.kubernetes.access import Access
from controlplane.cluster.kubernetes.transport import CALL_TIMEOUT_S, MAX_TRIES, Transport
from controlplane.cluster.kubernetes.watch import KubernetesWatch
from controlplane.cluster.lease import TRUSTED_S
from controlplane.cluster.port import BINDER, Conflict, Gone, Listing, LogPart, NotFound, Unavailable, Watch
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests.kinds import LEASE, POD, Kind
from scheduler.manifests.meta import Json

T = TypeVar("T")

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

#: The server ends a watch after between one and two times this, so that they do not all end together.
WATCH_S = 300
#: Most watches bring a bookmark every minute, but a quiet kind may bring none. After this long a watch is begun again.
WATCH_SILENCE_S = 180.0
#: Leaves a holder the time to renew over a new connection before its Lease lapses.
LEASE_TIMEOUT_S = TRUSTED_S / 2
#: Objects in one reply to a list, as for client-go and kubectl.
PAGE_SIZE = 500
#: A log comes from the pod's node, which may be dead. Somebody waits for the answer.
LOG_TIMEOUT_S = 10.0

_encode = msgspec.json.encode


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class KubernetesCluster:
    """With no `kubeconfig`, it uses the pod's service account, or else the kubeconfig that kubectl would.

    Raises ClusterError for a config that cannot be used. It does not call the server until it is asked to.
    """

    is_sandbox = False

    def __init__(self, kubeconfig: Path | None = None) -> None:
        self._transport = Transport(Access(kubeconfig))
        self._watches: weakref.WeakSet[KubernetesWatch] = weakref.WeakSet()
        self._lock = threading.Lock()

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        query = {"labelSelector": labels, "fieldSelector": _selector(fields), "limit": str(PAGE_SIZE)}
        for _ in range(MAX_TRIES):
            # Once its version has been compacted away, the rest would be of a later moment than the pages so far.
            with suppress(Gone):
                return self._list_pages(_collection(kind, namespace), query)
        raise Unavailable(410, f"The list of {kind.plural} expired {MAX_TRIES} times before its last page was read")

    def watch(self, kind: Kind, version: str, *, labels: str = "", fields: Mapping[str, str] | None = None) -> Watch:
        query = _query(
            watch="true",
            resourceVersion=version,
            labelSelector=labels,
            fieldSelector=_selector(fields),
            allowWatchBookmarks="true",
            timeoutSeconds=str(random.randint(WATCH_S, 2 * WATCH_S)),
        )
        watch = KubernetesWatch(self._transport, _collection(kind, "") + query, WATCH_SILENCE_S)
        with self._lock:
            self._watches.add(watch)
        return watch

    def get(self, kind: Kind, namespace: str, name: str) -> Json:
        return _decode(self._transport.call("GET", _object(kind, namespace, name), timeout=_timeout(kind)), Json)

    def log(self, namespace: str, name: str, part: LogPart) -> bytes:
        query = _query(
            container=part.container,
            timestamps="true",
            limitBytes=str(part.most_bytes),
            tailLines="" if part.tail is None else str(part.tail),
            sinceTime="" if part.since is None else timestamp(part.since),
            previous="true" * part.previous,
        )
        return self._transport.call("GET", f"{_object(POD, namespace, name)}/log{query}", timeout=LOG_TIMEOUT_S)

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        namespace = (body.get("metadata") or {}).get("namespace") or "default"
        path = _collection(kind, namespace) + _dry_run(dry_run)
        body = body | {"apiVersion": kind.api_version, "kind": kind.name}
        return _decode(self._transport.call("POST", path, _encode(body), timeout=_timeout(kind)), Json)

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        metadata = merge.get("metadata") or {}
        if (
            status
            and kind.has_status
            and "." in kind.group
            and metadata.get("uid")
            and not metadata.get("resourceVersion")
        ):
            return self._patch_custom_status(kind, namespace, name, merge, dry_run)
        path = _object(kind, namespace, name) + ("/status" if status and kind.has_status else "") + _dry_run(dry_run)
        content_type = STRATEGIC_PATCH if status and kind is POD else MERGE_PATCH
        return _decode(self._transport.call("PATCH", path, _encode(merge), content_type, timeout=_timeout(kind)), Json)

    def delete(
        self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "", at_once: bool = False
    ) -> None:
        preconditions = {key: value for key, value in (("uid", uid), ("resourceVersion", version)) if value}
        options: Json = {"propagationPolicy": "Background", "preconditions": preconditions}
        if at_once:
            options["gracePeriodSeconds"] = 0
        self._transport.call("DELETE", _object(kind, namespace, name), _encode(options))

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        metadata: Json = {"name": name, "uid": uid}
        if annotations:
            metadata["annotations"] = dict(annotations)
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}}
        self._transport.call(
            "POST", _object(POD, namespace, name) + f"/binding?fieldManager={BINDER}", _encode(binding)
        )

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        evict(self, namespace, name, uid, reason, message)

    def close(self) -> None:
        self._transport.close()
        with self._lock:
            for watch in self._watches:
                watch.close()

    def _list_pages(self, path: str, query: Mapping[str, str]) -> Listing:
        """Every page is as of the first one's version. With a selector, one that is not the last may be empty."""
        page = _decode(self._transport.call("GET", path + _query(**query)), _List)
        listing = Listing([*(page.items or ())], page.metadata.resource_version)
        while token := page.metadata.token:
            page = _decode(self._transport.call("GET", path + _query(**query, **{"continue": token})), _List)
            listing.items.extend(page.items or ())
        return listing

    def _patch_custom_status(self, kind: Kind, namespace: str, name: str, merge: Json, dry_run: bool) -> Json:
        """A custom resource's status ignores a uid, so the version that had that uid is the precondition instead."""
        for _ in range(MAX_TRIES):
            current = self.get(kind, namespace, name)["metadata"]
            if current["uid"] != merge["metadata"]["uid"]:
                raise Conflict(409, f'{kind.name} "{name}" has been replaced: its uid is now {current["uid"]}')
            pinned = merge | {"metadata": {"resourceVersion": current["resourceVersion"]}}
            with suppress(Conflict):
                return self.patch(kind, namespace, name, pinned, status=True, dry_run=dry_run)
        raise Unavailable(409, f'{kind.name} "{name}" keeps changing; its status was not written')


def _collection(kind: Kind, namespace: str) -> str:
    within = f"/namespaces/{_segment(namespace)}" if namespace and kind.namespaced else ""
    return f"/{'apis' if kind.group else 'api'}/{kind.api_version}{within}/{kind.plural}"


def _object(kind: Kind, namespace: str, name: str) -> str:
    return f"{_collection(kind, _named(namespace) if kind.namespaced else '')}/{_segment(name)}"


def _segment(name: str) -> str:
    return quote(_named(name), safe="")


def _named(name: str) -> str:
    """An empty or path-like name would address something else, such as the whole collection."""
    if name in ("", ".", "..") or "/" in name:
        raise NotFound(404, f"{name[:64]!r} cannot be the name of an object")
    return name


def _timeout(kind: Kind) -> float:
    return LEASE_TIMEOUT_S if kind is LEASE else CALL_TIMEOUT_S


def _selector(fields: Mapping[str, str] | None) -> str:
    return ",".join(f"{path}={_escaped(value)}" for path, value in (fields or {}).items())


def _escaped(value: str) -> str:
    return re.sub(r"[\\,=]", r"\\\g<0>", value)


def _query(**parameters: str) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"?{query}" if query else ""


def _dry_run(wanted: bool) -> str:
    return "?dryRun=All" if wanted else ""


def _decode(body: bytes, into: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=into)
    except msgspec.MsgspecError as error:
        raise Unavailable(0, f"The answer is not a Kubernetes API server's: {error}") from None
