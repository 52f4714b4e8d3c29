"""Booleans and whole numbers in labels and annotations, where anybody may have written anything."""

from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import PREEMPTABLE


def is_true(text: str) -> bool:
    """As in Volcano, a value that is no boolean means false."""
    return text.lower() in ("true", "t", "1")


def is_preemptable(meta: ObjectMeta, *, unmarked: bool) -> bool:
    """The annotation decides, else the label, else `unmarked`."""
    value = meta.annotations.get(PREEMPTABLE, meta.labels.get(PREEMPTABLE))
    return unmarked if value is None else is_true(value)


def count_in(text: str, digits: int = 9) -> int | None:
    """None unless the text is at most that many ASCII digits. The default keeps it within a Kubernetes int32."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= digits else None
