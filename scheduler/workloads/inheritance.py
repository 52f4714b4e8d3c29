"""What an object takes from the one that it is made for."""

from collections.abc import Mapping, Sequence

from scheduler.manifests import names
from scheduler.manifests.kinds import kind_of
from scheduler.manifests.meta import Manifest, ObjectMeta, OwnerReference

_LABELS = (names.PREEMPTABLE, names.COOLDOWN_TIME)


def owned_by(owner: Manifest) -> OwnerReference:
    kind, meta = kind_of(owner), owner.metadata
    return OwnerReference(kind.api_version, kind.name, meta.name, meta.uid, controller=True, block_owner_deletion=True)


def user_of(meta: ObjectMeta) -> str:
    """Who made it, or "" for the shared user."""
    return meta.annotations.get(names.USER, "")


def with_user(annotations: Mapping[str, str], user: str) -> dict[str, str]:
    """Whatever user they named is dropped: anyone can write one into a template."""
    others = {key: value for key, value in annotations.items() if key != names.USER}
    return others | {names.USER: user} if user else others


def eviction_labels(meta: ObjectMeta) -> dict[str, str]:
    """The labels that say whether and when the work may be evicted."""
    return {key: meta.labels[key] for key in _LABELS if key in meta.labels}


def eviction_annotations(meta: ObjectMeta) -> dict[str, str]:
    """The annotations that say so. Of the two disruption budgets, the minimum wins."""
    given = meta.annotations
    budget = names.JDB_MIN_AVAILABLE if names.JDB_MIN_AVAILABLE in given else names.JDB_MAX_UNAVAILABLE
    return {key: given[key] for key in (*_LABELS, names.REVOCABLE_ZONE, budget) if key in given}


def queue_named(templates: Sequence[ObjectMeta], owners: Sequence[ObjectMeta]) -> str:
    """The first template's that names one, or else the topmost owner's, which is last. An annotation beats a label."""
    sources = (given for each in (*templates, *reversed(owners)) for given in (each.annotations, each.labels))
    return next(filter(None, (given.get(names.POD_QUEUE_NAME) for given in sources)), names.DEFAULT_QUEUE)
