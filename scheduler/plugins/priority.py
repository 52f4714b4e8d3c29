from scheduler.framework.plugin import OrderKey, Plugin
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


class Priority(Plugin[None]):
    """Higher priorities go first, among jobs and among a job's pods."""

    name = "priority"

    def job_order(self, job: Job) -> OrderKey:
        return (-self.state.priority_of(job),)

    def task_order(self, task: Task) -> OrderKey:
        return (-task.priority,)
