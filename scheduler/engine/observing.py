"""A plan that nobody carries out."""

from scheduler.plan.plan import Plan
from scheduler.reasons.life import LeftToVolcano
from scheduler.state.cluster import State


def admissions(state: State, plan: Plan) -> list[str]:
    """The keys of the jobs that it admits. One that has lost pods may become Inqueue too."""
    return [key for key, phase in plan.phases.items() if (state.jobs[key].phase, phase) == ("Pending", "Inqueue")]


def left_undone(state: State, plan: Plan) -> Plan:
    """What to report: no moves, and no reason that counts on the job's own victims going or its own drain."""
    draining = {step.job for step in plan.drain_steps if step.event == "DrainStarted"}
    reasons = dict(plan.reasons)
    for key in admissions(state, plan):
        reasons[key] = (LeftToVolcano("admit it"), *reasons.get(key, ()))
    for key in {binding.job for binding in plan.bindings}:
        reasons[key] = (LeftToVolcano("place its pods"), *plan.reasons.get(key, ()))
    for key in {each.job for each in plan.nominations if each.node and plan.evictions}:
        reasons[key] = (LeftToVolcano("evict other work for it"),)
    for key in draining:
        reasons[key] = (LeftToVolcano("drain nodes for it"),)
    return Plan(reasons=reasons, drains={key: each for key, each in plan.drains.items() if key not in draining})
