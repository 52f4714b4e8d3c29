"""What a Job must remember and no other object shows.

It is kept in `status.controlledResources`: one write then stores it together with the phase and the retry count, and
Volcano's own CRD does not prune it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain, islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.manifests.meta import Part
from scheduler.manifests.volcano.batch import JobStatus
from scheduler.workloads.slots import Packed, Slot, pack, unpack
from scheduler.workloads.validation import MAX_PODS

#: The controller's entry. The keys of the scheduler's notes start with it.
KEY = "pumice-ledger"
#: How many nodes it remembers failures on.
MOST_NODES = 16


class Incident(NamedTuple):
    """An event of a pod, of a task (whose slot has the number 0) or of the Job (whose slot has no task either)."""

    event: str
    slot: Slot = Slot("", 0)
    exit_code: int = 0


class Rejections(NamedTuple):
    """How often pods that a kubelet rejected had to be made again."""

    times: int = 0
    #: When they last were, in whole Unix seconds.
    at: int = 0
    #: The latest first.
    nodes: tuple[str, ...] = ()
    #: The uid of a pod of the last time, so that it counts once.
    pod: str = ""


NO_REJECTIONS = Rejections()


@dataclass(frozen=True, slots=True)
class JobLedger:
    #: The pods whose going would be an eviction that some policy acts on.
    counted: frozenset[Slot] = frozenset()
    #: The incidents that await their action, with the time when each was first seen.
    raised: Mapping[Incident, float] = field(default_factory=dict)
    #: The pods that the restart under way replaces. With none, it is of the whole Job.
    restarting: frozenset[Slot] = frozenset()
    #: Whether the restart under way is a `ResumeJob`.
    resuming: bool = False
    #: The uid of the last Command that ran.
    command: str = ""
    #: The pods that have succeeded, whether or not their objects are still there.
    succeeded: frozenset[Slot] = frozenset()
    #: The pods that the scheduler is about to evict, and when it last said so.
    taken: frozenset[Slot] = frozenset()
    taken_at: float = 0.0
    #: The pods that went for one of the scheduler's evictions, until one runs in their place.
    displaced: frozenset[Slot] = frozenset()
    #: Whether the restart under way is for such an eviction.
    excused: bool = False
    #: The nodes on which pods of earlier attempts failed, the latest first.
    failed_on: tuple[str, ...] = ()
    rejections: Rejections = NO_REJECTIONS


class _Raised(Part, frozen=True):
    event: str
    since: float
    pods: Packed
    exit_code: int = 0


class _StoredLedger(Part, frozen=True):
    counted: Packed = {}
    raised: list[_Raised] = []
    restarting: Packed = {}
    resuming: bool = False
    command: str = ""
    succeeded: Packed = {}
    taken: Packed = {}
    taken_at: float = 0.0
    displaced: Packed = {}
    excused: bool = False
    failed_on: tuple[str, ...] = ()
    rejections: Rejections | None = None


def read_ledger(status: JobStatus) -> JobLedger:
    """With the scheduler's notes. An entry that cannot be read counts as empty."""
    entries = {key: _decode(text) for key, text in status.controlled_resources.items() if key.startswith(KEY)}
    stored = entries.get(KEY, _StoredLedger())
    raised = (
        (Incident(each.event, slot, each.exit_code), each.since) for each in stored.raised for slot in _slots(each.pods)
    )
    return JobLedger(
        counted=_slots(stored.counted),
        raised=dict(islice(raised, 3 * MAX_PODS)),
        restarting=_slots(stored.restarting),
        resuming=stored.resuming,
        command=stored.command,
        succeeded=_slots(stored.succeeded),
        taken=_slots(*(each.taken for each in entries.values())),
        taken_at=max((each.taken_at for each in entries.values()), default=0.0),
        displaced=_slots(stored.displaced),
        excused=stored.excused,
        failed_on=stored.failed_on[:MOST_NODES],
        rejections=stored.rejections or NO_REJECTIONS,
    )


def with_ledger(status: JobStatus, ledger: JobLedger) -> JobStatus:
    """It takes the place of the notes that it was read with."""
    alike: dict[tuple[str, float, int], list[Slot]] = defaultdict(list)
    for incident, since in ledger.raised.items():
        alike[incident.event, since, incident.exit_code].append(incident.slot)
    stored = _StoredLedger(
        counted=pack(ledger.counted),
        raised=[_Raised(event, since, pack(slots), code) for (event, since, code), slots in sorted(alike.items())],
        restarting=pack(ledger.restarting),
        resuming=ledger.resuming,
        command=ledger.command,
        succeeded=pack(ledger.succeeded),
        taken=pack(ledger.taken),
        taken_at=ledger.taken_at if ledger.taken else 0.0,
        displaced=pack(ledger.displaced),
        excused=ledger.excused,
        failed_on=ledger.failed_on[:MOST_NODES],
        rejections=ledger.rejections if ledger.rejections.times else None,
    )
    entries = {key: value for key, value in status.controlled_resources.items() if not key.startswith(KEY)}
    if stored != _StoredLedger():
        entries[KEY] = msgspec.json.encode(stored).decode()
    return replace(status, controlled_resources=entries)


def eviction_note(slots: Iterable[Slot], now: float) -> dict[str, str]:
    """The entry that the scheduler adds before it evicts those pods.

    With a key of its own it overwrites nothing. And since the controller writes a status only over the version that it
    read, it cannot store a verdict on the pods' going without having read the note.
    """
    text = msgspec.json.encode(_StoredLedger(taken=pack(slots), taken_at=now))
    return {f"{KEY}-{sha256(text).hexdigest()[:12]}": text.decode()}


def _decode(text: str) -> _StoredLedger:
    try:
        return msgspec.json.decode(text, type=_StoredLedger)
    except msgspec.DecodeError:
        return _StoredLedger()


def _slots(*packed: Packed) -> frozenset[Slot]:
    return frozenset(islice(chain.from_iterable(map(unpack, packed)), MAX_PODS))
