"""Reasons about shared devices and resource claims (DRA) that hold on every node."""

from scheduler.reasons.base import Reason
from scheduler.reasons.redaction import Harmless


class DevicesUnserved(Reason, frozen=True):
    resource: Harmless
    #: What follows "but".
    problem: Harmless

    stage = "nodes"
    title = "Its devices cannot be given"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.resource, self.problem)

    @property
    def summary(self) -> str:
        return f"Cannot be given {self.resource}"

    @property
    def message(self) -> str:
        return f"A pod asks for {self.resource}, but {self.problem}."


class DeviceClaimNotReady(Reason, frozen=True):
    claim: Harmless
    #: What follows the claim's name, such as "was not found".
    problem: Harmless

    stage = "nodes"
    title = "Device claim is not ready"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.problem)

    @property
    def summary(self) -> str:
        return f"Device claim {self.claim} {self.problem}"

    @property
    def message(self) -> str:
        return f"The ResourceClaim {self.claim} {self.problem}, so no node can take its pod yet."


class WorkBudgetSpent(Reason, frozen=True):
    claims: Harmless

    stage = "nodes"
    title = "Its device selectors are slow"

    @property
    def summary(self) -> str:
        return f"The device selectors of claim {self.claims} are still being evaluated"

    @property
    def message(self) -> str:
        return (
            f"{self.summary}. The job or its tenant has used up its share of the scheduler's work for now, so that "
            "goes on a little each second. Simpler selectors, which read fewer attributes, take less."
        )
