"""Who is a hero, and what the drains under way ask of the nodes."""

from dataclasses import dataclass

from scheduler.framework.session import Session
from scheduler.framework.site import DrainedDomain
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.names import DRAIN_TAINT, HERO_ENABLED
from scheduler.placement.windows import windows_against
from scheduler.plan.plan import Mark
from scheduler.queues.references import is_namespaced
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.cluster import State
from scheduler.state.jobs import Job

DRAINED = Cause(CauseCode.DRAIN)


@dataclass(frozen=True, slots=True)
class HeroSettings:
    """Times are in seconds."""

    priority_class: str
    timeout: float
    cool_off: float
    max_attempts: int
    dry_run: bool


def is_hero(state: State, job: Job, settings: HeroSettings) -> bool:
    spec = job.group.spec if job.group else None
    if not (spec and spec.priority_class_name == settings.priority_class and spec.network_topology):
        return False
    queue = state.queues.records.get(cluster_queue(state, job))
    opted_in = queue is not None and queue.manifest.metadata.labels.get(HERO_ENABLED) == "true"
    return opted_in and spec.network_topology.mode == "hard"


def cluster_queue(state: State, job: Job) -> str:
    """Only an admin's Queue can opt in, not a NamespaceQueue below it."""
    return next((name for name in state.queues.path(job.queue) if not is_namespaced(name)), "")


def reserve_domain(session: Session, hero: Job, domain: str) -> None:
    nodes = session.state.nodes.mask_of(session.state.network.fabric.members[domain].tolist())
    for window in windows_against(session, hero):
        nodes &= ~window.nodes
    session.draining[hero] = DrainedDomain(nodes, DRAINED, Taint(DRAIN_TAINT, hero.queue, "NoSchedule"))


def resume_drains(session: Session, settings: HeroSettings) -> None:
    state = session.state
    for key in state.drains.recorded():
        job, record = state.jobs[key], state.drains.record(key, session.now)
        if not is_hero(state, job, settings):
            continue
        if record.domain in state.network.fabric.members:
            reserve_domain(session, job, record.domain)
        elif session.now < record.cool_off_until:
            session.held_back.add(job)


def due_marks(session: Session) -> dict[str, Mark]:
    """By node. A drain gets its marks only once its record is stored, so that no crash leaves a mark without one."""
    state = session.state
    due: dict[str, Mark] = {}
    starting = {step.job for step in session.plan.drain_steps}
    for job, (nodes, *_) in session.draining.items():
        if job.key not in starting and not state.drains.unseen_until(job.key, session.now):
            # A taint's value is a label value.
            queue = cluster_queue(state, job)[:63].rstrip("-.")
            names = (state.nodes.names[index] for index in nodes.nonzero()[0].tolist())
            due = {name: Mark(name, queue, job.key) for name in names} | due
    return due


def wrong_marks(session: Session) -> list[Mark]:
    stored, due = session.state.drains.marks, due_marks(session)
    wanted = {name: Mark(name, "", "") for name in stored} | due
    return sorted(mark for name, mark in wanted.items() if stored.get(name) != mark)
