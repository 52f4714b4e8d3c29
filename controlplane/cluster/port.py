"""The one interface through which Pumice reads and writes a cluster."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

import msgspec

from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json

#: The field manager of Pumice's binds, by which the API server keeps them away from admission.
T = TypeVar("T")

BINDER = "pumice"
CONFLICT_TRIES = 5

#: One object's JSON, not yet parsed, so that it can be decoded once and straight into its struct.
RawObject = bytes | msgspec.Raw


class ClusterError(Exception):
    """The cluster refused a call. `status` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFound(ClusterError):
    """404: no such object, namespace or kind."""


class Conflict(ClusterError):
    """409: the name is taken, or a `resourceVersion` or `uid` precondition failed."""


class Gone(ClusterError):
    """410: the version is too old to watch from. List again."""


class Refused(ClusterError):
    """400, 403 or 422: validation, admission, a quota or RBAC said no."""


class Unavailable(ClusterError):
    """429, 5xx or no answer. The same call may succeed later, and a write may have been applied."""


@dataclass(frozen=True, slots=True)
class Listing:
    items: list[RawObject]
    version: str


@dataclass(frozen=True, slots=True)
class WatchEvent:
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
    object: RawObject


@dataclass(frozen=True, slots=True)
class LogPart:
    container: str
    #: Of what the other fields select, only the first so many.
    most_bytes: int
    #: The last so many lines. None for all.
    tail: int | None = None
    #: Those from this Unix second on.
    since: int | None = None
    #: Of the container's run before its last restart.
    previous: bool = False


class Watch(Protocol):
    """Events in order. It may end at any time; the reader resumes from the last version that it saw."""

    def __iter__(self) -> Iterator[WatchEvent]:
        """Raises Gone or Unavailable."""

    def close(self) -> None:
        """Ends the iteration. Safe to call from another thread."""


class Cluster(Protocol):
    """Safe for many threads. `namespace` is "" for a cluster-scoped kind, and in `list` for all namespaces."""

    @property
    def is_sandbox(self) -> bool: ...

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Listing:
        """`labels` is `key`, `key=value` or several with commas; `fields` maps dotted paths to the values wanted."""

    def watch(
        self, kind: Kind, version: str, *, labels: str = "", fields: Mapping[str, str] | None = None
    ) -> Watch: ...

    def get(self, kind: Kind, namespace: str, name: str) -> Json: ...

    def log(self, namespace: str, name: str, part: LogPart) -> bytes:
        """A pod's output, each line after its RFC 3339 time and a space. Raises Refused if it has not run."""

    def create(self, kind: Kind, body: Json, *, dry_run: bool = False) -> Json:
        """The namespace is the body's. `apiVersion` and `kind` may be left out."""

    def patch(
        self, kind: Kind, namespace: str, name: str, merge: Json, *, status: bool = False, dry_run: bool = False
    ) -> Json:
        """A JSON merge patch. A `metadata.resourceVersion` or `metadata.uid` in it is a precondition (Conflict).

        With `status`, it goes to the status subresource if the kind has one, and a pod's conditions merge by type.
        """

    def delete(
        self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "", at_once: bool = False
    ) -> None:
        """Dependents go in the background. `uid` and `version` are preconditions (Conflict).

        With `at_once`, a pod's object goes without its kubelet's word that it has stopped.
        """

    def bind(
        self, namespace: str, name: str, uid: str, node: str, annotations: Mapping[str, str] | None = None
    ) -> None:
        """Raises Conflict if the pod is bound already, is being deleted or has another uid."""

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        """Sets the pod's `DisruptionTarget` condition, then deletes it with its own grace period."""

    def close(self) -> None: ...


def retry_on_conflict(read_and_write: Callable[[], T]) -> T:
    """For a write that is made against the version just read. Raises the last Conflict if others keep coming first."""
    for _ in range(CONFLICT_TRIES - 1):
        with suppress(Conflict):
            return read_and_write()
    return read_and_write()
