"""A Volcano Job from a few plain settings, laid out as its framework's plugin expects."""

from collections.abc import Iterator
from dataclasses import dataclass

from controlplane.selectors.gpu_models import GpuModel
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json
from scheduler.manifests.names import EXPECTED_RUNTIME, GPU, MAX_RUNTIME

#: The task of one pod that the plugin expects beside the workers.
_LEADERS = {"pytorch": "master", "mpi": "master", "ray": "head"}
_SSH_SERVER = "mkdir -p /var/run/sshd && exec /usr/sbin/sshd -D"


@dataclass(frozen=True, slots=True, kw_only=True)
class SimpleJob:
    name: str
    namespace: str
    queue: str
    priority_class: str
    image: str
    command: str
    #: A plugin's name, or "".
    framework: str
    #: Pods in all, with the framework's leader. A `minimum` of None is all of them.
    replicas: int
    minimum: int | None
    #: These three are for each pod.
    gpus: int | None
    cpu: str
    memory: str
    #: None is any.
    gpu_model: GpuModel | None = None
    #: Durations, or "".
    time_limit: str = ""
    expected_runtime: str = ""

    def manifest(self) -> Json:
        replicas, framework = self.replicas, self.framework
        leaders = int(framework in _LEADERS)
        minimum = self.minimum or replicas
        tasks = [self._task(_LEADERS[framework], 1, 1)] if leaders else []
        if replicas > leaders:
            tasks.append(self._task("worker", replicas - leaders, min(minimum, replicas) - leaders))
        spec = {
            "queue": self.queue,
            "priorityClassName": self.priority_class,
            "minAvailable": minimum,
            "plugins": {framework: []} if framework else {},
            "tasks": tasks,
        }
        times = _given({MAX_RUNTIME: self.time_limit, EXPECTED_RUNTIME: self.expected_runtime})
        return {
            "apiVersion": JOB.api_version,
            "kind": JOB.name,
            "metadata": {"name": self.name, "namespace": self.namespace, **_given({"annotations": times})},
            "spec": _given(spec),
        }

    def _task(self, name: str, replicas: int, minimum: int) -> Json:
        command, gpus, policies = self.command, self.gpus, []
        if self.framework == "mpi" and name == "worker":
            command = _SSH_SERVER
        elif self.framework == "mpi":
            # The master only launches, and the workers' servers never end by themselves.
            gpus, policies = 0, [{"event": "TaskCompleted", "action": "CompleteJob"}]
        limits = _given({self.gpu_model.resource if self.gpu_model else GPU: gpus, CPU: self.cpu, MEMORY: self.memory})
        container = {
            "name": name,
            "image": self.image,
            "command": command and ["sh", "-c", command],
            "resources": limits and {"limits": limits},
        }
        placement = _on_nodes_of(self.gpu_model) if self.gpu_model and gpus else {}
        template = {"spec": {"restartPolicy": "Never", "containers": [_given(container)], **placement}}
        task = {"name": name, "replicas": replicas, "minAvailable": minimum, "template": template}
        return task | _given({"policies": policies})


def framework_problems(framework: str | None, command: str | None, replicas: int | None) -> Iterator[tuple[str, str]]:
    """Each with the field that is to blame. None is a setting that is not known."""
    if framework == "ray" and command:
        yield "command", "Ray's plugin would replace it with “ray start”. Leave it empty."
    if framework == "mpi" and replicas == 1:
        yield "replicas", "MPI needs at least 2: the master that launches, and a worker."


def _on_nodes_of(model: GpuModel) -> Json:
    if len(model.labels) == 1:
        return {"nodeSelector": {model.labels[0]: model.name}}
    terms = [{"matchExpressions": [{"key": each, "operator": "In", "values": [model.name]}]} for each in model.labels]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
