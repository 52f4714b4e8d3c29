"""Reasons about shared devices that hold on every node."""

from scheduler.reasons.base import Reason


class DevicesUnserved(Reason, frozen=True):
    resource: str
    #: What follows "but".
    problem: str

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
