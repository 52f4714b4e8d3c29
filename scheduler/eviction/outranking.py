"""A job of higher priority may take room that is kept for a lesser one, unless pods were evicted for that one."""

from scheduler.eviction.lack import claim_of
from scheduler.framework.claim import Offer
from scheduler.framework.session import Session
from scheduler.framework.site import NOW, SOON
from scheduler.framework.stages import Evictions
from scheduler.placement.bounds import batches_of
from scheduler.placement.holds import Places, hold, is_owed_its_room, release
from scheduler.placement.jobs import place_minimum
from scheduler.reasons.nodes import RoomTaken
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, held_by


def take_kept_room(session: Session, job: Job) -> bool:
    """Binds or pipelines the job's minimum. Those who lose their room keep other room if there is any."""
    priority_of = session.state.priority_of
    if not any(priority_of(each) < priority_of(job) for each in session.nominated):
        return False
    lesser = sorted((each for each in _movable(session) if priority_of(each) < priority_of(job)), key=session.job_order)
    if not lesser:
        return False
    with session.journal.statement() as statement:
        owed = {each for each in lesser if is_owed_its_room(session, each)}
        released = {each: release(session, each) for each in lesser}
        if place_minimum(session, job, NOW) and place_minimum(session, job, SOON):
            return False
        losers = [each for each, places in released.items() if not hold(session, each, places)]
        if any(each in owed or _would_take_it_back(session, each, released[each], job) for each in losers):
            return False
        statement.commit()
    session.nominated[job] = None
    for each in losers:
        session.reasons[each.key] = (RoomTaken("That job has a higher priority."),)
    return True


def _movable(session: Session) -> list[Job]:
    """The holders that are not owed their room, or by counting have room elsewhere for a pod of their minimum."""

    def find() -> list[Job]:
        return [job for job in session.nominated if job.tasks[Status.PIPELINED] and not is_stuck_there(job)]

    def is_stuck_there(job: Job) -> bool:
        shapes = {task.shape for task in job.tasks[Status.PIPELINED].values()}
        # `hold` finds other room only for a minimum, and is content with any one of the pods above it.
        runs = job.ready >= max(1, job.min_member)
        may_move = not runs and any(session.placer.most_slots(job.queue, each, SOON).any() for each in shapes)
        return not may_move and is_owed_its_room(session, job)

    journal = session.journal
    last = journal.entries[journal.moves - 1] if journal.moves else None
    return session.memo.get("movable holders", None, (journal, id(last), journal.moves, len(session.nominated)), find)


def _would_take_it_back(session: Session, loser: Job, places: Places, taker: Job) -> bool:
    """Priority is no protection from reclaim, so a borrower that took the room would only be evicted again."""
    if loser.queue == taker.queue:
        return False
    claim = claim_of(session, loser, held_by(places), batches_of(places), reclaims=True)
    tasks = [*taker.tasks[Status.BOUND].values(), *taker.tasks[Status.PIPELINED].values()]
    answers = {plugin.reclaimable(claim, tasks, ()) for plugin in session.plugins[Evictions.reclaimable]}
    return session.entitles(claim) and Offer.JUST in answers
