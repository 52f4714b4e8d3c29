"""How many of a job's pods must start together, whether it is queued or its operator has begun."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.manifests import names
from scheduler.manifests.annotations import count_in
from scheduler.manifests.kubernetes.operators import Dependency

LARGEST = 2**31 - 1
#: A job of more parts is taken to run them all at once.
MOST_PARTS = 100


def most_members(annotations: Mapping[str, str]) -> int:
    """To which an elastic job lowers its minimum."""
    return count_in(annotations.get(names.GROUP_MIN_MEMBER, "")) or LARGEST


def job_width(width: int, annotations: Mapping[str, str]) -> int:
    """How many of the pods of one Job of a JobSet start together, by its template's annotations."""
    asked = count_in(annotations.get(names.GROUP_MIN_MEMBER, ""))
    return max(0, width if asked is None else min(width, asked))


def first_members(counts: Iterable[int], most: int) -> Iterator[int]:
    """How many of each count are among the first `most` pods."""
    for count in counts:
        yield (taken := min(most, count))
        most -= taken


def stages(parts: Sequence[tuple[str, Sequence[Dependency]]]) -> list[list[int]]:
    """By position, the parts that run at once as each starts, and at the end. A part waits only for earlier ones."""
    if len(parts) > MOST_PARTS:
        return [list(range(len(parts)))]
    positions: dict[str, int] = {}
    ended: list[frozenset[int]] = []
    for name, needs in parts:
        before: set[int] = set()
        for each in needs:
            if (at := positions.get(each.name)) is not None:
                before |= ended[at] | ({at} if each.status == "Complete" else set())
        positions[name] = len(ended)
        ended.append(frozenset(before))
    moments = dict.fromkeys([*ended, frozenset[int]().union(*ended)])
    return [[at for at, needs in enumerate(ended) if at not in done and needs <= done] for done in moments]
