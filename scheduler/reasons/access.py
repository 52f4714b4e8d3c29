"""Reasons of the queue stage that no amount of room would lift: the job may not use its queue."""

from scheduler.reasons.base import Reason, listed
from scheduler.reasons.redaction import Harmless, NamespaceName, Prose, QueueName


class _Barred(Reason, frozen=True):
    stage = "queue"

    @property
    def permanent(self) -> bool:
        return True


class QueueNotAllowed(_Barred, frozen=True):
    queue: QueueName
    namespace: NamespaceName
    #: The default queue of the namespace's tenant, if it has one.
    own_queue: QueueName

    title = "Queue is not allowed"

    @property
    def summary(self) -> str:
        return f"Namespace {self.namespace} may not use queue {self.queue}"

    @property
    def message(self) -> str:
        if self.own_queue:
            return f"{self.summary}: a tenant's work is allowed only in its own queues, such as {self.own_queue}."
        return f"{self.summary}: it is a tenant's, and work is allowed only from its allowedNamespaces."


class PriorityClassNotAllowed(_Barred, frozen=True):
    priority_class: Harmless
    queue: QueueName
    allowed: tuple[Harmless, ...]

    title = "Priority class is not allowed"

    @property
    def summary(self) -> str:
        return f"Priority class {self.priority_class} is not allowed in queue {self.queue}"

    @property
    def message(self) -> str:
        return f"{self.summary}. Use {listed(self.allowed, 'or') if self.allowed else 'none'}, or ask an admin."


class QueueNotReady(_Barred, frozen=True):
    """`cause` is a CamelCase word, such as a NamespaceQueue's Ready condition has, and `detail` a sentence."""

    queue: QueueName
    cause: Harmless
    detail: Prose

    title = "Queue is not ready"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.cause)

    @property
    def summary(self) -> str:
        return f"Queue {self.queue} is not Ready ({self.cause})"

    @property
    def message(self) -> str:
        return f"{self.summary}. {self.detail}"
