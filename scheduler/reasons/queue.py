"""Reasons of the queue stage: the job is not admitted, or its queue has no room."""

import msgspec

from scheduler.manifests.gpus import ONE
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_text
from scheduler.reasons.base import Reason, listed
from scheduler.reasons.redaction import Harmless, NamespaceName, QueueName


class Shortfall(msgspec.Struct, frozen=True):
    """`needs + allocated + inqueue - elastic` is above `limit`. Amounts are in the units of `quantity`."""

    resource: Harmless
    needs: int
    limit: int
    allocated: int
    inqueue: int = 0
    elastic: int = 0
    #: What sets the limit: "capability", "guarantees" or "kept" (for other queues), "cluster", "share",
    #: "oversold" or "factor".
    limited_by: Harmless = "capability"
    #: Where parts of GPUs count, `needs` and `allocated` are rounded up, and these are their thousandths.
    exactly: tuple[int, int] | None = None

    @property
    def never(self) -> bool:
        """A weighted share changes with what others want, and what is kept with what they hold."""
        return self.needs > self.limit and self.limited_by not in ("share", "kept")

    @property
    def free(self) -> int:
        return max(0, self.limit - self.allocated - self.inqueue + self.elastic)

    @property
    def over(self) -> int:
        return self.needs + self.allocated + self.inqueue - self.elastic - self.limit

    @property
    def thousandths_over(self) -> int:
        rounded_up = ONE * (self.needs + self.allocated) - sum(self.exactly) if self.exactly else 0
        return ONE * self.over - rounded_up

    def text(self, amount: int) -> str:
        return to_text(self.resource, amount)

    @property
    def arithmetic(self) -> str:
        source = _LIMIT_SOURCES.get(self.limited_by, "")
        needs, allocated = self.text(self.needs), self.text(self.allocated)
        if self.exactly:
            needs, allocated = (to_text(MODEL_KEY, each) for each in self.exactly)
        parts = [f"limit {self.text(self.limit)}{source}", f"allocated {allocated}"]
        if self.inqueue:
            parts.append(f"inqueue {self.text(self.inqueue)}")
        if self.elastic:
            parts.append(f"elastic {self.text(self.elastic)} (not counted)")
        return f"needs {needs} {self.resource}; {', '.join(parts)}"


_LIMIT_SOURCES = {
    "guarantees": " (what other queues' guarantees leave)",
    "kept": " (what unused guarantees leave to the queues in it together)",
    "cluster": " (all that the cluster has)",
    "oversold": " (its max times the oversell rate)",
    "share": " (its weighted share)",
}


class OverLimit(Reason, frozen=True):
    shortfalls: tuple[Shortfall, ...]

    stage = "queue"

    @property
    def permanent(self) -> bool:
        return any(each.never for each in self.shortfalls)

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.permanent), *(each.resource for each in self.shortfalls))

    @property
    def may_be_by_size(self) -> bool:
        """Whether every limit in the way grows with the cluster."""
        return all(each.limited_by in ("cluster", "factor", "guarantees") for each in self.shortfalls)

    @property
    def counts_others(self) -> bool:
        """Whether the cluster's size, or what other admitted jobs were promised, has a part in it."""
        return any(each.inqueue or each.limited_by in ("cluster", "factor") for each in self.shortfalls)

    @property
    def _needs(self) -> str:
        first = self.shortfalls[0]
        needs = to_text(MODEL_KEY, first.exactly[0]) if first.exactly else first.text(first.needs)
        return f"Needs {needs} {first.resource}"

    @property
    def _room(self) -> str:
        first = self.shortfalls[0]
        if first.needs > first.limit:
            return f"is limited to {first.text(first.limit)}"
        left = first.text(first.free)
        if first.exactly:
            left = to_text(MODEL_KEY, max(0, first.exactly[0] - first.thousandths_over))
        return f"has {left} of {first.text(first.limit)} left"

    @property
    def _arithmetic(self) -> str:
        return ". It also ".join(each.arithmetic for each in self.shortfalls)


class QueueLimit(OverLimit, frozen=True):
    """`queue` is the one whose limit binds: the job's own, or an ancestor."""

    queue: QueueName

    title = "Queue quota"

    @property
    def more_nodes_would_help(self) -> bool:
        return all(each.limited_by in ("cluster", "guarantees", "kept", "share") for each in self.shortfalls)

    @property
    def summary(self) -> str:
        return f"{self._needs}; {'the cluster' if self.by_cluster else f'queue {self.queue}'} {self._room}"

    @property
    def by_cluster(self) -> bool:
        return all(each.limited_by == "cluster" for each in self.shortfalls)

    @property
    def message(self) -> str:
        cause = f"Insufficient quota in queue {self.queue}"
        if self.by_cluster:
            cause = f"Insufficient resources in the cluster, which is all the quota that queue {self.queue} can have"
        message = f"{cause}: the job {self._arithmetic}."
        if never := [each.resource for each in self.shortfalls if each.never]:
            message += f" Even with the queue empty, it would be over the limit for {listed(never)}."
        return message


class UserLimit(OverLimit, frozen=True):
    """`queue` limits what each user holds in it and below it."""

    queue: QueueName
    #: The job's own. Empty for the one user that all unstamped work shares.
    user: Harmless

    title = "Limit for each user"

    @property
    def _whose(self) -> str:
        return f"user {self.user}" if self.user else "work that names no user"

    @property
    def summary(self) -> str:
        return f"{self._needs}; in queue {self.queue}, {self._whose} {self._room}"

    @property
    def message(self) -> str:
        return f"Insufficient quota for {self._whose} in queue {self.queue}: the job {self._arithmetic}."


class ClusterOvercommitted(OverLimit, frozen=True):
    factor: float

    title = "Cluster is fully booked"

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"{self._needs}; the cluster {self._room} to admit"

    @property
    def message(self) -> str:
        return (
            f"The cluster admits work up to {self.factor:g} times its resources (overcommit-factor), "
            f"which is insufficient: the job {self._arithmetic}."
        )


class NamespaceQuota(OverLimit, frozen=True):
    quota: Harmless

    title = "ResourceQuota"

    @property
    def summary(self) -> str:
        return f"{self._needs}; ResourceQuota {self.quota} {self._room}"

    @property
    def message(self) -> str:
        return f"Insufficient quota in the namespace's ResourceQuota {self.quota}: the job {self._arithmetic}."


class FairShareReached(Reason, frozen=True):
    queue: QueueName
    namespace: NamespaceName
    resource: Harmless
    held: int
    share: int

    stage = "queue"
    title = "Namespace has its fair share"

    @property
    def summary(self) -> str:
        return f"Namespace {self.namespace} has its fair share of queue {self.queue}"

    @property
    def message(self) -> str:
        held, share = to_text(self.resource, self.held), to_text(self.resource, self.share)
        return (
            f"{self.summary}: it holds {held} {self.resource}, and its share among the namespaces that want some "
            f"is {share} (fairshare.enableEnqueueGate)."
        )


class QueueMissing(Reason, frozen=True):
    queue: QueueName

    stage = "queue"
    title = "Queue does not exist"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Queue {self.queue} does not exist"

    @property
    def message(self) -> str:
        return f"Queue {self.queue} was not found. Create it, or submit the job to another queue."


class QueueClosed(Reason, frozen=True):
    queue: QueueName
    state: Harmless

    stage = "queue"
    title = "Queue is closed"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Queue {self.queue} is {self.state}"

    @property
    def message(self) -> str:
        return f"Queue {self.queue} is {self.state}, not Open, so it starts nothing new until it is opened."
