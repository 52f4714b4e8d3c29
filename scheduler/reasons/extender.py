"""Reasons that come from the scheduler extender."""

from scheduler.reasons.base import Reason
from scheduler.reasons.redaction import Harmless, Prose


class ExtenderFailed(Reason, frozen=True):
    #: The hook that was called, such as `predicate`.
    call: Harmless
    problem: Prose

    stage = "nodes"
    title = "The extender failed"

    @property
    def summary(self) -> str:
        return "The scheduler extender failed"

    @property
    def message(self) -> str:
        return f"The {self.call} call to the scheduler extender failed: {self.problem}. It will be tried again."


class ExtenderRefused(Reason, frozen=True):
    #: What follows "the extender", such as "does not admit the job".
    verdict: Prose

    stage = "queue"
    title = "The extender holds it back"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.verdict)

    @property
    def summary(self) -> str:
        return f"The scheduler extender {self.verdict}"

    @property
    def message(self) -> str:
        return f"{self.summary}. It will be asked again."
