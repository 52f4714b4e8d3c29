from collections.abc import Sequence
from functools import cached_property

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Bias, Site
from scheduler.framework.stages import Ordering, OrderKey, Scoring
from scheduler.plugins.topology.buckets import Buckets, has_wishes
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task


def _wishing_job(_: float, job: Job) -> Job | None:
    return job if has_wishes(job) else None


def _wishing_pod(_: float, job: Job, task: Task) -> Task | None:
    return task if has_wishes(job) else None


class TaskTopology(Plugin[float], Ordering, Scoring):
    """Prefers the node that holds, or would hold, the most of a pod's bucket."""

    name = "task-topology"
    reads = Reads(job=_wishing_job, pod=_wishing_pod)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float:
        return arguments.number("task-topology.weight", 1)

    def task_order(self, task: Task) -> OrderKey:
        if not has_wishes(self.state.jobs[task.job]):
            return (0,)
        buckets = self._buckets(task.job)
        bucket = buckets.of_task.get(task)
        return (-len(bucket.tasks), bucket.number, buckets.rank(task)) if bucket else (0,)

    def bias(self, job: Job, tasks: Sequence[Task], site: Site) -> Bias | None:
        buckets, nodes, task = self._buckets(job.key), self.state.nodes, tasks[0]
        if not buckets.of_task:
            return None
        pods, nowhere = np.zeros(nodes.size), np.zeros(nodes.size, bool)
        if not (bucket := buckets.of_task.get(task)):
            return Bias(pods, nowhere)
        waiting = [task, *(each for each in bucket.tasks if each.status is Status.PENDING and each is not task)]
        pods += len(waiting)
        for resource, row in nodes.rows.items():
            asked = np.cumsum([float(each.shape.request.get(resource, 0)) for each in waiting])
            if asked[-1]:
                pods = np.minimum(pods, np.searchsorted(asked, nodes.free(site.room)[row], side="right"))
        for other in job.placed_tasks():
            is_own = buckets.of_task.get(other) is bucket
            pods[nodes.records[other.node].index] += is_own - buckets.conflicts(task.role, other.role)
        return Bias(pods * (100 * self.settings / buckets.largest), nowhere)

    def _buckets(self, key: str) -> Buckets:
        if key not in self._by_job:
            self._by_job[key] = Buckets(self.state.jobs[key])
        return self._by_job[key]

    @cached_property
    def _by_job(self) -> dict[str, Buckets]:
        return {}
