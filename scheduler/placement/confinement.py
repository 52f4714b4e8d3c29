"""The nodes that a job as a whole must keep off."""

from scheduler.framework.session import Session
from scheduler.framework.site import Rejection, Site
from scheduler.manifests.selectors import tolerates
from scheduler.placement.lending import off_kept_room
from scheduler.placement.topology.apart import satisfying, terms_of
from scheduler.placement.windows import outside_windows
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


def confined(session: Session, job: Job, site: Site) -> Site:
    return off_kept_room(session, job, outside_windows(session, job, within_its_rules(session, job, site)))


def within_its_rules(session: Session, job: Job, site: Site) -> Site:
    """As `confined`, without what is booked or kept until some time."""
    for owner, (nodes, cause, taint) in session.draining.items():
        pending = job.tasks[Status.PENDING].values()
        if owner is not job and not all(tolerates(task.shape.rules.tolerations, taint) for task in pending):
            site = site.without(Rejection(nodes, cause))
    for owner, nodes in session.vacated.items():
        if owner is not job and job not in session.vacated:
            site = site.without(Rejection(nodes, Cause(CauseCode.VACATED)))
    if job in session.shunned:
        site = site.without(Rejection(session.shunned[job], Cause(CauseCode.REJECTING)))
    for term in terms_of(job).required:
        tier = term.topology_tier_name or f"tier {term.topology_tier}"
        cause = Cause(CauseCode.GROUP_ANTI_AFFINITY, tier)
        site = site.without(Rejection(~satisfying(session, job, term, site.room), cause))
    return site
