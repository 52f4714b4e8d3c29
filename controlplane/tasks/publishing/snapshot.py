"""Writes the snapshot: whole once, and from then on what has changed."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from django.db import transaction
from msgspec.structs import replace

from controlplane.answers.encoding import KINDS, PERIOD_S, SnapshotContents, SnapshotHeader, encode_part
from controlplane.cluster.cache import Cache
from controlplane.db.explain.models import Snapshot, SnapshotPart
from scheduler.manifests.meta import Json, Manifest
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.state.readings import Measurement

#: The snapshot is written whole again once the changes hold more objects than it does, and more than this.
FEWEST_TO_COMPACT = 2000
MOST_PARTS = 1000


@dataclass
class _Draft:
    """A part that is being encoded. The objects are immutable, so that may take any number of turns."""

    whole: bool
    size: int
    header: SnapshotHeader
    taken_at: float
    left: Iterator[bytes]
    done: list[bytes] = field(default_factory=list)


class SnapshotWriter:
    """`flush` is for one thread. It takes no lock of the scheduler's, but `header` may."""

    def __init__(
        self, cache: Cache, header: Callable[[], SnapshotHeader], clock: Callable[[], float] = time.time
    ) -> None:
        self._header, self._clock = header, clock
        self._stores = [cache.store(kind) for kind in KINDS.values()]
        self._lock = threading.Lock()
        self._changed: dict[str, dict[str, Manifest | None]] = {}
        self._objects: dict[str, dict[str, Manifest | None]] = {name: {} for name in KINDS}
        self._draft: _Draft | None = None
        self._config: Json | None = None
        self._load: Measurement | None = None
        self._runs: tuple[PastRun, ...] = ()
        self._kept: dict[str, KeptRoom] = {}
        self._looked_at = -math.inf
        self._series = ""
        self._base = self._head = self._since_base = 0
        self._unsubscribes = [store.subscribe(partial(self._note, store.kind.name)) for store in self._stores]

    def close(self) -> None:
        while self._unsubscribes:
            self._unsubscribes.pop()()

    def flush(self, keep_going: Callable[[], bool]) -> None:
        """What it has to leave undone, or fails to store, it takes up at the next call."""
        if not (keep_going() and all(store.synced.is_set() for store in self._stores)):
            return
        if not self._draft and abs(self._clock() - self._looked_at) >= PERIOD_S:
            self._draft = self._look()
        while draft := self._draft:
            if not self._encode(draft, keep_going):
                return
            self._store(draft)
            self._draft = self._draft_whole(draft.header, draft.taken_at) if self._worth_compacting() else None

    def _encode(self, draft: _Draft, keep_going: Callable[[], bool]) -> bool:
        try:
            for piece in draft.left:
                draft.done.append(piece)
                if not keep_going():
                    return False
        except Exception:
            # It cannot be resumed, and its changes are in no other part.
            self._draft, self._series, self._head = None, "", 0
            raise
        return True

    def _note(self, kind: str, old: Manifest | None, new: Manifest | None) -> None:
        if obj := new or old:
            with self._lock:
                self._changed.setdefault(kind, {})[obj.key] = new

    def _look(self) -> _Draft | None:
        header, now = self._header(), self._clock()
        with self._lock:
            changed, self._changed = self._changed, {}
        self._looked_at = now
        for kind, objects in changed.items():
            held = self._objects[kind]
            held.update(objects)
            for key in [key for key, obj in objects.items() if obj is None]:
                del held[key]
        if not self._series:
            return self._draft_whole(header, now)
        load = None if header.load == self._load else header.load
        kept = len(self._runs) if header.past_runs[: len(self._runs)] == self._runs else 0
        news = replace(header, load=load, past_runs=header.past_runs[kept:], runs_kept=kept)
        if changed or load or (header.config, header.past_runs, header.kept) != (self._config, self._runs, self._kept):
            # Ten readings or runs take about the room of one object.
            size = sum(map(len, changed.values())) + (sum(map(len, load.means.values())) // 10 if load else 0)
            size += len(news.past_runs) // 10
            return _Draft(False, size, header, now, encode_part(SnapshotContents(news, changed)))
        self._move_head(taken_at=now)
        return None

    def _draft_whole(self, header: SnapshotHeader, now: float) -> _Draft:
        return _Draft(True, 0, header, now, encode_part(SnapshotContents(header, self._objects)))

    def _worth_compacting(self) -> bool:
        size = max(FEWEST_TO_COMPACT, sum(map(len, self._objects.values())))
        return bool(self._series) and (self._since_base > size or self._head - self._base >= MOST_PARTS)

    def _store(self, draft: _Draft) -> None:
        series = self._series or uuid.uuid4().hex
        head = self._head + (not draft.whole)
        base = head if draft.whole else self._base
        columns = {"series": series, "base": base, "head": head, "taken_at": draft.taken_at}
        with transaction.atomic():
            if not self._series:
                Snapshot.objects.update_or_create(id=1, defaults=columns)
                SnapshotPart.objects.all().delete()
            elif not self._move_head(**columns):
                return
            elif draft.whole:
                # The changes since the last whole part stay, so that a reader a little behind need not start again.
                SnapshotPart.objects.filter(number__lte=self._base).delete()
            SnapshotPart.objects.create(series=series, number=head, whole=draft.whole, data=b"".join(draft.done))
        self._since_base = 0 if draft.whole else self._since_base + draft.size
        self._series, self._base, self._head, self._config = series, base, head, draft.header.config
        self._load, self._runs, self._kept = draft.header.load, draft.header.past_runs, draft.header.kept

    def _move_head(self, **columns: object) -> bool:
        """If another writer or a restored database has replaced the snapshot, the next one is whole."""
        moved = Snapshot.objects.filter(series=self._series, head=self._head).update(**columns)
        if not moved:
            self._series, self._head = "", 0
        return bool(moved)
