"""Taking a plan as done, and taking back what then fails."""

from collections.abc import Sequence

from scheduler.plan.plan import Binding, Eviction, Grant, Nomination, Plan
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task


def assume(state: State, plan: Plan, now: float) -> None:
    """The plan's moves and phases count from now on, even if the watch still shows the objects as they were."""
    _assume_moves(state, plan.bindings, Status.BOUND, now)
    _assume_moves(state, plan.evictions, Status.LEAVING, now)
    state.keep(plan.kept)
    for step in plan.drain_steps:
        if step.annotations:
            state.drains.assume(step, now)
    for nomination in plan.nominations:
        if task := _task(state, nomination):
            task.nominated = nomination.node
            state.note_change(state.jobs[task.job])
    for key, setback in plan.setbacks.items():
        state.jobs[key].setback = setback
    for key, phase in plan.phases.items():
        job = state.jobs[key]
        job.broken_at, job.vacated = (now, job.vacated) if phase == "Unknown" else (0.0, frozenset())
        job.grown_from = job.grown_from if phase in ("Running", "Unknown") else 0
    for key in plan.phases.keys() | plan.hopeless.keys():
        job = state.jobs[key]
        state.set_standing(job, plan.phases.get(key, job.phase), plan.hopeless.get(key, job.hopeless))
        state.note_change(job)


def forget(state: State, move: Binding | Eviction) -> None:
    """The write failed, so the pod is again as the watch last showed it."""
    task = _task(state, move)
    if not task or task.assumed_at is None:
        return
    task.failed_binds += isinstance(move, Binding)
    state.forget_move(task)


def _assume_moves(state: State, moves: Sequence[Binding | Eviction], status: Status, now: float) -> None:
    alike: dict[tuple[str, Shape, tuple[Grant, ...]], dict[Task, str]] = {}
    for move in moves:
        if task := _task(state, move):
            grants = move.grants if isinstance(move, Binding) else task.grants
            alike.setdefault((task.job, task.shape, grants), {})[task] = move.node
    for (_, _, grants), nodes in alike.items():
        state.assume_move(list(nodes), status, list(nodes.values()), grants, now)


def _task(state: State, move: Binding | Eviction | Nomination) -> Task | None:
    task = state.tasks.get(f"{move.namespace}/{move.name}")
    return task if task and task.pod.metadata.uid == move.uid else None
