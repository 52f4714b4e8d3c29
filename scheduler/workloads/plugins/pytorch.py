"""The `pytorch` plugin."""

from collections.abc import Iterator

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, append, open_port, set_variables
from scheduler.workloads.plugins.base import JobPlugin
from scheduler.workloads.plugins.hosts import host

_WAITER = "wait-for-master"
#: Takes the host, the port and the timeout as arguments, so that none of them is read as shell.
_WAIT_SCRIPT = """\
waited=0
while ! { nc -z "$1" "$2" || (: > "/dev/tcp/$1/$2"); } 2>/dev/null; do
  if [ "$waited" -ge "$3" ]; then
    echo "The master, $1:$2, did not answer within $3 seconds"
    exit 1
  fi
  sleep 2
  waited=$((waited + 2))
done
"""


class Pytorch(JobPlugin):
    """Sets the variables that `torch.distributed` reads."""

    name = "pytorch"
    defaults = {
        "master": "master",
        "worker": "worker",
        "port": 23456,
        "wait-master-enabled": False,
        "wait-master-timeout": 300,
        "wait-master-image": "busybox:1.36.1",
    }
    implies = ("svc",)

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        if not (master := self.task("master")):
            return
        address, port = host(self.job, master, 0), int(self.flags["port"])
        roles = (master.name, self.flags["worker"])
        world = sum(each.replicas for each in self.job.spec.tasks if each.name in roles)
        variables = {"MASTER_ADDR": address, "MASTER_PORT": port, "WORLD_SIZE": world}
        if task.name == self.flags["worker"]:
            variables["RANK"] = index + 1
            if self.flags["wait-master-enabled"]:
                self._wait_for(pod, address, port)
        elif task.name == master.name:
            variables["RANK"] = 0
        open_port(pod.containers, "pytorchjob-port", port)
        set_variables(pod.containers, variables)

    def problems(self) -> Iterator[ManifestError]:
        yield from self.need_ports("port")
        if self.flags["wait-master-enabled"] and not self.flags["wait-master-image"]:
            yield ManifestError(self.field, "--wait-master-image is empty; name an image that has sh")

    def _wait_for(self, pod: PodDraft, address: str, port: int) -> None:
        if all(container.get("name") != _WAITER for container in pod.all_containers):
            command = ["sh", "-c", _WAIT_SCRIPT, _WAITER, address, str(port), str(self.flags["wait-master-timeout"])]
            waiter = {"name": _WAITER, "image": self.flags["wait-master-image"], "command": command}
            append(pod.spec, "initContainers", waiter)
