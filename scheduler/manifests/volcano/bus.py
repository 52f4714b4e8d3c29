"""Volcano's `bus.volcano.sh/v1alpha1`: Command."""

from scheduler.manifests.meta import Manifest, OwnerReference


class Command(Manifest, frozen=True):
    """Asks for one action on a Job or a Queue. It is deleted once it has run."""

    action: str = ""
    target: OwnerReference = OwnerReference()
    reason: str = ""
    message: str = ""
