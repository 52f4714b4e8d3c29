"""Which jobs have pods on nodes that are not ready, and which have pods that have yet to run."""

import math

from scheduler.manifests.health import is_widespread
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable
from scheduler.state.tasks import Status, Task


class Health:
    def __init__(self, nodes: NodeTable, jobs: dict[str, Job]) -> None:
        self._nodes, self._jobs = nodes, jobs
        self.unready: set[str] = set()
        #: The jobs whose minimum is bound, and does not run yet.
        self.coming_up: dict[str, Job] = {}
        #: None of those was bound before this.
        self.coming_up_since = math.inf
        self._stranded: set[Job] = set()
        self.is_stale = False

    @property
    def in_outage(self) -> bool:
        """Whether so many nodes are not ready that nothing is to be concluded about any one."""
        return is_widespread(len(self.unready), int(self._nodes.exists.sum()))

    def set_ready(self, name: str, is_ready: bool) -> None:
        if is_ready == (name in self.unready):
            self.unready ^= {name}
            self.is_stale = True

    def stranded_pods(self, job: Job) -> list[Task]:
        held = (task for status in (Status.BOUND, Status.LEAVING, Status.STUCK) for task in job.tasks[status].values())
        return sorted((task for task in held if task.node in self.unready), key=lambda task: task.position)

    def restrand(self) -> set[Job]:
        """Returns the jobs that are stranded, or were until now."""
        tasks = (task for name in self.unready for task in self._nodes.records[name].tasks.values())
        before, self._stranded = self._stranded, {self._jobs[task.job] for task in tasks if task.job}
        for job in before | self._stranded:
            job.stranded = job in self._stranded
        self.is_stale = False
        return before | self._stranded

    def follow(self, job: Job) -> None:
        if job.grown_from and job.running + job.count(Status.SUCCEEDED) >= job.min_member:
            job.grown_from = 0
        if not job.is_coming_up:
            self.coming_up.pop(job.key, None)
        elif job.key not in self.coming_up and not job.unconfirmed:
            first = next(iter(job.tasks[Status.BOUND].values()))
            if not first.fresh:
                self.coming_up[job.key] = job
                self.coming_up_since = min(self.coming_up_since, first.bound_at)
