"""Reasons of the node stage: the job is admitted, and its pods have nowhere to go."""

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.quantity import to_text
from scheduler.reasons.base import Reason, amounts_text, counted, listed, scarcest_first
from scheduler.reasons.causes import CauseCode, NodeCount, ReasonWithCauses
from scheduler.reasons.redaction import Harmless, ObjectKey, Prose

_OF_ROOM = (CauseCode.INSUFFICIENT, CauseCode.KEPT, CauseCode.DEVICES_TAKEN, CauseCode.RESERVED)


class NodesUnfit(ReasonWithCauses, frozen=True):
    """Of `needed` pods that each ask for `request`, only `fit` have a node.

    `causes` tell why the next has none. A node counts once for the first rule that it fails, or else for each
    resource that it is short of.
    """

    needed: int
    fit: int
    request: Amounts
    nodes: int
    causes: tuple[NodeCount, ...]
    #: Whether the nodes could not hold the pods even if nothing else ran.
    never: bool = False
    #: Whether these pods are above the gang's minimum.
    extra: bool = False
    #: For each resource of which one pod asks more than any node has, the most that one has.
    largest: Amounts = {}

    stage = "nodes"
    title = "No node has room"

    @property
    def permanent(self) -> bool:
        return self.never

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.never), str(self.extra), *sorted(each.cause.text for each in self.causes))

    @property
    def _pods(self) -> str:
        return counted(self.needed, "extra pod" if self.extra else "pod")

    @property
    def summary(self) -> str:
        if not self.causes:
            return "The cluster has no nodes"
        for resource in sorted(self.largest, key=scarcest_first):
            has = to_text(resource, self.largest[resource])
            return f"A pod needs {amounts_text({resource: self.request[resource]})}; the largest node has {has}"
        # The nodes that it may use say more than the many that it never could.
        first = next((each for each in self.causes if each.cause.code in _OF_ROOM), self.causes[0])
        return f"Room for {self.fit} of {self._pods}; {counted(first.nodes, 'node')} {first.cause.text}"

    @property
    def message(self) -> str:
        if not self.causes:
            return f"{self.summary}, so 0/0 nodes are available for pods of {amounts_text(self.request)}."
        causes = ", ".join(f"{each.nodes} {each.cause.text}" for each in self.causes)
        message = (
            f"There is room for {self.fit} of {self._pods} asking for {amounts_text(self.request)}. "
            f"{'For the next, ' if self.fit else ''}0/{self.nodes} nodes are available: {causes}."
        )
        if absent := [name for name, most in self.largest.items() if not most]:
            message += f" No node has any {' or '.join(absent)}."
        if smaller := {name: most for name, most in self.largest.items() if most}:
            message += f" No node has more than {amounts_text(smaller)}."
        return f"{message} The nodes could not hold the job even if nothing else ran." if self.never else message


class RoomBeingFreed(Reason, frozen=True):
    """The job has its place, on nodes where other pods are still shutting down."""

    pods: int
    nodes: int

    stage = "nodes"
    title = "Room is being freed"

    @property
    def summary(self) -> str:
        return f"Waits for pods to leave {counted(self.nodes, 'node')}"

    @property
    def message(self) -> str:
        return (
            f"Room for {counted(self.pods, 'pod')} is held on {counted(self.nodes, 'node')}, "
            "where other pods are still shutting down."
        )


class PodStuck(Reason, frozen=True):
    """`pod` is the first of `pods` that are long past their deletion deadline, on nodes that the job may use."""

    pod: ObjectKey
    pods: int

    stage = "nodes"
    title = "A deleted pod does not go"

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Pod {self.pod} is stuck terminating"

    @property
    def message(self) -> str:
        others = f", as {'is' if self.pods == 2 else 'are'} {counted(self.pods - 1, 'other')}" if self.pods > 1 else ""
        return f"{self.summary} on a node that the job could use{others}. A finalizer or the kubelet keeps its room."


class VictimsShielded(Reason, frozen=True):
    """The job could evict enough to start, if `jobs` running jobs were not shielded."""

    jobs: int
    shields: tuple[Harmless, ...]

    stage = "nodes"
    title = "Its room is shielded"

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, *self.shields)

    @property
    def summary(self) -> str:
        return f"The pods that it may evict are shielded by {listed(self.shields)}"

    @property
    def message(self) -> str:
        jobs = f"{counted(self.jobs, 'job')} there {'is' if self.jobs == 1 else 'are'}"
        return f"It may evict other work for its room, but {jobs} shielded by {listed(self.shields)}."


class RoomTaken(Reason, frozen=True):
    """The job was placed, and lost its place in the same session. `cause` is a sentence."""

    cause: Prose

    stage = "nodes"
    title = "Room went to another job"

    @property
    def summary(self) -> str:
        return "Its room went to a job with a better claim"

    @property
    def message(self) -> str:
        return f"{self.summary}. {self.cause}"


class ClaimNotReady(Reason, frozen=True):
    claim: Harmless
    #: What follows the claim's name, such as "was not found".
    problem: Harmless

    stage = "nodes"
    title = "Volume is not ready"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.problem)

    @property
    def summary(self) -> str:
        return f"Claim {self.claim} {self.problem}"

    @property
    def message(self) -> str:
        return f"The PersistentVolumeClaim (PVC) {self.claim} {self.problem}, so no node can take its pod yet."
