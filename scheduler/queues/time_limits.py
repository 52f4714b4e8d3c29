"""Which durations a queue or a workload may have. Pure."""

from collections.abc import Iterator

from scheduler.manifests import names
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.time.limits import (
    QUEUE_ANNOTATIONS,
    WORK_ANNOTATIONS,
    TimePolicy,
    field_of,
    readable_seconds,
    seconds_in,
)
from scheduler.queues.directory import Directory


def policy_in(directory: Directory, queue: str) -> TimePolicy:
    return TimePolicy.along(directory.all[key].metadata for key in directory.path(queue) if key in directory.all)


def changed_times(meta: ObjectMeta, old: ObjectMeta | None, keys: tuple[str, ...] = QUEUE_ANNOTATIONS) -> list[str]:
    """Those of the annotations that a write sets or alters. What was stored already is not judged again."""
    before = old.annotations if old else {}
    return [key for key in keys if key in meta.annotations and meta.annotations[key] != before.get(key)]


def duration_problems(meta: ObjectMeta, old: ObjectMeta | None = None) -> Iterator[ManifestError]:
    """Of a workload, or a template of one."""
    for key in changed_times(meta, old, WORK_ANNOTATIONS):
        try:
            seconds_in(meta, key)
        except ManifestError as error:
            yield error


def asks_too_much(meta: ObjectMeta, queue: str, directory: Directory) -> list[ManifestError]:
    asked, most = readable_seconds(meta, names.MAX_RUNTIME), _tightest(directory, queue, names.MAX_RUNTIME)
    if asked is None or most is None or asked <= most[0]:
        return []
    problem = (
        f"{_written(meta, names.MAX_RUNTIME)} is more than the {most[1]} that queue {queue} allows; "
        f"ask for {most[1]} or less, or use another queue"
    )
    return [ManifestError(field_of(names.MAX_RUNTIME), problem)]


def queue_time_problems(queue: str, old: ObjectMeta | None, directory: Directory) -> Iterator[ManifestError]:
    """The directory has the queue as it would be stored. A queue above may always be tightened."""
    meta = directory.all[queue].metadata
    for key in changed_times(meta, old):
        try:
            seconds = seconds_in(meta, key)
        except ManifestError as error:
            yield error
            continue
        assert seconds is not None
        if problem := _loosening(directory, queue, key, seconds):
            yield ManifestError(field_of(key), problem)


def _loosening(directory: Directory, queue: str, key: str, seconds: float) -> str:
    meta = directory.all[queue].metadata
    if key == names.MIN_RUNTIME and meta.namespace:
        return "only an admin can set it, on a cluster Queue; remove it"
    if (above := _tightest(directory, queue, key)) and above[0] != seconds:
        more = "more" if key == names.RESERVE_AFTER else "less"
        return f"a queue above has {above[1]}, which a queue below may only tighten; give {above[1]} or {more}"
    most = _tightest(directory, queue, names.MAX_RUNTIME)
    if key == names.DEFAULT_RUNTIME and most and seconds > most[0]:
        return f"{_written(meta, key)} is more than the {most[1]} that a job may ask for; give {most[1]} or less"
    return ""


def _tightest(directory: Directory, queue: str, key: str) -> tuple[float, str] | None:
    """On the queue's path: in seconds, and as it is written."""
    path = (directory.all[each].metadata for each in directory.path(queue) if each in directory.all)
    found = [(seconds, _written(each, key)) for each in path if (seconds := readable_seconds(each, key)) is not None]
    return (max if key == names.RESERVE_AFTER else min)(found, default=None)


def _written(meta: ObjectMeta, key: str) -> str:
    return meta.annotations[key].strip()
