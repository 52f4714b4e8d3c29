"""The `ray` plugin."""

import shlex
from collections.abc import Iterator

from scheduler.manifests import names
from scheduler.manifests.dns import MAX_LABEL_LENGTH
from scheduler.manifests.kinds import SERVICE
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, open_port
from scheduler.workloads.plugins.base import JobObject, JobPlugin
from scheduler.workloads.plugins.hosts import host

#: Each of the head's ports, with its flag.
_PORTS = {"gcs": "port", "dashboard": "dashboardPort", "client-server": "clientPort"}


class Ray(JobPlugin):
    """Starts a Ray cluster."""

    name = "ray"
    defaults = {
        "head": "head",
        "worker": "worker",
        "headContainer": "head",
        "workerContainer": "worker",
        "port": 6379,
        "dashboardPort": 8265,
        "clientPort": 10001,
    }
    implies = ("svc",)

    @property
    def service(self) -> str:
        return f"{self.job.metadata.name}-head-svc"

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        flags = self.flags
        for container in pod.containers:
            place = task.name, container.get("name")
            if place == (flags["head"], flags["headContainer"]):
                for name, flag in _PORTS.items():
                    open_port([container], name, int(flags[flag]))
                _start(
                    container,
                    "--head",
                    "--block",
                    "--dashboard-host=0.0.0.0",
                    f"--port={flags['port']}",
                    f"--dashboard-port={flags['dashboardPort']}",
                    f"--ray-client-server-port={flags['clientPort']}",
                )
            elif place == (flags["worker"], flags["workerContainer"]) and (head := self.task("head")):
                _start(container, "--block", f"--address={host(self.job, head, 0)}:{flags['port']}")

    def objects(self) -> Iterator[JobObject]:
        # By number, since a container that declares a port itself may give it another name.
        ports = [
            {"name": name, "port": self.flags[flag], "targetPort": self.flags[flag], "protocol": "TCP"}
            for name, flag in _PORTS.items()
        ]
        selector = {**self.pod_selector(), names.TASK_SPEC: self.flags["head"]}
        yield JobObject(SERVICE, self.service, {"spec": {"selector": selector, "ports": ports}})

    def problems(self) -> Iterator[ManifestError]:
        yield from self.need_task("head")
        yield from self.need_ports(*_PORTS.values())
        if len({self.flags[flag] for flag in _PORTS.values()}) < len(_PORTS):
            yield ManifestError(self.field, "two of --port, --dashboardPort and --clientPort are equal; change one")
        if len(self.service) > MAX_LABEL_LENGTH:
            problem = f"the Service name {self.service!r} is over {MAX_LABEL_LENGTH} characters; shorten the Job's name"
            yield ManifestError(self.field, problem)


def _start(container: Json, *options: str) -> None:
    container["command"] = ["sh", "-c", shlex.join(["ray", "start", *options])]
