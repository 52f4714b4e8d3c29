"""Why a queued job is still suspended, when its quota's limit is not the reason."""

from scheduler.manifests.duration import format_duration
from scheduler.reasons.base import Reason, counted
from scheduler.reasons.redaction import Harmless, Prose, QueueName


class BehindInLine(Reason, frozen=True):
    queue: QueueName
    #: As `Kind name`, or "" if it is in another namespace.
    ahead: Harmless
    #: The name of that job's unit.
    unit: Harmless = ""

    stage = "queue"
    title = "Behind a job that waits"

    @property
    def summary(self) -> str:
        return f"Behind {self.ahead or 'a job of another namespace'} in queue {self.queue}"

    @property
    def message(self) -> str:
        first = f"unit {self.unit}" if self.unit else "that one"
        return f"{self.summary}, whose policy is Block: no job is released until {first} fits its quota."


class StartTimedOut(Reason, frozen=True):
    attempts: int
    delay: float

    stage = "queue"
    title = "Did not start in time"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.attempts))

    @property
    def summary(self) -> str:
        return f"Did not start in time after {counted(self.attempts, 'release')}"

    @property
    def message(self) -> str:
        return (
            f"The job was released {counted(self.attempts, 'time')}, and its pods did not start in time. It is "
            f"passed over for {format_duration(self.delay)} from when it was suspended again."
        )


class NoQuota(Reason, frozen=True):
    #: `Kind name` of the quota that would cover the namespace if it were valid, or "".
    invalid: Prose = ""

    stage = "queue"
    title = "No quota for its namespace"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.invalid)

    @property
    def summary(self) -> str:
        return f"Its quota, {self.invalid}, is invalid" if self.invalid else "Its namespace has no quota any more"

    @property
    def message(self) -> str:
        cure = "the quota is repaired (its events name the fault)" if self.invalid else "a quota covers the namespace"
        return f"{self.summary}. The job stays held until {cure}, or you resume it."


class CannotRelease(Reason, frozen=True):
    cause: Prose

    stage = "queue"
    title = "Cannot be released"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.cause)

    @property
    def message(self) -> str:
        return f"The job cannot be released: {self.cause.rstrip('.')}."


class RoomPromised(Reason, frozen=True):
    stage = "nodes"
    title = "Others are starting"

    @property
    def message(self) -> str:
        return "The room that is free is for jobs that were admitted before it, and whose pods are on their way."


class Released(Reason, frozen=True):
    stage = "nodes"
    title = "Released, and starting"

    @property
    def message(self) -> str:
        return "Its quota has released it, and its pods are not all running yet."
