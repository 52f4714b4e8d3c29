"""What a victim is told. It learns no name of another tenant."""

from scheduler.framework.claim import Claim
from scheduler.state.cluster import State
from scheduler.state.jobs import Job


def eviction_message(state: State, claim: Claim, victim: Job) -> str:
    taker = claim.job
    tenant_of = state.queues.tenancy.tenant_of
    is_named = tenant_of(taker.namespace) == tenant_of(victim.namespace)
    if claim.reclaims:
        who = f"job {taker.title} of queue {taker.queue}" if is_named else "a job of another queue"
        return f"Reclaimed for {who}, which is owed this room: queue {victim.queue} was using more than its share."
    if taker is victim:
        return "Preempted by a pod of higher priority, which its own job needs in order to start."
    who = f"job {taker.title}" if is_named else "another job"
    priority, own = state.priority_of(taker), state.priority_of(victim)
    why = (
        f"has a higher priority ({priority}, against {own})" if priority > own else "has a smaller share of the cluster"
    )
    return f"Preempted by {who}, which {why} in queue {victim.queue}."
