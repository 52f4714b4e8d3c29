"""The `mpi` plugin."""

from collections.abc import Iterator

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, open_port, set_variables
from scheduler.workloads.plugins.base import JobPlugin, container_count
from scheduler.workloads.plugins.hosts import host_count, hosts, hosts_length


class Mpi(JobPlugin):
    """Tells the master where its workers are."""

    name = "mpi"
    defaults = {"master": "master", "worker": "worker", "port": 22}
    implies = ("svc", "ssh")

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        if task.name == self.flags["master"]:
            if not (workers := self.task("worker")):
                return
            set_variables(pod.all_containers, {"MPI_HOST": ",".join(hosts(self.job, workers))})
        open_port(pod.all_containers, "mpijob-port", int(self.flags["port"]))

    def problems(self) -> Iterator[ManifestError]:
        yield from self.need_task("master")
        yield from self.need_ports("port")
        if (master := self.task("master")) and (workers := self.task("worker")):
            size = hosts_length(self.job, workers, host_count(workers))
            copies = container_count(master, "containers") + container_count(master, "initContainers")
            yield from self.need_room("MPI_HOST in the master's containers", size * copies)
