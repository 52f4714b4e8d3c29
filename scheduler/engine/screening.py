"""What stops a job whatever the actions do."""

from collections.abc import Iterator
from operator import attrgetter

from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY
from scheduler.framework.stages import Admission
from scheduler.manifests import kinds
from scheduler.manifests.names import EVICTED_AT, SCHEDULED
from scheduler.placement.bounds import Need, batches_of, loose_templates, needs_of, ruled_out
from scheduler.placement.domains import Search
from scheduler.placement.gang import Gang
from scheduler.placement.subgroups import search_for
from scheduler.placement.topology.reach import reach_of, unclear_rule
from scheduler.queues.references import is_namespaced
from scheduler.reasons import Reason
from scheduler.reasons.access import QueueNotReady
from scheduler.reasons.gang import GroupMissing, PodsGated, SetAside, SubgroupIncomplete
from scheduler.reasons.health import BackingOff, LastRunStopping
from scheduler.reasons.queue import QueueClosed, QueueMissing
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: How many verdicts on empty nodes are remembered between sessions. Like jobs share one.
REMEMBERED = 5_000


def barred(session: Session, job: Job) -> Reason | None:
    """Why the job may be neither admitted nor placed."""
    state = session.state
    if not job.group:
        return _set_aside(state, kinds.POD_GROUP, job.key) or GroupMissing(job.name)
    queue = state.queues.records.get(job.queue)
    if not queue:
        kind = kinds.NAMESPACE_QUEUE if is_namespaced(job.queue) else kinds.QUEUE
        return _set_aside(state, kind, job.queue) or QueueMissing(job.queue)
    if refusal := _tenant_refusal(state, job):
        return refusal
    if queue.state != "Open":
        return QueueClosed(queue.name, queue.state)
    if is_namespaced(queue.name):
        if not session.config.has_hierarchy:
            return QueueNotReady(queue.name, "HierarchyOff", "NamespaceQueues need capacity with enableHierarchy.")
        if not (standing := state.queues.standing(queue.name)).ready:
            return QueueNotReady(queue.name, standing.reason, standing.message)
    if job.setback.attempts and session.now < job.setback.until and not job.tasks[Status.BOUND]:
        session.wake_by(job.setback.until)
        return BackingOff(job.setback.attempts, int(job.setback.until))
    if job.tasks[Status.LEAVING] and not job.tasks[Status.BOUND] and (stopping := _last_run(session, job)):
        return stopping
    for plugin in session.plugins[Admission.bars]:
        if bar := plugin.bars(job):
            return bar
    return unclear_rule(state.network, job.group.spec)


def _last_run(session: Session, job: Job) -> Reason | None:
    """A batch Job makes new pods at once. One on a dead node never stops, so only grace periods are waited for."""
    evicted = (task.pod.metadata for task in job.tasks[Status.LEAVING].values())
    ends = (each.deletion_timestamp for each in evicted if EVICTED_AT in each.annotations)
    if not (ahead := [each.timestamp() for each in ends if each and each.timestamp() > session.now]):
        return None
    session.wake_by(max(ahead))
    return LastRunStopping(len(ahead))


def never_fits(session: Session, job: Job) -> Reason | None:
    """Why the nodes could not start the job even if nothing else ran."""
    if job.ready >= max(1, job.min_member) and job.has_minimum:
        return None
    if not (job.tasks[Status.PENDING] or job.templates or job.subgroups.policies):
        return None  # nothing tells yet what its pods will be

    def judge() -> Reason | None:
        pending = sorted(job.tasks[Status.PENDING].values(), key=attrgetter("position"))
        batches = tuple(batches_of(pending)) if any(job.tasks) else loose_templates(job)
        needs = needs_of(session, job, batches)
        return ruled_out(session, job, needs, EMPTY) or _no_domain(session, job, needs)

    like = session.classes.of_job(job)
    version = session.placer.version, job.version if like is job else None
    key = job.key if like is job else like
    return session.memo.get("never fits", key, (like, version), judge, REMEMBERED)


def _no_domain(session: Session, job: Job, needs: list[Need]) -> Reason | None:
    assert job.group
    reach = reach_of(session.state.network, job.group.spec.network_topology)
    searches = [Search(session, job, reach, needs, EMPTY) if reach and needs else None]
    if any(policy.network_topology for policy in job.subgroups.policies):
        gang = Gang(session, job)
        kinds_of_unit = {} if gang.has_choice else {unit.likeness: unit for unit in gang.wanted}
        searches += [search_for(session, job, unit, EMPTY) for unit in kinds_of_unit.values()]
    for search in filter(None, searches):
        if search.reach.limit is not None and search.rules_out_all():
            return search.reason()
    return None


def cannot_start(session: Session, job: Job, bar: Reason | None) -> bool:
    """Whether the job has a rule, a pod or a size that keeps it from ever using the quota that it is admitted to."""
    if _is_abandoned(job):
        return True
    if bar or job.has_minimum:
        return bar is not None and (bar.permanent or isinstance(bar, BackingOff)) and not job.has_minimum
    if any(task.error for task in job.tasks[Status.HELD].values()) and session.invalid(job):
        return True
    over = session.queue_limits(job, job.min_resources) if job.admitted else None
    return bool(over and over.permanent)


def _is_abandoned(job: Job) -> bool:
    """It has run, has no pod left, and has no owner that would wait for its admission before making more."""
    group = job.group
    if not group or group.metadata.controller or any(job.tasks):
        return False
    return any((each.type, each.status) == (SCHEDULED, "True") for each in group.status.conditions)


def held_pods(session: Session, job: Job) -> Iterator[Reason]:
    """Why some of the job's pods cannot be placed anywhere."""
    if not (job.tasks[Status.HELD] or job.subgroups.all):
        return
    held = sorted(job.tasks[Status.HELD].values(), key=lambda task: task.key)
    if unreadable := next((task for task in held if task.error), None):
        yield SetAside(kinds.POD.name, unreadable.key, unreadable.error)
    if gated := [task.pod.spec.scheduling_gates for task in held if task.pod.spec.scheduling_gates]:
        yield PodsGated(len(gated), tuple(sorted({gate.name for gates in gated for gate in gates})))
    if session.keeps_gangs_whole and (short := [s for s in job.subgroups.all.values() if s.pending and s.lacks_pods]):
        first = min(short, key=lambda subgroup: subgroup.position)
        yield SubgroupIncomplete(first.name, first.placed + first.pending, first.policy.sub_group_size, len(short) - 1)


def _tenant_refusal(state: State, job: Job) -> Reason | None:
    assert job.group
    tree = state.queues
    classes = {task.pod.spec.priority_class_name for task in job.tasks[Status.PENDING].values()}
    classes.add(job.group.spec.priority_class_name)
    return tree.tenancy.refusal(job.namespace, tree.path(job.queue), classes - {state.default_class})


def _set_aside(state: State, kind: kinds.Kind, key: str) -> Reason | None:
    error = state.set_aside.get((kind.name, key))
    return SetAside(kind.name, key, error) if error else None
