"""Reasons of the queue stage that no amount of room would lift: the job may not use its queue."""

from scheduler.reasons.base import Reason, listed


class _Barred(Reason, frozen=True):
    stage = "queue"

    @property
    def permanent(self) -> bool:
        return True


class QueueNotAllowed(_Barred, frozen=True):
    queue: str
    namespace: str
    #: The default queue of the namespace's tenant, if it has one.
    own_queue: str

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
    priority_class: str
    queue: str
    allowed: tuple[str, ...]

    title = "Priority class is not allowed"

    @property
    def summary(self) -> str:
        return f"Priority class {self.priority_class} is not allowed in queue {self.queue}"

    @property
    def message(self) -> str:
        return f"{self.summary}. Use {listed(self.allowed, 'or') if self.allowed else 'none'}, or ask an admin."


class QueueNotReady(_Barred, frozen=True):
    """`cause` is a CamelCase word, such as a NamespaceQueue's Ready condition has, and `detail` a sentence."""

    queue: str
    cause: str
    detail: str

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
