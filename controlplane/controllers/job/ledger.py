"""What a Job must remember and no other object shows.

It is kept in `status.controlledResources`: one write then stores it together with the phase and the retry count, and
Volcano's own CRD does not prune it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.manifests.meta import Part
from scheduler.manifests.volcano.batch import JobStatus
from scheduler.workloads.validation import MAX_PODS

KEY = "pumice-ledger"


class Slot(NamedTuple):
    """A pod's place in its Job, which outlasts the pod."""

    task: str
    number: int


class Incident(NamedTuple):
    """An event of a pod, of a task (whose slot has the number 0) or of the Job (whose slot has no task either)."""

    event: str
    slot: Slot = Slot("", 0)
    exit_code: int = 0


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


#: For each task, runs of pod indexes as (first, last).
_Runs = dict[str, list[tuple[int, int]]]


class _Raised(Part, frozen=True):
    event: str
    since: float
    pods: _Runs
    exit_code: int = 0


class _StoredLedger(Part, frozen=True):
    counted: _Runs = {}
    raised: list[_Raised] = []
    restarting: _Runs = {}
    resuming: bool = False
    command: str = ""


def read_ledger(status: JobStatus) -> JobLedger:
    """One that cannot be read counts as empty."""
    try:
        stored = msgspec.json.decode(status.controlled_resources.get(KEY, "{}"), type=_StoredLedger)
    except msgspec.DecodeError:
        return JobLedger()
    raised = (
        (Incident(each.event, slot, each.exit_code), each.since) for each in stored.raised for slot in _slots(each.pods)
    )
    return JobLedger(
        counted=frozenset(_slots(stored.counted)),
        raised=dict(islice(raised, 3 * MAX_PODS)),
        restarting=frozenset(_slots(stored.restarting)),
        resuming=stored.resuming,
        command=stored.command,
    )


def with_ledger(status: JobStatus, ledger: JobLedger) -> JobStatus:
    alike: dict[tuple[str, float, int], list[Slot]] = defaultdict(list)
    for incident, since in ledger.raised.items():
        alike[incident.event, since, incident.exit_code].append(incident.slot)
    raised = [_Raised(event, since, _runs(slots), code) for (event, since, code), slots in sorted(alike.items())]
    stored = _StoredLedger(_runs(ledger.counted), raised, _runs(ledger.restarting), ledger.resuming, ledger.command)
    entries = {key: value for key, value in status.controlled_resources.items() if key != KEY}
    if stored != _StoredLedger():
        entries[KEY] = msgspec.json.encode(stored).decode()
    return replace(status, controlled_resources=entries)


def _runs(slots: Iterable[Slot]) -> _Runs:
    by_task: _Runs = {}
    for task, number in sorted(slots):
        runs = by_task.setdefault(task, [])
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return by_task


def _slots(by_task: _Runs) -> Iterator[Slot]:
    slots = (Slot(task, n) for task, runs in by_task.items() for first, last in runs for n in range(first, last + 1))
    return islice(slots, MAX_PODS)
