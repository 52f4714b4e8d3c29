"""Reasons from before and after scheduling."""

from scheduler.reasons.base import Reason, counted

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
    pod: str
    #: The kubelet's CamelCase word, and its message.
    cause: str
    detail: str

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
