"""Jobs take turns: a gang's whole minimum in one, then one extra pod in each."""

from collections import deque
from collections.abc import Callable

from scheduler.framework.line import Line
from scheduler.framework.session import Session
from scheduler.placement.gang import place_minimum
from scheduler.placement.pods import nodes_unfit, place_pods
from scheduler.reasons.nodes import RoomBeingFreed
from scheduler.state.jobs import Job
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task


def placeable_jobs(session: Session, serves: Callable[[Shape], bool]) -> list[Job]:
    """The admitted, valid jobs with a pending pod of a shape that the action serves."""
    return [
        job
        for job in session.jobs
        if job.admitted
        and not job.hopeless
        and not job.tasks[Status.PIPELINED]
        and any(serves(task.shape) for task in job.tasks[Status.PENDING].values())
        and not session.invalid(job)
    ]


class Turns:
    """Places the pods of the shapes that an action serves. A minimum may take the job's other pods too."""

    def __init__(self, session: Session, serves: Callable[[Shape], bool]) -> None:
        self._session = session
        self._serves = serves
        self._extras: dict[Job, deque[Task]] = {}

    def run(self, jobs: list[Job]) -> None:
        line = Line(self._session, jobs)
        while line:
            job = line.pop()
            if self.give_minimum(job) if self.lacks_minimum(job) else self._give_extra(job, alone=not line):
                line.push(job)

    def lacks_minimum(self, job: Job) -> bool:
        return self._session.keeps_gangs_whole and not job.has_minimum

    def give_minimum(self, job: Job) -> bool:
        """Returns whether the job has started and has more pods to place."""
        session = self._session
        tasks = sorted(self._in_order(job), key=lambda task: task.shape.best_effort)
        reasons = place_minimum(session, job, tasks, Room.IDLE)
        if not reasons:
            session.reasons.pop(job.key, None)
            return bool(job.tasks[Status.PENDING])
        if session.state.nodes.leaving_pods and not place_minimum(session, job, tasks, Room.FUTURE):
            held = job.tasks[Status.PIPELINED].values()
            reasons = (RoomBeingFreed(pods=len(held), nodes=len({task.node for task in held})),)
        session.reasons[job.key] = reasons
        return False

    def _give_extra(self, job: Job, alone: bool) -> bool:
        """Returns whether the job wants another turn. With nobody else in line, like pods go in one."""
        session = self._session
        if job not in self._extras:
            self._extras[job] = deque(task for task in self._in_order(job) if self._serves(task.shape))
        extras = self._extras[job]
        if not extras:
            return False
        like = [extras.popleft()]
        shape = like[0].shape
        while alone and extras and extras[0].shape is shape:
            like.append(extras.popleft())
        if place_pods(session, job, like, Room.IDLE) < len(like):
            self._extras[job] = extras = deque(task for task in extras if task.shape is not shape)
            if job.key not in session.reasons:
                left = sum(task.shape is shape for task in job.tasks[Status.PENDING].values())
                reason = session.queue_limits(job, shape.request)
                reason = reason or nodes_unfit(
                    session, job, shape, Room.IDLE, needed=left, fit=0, extra=job.has_minimum
                )
                session.reasons[job.key] = (reason,)
        return bool(extras)

    def _in_order(self, job: Job) -> list[Task]:
        return sorted(job.tasks[Status.PENDING].values(), key=self._session.task_order)
