"""How a worker is doing, and what is wrong with its watches and their objects, as the Overview page shows it."""

from dataclasses import dataclass
from typing import Any

from controlplane.cluster.cache import OPTIONAL_GROUPS, Store
from scheduler.kueue.manifests import KUEUE_KINDS
from scheduler.manifests.kinds import QUEUEING_KINDS, RESERVATION, kind_of
from scheduler.manifests.meta import Manifest, Unreadable
from scheduler.reasons.base import counted

MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Health:
    """A snapshot of one worker. Each of `problems` is a whole sentence for an admin."""

    identity: str
    leading: bool
    sandbox: bool
    last_session_at: float | None
    last_session_seconds: float
    sessions: int
    binds_waiting: int
    problems: tuple[str, ...]
    #: The names of those in its config, if they are known.
    plugins: frozenset[str] | None = None


class UnreadableObjects:
    """The objects that cannot be read."""

    def __init__(self) -> None:
        self._errors: dict[tuple[str, str], str] = {}

    def notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Unreadable):
            self._errors[kind_of(new).name, new.key] = new.error
        elif old and self._errors:
            self._errors.pop((kind_of(old).name, old.key), None)

    def problems(self) -> list[str]:
        aside = sorted(self._errors.copy().items())
        found = [f"{kind} {key} is set aside: {error}." for (kind, key), error in aside[:MOST_NAMED]]
        if more := len(aside[MOST_NAMED:]):
            found.append(f"Also set aside: {counted(more, 'more object')}. The worker's log names each.")
        return found


def trouble_of(store: Store[Any]) -> str:
    kind = store.kind
    if kind in QUEUEING_KINDS:
        return ""  # They are optional, and their controller speaks for them.
    if not store.served and kind.group in OPTIONAL_GROUPS:
        return ""  # Kubernetes itself serves them or not, and a pod that needs one is told so.
    if not store.served and kind is RESERVATION:
        return ""  # Volcano's own CRDs are enough for all else, and whoever makes a Reservation is told.
    if not store.served and kind in KUEUE_KINDS:
        return f"The cluster has no {kind.name} kind ({kind.api_version}). Install a Kueue that serves that version."
    if not store.served:
        return f"The cluster has no {kind.name} kind ({kind.api_version}). Run: pumice crds | kubectl create -f -"
    return f"Cannot watch {kind.plural}: {store.trouble}" if store.trouble else ""
