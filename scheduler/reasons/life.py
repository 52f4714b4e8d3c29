"""Reasons from before, beside and after scheduling."""

from scheduler.reasons.base import Reason, counted
from scheduler.reasons.redaction import Harmless, Prose

_MEANINGS = {
    "ErrImagePull": "cannot pull an image",
    "ImagePullBackOff": "cannot pull an image",
    "InvalidImageName": "has an invalid image name",
    "CrashLoopBackOff": "keeps crashing",
    "CreateContainerConfigError": "lacks a Secret or ConfigMap, or has a bad setting",
}


class Suspended(Reason, frozen=True):
    stage = "suspended"
    title = "Suspended"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def message(self) -> str:
        return "The job is suspended, and asks for nothing until it is resumed."


class PodsNotRunning(Reason, frozen=True):
    """Pods have their nodes, and the kubelet cannot keep them running. The other fields are the first one's."""

    pods: int
    pod: Harmless
    #: The kubelet's CamelCase word, and its message.
    cause: Harmless
    detail: Prose

    stage = "pods"
    title = "Pods are placed but not running"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, _MEANINGS.get(self.cause, self.cause))

    @property
    def summary(self) -> str:
        return f"{counted(self.pods, 'pod')} placed but not running ({self.cause})"

    @property
    def message(self) -> str:
        detail = f": {self.detail.rstrip('.')}" if self.detail else ""
        meaning = _MEANINGS.get(self.cause, "cannot start")
        held = f"The job holds its room, with {counted(self.pods, 'pod')} not running"
        return f"{held}. {self.pod} {meaning} ({self.cause}){detail}."


class LeftToVolcano(Reason, frozen=True):
    """Pumice would act for the job, but only observes."""

    stage = "gang"
    title = "Waiting for Volcano"

    #: What Pumice would do now, such as "start it".
    would: Harmless

    @property
    def summary(self) -> str:
        return f"Pumice would {self.would}"

    @property
    def message(self) -> str:
        return f"Pumice only observes this cluster. It would {self.would} now, and Volcano has not."
