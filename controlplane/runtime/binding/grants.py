"""What the grants of a binding need from the cluster."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, runtime_checkable

from controlplane.cluster.port import Cluster
from controlplane.runtime.binding.claims import ClaimBinder
from controlplane.runtime.binding.device_claims import ClaimReserver
from scheduler.manifests.names import BOUND_IN_QUEUE
from scheduler.plan.plan import Binding, ClaimBinding
from scheduler.plugins.dra.allocations import ClaimGrant


class Preparer(Protocol):
    """Makes one grant come true. A gang is bound only once all of its preparers are done."""

    #: For a message, such as "claim team/data".
    subject: str
    #: The seconds within which it must be done.
    timeout: float

    def advance(self) -> bool:
        """Returns whether it is done. It is called again until then. Raises ClusterError."""


@runtime_checkable
class Annotating(Protocol):
    """A grant that lands on the pod together with its node."""

    def annotations(self, now: float) -> dict[str, str]: ...


PREPARERS: dict[type, Callable[[Cluster, Any], Preparer]] = {
    ClaimBinding: ClaimBinder,
    ClaimGrant: ClaimReserver,
}


def needs_preparing(binding: Binding) -> bool:
    return any(type(grant) in PREPARERS for grant in binding.grants)


def preparers_of(cluster: Cluster, bindings: Iterable[Binding]) -> list[Preparer]:
    """One for each subject, which several pods may share."""
    made = (
        PREPARERS[type(grant)](cluster, grant) for each in bindings for grant in each.grants if type(grant) in PREPARERS
    )
    return list({each.subject: each for each in made}.values())


def annotations_of(binding: Binding, now: float) -> dict[str, str]:
    annotating = (grant for grant in binding.grants if isinstance(grant, Annotating))
    granted = {key: value for grant in annotating for key, value in grant.annotations(now).items()}
    return granted | {BOUND_IN_QUEUE: binding.queue} if binding.queue else granted
