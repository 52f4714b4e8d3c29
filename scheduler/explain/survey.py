"""How queues and waiting jobs stand before any session, and what differs between two such surveys."""

from collections.abc import Container, Iterator, Set
from dataclasses import dataclass

from scheduler.engine.screening import barred, never_fits
from scheduler.explain.answers import JobRef, LimitChange, Promises, QueueEffect
from scheduler.explain.outcomes import has_started, ref_of
from scheduler.explain.world import World
from scheduler.framework.session import Session
from scheduler.framework.stages import Granting, Shares
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.placement.models import admission_needs
from scheduler.queues.references import is_namespaced
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import QueueRecord


@dataclass(frozen=True, slots=True)
class QueueSurvey:
    record: QueueRecord
    #: It and its ancestors.
    path: tuple[str, ...]
    tenant: str
    #: Why it starts nothing, or "".
    stopped: str
    is_leaf: bool
    #: Whether it has jobs of its own, or takes those of a tenant that name no queue.
    is_used: bool
    limits: Amounts
    allocated: Amounts


@dataclass(frozen=True, slots=True)
class ClusterSurvey:
    total: Amounts
    queues: dict[str, QueueSurvey]
    #: The keys of the jobs that lack their minimum, and those of them that can never run as written.
    waiting: frozenset[str]
    never: dict[str, tuple[JobRef, Reason]]


def survey(world: World, only: Container[str] | None = None) -> ClusterSurvey:
    """It places nothing, so it looks at every job of even a long line, or at those with `only` these keys."""
    waiting = [
        job for job in world.state.every_waiting_job() if (only is None or job.key in only) and not has_started(job)
    ]
    session = world.session()
    causes = (
        (job, next((each for each in _obstacles(session, job) if each and each.permanent), None)) for job in waiting
    )
    never = {job.key: (ref_of(job), cause) for job, cause in causes if cause}
    queues = {key: _of_queue(session, each) for key, each in sorted(world.state.queues.records.items())}
    session.journal.undo_to(0)
    return ClusterSurvey(dict(session.quota_total), queues, frozenset(job.key for job in waiting), never)


def _obstacles(session: Session, job: Job) -> Iterator[Reason | None]:
    is_prepared = not any(plugin.prepare(job) for plugin in session.plugins[Granting.prepare])
    yield barred(session, job)
    if job.group and is_prepared:
        yield never_fits(session, job)
        if job.queue in session.state.queues.records:
            for plugin in session.plugins[Shares.every_limit]:
                yield from plugin.every_limit(job, admission_needs(session, job), admitting=not job.admitted)


def _of_queue(session: Session, record: QueueRecord) -> QueueSurvey:
    tree, key = session.state.queues, record.name
    stopped = "" if record.state == "Open" else "It is closed."
    if is_namespaced(key) and not (standing := tree.standing(key)).ready:
        stopped = standing.message
    return QueueSurvey(
        record=record,
        path=tree.path(key),
        tenant=tree.tenancy.tenant_owning(tree.path(key)),
        stopped=stopped,
        is_leaf=not any(is_namespaced(each.name) == is_namespaced(key) for each in tree.children(key)),
        is_used=bool(tree.own(key)) or key in tree.tenancy.default_queues.values(),
        limits=dict(session.queue_ceiling(key)),
        allocated=dict(tree.total(key).allocated),
    )


def queue_effects(before: ClusterSurvey, after: ClusterSurvey, changed: Set[str]) -> list[QueueEffect]:
    found = []
    for key, new in after.queues.items():
        old = before.queues.get(key)
        if new.stopped and not (old and old.stopped):
            is_meant = not old or any(after.queues[each].record.state != "Open" for each in new.path)
            found.append(QueueEffect(key, "stops", f"{key} would start nothing. {new.stopped}", not is_meant))
        if not old or key == ROOT_QUEUE:
            continue
        if old.is_leaf and not new.is_leaf:
            message = f"{key} would become a parent, and take no jobs of its own."
            found.append(QueueEffect(key, "parent", message, new.is_used))
        if old.tenant != new.tenant and key in changed and old.record.parent != new.record.parent:
            owner = (
                f"the tenant {new.tenant}, under its limits and for its namespaces alone" if new.tenant else "no tenant"
            )
            found.append(QueueEffect(key, "tenant", f"{key} would belong to {owner}.", True))
    return found


def limit_changes(before: ClusterSurvey, after: ClusterSurvey, changed: Set[str]) -> list[LimitChange]:
    found = []
    for key, new in after.queues.items():
        if key == ROOT_QUEUE or not (old := before.queues.get(key)):
            continue
        for resource in sorted(new.limits, key=scarcest_first):
            # A model has no limits until some queue names it.
            was, most = old.limits.get(resource, after.total.get(resource, 0)), new.limits[resource]
            if was != most:
                harmful = most < min(was, new.record.deserved.get(resource, 0)) and changed.isdisjoint(new.path)
                held, guarantee = old.allocated.get(resource, 0), new.record.guarantee.get(resource, 0)
                found.append(LimitChange(key, new.tenant, resource, was, most, held, guarantee, harmful))
    return sorted(found, key=lambda each: (not each.harmful, each.queue not in changed))


def promises(before: ClusterSurvey, after: ClusterSurvey, changed: Set[str]) -> list[Promises]:
    """Lower queues only divide what their parents have."""
    resources = {resource for key in changed for _, resource, _ in _amounts(before, key) ^ _amounts(after, key)}
    tops = [
        [each.record for each in one.queues.values() if each.record.parent == ROOT_QUEUE] for one in (before, after)
    ]
    deserved = [total_of(each.deserved for each in top) for top in tops]
    guaranteed = [total_of(each.guarantee for each in top) for top in tops]
    columns = before.total | after.total, *deserved, *guaranteed
    return [Promises(name, *(each.get(name, 0) for each in columns)) for name in sorted(resources, key=scarcest_first)]


def _amounts(found: ClusterSurvey, key: str) -> set[tuple[int, str, int]]:
    record = queue.record if (queue := found.queues.get(key)) else None
    fields = (record.capability, record.deserved, record.guarantee) if record else ()
    return {(number, *item) for number, amounts in enumerate(fields) for item in amounts.items()}
