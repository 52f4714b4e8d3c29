"""A hero's drain, as the Drains page, the Overview and its Job page show it."""

from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from controlplane.db.accounts.models import User
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job
from controlplane.selectors.drains import list_heroes
from controlplane.services.drains import RETRIABLE
from scheduler.plan.drains import UNDER_WAY, DrainReport
from scheduler.reasons.base import counted
from scheduler.reasons.nodes import PodStuck
from scheduler.reasons.topology import HeroDrain

#: After this many failed drains a hero is flagged.
REPEATED = 2
HEROES_ON_OVERVIEW = 5

_STEPS = ("Tainted", "Evicting", "Placed", "Released")


@dataclass(frozen=True, slots=True)
class DrainStage:
    name: str
    state: str
    tone: str
    icon: str


@dataclass(frozen=True, slots=True)
class HeroPanel:
    job: Job
    drain: DrainReport
    #: Of the drain under way. It names the victims.
    record: Drain | None = None

    @classmethod
    def of(cls, job: Job, record: Drain | None = None) -> "HeroPanel | None":
        return cls(job, msgspec.convert(job.drain, DrainReport), record) if job.drain else None

    @property
    def under_way(self) -> bool:
        return self.drain.state in UNDER_WAY

    @property
    def retriable(self) -> bool:
        return self.drain.state in RETRIABLE

    @property
    def flagged(self) -> bool:
        return self.drain.attempts >= REPEATED or self.drain.state == "exhausted"

    @property
    def started_at(self) -> datetime | None:
        return _moment(self.drain.started_at)

    @property
    def deadline(self) -> datetime | None:
        return _moment(self.drain.deadline)

    @property
    def cool_off_until(self) -> datetime | None:
        return _moment(self.drain.cool_off_until) if self.drain.state == "cooling-off" else None

    @property
    def stuck(self) -> list[str]:
        """What its reasons say of pods that do not stop."""
        said = {each["code"]: each["message"] for each in self.job.reasons}
        slow = said.get(HeroDrain.__name__, "").partition(self.drain.note)[2].strip()
        return [line] if (line := said.get(PodStuck.__name__) or slow) else []

    @property
    def steps(self) -> list[DrainStage]:
        """Only for a drain under way."""
        at = UNDER_WAY.index(self.drain.state)
        doing = ("under way", f"{counted(self.drain.leaving, 'pod')} leaving", "binding")[at]
        return [
            *(DrainStage(name, "done", "good", "circle-check") for name in _STEPS[:at]),
            DrainStage(_STEPS[at], doing, "wait", "clock"),
            *(DrainStage(name, "to come", "muted", "circle-dashed") for name in _STEPS[at + 1 :]),
        ]


def leading_heroes(actor: User) -> list[HeroPanel]:
    return [hero for job in list_heroes(actor=actor)[:HEROES_ON_OVERVIEW] if (hero := HeroPanel.of(job))]


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
