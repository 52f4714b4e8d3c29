"""What a victim is told. It learns no name of another tenant."""

import msgspec

from scheduler.framework.claim import Claim
from scheduler.reasons.redaction import ObjectKey, QueueName, redact
from scheduler.state.cluster import State
from scheduler.state.jobs import Job


class Taker(msgspec.Struct, frozen=True):
    """The job for which pods are evicted."""

    job: ObjectKey
    queue: QueueName


def taker_as_seen(state: State, taker: Job, victim: Job) -> Taker | None:
    """None if the two are not of one tenant, where all namespaces of no tenant count as one."""
    tenancy = state.queues.tenancy
    if tenancy.tenant_of(taker.namespace) != tenancy.tenant_of(victim.namespace):
        return None
    redactor = tenancy.redactor(victim.namespace)
    return redact(Taker(taker.title, taker.queue), redactor and redactor.for_queue(victim.queue))


def eviction_message(state: State, claim: Claim, victim: Job) -> str:
    taker = claim.job
    seen = taker_as_seen(state, taker, victim)
    if claim.reclaims:
        who = f"job {seen.job} of queue {seen.queue}" if seen else "a job of another queue"
        return f"Reclaimed for {who}, which is owed this room: queue {victim.queue} was using more than its share."
    if taker is victim:
        return "Preempted by a pod of higher priority, which its own job needs in order to start."
    who = f"job {seen.job}" if seen else "another job"
    priority, own = state.priority_of(taker), state.priority_of(victim)
    why = (
        f"has a higher priority ({priority}, against {own})" if priority > own else "has a smaller share of the cluster"
    )
    return f"Preempted by {who}, which {why} in queue {victim.queue}."
