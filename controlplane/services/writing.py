"""What every service does around a write to the cluster: look first, retry a conflict, and word a refusal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import (
    Cluster,
    ClusterError,
    Conflict,
    NotFound,
    Refused,
    retry_on_conflict,
)
from controlplane.services.errors import ClusterDown, StaleEdit
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json

T = TypeVar("T")


def find_object(cluster: Cluster, kind: Kind, name: str, namespace: str = "") -> Json | None:
    try:
        return cluster.get(kind, namespace, name)
    except NotFound:
        return None


def despite_conflicts(attempt: Callable[[], T], otherwise: StaleEdit) -> T:
    """`attempt` reads the object anew each time."""
    try:
        return retry_on_conflict(attempt)
    except Conflict:
        raise otherwise from None


@contextmanager
def reaching_cluster(blame: Callable[[str], str] = lambda refusal: NON_FIELD_ERRORS) -> Iterator[Cluster]:
    """Raises ClusterDown, or ValidationError for the field that `blame` finds in a refusal."""
    try:
        yield current_cluster()
    except Refused as error:
        raise ValidationError({blame(str(error)): str(error)}) from None
    except ClusterError as error:
        raise ClusterDown(f"The cluster did not confirm the change: {error}") from None
