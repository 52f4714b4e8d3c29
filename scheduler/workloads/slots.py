"""The places of a Job's pods, and sets of them in a form that stays small."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

#: For each task, runs of pod indexes as (first, last) or, where that is shorter, a bit for each index.
Packed = dict[str, list[tuple[int, int]] | bytes]
#: About what one run takes in JSON, against six bits for each character of base64.
_BITS_PER_RUN = 72


class Slot(NamedTuple):
    """A pod's place in its Job, which outlasts the pod."""

    task: str
    number: int


def slot_of(job: str, pod: str) -> Slot | None:
    """By their names."""
    task, _, number = pod.removeprefix(f"{job}-").rpartition("-")
    slot = Slot(task, int(number)) if number.isdecimal() else None
    return slot if slot and pod == f"{job}-{task}-{slot.number}" else None


def pack(slots: Iterable[Slot]) -> Packed:
    by_task: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for task, number in sorted(slots):
        runs = by_task[task]
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return {
        task: _bitmap(runs) if (len(runs) - 1) * _BITS_PER_RUN > runs[-1][1] else runs for task, runs in by_task.items()
    }


def unpack(packed: Packed) -> Iterator[Slot]:
    """A damaged run may be of any length, so take only as many as can be right."""
    for task, numbers in packed.items():
        if isinstance(numbers, bytes):
            yield from (Slot(task, n) for n in np.flatnonzero(np.unpackbits(np.frombuffer(numbers, np.uint8))).tolist())
        else:
            yield from (Slot(task, n) for first, last in numbers for n in range(first, last + 1))


def _bitmap(runs: list[tuple[int, int]]) -> bytes:
    bits = np.zeros(runs[-1][1] + 1, np.bool_)
    for first, last in runs:
        bits[first : last + 1] = True
    return np.packbits(bits).tobytes()
