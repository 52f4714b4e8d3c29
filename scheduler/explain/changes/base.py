"""What every change has."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

from scheduler.explain.answers import Patch, Step, StepCode
from scheduler.explain.world import World
from scheduler.manifests.kinds import kind_of
from scheduler.manifests.meta import Json, Manifest
from scheduler.reasons.redaction import Redactor, redact
from scheduler.state.jobs import Job


@dataclass(frozen=True)
class Change:
    """It holds what is meant, not patches, so that it can be combined with any others."""

    #: Whether several of its kind are worth showing side by side.
    has_alternatives: ClassVar[bool] = False

    @property
    def code(self) -> StepCode:
        return StepCode(type(self).__name__)

    @property
    def target(self) -> Hashable:
        """Of two changes with one target, the later takes the earlier's place."""
        return type(self).__name__

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        """For the objects as they are now. None if it cannot be written down.

        `shown` is this change as the asker may see it. Take the names for the message from that.
        """
        raise NotImplementedError

    def complete(self, world: World, job: Job, step: Step) -> Step:
        """Once every change's patches are applied, brings about what no patch can."""
        return step

    def redacted(self, redactor: Redactor | None) -> Self:
        return redact(self, redactor)

    def turn(self, world: World) -> int:
        """Lower ones are applied first. Above 0 if a later change of its kind can make it needless."""
        return 0

    def after(self, earlier: Self) -> Self:
        """This change, if it was found necessary with the earlier one in force."""
        return self

    @property
    def size(self) -> int:
        """Above 1 if smaller ones are worth trying."""
        return 1

    def resized(self, size: int) -> Self:
        return self

    def implied(self, world: World) -> Iterable[Self]:
        """Changes that it makes along the way, and that may have to be larger than it does itself."""
        return ()

    def parts_left_out(self) -> Iterable[Self]:
        """Smaller changes that are not told apart by size alone."""
        return ()


def merge(obj: Manifest, patch: Json) -> Patch:
    return Patch(kind_of(obj).name, obj.metadata.namespace, obj.metadata.name, merge=patch)


def delete(obj: Manifest) -> Patch:
    return Patch(kind_of(obj).name, obj.metadata.namespace, obj.metadata.name, delete=True)
