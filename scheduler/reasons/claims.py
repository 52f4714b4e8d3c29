"""Reasons that concern a pod's resource claims (DRA)."""

from scheduler.reasons.base import Reason


class DeviceClaimNotReady(Reason, frozen=True):
    claim: str
    #: What follows the claim's name, such as "was not found".
    problem: str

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
