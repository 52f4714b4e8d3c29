"""What every reason has."""

from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal, Self

import msgspec

from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_text

Stage = Literal["manifest", "suspended", "queue", "gang", "nodes", "topology", "pods"]


class Reason(msgspec.Struct, frozen=True):
    """Why a job waits. Events, conditions, REST and pages all word this one value.

    The type of each text field says what it names (see `redaction`). Its wording uses only its fields.
    """

    stage: ClassVar[Stage]
    #: A few words without numbers or names, the same for every job that waits for this kind of reason.
    title: ClassVar[str]

    @property
    def code(self) -> str:
        return type(self).__name__

    @property
    def summary(self) -> str:
        """One short line, for a table."""
        return self.message

    @property
    def message(self) -> str:
        """Whole sentences, with the arithmetic."""
        raise NotImplementedError

    @property
    def permanent(self) -> bool:
        """Whether waiting cannot help: the job, its queue or the cluster has to change."""
        return False

    @property
    def more_nodes_would_help(self) -> bool:
        """Only then may its pods be marked `Unschedulable`, the word for which autoscalers buy nodes."""
        return False

    @property
    def gist(self) -> tuple[str, ...]:
        """The reason without its numbers. While this stays equal, there is no hurry to rewrite a status."""
        return (self.code,)

    def as_data(self) -> Json:
        """JSON for storing and serving: the wording, and the reason's own fields under `details`."""
        return {
            "code": self.code,
            "stage": self.stage,
            "title": self.title,
            "summary": self.summary,
            "message": self.message,
            "permanent": self.permanent,
            "details": self.details,
        }

    @property
    def details(self) -> Json:
        details: Json = plain(self)
        return details

    @classmethod
    def from_details(cls, details: Json) -> Self:
        """Raises ValueError or LookupError."""
        return msgspec.convert(details, cls)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(words: Iterable[str], joiner: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {joiner} {last}" if others else last


def scarcest_first(resource: str) -> tuple[bool, str]:
    return not (is_gpu(resource) or resource.startswith(MODEL_KEY)), resource


def amounts_text(amounts: Mapping[str, int]) -> str:
    """`8 nvidia.com/gpu, 4 cpu and 16Gi memory`."""
    parts = [f"{to_text(name, amounts[name])} {name}" for name in sorted(amounts, key=scarcest_first)]
    return listed(parts) if parts else "no resources"
