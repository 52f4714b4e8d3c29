"""One process's copy of the published snapshot."""

import zlib
from collections.abc import Mapping

import msgspec

from controlplane.answers.encoding import KINDS, SnapshotContents, SnapshotHeader, decode_part
from controlplane.db.explain.models import Snapshot, SnapshotPart
from controlplane.offline.answer import NoAnswer, NotYet
from scheduler.engine.config import ConfigError, parse_config
from scheduler.explain.world import World
from scheduler.manifests.meta import Manifest
from scheduler.plan.fairshare import FairshareLedger
from scheduler.plan.timetable import PastRun
from scheduler.plugins.load.book import LoadBook
from scheduler.state.readings import Measurement
from scheduler.times.history import HistoryBook

#: The World's clock moves in steps, so that questions between two share the settling of the unchanged cluster.
CLOCK_STEP_S = 4.0

_OTHER_VERSION = "The snapshot comes from another version of Pumice. Ask again once the upgrade has finished."


def latest() -> Snapshot:
    if not (found := Snapshot.objects.first()):
        raise NotYet("The scheduler has published no snapshot of the cluster yet.")
    return found


class Replica:
    """Not safe for several threads."""

    def __init__(self) -> None:
        self._series, self._head = "", 0
        self._header = SnapshotHeader({})
        self._load = Measurement()
        self._runs: list[PastRun] = []
        self._objects: dict[str, dict[str, Manifest]] = {}
        self._world: World | None = None

    def catch_up(self) -> Snapshot:
        """Reads only the changes, if they are all still there. Raises NoAnswer."""
        # The writer may delete the parts that a head names, between the reading of the one and of the others.
        for _ in range(3):
            snapshot = latest()
            if (snapshot.series == self._series and self._follow(snapshot)) or self._start_over(snapshot):
                return snapshot
        raise NoAnswer("The snapshot is being replaced. Ask again in a few seconds.")

    def get(self, kind: str, key: str) -> Manifest | None:
        return self._objects.get(kind, {}).get(key)

    def all(self, kind: str) -> Mapping[str, Manifest]:
        return self._objects.get(kind, {})

    def world(self, now: float) -> World:
        if self._world is None:
            try:
                config = parse_config(self._header.config)
            except ConfigError:
                raise NoAnswer(_OTHER_VERSION) from None
            objects = [obj for kind in KINDS for obj in self._objects.get(kind, {}).values()]
            header = self._header
            self._world = World(
                objects, config, now, header.accounts, header.scope, self._runs, header.kept, is_live=True
            )
        world = self._world
        if abs(now - world.now) >= CLOCK_STEP_S:
            # Pods that come and go change no ledger by themselves, so it is taken from the snapshot again.
            world.now, world.state.ledger = now, FairshareLedger()
            world.config.after_session(world.state, now)
            world.config.restore_accounts(world.state, self._header.accounts, now, now)
        book = world.state.book(LoadBook)
        if book.measurement is not self._load or book.held_at != world.now:
            world.version += bool(book.measurement.means or self._load.means)
            book.measure(self._load, held_at=world.now)
        return world

    def discard_world(self) -> None:
        self._world = None

    def _follow(self, snapshot: Snapshot) -> bool:
        if snapshot.head == self._head:
            return True
        parts = SnapshotPart.objects.filter(series=self._series, whole=False, number__lte=snapshot.head)
        found = list(parts.filter(number__gt=self._head).order_by("number").values_list("data", flat=True))
        if len(found) != snapshot.head - self._head:
            return False
        for data in found:
            self._take(_decoded(data))
            self._head += 1
        return True

    def _start_over(self, snapshot: Snapshot) -> bool:
        whole = SnapshotPart.objects.filter(series=snapshot.series, whole=True, number=snapshot.base).first()
        if not whole:
            return False
        self._series, self._objects, self._world, self._load = "", {}, None, Measurement()
        self._take(_decoded(whole.data))
        self._series, self._head = snapshot.series, snapshot.base
        return self._follow(snapshot)

    def _take(self, part: SnapshotContents) -> None:
        # Until it has had every change, the World matches no snapshot.
        world, self._world = self._world if part.header.config == self._header.config else None, None
        self._header, self._load = part.header, part.header.load or self._load
        if part.header.runs_kept < len(self._runs):
            world = None
        self._runs[part.header.runs_kept :] = part.header.past_runs
        if world and part.header.past_runs:
            for run in part.header.past_runs:
                world.state.book(HistoryBook).learn(run)
            world.version += 1
        for kind in KINDS:
            held = self._objects.setdefault(kind, {})
            for key, new in part.objects.get(kind, {}).items():
                old = held.pop(key, None)
                if world and old and not (new and new.metadata.uid == old.metadata.uid):
                    world.drop(old)
                if new:
                    held[key] = new
                    if world:
                        world.put(new)
        if world and world.state.kept != part.header.kept:
            world.state.keep(dict(part.header.kept))
            world.version += 1
        self._world = world


def _decoded(data: bytes | memoryview) -> SnapshotContents:
    try:
        return decode_part(bytes(data))
    except (zlib.error, msgspec.DecodeError):
        raise NoAnswer(_OTHER_VERSION) from None
