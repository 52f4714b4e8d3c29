"""Reasons that come of a failing node, or of pods that do not come up or have only just done so."""

from datetime import UTC, datetime

from scheduler.reasons.base import Reason, counted
from scheduler.reasons.redaction import Harmless


def _clock(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC"


class NodeNotReady(Reason, frozen=True):
    """Some of its pods are on nodes that are not ready. `pod` and `node` are the first one's."""

    pods: int
    pod: Harmless
    node: Harmless
    #: Whether that pod is being deleted.
    lost: bool
    #: Whether Pumice does nothing about it, since many nodes are affected.
    outage: bool

    stage = "pods"
    title = "Node is not ready"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.node, str(self.lost), str(self.outage))

    @property
    def summary(self) -> str:
        return f"{counted(self.pods, 'pod')} on a node that is not ready ({self.node})"

    @property
    def message(self) -> str:
        others = f" So it is with {counted(self.pods - 1, 'more pod')}." if self.pods > 1 else ""
        outlook = "Kubernetes deletes the pod unless the node comes back."
        if self.outage:
            outlook = "Many nodes are not ready, so Pumice waits for them to come back."
        elif self.lost:
            outlook = "The pod is lost, and its name stays taken until the node is back or its object is removed."
        return f"Pod {self.pod} is on node {self.node}, which is not ready.{others} {outlook}"


class GangBroken(Reason, frozen=True):
    """It has run, and is now below its minimum."""

    have: int
    need: int
    #: When its other pods are evicted, in Unix seconds, or 0 if that is not planned.
    release_at: int

    stage = "pods"
    title = "Gang has lost pods"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.release_at))

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"Lost pods; has {self.have} of {self.need}"

    @property
    def message(self) -> str:
        text = f"The gang is down to {self.have} of its {counted(self.need, 'pod')}, and is first in line for the rest."
        if self.release_at:
            text += f" Unless it is whole by {_clock(self.release_at)}, it gives up its room and waits to start again."
        return text


class BackingOff(Reason, frozen=True):
    """It gave up its room because its pods did not come up."""

    attempts: int
    #: In Unix seconds.
    until: int

    stage = "gang"
    title = "Pausing after a failed start"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.until))

    @property
    def summary(self) -> str:
        return f"Its pods did not come up; next try at {_clock(self.until)}"

    @property
    def message(self) -> str:
        return (
            f"Its pods did not all run in time in {counted(self.attempts, 'attempt')}, so it made way for another job. "
            f"It tries again at {_clock(self.until)}. Its pods' events say what kept them from starting."
        )


class VictimsTooYoung(Reason, frozen=True):
    """It could evict for its room, but for jobs that their queue's `min-runtime` still covers."""

    jobs: int
    #: When the first of them has had that time, in Unix seconds.
    until: int

    stage = "nodes"
    title = "Its room is in use for a least run time"

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"The jobs that it may evict keep their room until {_clock(self.until)} at least"

    @property
    def message(self) -> str:
        jobs = f"{counted(self.jobs, 'job')} there {'has' if self.jobs == 1 else 'have'}"
        return (
            f"It may evict other work for its room, but {jobs} not yet run for the queue's min-runtime. "
            f"The first can be evicted at {_clock(self.until)}."
        )


class LastRunStopping(Reason, frozen=True):
    """All its pods were evicted, and their successors must not run beside them."""

    pods: int

    stage = "gang"
    title = "Its last run is still stopping"

    @property
    def summary(self) -> str:
        return f"Waits for {counted(self.pods, 'evicted pod')} to stop"

    @property
    def message(self) -> str:
        return f"{self.summary}, so that its next run does not start beside the last."
