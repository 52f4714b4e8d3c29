"""What is known of a crowded world's whole line. It outlives a snapshot, and is renewed in short steps."""

from collections.abc import Iterator

from scheduler.engine.planning.outlook import JOBS_A_STEP, Outlook, Survey
from scheduler.engine.schedule import decide
from scheduler.explain.outcomes import can_only_be_admitted, has_started
from scheduler.explain.world import World
from scheduler.framework.session import Session
from scheduler.plan.timetable import Stay, Timetable
from scheduler.reasons import Reason
from scheduler.state.jobs import Job
from scheduler.times.limits import times_stated

#: An older plan is not used. One of an unchanged world is not renewed before the second.
LIFETIME_S, CURRENT_S = 600.0, 60.0
#: The share of the waiting jobs that a plan may have wrong before it counts as worn.
MOST_WORN = 0.03


class Foresight:
    def __init__(self, world: World) -> None:
        self._world = world
        #: By job: what it asked for when it was last looked at, and its reasons but for those about evictions.
        self._told: dict[str, tuple[object, tuple[Reason, ...]]] = {}
        self._surveyed: dict[str, object] = {}
        self._planned: dict[str, object] = {}
        self._version = -1
        self.table: Timetable | None = None
        self.stays: dict[str, Stay] = {}

    @classmethod
    def of(cls, world: World) -> "Foresight":
        return world.memo.get("foresight", None, None, lambda: cls(world))

    @property
    def is_current(self) -> bool:
        world = self._world
        return bool(self.table and self._version == world.version and abs(world.now - self.table.at) < CURRENT_S)

    @property
    def is_worn(self) -> bool:
        """Whether the plan no longer has many of the waiting jobs right, and a question about one must plan anew."""
        jobs = [job for job in self._world.state.waiting_jobs() if not (has_started(job) or can_only_be_admitted(job))]
        return sum(not (self.covers(job.key) or self._is_starting(job)) for job in jobs) > MOST_WORN * len(jobs)

    def covers(self, key: str = "") -> bool:
        """Whether the plan is recent, and has that job as it is now."""
        world = self._world
        if not self.table or abs(world.now - self.table.at) >= LIFETIME_S:
            return False
        stay = self.stays.get(key)
        is_late = stay and (stay.standing == "running" or (stay.start and stay.start < world.now))
        return not key or (self._planned.get(key) == _wishes(world.state.jobs[key]) and not is_late)

    def reasons(self) -> dict[str, tuple[Reason, ...]]:
        """Of every waiting job. Their numbers may be old."""
        for _ in self._look(anew=False):
            pass
        return {key: reasons for key, (_, reasons) in self._told.items() if reasons}

    def survey(self, *, anew: bool, is_partial: bool = False) -> Iterator[Outlook | None]:
        """The outlook comes last, and the world may change between steps. With `anew`, known reasons are renewed.

        `is_partial` says that no whole plan will be made of it.
        """
        world, survey = self._world, Survey()
        yield from self._look(anew=anew)
        reasons = self.reasons()
        if not is_partial:
            self._version, self._surveyed = world.version, {key: wishes for key, (wishes, _) in self._told.items()}
        while not survey.is_nearly_done:
            survey.step(world.session(), reasons)
            yield None
        # Those that are about to start count as running.
        with world.trial(only=(), told=(), sifted=True):
            world.settle()
            session = world.session()
            while not (outlook := survey.step(session, reasons)):
                pass
        yield outlook

    def take(self, table: Timetable) -> None:
        """The plan that was made of the last survey."""
        self.table, self.stays, self._planned = table, {each.job: each for each in table.stays}, self._surveyed

    def _is_starting(self, job: Job) -> bool:
        """Whether the plan took it to have started just as it is now, as a new plan would again."""
        stay = self.stays.get(job.key)
        return bool(stay and stay.standing == "running" and self._planned.get(job.key) == _wishes(job))

    def _look(self, *, anew: bool) -> Iterator[None]:
        world, state = self._world, self._world.state
        wishes = {job.key: _wishes(job) for job in state.waiting_jobs()}
        self._told = {key: told for key, told in self._told.items() if told[0] == wishes.get(key)}
        due = [key for key in wishes if anew or key not in self._told]
        for first in range(0, len(due), JOBS_A_STEP):
            jobs = [job for key in due[first : first + JOBS_A_STEP] if (job := state.jobs.get(key)) and job.waits]
            session = Session(state, world.config, world.now, world.memo)
            session.woken = set(jobs)
            found = decide(session, jobs).plan.reasons
            self._told |= {job.key: (_wishes(job), found.get(job.key, ())) for job in jobs}
            yield


def _wishes(job: Job) -> object:
    group = job.group and (job.group.metadata.uid, job.group.spec)
    return group, job.queue, times_stated(job), tuple(map(len, job.tasks))
