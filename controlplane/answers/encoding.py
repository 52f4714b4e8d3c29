"""A snapshot's part as bytes: compressed lines of JSON, a header and then batches of objects."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec

from scheduler.engine.live import Engine
from scheduler.manifests.codec import decode
from scheduler.manifests.meta import Json, Manifest, ObjectMeta, Unreadable
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.plan.fairshare import Account
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.state.readings import Measurement

#: Encoding a batch holds the interpreter for a millisecond or two, which is all that a bind can be kept waiting.
BATCH = 250
KINDS = {kind.name: kind for kind in Engine.KINDS}

#: By kind's name, then by key. None stands for an object that has gone.
Objects = Mapping[str, Mapping[str, Manifest | None]]
#: A snapshot is written at most this often.
PERIOD_S = 5.0


class SnapshotHeader(msgspec.Struct, frozen=True):
    #: The scheduler config's document.
    config: Json
    accounts: tuple[Account, ...] = ()
    #: In a part of changes, None if it is as before.
    load: Measurement | None = None
    scope: Scope = USUAL_SCOPE
    #: The history, in the order in which it is learnt. In a part of changes, these follow the first `runs_kept`.
    past_runs: tuple[PastRun, ...] = ()
    runs_kept: int = 0
    #: By job, all the room that is kept. The cluster's objects do not say whose turn came first.
    kept: dict[str, KeptRoom] = {}


class _Batch(msgspec.Struct, omit_defaults=True):
    kind: str
    objects: list[msgspec.Raw] = []
    unreadable: list[tuple[ObjectMeta, str]] = []
    gone: list[str] = []


@dataclass(frozen=True, slots=True)
class SnapshotContents:
    header: SnapshotHeader
    objects: Objects


def encode_part(part: SnapshotContents) -> Iterator[bytes]:
    """In small pieces, so that the caller can give way between them. Joined, they are the part."""
    packer, encoder = zlib.compressobj(level=1), msgspec.json.Encoder()
    yield packer.compress(encoder.encode(part.header))
    for kind, objects in part.objects.items():
        keys = list(objects)
        for start in range(0, len(keys), BATCH):
            batch = _Batch(kind)
            for key in keys[start : start + BATCH]:
                if (obj := objects[key]) is None:
                    batch.gone.append(key)
                elif isinstance(obj, Unreadable):
                    batch.unreadable.append((obj.metadata, obj.error))
                else:
                    batch.objects.append(msgspec.Raw(encoder.encode(obj)))
            yield packer.compress(b"\n" + encoder.encode(batch))
    yield packer.flush()


def decode_part(data: bytes) -> SnapshotContents:
    """A kind that only a later version of Pumice knows is passed over."""
    header, *lines = zlib.decompress(data).split(b"\n")
    objects: dict[str, dict[str, Manifest | None]] = {}
    for batch in map(msgspec.json.Decoder(_Batch).decode, lines):
        if kind := KINDS.get(batch.kind):
            present = [decode(kind, raw) for raw in batch.objects]
            present += [Unreadable(meta, kind.struct, error) for meta, error in batch.unreadable]
            objects.setdefault(kind.name, {}).update(dict.fromkeys(batch.gone) | {obj.key: obj for obj in present})
    return SnapshotContents(msgspec.json.decode(header, type=SnapshotHeader), objects)
