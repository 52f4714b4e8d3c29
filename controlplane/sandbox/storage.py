"""Versioned objects and the watches on them: the sandbox's etcd."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import msgspec

from controlplane.cluster.port import Gone, Unavailable, WatchEvent
from controlplane.sandbox.disk import Disk
from scheduler.manifests.kinds import Kind, find_kind
from scheduler.manifests.meta import Json, object_key

#: How many changes of each kind a watch can start behind, or fall behind.
HISTORY = 2000


@dataclass(frozen=True, slots=True, eq=False)
class Stored:
    """One version of an object. `document` is shared and never changed; callers outside get `copy()`."""

    kind: Kind
    document: Json
    raw: bytes

    @property
    def metadata(self) -> Json:
        metadata: Json = self.document["metadata"]
        return metadata

    @property
    def key(self) -> str:
        return object_key(self.metadata.get("namespace", ""), self.metadata["name"])

    @property
    def owners(self) -> list[str]:
        return [owner["uid"] for owner in self.metadata.get("ownerReferences", ())]

    def copy(self) -> Json:
        document: Json = msgspec.json.decode(self.raw)
        return document


@dataclass(frozen=True, slots=True)
class StoredChange:
    version: int
    old: Stored | None
    #: For a removal, the object's last state.
    new: Stored
    removed: bool = False


class Selection:
    """Label and field selectors."""

    def __init__(self, labels: str = "", fields: Mapping[str, str] | None = None) -> None:
        self._labels = [term.strip().partition("=") for term in labels.split(",") if term.strip()]
        self._fields = [(path.split("."), wanted) for path, wanted in (fields or {}).items()]

    def matches(self, document: Json) -> bool:
        labels = document["metadata"].get("labels", {})
        return all(
            labels.get(key) == value if equals else key in labels for key, equals, value in self._labels
        ) and all(_text_at(document, path) == wanted for path, wanted in self._fields)


def _text_at(document: Json, path: list[str]) -> str:
    value: object = document
    for step in path:
        value = value.get(step, "") if isinstance(value, dict) else ""
    return str(value).lower() if isinstance(value, bool) else str(value)


class SandboxWatch:
    def __init__(self, selection: Selection) -> None:
        self.closed = False
        self._selection = selection
        self._events: SimpleQueue[WatchEvent | None] = SimpleQueue()

    def __iter__(self) -> Iterator[WatchEvent]:
        return iter(self._events.get, None)

    def close(self) -> None:
        self.closed = True
        self._events.put(None)

    def offer(self, change: StoredChange) -> None:
        was = change.old is not None and self._selection.matches(change.old.document)
        if self._events.qsize() > HISTORY:
            self.close()
        elif not change.removed and self._selection.matches(change.new.document):
            self._events.put(WatchEvent("MODIFIED" if was else "ADDED", change.new.raw))
        elif was:
            self._events.put(WatchEvent("DELETED", change.new.raw))


class ObjectStore:
    """Use it only inside `transaction()`."""

    def __init__(self, folder: Path | None) -> None:
        self.version = 0
        self.objects: defaultdict[Kind, dict[str, Stored]] = defaultdict(dict)
        self.by_uid: dict[str, Stored] = {}
        self._dependents: dict[str, dict[str, Stored]] = {}
        self._history: defaultdict[Kind, deque[StoredChange]] = defaultdict(deque)
        self._watches: defaultdict[Kind, list[SandboxWatch]] = defaultdict(list)
        self._uncommitted: list[StoredChange] = []
        self._lock = threading.Lock()
        self._closed = False
        self._disk = Disk(folder) if folder else None
        if self._disk:
            self.version, bodies = self._disk.load()
            for raw in bodies:
                document = msgspec.json.decode(raw)
                if kind := find_kind(document["apiVersion"], document["kind"]):
                    self._swap(None, Stored(kind, document, raw))
        opened_at = self.version
        self._forgotten: defaultdict[Kind, int] = defaultdict(lambda: opened_at)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Holds the lock. Its changes are saved together before any watch sees one, or are all undone."""
        with self._lock:
            if self._closed:
                raise Unavailable(0, "The sandbox is closed")
            changes = self._uncommitted = []
            try:
                yield
                if changes and self._disk:
                    rows = ((_table(c.new.kind), c.new.key, None if c.removed else c.new.raw) for c in changes)
                    self._disk.save(self.version, rows)
            except BaseException:
                for change in reversed(changes):
                    self._swap(None if change.removed else change.new, change.old)
                raise
            for change in changes:
                self._publish(change)

    def put(self, kind: Kind, document: Json) -> Stored:
        new = self._next_version(kind, document)
        old = self.objects[kind].get(new.key)
        self._swap(old, new)
        self._uncommitted.append(StoredChange(self.version, old, new))
        return new

    def remove(self, old: Stored) -> None:
        last = self._next_version(old.kind, old.document)
        self._swap(old, None)
        self._uncommitted.append(StoredChange(self.version, old, last, removed=True))

    def dependents(self, uid: str) -> list[Stored]:
        return list(self._dependents.get(uid, {}).values())

    def watch(self, kind: Kind, version: int, selection: Selection) -> SandboxWatch:
        if not self._forgotten[kind] <= version <= self.version:
            raise Gone(410, f"too old resource version: {version} ({self._forgotten[kind]})")
        watch = SandboxWatch(selection)
        for change in self._history[kind]:
            if change.version > version:
                watch.offer(change)
        self._watches[kind] = [*(other for other in self._watches[kind] if not other.closed), watch]
        return watch

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for watches in self._watches.values():
                for watch in watches:
                    watch.close()
            if self._disk:
                self._disk.close()

    def _next_version(self, kind: Kind, document: Json) -> Stored:
        self.version += 1
        document = document | {"metadata": document["metadata"] | {"resourceVersion": str(self.version)}}
        return Stored(kind, document, msgspec.json.encode(document))

    def _swap(self, old: Stored | None, new: Stored | None) -> None:
        if old:
            del self.objects[old.kind][old.key], self.by_uid[old.metadata["uid"]]
            for owner in set(old.owners):
                del self._dependents[owner][old.metadata["uid"]]
                if not self._dependents[owner]:
                    del self._dependents[owner]
        if new:
            self.objects[new.kind][new.key] = self.by_uid[new.metadata["uid"]] = new
            for owner in new.owners:
                self._dependents.setdefault(owner, {})[new.metadata["uid"]] = new

    def _publish(self, change: StoredChange) -> None:
        kind = change.new.kind
        history = self._history[kind]
        history.append(change)
        if len(history) > HISTORY:
            self._forgotten[kind] = history.popleft().version
        for watch in self._watches[kind]:
            if not watch.closed:
                watch.offer(change)


def _table(kind: Kind) -> str:
    return f"{kind.plural}.{kind.group}"
