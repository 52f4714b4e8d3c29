"""Taking a plan as done, and taking back what then fails."""

from scheduler.plan import Binding, Eviction, Plan
from scheduler.state.cluster import State
from scheduler.state.tasks import Status, Task


def assume(state: State, plan: Plan, now: float) -> None:
    """The plan's moves and phases count from now on, even if the watch still shows the objects as they were."""
    for binding in plan.bindings:
        _assume_move(state, binding, Status.BOUND, now)
    for eviction in plan.evictions:
        _assume_move(state, eviction, Status.LEAVING, now)
    for key in plan.phases.keys() | plan.hopeless.keys():
        job = state.jobs[key]
        if plan.phases.get(key) == "Running" and job.phase in ("Pending", "Inqueue"):
            job.started_at = now
        state.set_standing(job, plan.phases.get(key, job.phase), plan.hopeless.get(key, job.hopeless))
        state.note_change(job)


def forget(state: State, move: Binding | Eviction) -> None:
    """The write failed, so the pod is again as the watch last showed it."""
    task = _task(state, move)
    if not task or task.assumed_at is None:
        return
    job = state.jobs[move.job]
    was_to_start_it = isinstance(move, Binding) and task.assumed_at == job.started_at
    task.assumed_at = None
    task.failed_binds += isinstance(move, Binding)
    state.put(task.pod)
    if was_to_start_it and job.phase == "Running" and not job.has_minimum:
        state.set_standing(job, "Inqueue", job.hopeless)


def _assume_move(state: State, move: Binding | Eviction, status: Status, now: float) -> None:
    if task := _task(state, move):
        state.move(task, status, move.node, move.claims if isinstance(move, Binding) else ())
        task.assumed_at = now
        state.note_change(state.jobs[task.job], task)


def _task(state: State, move: Binding | Eviction) -> Task | None:
    task = state.tasks.get(f"{move.namespace}/{move.name}")
    return task if task and task.pod.metadata.uid == move.uid else None
