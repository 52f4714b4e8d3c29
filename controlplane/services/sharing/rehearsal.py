"""Runs services for real, against a cluster that keeps their writes to itself and a transaction that is rolled back."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any, NoReturn, TypeVar, cast

import msgspec
from django.db import transaction

from controlplane.cluster.connection import standing_in
from controlplane.cluster.guard import OnlyObserving
from controlplane.cluster.port import Cluster, ClusterError, Conflict, Listing, NotFound
from controlplane.controllers.queues import counts_by_phase, next_change
from controlplane.db.mirror.models import Queue
from controlplane.services.errors import StaleEdit
from controlplane.services.sharing import queue_store
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.kinds import COMMAND, NAMESPACE, NAMESPACE_QUEUE, QUEUE, Kind
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import Json, object_key
from scheduler.manifests.volcano import scheduling

T = TypeVar("T")

_QUEUES = (QUEUE, NAMESPACE_QUEUE)


class _Unasked(BaseException):
    """Passes every handler of a service, since it is no failure."""


class Rehearsal:
    """A cluster on top of the real one. It holds the queues, and takes other kinds' writes without a look."""

    def __init__(self, real: Cluster) -> None:
        self._real, self.is_sandbox = real, real.is_sandbox
        self._answers: dict[str, Any] = {}
        #: By key, those that have been written. None for one deleted.
        self.written: dict[str, Json | None] = {}
        #: The keys of those that have been asked for.
        self.read: set[str] = set()

    @cached_property
    def stored(self) -> dict[str, Json]:
        """By key, the queues of both kinds as the real cluster has them."""
        found: list[Json] = []
        for kind in _QUEUES:
            with suppress(NotFound):
                found += map(msgspec.json.decode, self._ask("list", kind).items)
        return {_key(each): each for each in found}

    def run(self, change: Callable[[], object]) -> None:
        """No transaction may span a call to the cluster, so a new call ends the attempt. The next has its answer."""
        while True:
            self.written = {}
            try:
                with standing_in(cast("Cluster", self)), transaction.atomic():
                    change()
                    transaction.set_rollback(True)
                return
            except _Unasked as unasked:
                key, call = unasked.args
            try:
                self._answers[key] = call()
            except ClusterError as error:
                self._answers[key] = error

    def get(self, kind: Kind, namespace: str, name: str) -> Json:
        if kind not in _QUEUES:
            return cast("Json", deepcopy(self._ask("get", kind, namespace, name)))
        self.read.add(key := object_key(namespace, name))
        return deepcopy(self.written.get(key, self.stored.get(key)) or _missing(kind, name))

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        if kind not in _QUEUES:
            return cast("Listing", self._ask("list", kind, namespace, labels=labels, fields=fields))
        found = (each for key, each in sorted(self._queues().items()) if ("/" in key) == kind.namespaced)
        return Listing([msgspec.json.encode(each) for each in found if _matches(each, namespace, labels)], "")

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        if kind is COMMAND:
            self._command(body["target"]["name"], body["action"])
        if kind not in _QUEUES:
            return body
        if (key := _key(body)) in self._queues():
            raise Conflict(409, f"{kind.name} {key} exists already")
        # The real cluster can judge only the first write, since it knows nothing of that one afterwards.
        if not self.written:
            with suppress(OnlyObserving):
                body = self._ask("create", kind, body, dry_run=True)
        elif kind.namespaced:
            self.get(NAMESPACE, "", body["metadata"]["namespace"])
        body = merged(body, {"metadata": {"uid": key, "resourceVersion": "0", "creationTimestamp": None}})
        return body if dry_run else self._write(key, body)

    def patch(self, kind: Kind, namespace: str, name: str, merge: Json, *, dry_run: bool = False) -> Json:
        if kind not in _QUEUES:
            return merge
        old = self.get(kind, namespace, name)
        merge = merge | {"metadata": {k: v for k, v in merge.get("metadata", {}).items() if k != "resourceVersion"}}
        new = merged(old, merge)
        if not self.written:
            with suppress(OnlyObserving):
                new["spec"] = self._ask("patch", kind, namespace, name, merge, dry_run=True).get("spec") or {}
        return new if dry_run else self._write(object_key(namespace, name), new)

    def delete(self, kind: Kind, namespace: str, name: str, **preconditions: str) -> None:
        if kind in _QUEUES:
            self.get(kind, namespace, name)
            self.written[object_key(namespace, name)] = None

    def _queues(self) -> dict[str, Json]:
        return {key: each for key, each in (self.stored | self.written).items() if each}

    def _write(self, key: str, queue: Json) -> Json:
        self.written[key] = queue
        return deepcopy(queue)

    def _command(self, name: str, action: str) -> None:
        """Takes the steps of the Queue's controller, there and below."""
        queues = self._queues()
        above = queues.get((queues[name].get("spec") or {}).get("parent") or "")
        parent, document, before = _typed(above) if above else None, queues[name], _typed(queues[name])
        if not before:
            return
        counts = {phase: getattr(before.status, phase) for phase in counts_by_phase(())}
        while (queue := _typed(document)) and (step := next_change(queue, parent, counts, action)):
            document = self._write(name, merged(document, step))
        if queue and queue.status.state != before.status.state:
            for key, each in queues.items():
                if "/" not in key and (each.get("spec") or {}).get("parent") == name:
                    self._command(key, "")

    def _ask(self, method: str, *arguments: object, **options: object) -> Any:
        if (key := repr((method, arguments, options))) not in self._answers:
            raise _Unasked(key, lambda: getattr(self._real, method)(*arguments, **options))
        if isinstance(answer := self._answers[key], ClusterError):
            raise answer
        return answer


def rehearsed(change: Callable[[], object]) -> Rehearsal:
    """Raises what `change` does, which is called several times and must write only through services."""
    with reaching_cluster() as cluster:
        rehearsal = Rehearsal(cluster)
    try:
        rehearsal.run(change)
    except (StaleEdit, Queue.DoesNotExist):
        # The service brought the mirror up to date for the user's next try, and that was rolled back with the rest.
        for key in rehearsal.read:
            if live := rehearsal.stored.get(key):
                queue_store.mirror(live)
            else:
                queue_store.forget(key)
        raise
    return rehearsal


def _typed(document: Json) -> scheduling.Queue | None:
    return queue if isinstance(queue := queue_store.typed(document), scheduling.Queue) else None


def _key(queue: Json) -> str:
    return object_key(queue["metadata"].get("namespace", ""), queue["metadata"]["name"])


def _matches(queue: Json, namespace: str, labels: str) -> bool:
    meta = queue["metadata"]
    has = meta.get("labels") or {}
    terms = (term.partition("=") for term in labels.split(",") if term)
    return namespace in ("", meta.get("namespace")) and all(
        has.get(key) == value if equals else key in has for key, equals, value in terms
    )


def _missing(kind: Kind, name: str) -> NoReturn:
    raise NotFound(404, f"{kind.name} {name} was not found")
