"""Reasons that lie in the job itself: its manifests, and how many of its pods can be scheduled."""

from scheduler.manifests.quantity import to_text
from scheduler.reasons.base import Reason, amounts_text, counted, listed
from scheduler.reasons.redaction import Harmless, Prose


class SetAside(Reason, frozen=True):
    """An object that the job depends on cannot be read."""

    kind: Harmless
    name: Harmless
    error: Prose

    stage = "manifest"
    title = "Unreadable manifest"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.kind, self.error)

    @property
    def summary(self) -> str:
        return f"{self.kind} {self.name} cannot be read"

    @property
    def message(self) -> str:
        return f"{self.kind} {self.name} cannot be read and is set aside: {self.error}."


class UnsupportedRule(Reason, frozen=True):
    rules: tuple[Harmless, ...]

    stage = "manifest"
    title = "Unsupported rule"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Not supported: {listed(self.rules)}"

    @property
    def message(self) -> str:
        lack = f"This scheduler config has no support for {listed(self.rules)}"
        return f"{lack}, so the job waits rather than break a hard rule."


class GroupMissing(Reason, frozen=True):
    group: Harmless

    stage = "gang"
    title = "PodGroup does not exist"

    @property
    def summary(self) -> str:
        return f"PodGroup {self.group} does not exist"

    @property
    def message(self) -> str:
        return f"The pods name PodGroup {self.group}, which was not found. They are scheduled once it exists."


class AnotherGangStarts(Reason, frozen=True):
    """Its operator makes its pods in steps, as does that of a gang that has taken its first."""

    resource: Harmless
    needs: int
    #: What the other gangs have yet to take.
    coming: int
    free: int

    stage = "gang"
    title = "Another gang is starting"

    @property
    def summary(self) -> str:
        return f"Needs {amounts_text({self.resource: self.needs})} in all, after a gang that is starting"

    @property
    def message(self) -> str:
        needs, coming, free = (to_text(self.resource, each) for each in (self.needs, self.coming, self.free))
        return (
            f"It starts in steps, and needs {needs} {self.resource} in all. {free} are free, and gangs that have "
            f"begun to start need {coming} more. Its first pods wait, so that neither keeps the other from running."
        )


class TooFewPods(Reason, frozen=True):
    """`role` is "" for the gang as a whole."""

    have: int
    need: int
    role: Harmless = ""

    stage = "gang"
    title = "Gang is incomplete"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.role)

    @property
    def _pods(self) -> str:
        return counted(self.need, f"{self.role} pod".strip())

    @property
    def summary(self) -> str:
        return f"Has {self.have} of {self._pods}"

    @property
    def message(self) -> str:
        field = "minTaskMember" if self.role else "minMember"
        return f"Not enough pods exist: the gang needs {self._pods} ({field}) and has {self.have}."


class TooFewSubgroups(Reason, frozen=True):
    policy: Harmless
    have: int
    need: int

    stage = "gang"
    title = "Gang is incomplete"

    @property
    def summary(self) -> str:
        return f"Has the pods for {self.have} of {counted(self.need, 'subgroup')}"

    @property
    def message(self) -> str:
        return (
            f"Not enough pods exist: subgroup policy {self.policy} needs {counted(self.need, 'whole subgroup')} "
            f"(minSubGroups) and has the pods for {self.have}."
        )


class SubgroupIncomplete(Reason, frozen=True):
    subgroup: Harmless
    have: int
    need: int
    #: How many more subgroups lack pods.
    others: int

    stage = "gang"
    title = "Subgroup is incomplete"

    @property
    def summary(self) -> str:
        return f"Subgroup {self.subgroup} has {self.have} of {counted(self.need, 'pod')}"

    @property
    def message(self) -> str:
        others = f" So it is with {counted(self.others, 'other subgroup')}." if self.others else ""
        return f"{self.summary} (subGroupSize), and starts only whole.{others}"


class PodsBeingMade(Reason, frozen=True):
    """A Volcano Job is admitted, and its controller has yet to make its minimum of pods."""

    have: int
    need: int

    stage = "gang"
    title = "Pods are being created"

    @property
    def summary(self) -> str:
        return f"Admitted; {self.have} of {counted(self.need, 'pod')} created"

    @property
    def message(self) -> str:
        return f"The job is admitted, and {self.have} of the {counted(self.need, 'pod')} that it needs exist so far."


class NextSession(Reason, frozen=True):
    """The job has just been given its minimum, out of turn."""

    pods: int

    stage = "gang"
    title = "Extra pods are next"

    @property
    def message(self) -> str:
        return f"The job has its minimum, and {counted(self.pods, 'extra pod')} will be tried in the next session."


class PodsGated(Reason, frozen=True):
    pods: int
    gates: tuple[Harmless, ...]

    stage = "gang"
    title = "Scheduling gates"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, *self.gates)

    @property
    def summary(self) -> str:
        return f"{counted(self.pods, 'pod')} behind scheduling gates"

    @property
    def message(self) -> str:
        return f"Scheduling gates hold back {counted(self.pods, 'pod')}: {listed(self.gates)}."


class ActionMissing(Reason, frozen=True):
    action: Harmless

    stage = "manifest"
    title = "Scheduler config lacks an action"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def message(self) -> str:
        return f"The scheduler config does not run the action {self.action}, which places pods like these."
