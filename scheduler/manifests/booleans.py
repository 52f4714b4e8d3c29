"""Booleans in labels and annotations. As in Volcano, a value that is no boolean means false."""

from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import PREEMPTABLE


def is_true(text: str) -> bool:
    return text.lower() in ("true", "t", "1")


def is_preemptable(meta: ObjectMeta, *, unmarked: bool) -> bool:
    """The annotation decides, else the label, else `unmarked`."""
    value = meta.annotations.get(PREEMPTABLE, meta.labels.get(PREEMPTABLE))
    return unmarked if value is None else is_true(value)
