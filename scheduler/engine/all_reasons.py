"""All that is in a job's way, so that nobody mends one thing only to meet the next."""

from collections.abc import Container, Iterator
from operator import attrgetter

from scheduler.actions.health.broken import troubles
from scheduler.engine.screening import held_pods
from scheduler.framework.session import Session
from scheduler.framework.stages import Shares
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.jobs import no_domain, no_room
from scheduler.placement.kept.reasons import kept_for_it, kept_from_it
from scheduler.placement.models import admission_needs
from scheduler.placement.windows import only_reserved
from scheduler.reasons import Reason
from scheduler.reasons.gang import ActionMissing, NextSession, PodsBeingMade, TooFewPods
from scheduler.reasons.life import PodsNotRunning
from scheduler.reasons.nodes import NodesUnfit, PodStuck
from scheduler.reasons.queue import QueueLimit
from scheduler.reasons.topology import TopologyUnfit
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status
from scheduler.times.windows import WindowBook

MAX_DETAIL = 300


class Audience:
    """A state that is also this has reasons worked out only for some jobs. No decision depends on that."""

    #: Their keys, or None for all.
    listeners: Container[str] | None = None


def all_reasons(session: Session, job: Job, standing: tuple[Reason, ...]) -> list[Reason]:
    """`standing` are those from screening. What waiting cannot cure comes first."""
    state = session.state
    if isinstance(state, Audience) and state.listeners is not None and job.key not in state.listeners:
        return []
    if job.key in session.plan.postponed:
        return list(standing)
    reasons = [*standing, *session.reasons.get(job.key, ()), *held_pods(session, job), *_too_few_pods(session, job)]
    if reasons and job.group and not job.has_minimum:
        reasons += _later_stages(session, job, reasons)
        if job.group.spec.network_topology:
            reasons = _with_its_domains(session, job, reasons)
    if state.book(WindowBook).reservations:
        reasons[:0] = only_reserved(session, job, unbound_batches(job), reasons)
    if session.plan.kept and reasons and job.group and not any(each.permanent for each in reasons):
        reasons = _with_kept_room(session, job, reasons)
    if session.stuck:
        reasons += _stuck_in_the_way(session, job, reasons)
    if not reasons and (pending := job.tasks[Status.PENDING]):
        best_effort = all(task.shape.best_effort for task in pending.values())
        action = "backfill" if best_effort else "allocate"
        if not session.config.runs(action):
            reasons.append(ActionMissing(action))
        elif job.has_minimum and not job.tasks[Status.PIPELINED]:
            reasons.append(NextSession(len(pending)))
    if job.troubled:
        first = min((task for task in job.tasks[Status.BOUND].values() if task.trouble), key=attrgetter("position"))
        assert first.trouble
        reasons.append(
            PodsNotRunning(job.troubled, first.name, first.trouble.reason, first.trouble.message[:MAX_DETAIL])
        )
    if job.stranded or job.is_broken:
        in_trouble = list(troubles(session, job))
        reasons = [*in_trouble, *(each for each in reasons if not (job.stranded and isinstance(each, PodsBeingMade)))]
    if len(reasons) < 2:
        return reasons
    distinct = [each for i, each in enumerate(reasons) if each not in reasons[:i]]
    return sorted(distinct, key=lambda reason: not reason.permanent)


def _with_kept_room(session: Session, job: Job, reasons: list[Reason]) -> list[Reason]:
    if own := kept_for_it(session, job):
        return [*reasons, own]
    lacks_room = any(isinstance(each, NodesUnfit | TopologyUnfit) or each.more_nodes_would_help for each in reasons)
    kept = kept_from_it(session, job) if lacks_room else None
    return [kept, *reasons] if kept else reasons


def _too_few_pods(session: Session, job: Job) -> Iterator[Reason]:
    if not (job.group and job.admitted and job.phase != "Completed" and (job.unbound or job.phase != "Running")):
        return
    invalid = session.invalid(job)
    if isinstance(invalid, TooFewPods):
        if job.count(Status.HELD) >= invalid.need - invalid.have:
            return  # the pods exist, and have told why they are held
        if (job.owner or job.is_queued) and not job.count(Status.HELD, Status.FAILED):
            invalid = PodsBeingMade(invalid.have, invalid.need)
    if invalid:
        yield invalid


def _later_stages(session: Session, job: Job, known: list[Reason]) -> list[Reason]:
    """What no action got as far as finding. A limit that is only the cluster's size says no more than the nodes do."""
    found: list[Reason] = []
    told = {each.queue for each in known if isinstance(each, QueueLimit)}
    was_tried = job.admitted and job.key in session.reasons
    if job.queue in session.state.queues.records and (told or job.hopeless or not job.admitted):
        for plugin in session.plugins[Shares.every_limit]:
            limits = plugin.every_limit(job, admission_needs(session, job), admitting=not job.admitted)
            found += [
                each
                for each in limits
                if not isinstance(each, QueueLimit) or (each.queue not in told and not each.by_cluster)
            ]
    about_room = any(each.stage in ("nodes", "topology") or each.more_nodes_would_help for each in known)
    if not (was_tried or about_room or (job.admitted and isinstance(known[0], PodsBeingMade))):
        found += filter(None, [no_room(session, job, unbound_batches(job))])
    return found


def _with_its_domains(session: Session, job: Job, known: list[Reason]) -> list[Reason]:
    """Counting stops once the whole cluster is short, but room that comes free just anywhere would not do."""
    short = [at + 1 for at, each in enumerate(known) if isinstance(each, NodesUnfit) and not each.never]
    if not short or any(isinstance(each, TopologyUnfit) for each in known):
        return known
    unfit = no_domain(session, job, unbound_batches(job))
    return [*known[: short[0]], unfit, *known[short[0] :]] if unfit else known


def _stuck_in_the_way(session: Session, job: Job, reasons: list[Reason]) -> Iterator[Reason]:
    """The pods that hold some of what it asks most dearly for, on nodes that it may use."""
    if not any(isinstance(each, NodesUnfit | TopologyUnfit) and not each.permanent for each in reasons):
        return
    records, shapes = session.state.nodes.records, [each.shape for each in unbound_batches(job)]
    in_the_way = [
        task
        for task in session.stuck
        if any(
            session.placer.allowed(job.queue, shape)[records[task.node].index] and (task.shape.gpus or not shape.gpus)
            for shape in shapes
        )
    ]
    if in_the_way:
        yield PodStuck(in_the_way[0].key, len(in_the_way))
