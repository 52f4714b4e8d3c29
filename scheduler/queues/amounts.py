"""The amounts of a queue."""

from typing import NamedTuple

import msgspec

from scheduler.manifests.amounts import CPU, MEMORY, Amounts, parse_amounts
from scheduler.manifests.meta import ManifestError, ObjectMeta, ResourceList
from scheduler.manifests.names import GPU, USER_CAPABILITY
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue


class QueueAmounts(NamedTuple):
    #: A resource that is absent has no limit.
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts

    @classmethod
    def of(cls, queue: Queue | NamespaceQueue) -> "QueueAmounts":
        """A capability of 0 CPUs or memory is no limit, as in Volcano. Raises ManifestError."""
        spec = queue.spec
        capability = parse_amounts(spec.capability, "spec.capability")
        return cls(
            {resource: amount for resource, amount in capability.items() if amount or resource not in (CPU, MEMORY)},
            parse_amounts(spec.deserved, "spec.deserved"),
            parse_amounts(spec.guarantee.resource, "spec.guarantee.resource"),
        )


def user_capability(meta: ObjectMeta) -> Amounts:
    """What each user may hold in the queue. Raises ManifestError."""
    field, text = f"metadata.annotations.{USER_CAPABILITY}", meta.annotations.get(USER_CAPABILITY, "")
    try:
        return parse_amounts(msgspec.json.decode(text, type=ResourceList) if text.strip() else {}, field)
    except (msgspec.MsgspecError, RecursionError):
        raise ManifestError(field, f'expected a JSON object of amounts, such as {{"{GPU}": 8}}') from None
