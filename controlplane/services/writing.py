"""What every service does around a write: check who asks, and word what the cluster answers."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from controlplane.accounts.models import User
from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import Cluster, ClusterError, Refused
from controlplane.services.errors import ClusterDown

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
OBJECT_NAME = re.compile(rf"(?=.{{1,253}}\Z){SUBDOMAIN}")
NAME_RULE = "Use at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit."


def require_admin(actor: User, action: str) -> None:
    if not (actor.is_authenticated and actor.is_admin):
        raise PermissionDenied(f"Only an admin can {action}.")


@contextmanager
def reaching_cluster(blame: Callable[[str], str] = lambda refusal: NON_FIELD_ERRORS) -> Iterator[Cluster]:
    """Raises ClusterDown, or ValidationError for the field that `blame` finds in a refusal."""
    try:
        yield current_cluster()
    except Refused as error:
        raise ValidationError({blame(str(error)): str(error)}) from None
    except ClusterError as error:
        raise ClusterDown(f"The cluster did not confirm the change: {error}") from None
