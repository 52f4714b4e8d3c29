"""`dependsOn`: which of a Job's tasks may have pods yet."""

from collections.abc import Mapping

from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.workloads.jobs import needs_of, task_minimum


def startable_tasks(job: Job, ready: Mapping[str, int]) -> list[TaskSpec]:
    """`job` has its defaults, and `ready` counts each task's ready or succeeded pods."""
    awaited = awaited_tasks(job, ready)
    return [task for task in job.spec.tasks if task.name not in awaited]


def awaited_tasks(job: Job, ready: Mapping[str, int]) -> dict[str, list[str]]:
    """For each task that may not start, the tasks that it waits for."""
    met = {task.name for task in job.spec.tasks if ready.get(task.name, 0) >= task_minimum(task)}
    awaited = {}
    for task in job.spec.tasks:
        unmet = [name for name in needs_of(task) if name not in met]
        if unmet and not (needs_any(task) and len(unmet) < len(needs_of(task))):
            awaited[task.name] = unmet
    return awaited


def needs_any(task: TaskSpec) -> bool:
    return task.depends_on is not None and task.depends_on.iteration == "any"


def is_ready(pod: Pod) -> bool:
    status = pod.status
    return status.phase == "Succeeded" or (
        status.phase == "Running" and all(container.ready for container in status.container_statuses)
    )
