"""The plan over time of a world, and the expected start that it gives each waiting job."""

from scheduler.engine.planning.outlook import is_held_by_load, outlook_of, waiting_helps
from scheduler.engine.planning.planner import plan_ahead
from scheduler.explain.answers import ExpectedStart
from scheduler.explain.foresight import Foresight
from scheduler.explain.outcomes import baseline, baseline_for, can_only_be_admitted, has_started, reasons_in
from scheduler.explain.world import World
from scheduler.plan.timetable import Stay, Timetable
from scheduler.reasons.base import listed

MOST_TIMERS = 5
_SOURCES = {"declared": "declared run times", "history": "the history of like jobs", "limit": "time limits"}


def timetable(world: World) -> Timetable:
    """The jobs that would start with no change at all count as running. A crowded world's may be minutes old."""
    if world.is_crowded:
        table = _foresight(world).table
        assert table
        return table
    return exact_timetable(world)


def exact_timetable(world: World) -> Timetable:

    def work_out() -> Timetable:
        outcome = baseline(world)
        with world.trial(only=outcome.moved, told=()):
            world.settle()
            outlook = outlook_of(world.session(), outcome.reasons)
        return plan_ahead(outlook)

    return world.memo.get("timetable", None, (world.version, world.now), work_out)


def stays_by_job(world: World, key: str = "") -> dict[str, Stay]:
    """The plan has that job as it is now. In a crowded world it may end with that job's start."""
    version = world.version, world.now
    if world.is_crowded:
        if (foresight := _foresight(world)).covers(key):
            return foresight.stays
        return world.memo.get("stays until", key, version, lambda: _stays_until(world, key), keep=4)
    return world.memo.get("stays", None, version, lambda: {each.job: each for each in timetable(world).stays})


def expected_start(world: World, key: str) -> ExpectedStart:
    """Jobs that are submitted later, and may go first, are not foreseen."""
    outcome, job = baseline_for(world, key), world.state.jobs[key]
    if has_started(job) or key in outcome.started:
        return ExpectedStart(world.now, world.now, world.now, "It has its room, or gets it as soon as that is free.")
    reasons = reasons_in(outcome, job)
    stay = stays_by_job(world, key).get(key) if waiting_helps(job, reasons) else None
    if not stay or stay.start is None or stay.standing == "running":
        if is_held_by_load(reasons):
            return _unknown("It waits for the nodes' measured load to fall, which is not foreseen.")
        if not reasons or any(each.permanent or each.stage in ("gang", "manifest") for each in reasons):
            return _unknown("Waiting alone will not start it.")
        if (alarm := _start_by_a_timer(world, key)) is not None:
            return ExpectedStart(alarm, alarm, alarm, "It is placed then, by one of the scheduler's own timers.")
        return _unknown("It waits for jobs that have no limit, declare no run time and have no history.")
    sources = listed(_SOURCES[each] for each in stay.rests_on) if stay.rests_on else "the scheduler's own timers"
    what = "admitted" if can_only_be_admitted(job) else "placed"
    unless = "no job of a higher rank comes" if stay.standing == "kept" else "no new job goes ahead of it"
    basis = f"It is {what} then if other jobs end as expected, going by {sources}, and {unless}."
    return ExpectedStart(stay.earliest, stay.start, stay.latest, basis)


def _foresight(world: World) -> Foresight:
    if not (foresight := Foresight.of(world)).covers():
        *_, outlook = foresight.survey(anew=False)
        assert outlook
        foresight.take(plan_ahead(outlook))
    return foresight


def _stays_until(world: World, key: str) -> dict[str, Stay]:
    """For a job that is newer than the plan."""
    *_, outlook = Foresight.of(world).survey(anew=False, is_partial=True)
    assert outlook
    return {each.job: each for each in plan_ahead(outlook, until=key).stays}


def _start_by_a_timer(world: World, key: str) -> float | None:
    """Such as the opening of a zone, or the end of a protection. No job is taken to end meanwhile."""
    with world.trial(only={key}, told=()):
        world.pass_time(world.now)
        for _ in range(MOST_TIMERS):
            wake_at = world.settle().wake_at
            if has_started(world.state.jobs[key]):
                return world.now
            if not wake_at or wake_at <= world.now:
                break
            world.now = wake_at
    return None


def _unknown(why: str) -> ExpectedStart:
    return ExpectedStart(None, None, None, why)
