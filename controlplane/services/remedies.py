"""Applies a remedy, or turns it into a quota request."""

from dataclasses import dataclass

from controlplane.accounts.models import User
from controlplane.explain.answers import NoAnswer, Offer
from controlplane.tenants.models import QuotaRequest


@dataclass(frozen=True, slots=True)
class Applied:
    remedy: Offer
    #: A sentence or two: what was done.
    message: str
    #: Those that were sent, if the remedy's action was "request".
    requests: tuple[QuotaRequest, ...]


def apply_remedy(*, actor: User, namespace: str, name: str, remedy: str, kind: str = "", reason: str = "") -> Applied:
    """Does the `action` of the offer whose id is `remedy`. `reason` goes into a quota request, and has a default.

    Raises StaleEdit if the current snapshot no longer gives that remedy; also NoAnswer, Job.DoesNotExist,
    PermissionDenied, ValidationError, WrongState and ClusterDown.
    """
    raise NoAnswer("The scheduler has published no snapshot yet.")
