"""Keeping room for a waiting job, from session to session."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Keeping
from scheduler.framework.stages import Counting, Keeps
from scheduler.manifests.amounts import Amounts, excess, total_of
from scheduler.manifests.names import KEEPS_ROOM
from scheduler.placement.confinement import within_its_rules
from scheduler.placement.kept.demand import Demand, demand_of, minimum_of
from scheduler.placement.kept.soonest import Found, Prospect
from scheduler.placement.lending import binds, kept_rooms, outranks, seniority
from scheduler.placement.models import charges_of, is_metered, models_of, on_model
from scheduler.plan.timetable import KeptRoom
from scheduler.reasons.queue import OverLimit
from scheduler.state.arrays import Floats, Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Batch, Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status
from scheduler.times.limits import LimitBook
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import RunBook
from scheduler.times.windows import Window, WindowBook

#: For so long, room that is free is not looked for again while its owner's pods are being made.
JUST_FREED_S = 5.0


def kept_before(state: State) -> dict[str, KeptRoom]:
    """The owners that an earlier scheduler had. Their room has yet to be found again, so they have no nodes."""
    return {
        job.key: KeptRoom(job.group.metadata.uid, job.created, None, {})
        for job in state.waiting_jobs()
        if job.group and any((each.type, each.status) == (KEEPS_ROOM, "True") for each in job.group.status.conditions)
    }


def restore_kept_rooms(session: Session, looked_at: Container[Job]) -> None:
    """Each owner in turn moves to sooner room, if there is any beside the others'. So none is put off by another.

    An owner that the session does not look at keeps what it has.
    """
    state = session.state
    if not state.kept:
        return
    former: dict[Job, Keeping] = {}
    for key, room in state.kept.items():
        if (job := state.jobs.get(key)) and job.waits and job.group and job.group.metadata.uid == room.uid:
            (session.kept if room.amounts else former)[job] = as_arrays(session, room)
    for job in sorted(session.kept, key=lambda job: (-state.priority_of(job), seniority(session, job))):
        old = session.kept[job]
        if job not in looked_at:
            coming = state.book(RunBook).coming_on(old.columns, old.start, session.now)
            session.kept[job] = replace(old, coming=coming)
        # Room that was kept once stays kept, also if its start becomes unknown.
        elif not _keep_again(session, job, old):
            del session.kept[job]
    # Users can write that condition too, so these come one by one, within the bounds that hold for new owners.
    for job in sorted(former, key=lambda job: (-state.priority_of(job), job.created, job.key)):
        _keep_again(session, job, former[job])


def _keep_again(session: Session, job: Job, old: Keeping) -> bool:
    is_waiting = job in session.jobs and _is_in_line(session, job)
    if not (is_waiting and session.keeps_room(job)):
        return False
    return (job in session.kept and _only_awaits_its_pods(session, job, old)) or _keep(session, job, old)


def _only_awaits_its_pods(session: Session, job: Job, room: Keeping) -> bool:
    """Its room has stood free since a moment ago, so none is sooner, and its pods are about to be tried on it."""
    if not (job.awaits_pods and 0 <= session.now - room.start < JUST_FREED_S):
        return False
    return bool((session.state.nodes.free(Room.IDLE)[:, room.columns] >= room.amounts).all())


def keep_room_for(session: Session, job: Job) -> bool:
    """For a job whose turn it is, and that has found no room. Returns whether it has room kept from now on."""
    if room := session.kept.get(job):
        if room.start <= session.now and job.has_its_pods:
            del session.kept[job]  # it lacks more than room
        return False
    if not (_is_in_line(session, job) and (keeps := session.keeps_room(job))):
        return False
    return _keep(session, job, None, only_known=keeps is Keeps.IF_KNOWN)


def kept_for_the_plan(session: Session) -> dict[str, KeptRoom]:
    nodes, rooms = session.state.nodes, {}
    for job, room in kept_rooms(session):
        assert job.group
        amounts = {
            nodes.names[column]: {name: int(amount) for name, amount in zip(nodes.rows, own, strict=True) if amount}
            for column, own in zip(room.columns.tolist(), room.amounts.T.tolist(), strict=True)
        }
        start = room.start if room.start < UNKNOWN else None
        rooms[job.key] = KeptRoom(job.group.metadata.uid, room.since, start, amounts, room.asked, room.with_devices)
        if start is not None:
            # If a job there outlives its estimate, other room may be free sooner.
            ends = session.state.book(RunBook).ends_on(room.columns, session.now)
            if (due := float(ends.min(initial=start))) > session.now:
                session.wake_by(due)
    return rooms


def _is_in_line(session: Session, job: Job) -> bool:
    stands_aside = job in session.unplaceable or job in session.held_back or job in session.draining
    if stands_aside or job.hopeless or job.count(Status.PIPELINED, Status.BOUND) or job.ready >= max(1, job.min_member):
        return False
    return not session.invalid(job) if job.has_its_pods else bool(job.templates and job.awaits_pods == job.admitted)


def _keep(session: Session, job: Job, old: Keeping | None, *, only_known: bool = False) -> bool:
    minimum = minimum_of(session, job)
    if not minimum or not (allowed := _within_quota(session, job, [each[0] for each in minimum], old)):
        return False
    demand, others = (
        demand_of(session, job, minimum),
        np.zeros((len(session.state.nodes.rows), session.state.nodes.size)),
    )
    for owner, room in kept_rooms(session):
        if binds(session, owner, job):
            others[:, room.columns] += room.amounts
    as_of = session.journal, session.journal.moves, session.journal.rollbacks
    prospect = session.memo.get("prospect", None, as_of, lambda: Prospect.of(session))
    demand = demand if allowed[1] is None else demand.on(allowed[1])
    for ahead, nodes in session.crowded_out.items() if not old else ():
        if not outranks(session, job, ahead):
            demand = demand.on(~nodes)
    if not (found := _beside_windows(session, job, prospect, demand, others, only_known)):
        # Or else new owners would keep coming, and a job that needs nearly all nodes would never find them unkept.
        if not old and others.any() and (alone := prospect.soonest(demand, 0 * others, only_known=only_known)):
            session.crowded_out[job] = alone.taken.sum(axis=0) > 0
        return False
    if not old and found.start <= session.now and job.has_its_pods:
        return False
    columns = np.flatnonzero(found.taken.any(axis=0))
    session.kept[job] = Keeping(
        old.since if old else session.now,
        found.start,
        columns,
        found.taken[:, columns],
        found.coming[:, columns],
        demand.with_devices,
        allowed[0],
    )
    return True


def _within_quota(
    session: Session, job: Job, batches: list[Batch], old: Keeping | None
) -> tuple[Amounts, Mask | None] | None:
    """What it would cost its queue, and the nodes that it may use. None if its quota would not let it start."""

    def is_refused(asked: Amounts) -> bool:
        if not (limit := session.queue_limits(job, asked)):
            return False
        if not old or old.start >= UNKNOWN or limit.permanent:
            return True
        # The quota that was lent along with its room comes back in time.
        book, holders = session.state.book(RunBook), session.state.charges.holders.get(job.queue, {}).values()
        going = total_of(each.allocated for each in holders if book.end_of(each, session.now) <= old.start)
        return session.queue_limits(job, excess(asked, going)) is not None

    site, asked = within_its_rules(session, job, SOON), charges_of(session, job, batches, None)
    if is_refused(asked) or (not (old or job.admitted) and _is_promised_away(session, job)):
        return None
    shapes = [each.shape for each in batches]
    if not any(is_metered(session, each) for each in shapes) or not (models := models_of(session, job, shapes)):
        return asked, site.within
    usable = [each for each in models if not is_refused(charges_of(session, job, batches, each))]
    hosts = [on_model(session, job, shapes, site, each).within for each in usable]
    return (asked, np.logical_or.reduce([each for each in hosts if each is not None])) if usable else None


def _is_promised_away(session: Session, job: Job) -> bool:
    """Whether a set limit's rest is held for others, such as a driver's executors. Kept room would admit the job."""
    with session.counting_only(Counting.FIRM):
        refusals = [each for each in session.refusals_to_enqueue(job) if isinstance(each, OverLimit)]
    return any(short.inqueue and short.limited_by == "capability" for each in refusals for short in each.shortfalls)


def _beside_windows(
    session: Session, job: Job, prospect: Prospect, demand: Demand, others: Floats, only_known: bool
) -> Found | None:
    """The sooner of: off the reservations that it would meet, and after the first maintenance among them.

    Room after a booking would be kept from the queues that it is for. Room after maintenance must have a start, or
    it could not be lent until then.
    """
    book, limit = session.state.book(WindowBook), session.state.book(LimitBook).limit_of(job)
    bookings = [each for each in book.windows(session.now) if each.queues and not book.invites(each, job.queue)]
    best, not_before = None, 0.0
    while True:
        met: dict[str, Window] = {}
        usable = demand
        while found := prospect.soonest(usable, others, only_known=only_known, not_before=not_before):
            at = found.start if found.start < UNKNOWN else session.now
            booked = (w for w in bookings if w.end <= at)
            barring = [w for w in (*booked, *book.barring(job.queue, limit, at)) if found.taken[:, w.nodes].any()]
            if not barring:
                break
            for window in barring:
                usable = usable.on(~window.nodes)
                if window.queues:
                    demand = demand.on(~window.nodes)
                else:
                    met[window.name] = window
        if found and (not best or found.start < best.start):
            best = found
        not_before, only_known = min((each.end for each in met.values()), default=UNKNOWN), True
        if not_before >= (best.start if best else UNKNOWN):
            return best


def as_arrays(session: Session, room: KeptRoom) -> Keeping:
    nodes = session.state.nodes
    there = {nodes.records[name].index: own for name, own in room.amounts.items() if name in nodes.records}
    amounts = np.array([[own.get(name, 0) for own in there.values()] for name in nodes.rows], float)
    start = UNKNOWN if room.start is None else room.start
    return Keeping(
        room.since, start, np.array(list(there), np.int64), amounts, 0 * amounts, room.with_devices, room.asked
    )
