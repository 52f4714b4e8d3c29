"""No victim goes that the job could do without."""

from collections.abc import Sequence

from scheduler.framework.bundles import Taken
from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Cohort
from scheduler.framework.stages import Granting
from scheduler.manifests.amounts import on_nodes
from scheduler.placement.clashes import can_clash, clashes_on_node, matters_from_afar
from scheduler.placement.holds import release, waiting_for_room
from scheduler.placement.jobs import place_minimum
from scheduler.reasons.nodes import RoomTaken
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, held_by


def reprieve(session: Session, job: Job, taken: list[Taken]) -> list[Taken]:
    """Lets every victim stay that the placed job can do without, the dearest first. Returns the others."""
    return _reprieve(session, [job], taken, set())


def reprieve_among_claims(session: Session) -> None:
    """A later claim may have freed more than it needs, so that an earlier one can do with fewer victims, or none."""
    claims = session.taken
    if sum(map(bool, claims.values())) < 2:
        return
    left = dict(claims)
    for job in sorted(claims, key=lambda job: -sum(each.loss for each in claims[job])):
        if not left[job] or job.ready:
            continue
        with session.journal.statement() as statement:
            release(session, job)
            gangs = {
                each.bundle.tasks[0].job
                for other in left
                if other is not job
                for each in left[other]
                if each.bundle.is_whole
            }
            gone = _reprieve(session, list(session.nominated), left[job], gangs)
            if len(gone) < len(left[job]) and not place_minimum(session, job, SOON):
                statement.commit()
                left[job], session.reasons[job.key] = gone, (waiting_for_room(job),)
    _reprieve(session, list(session.nominated), [each for taken in left.values() for each in taken], set())


def _reprieve(session: Session, jobs: Sequence[Job], taken: list[Taken], gone_by_gang: set[str]) -> list[Taken]:
    state, placed = session.state, [task for job in jobs for task in job.tasks[Status.PIPELINED].values()]
    on_node: dict[str, set[Cohort]] = {}
    for task in placed:
        on_node.setdefault(task.node, set()).add(Cohort(task.shape, state.neighbours.terms_picking(task)))
    touchy = [cohort for cohort in set().union(*on_node.values()) if can_clash(cohort)]
    asked = {cohort: on_nodes(cohort.shape.request) for cohorts in on_node.values() for cohort in cohorts}
    nothing_more = {
        job: dict.fromkeys((*held_by(job.tasks[Status.PIPELINED].values()), *job.claimed), 0) for job in jobs
    }

    def is_in_the_way(move: Move) -> bool:
        task, node = move.tasks[0], move.nodes[0]
        if touchy and any(matters_from_afar(state, cohort, task) for cohort in touchy):
            return True
        nodes = state.nodes
        column = nodes.records[node].index
        judges = session.plugins[Granting.fits_back] if move.grants or task.shape.wants else ()
        if judges and not all(each.fits_back(task, move.grants, column) for each in judges):
            return True
        if node not in on_node:
            return False
        free, request = nodes.free(Room.FUTURE)[:, column].tolist(), task.shape.request
        for cohort in on_node[node]:
            for name in asked[cohort]:
                if free[nodes.rows[name]] < request.get(name, 0) > 0:
                    return True
        return any(clashes_on_node(state, cohort, task) for cohort in on_node[node])

    def is_over(job: Job) -> bool:
        if session.queue_limits(job, nothing_more[job]):
            return True
        shortfalls = session.group_shortfalls(job.queue, nothing_more[job])
        return any(each.nodes[state.nodes.records[node].index] for each in shortfalls for node in on_node)

    def comes_back(each: Taken) -> bool:
        if any(map(is_in_the_way, each.moves)):
            return False
        with session.journal.statement() as statement:
            for move in each.moves:
                if is_in_the_way(move):
                    return False
                session.journal.take_back(move)
            if any(map(is_over, jobs)) or (each.proviso and not each.proviso()):
                return False
            statement.commit()
        return True

    gone: list[Taken] = []
    for each in sorted(
        taken,
        key=lambda each: (each.bundle.is_whole, each.bundle.rank, each.loss, len(each.moves), each.position),
        reverse=True,
    ):
        victim = each.bundle.tasks[0].job
        # Spare pods are no use to a gang that has gone whole.
        if victim in gone_by_gang or not comes_back(each):
            gone.append(each)
            if each.bundle.is_whole:
                gone_by_gang.add(victim)
    return gone


def keep_room(session: Session, job: Job, taken: list[Taken]) -> None:
    """Nominates the job, and tells those who lost a place that they had only just been given."""
    session.nominated[job] = None
    session.reasons[job.key] = (waiting_for_room(job),)
    for each in taken:
        if each.bundle.tasks[0].status is Status.PENDING and (why := each.moves[0].why):
            session.reasons[each.bundle.tasks[0].job] = (RoomTaken(why[1]),)
