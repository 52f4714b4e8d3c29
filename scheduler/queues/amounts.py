"""The three amounts of a queue."""

from typing import NamedTuple

from scheduler.manifests.amounts import CPU, MEMORY, Amounts, parse_amounts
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
