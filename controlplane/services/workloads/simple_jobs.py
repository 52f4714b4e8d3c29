"""A Volcano Job from a few plain settings, laid out as its framework's plugin expects."""

import re
from dataclasses import dataclass

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError

from controlplane.db.accounts.models import User
from controlplane.selectors.gpu_models import GpuModel, gpu_model
from controlplane.services.checks import Problems
from controlplane.services.model_names import model_names, parse_model
from controlplane.services.quantities import parse_amount
from controlplane.services.workloads import jobs
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json
from scheduler.manifests.names import EXPECTED_RUNTIME, GPU, MAX_RUNTIME

#: The task of one pod that the plugin expects beside the workers.
_LEADERS = {"pytorch": "master", "mpi": "master", "ray": "head"}
_SSH_SERVER = "mkdir -p /var/run/sshd && exec /usr/sbin/sshd -D"
#: A gang is bound together, but each pod starts when its node has the image, and mpirun tries each host only once.
#: ssh gives 255 when it cannot sign in.
_AWAIT_WORKERS = """\
end=$(($(date +%s) + 1800))
for host in $(echo "$MPI_HOST" | tr , ' '); do
  while said=$(ssh -n -o BatchMode=yes -o ConnectTimeout=5 "$host" true 2>&1); [ $? = 255 ]; do
    case $said in *"Permission denied"*) end=0 ;; esac
    [ "$(date +%s)" -lt $end ] || { echo "Cannot sign in to the worker $host: $said"; exit 1; }
    sleep 1
  done
done
"""
#: The setting for the end of a path in the manifest.
_SETTING_OF_PATH = {
    r"metadata\.name|tasks\[\d+\]\.name": "name",
    r"\.namespace": "namespace",
    rf"{MAX_RUNTIME}\]": "time_limit",
    rf"{EXPECTED_RUNTIME}\]": "expected_runtime",
    r"\.queue": "queue",
    r"\.image": "image",
    r"\.replicas|\.tasks": "replicas",
    r"\.minAvailable": "minimum",
    r"/gpu\]?": "gpus",
    rf"\.{CPU}": "cpu",
    rf"\.{MEMORY}": "memory",
    r"\.priorityClassName": "priority_class",
    r"\.plugins\.\w+": "framework",
}
#: The other pods would wait for the failed one, and hold their GPUs. This spends the only retry, and so ends the Job as
#: Failed with its logs. A failure that follows an eviction spends none, so that job waits in line again.
_END_ON_FAILURE = {"policies": [{"event": "PodFailed", "action": "RestartJob"}], "maxRetry": 1}


@dataclass(frozen=True, slots=True, kw_only=True)
class SimpleJob:
    name: str = ""
    namespace: str = ""
    queue: str = ""
    priority_class: str = ""
    image: str = ""
    command: str = ""
    #: A plugin's name, or "".
    framework: str = ""
    #: Pods in all, with the framework's leader. A `minimum` of None is all of them.
    replicas: int = 1
    minimum: int | None = None
    #: These three are for each pod.
    gpus: int | None = None
    cpu: str = ""
    memory: str = ""
    #: Enough of a model's name to tell it apart. "" is any.
    gpu_model: str = ""
    #: Durations, or "".
    time_limit: str = ""
    expected_runtime: str = ""

    def manifest(self) -> Json:
        """Raises ValidationError if the GPU model is not one of the cluster's."""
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
            **(_END_ON_FAILURE if framework else {}),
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
        model = gpu_model(parse_model(self.gpu_model, model_names())) if self.gpu_model else None
        limits = _given({model.resource if model else GPU: gpus, CPU: self.cpu, MEMORY: self.memory})
        container = {
            "name": name,
            "image": self.image,
            "command": command and ["sh", "-c", command],
            "resources": limits and {"limits": limits},
        }
        placement = _on_nodes_of(model) if model and gpus else {}
        template = {"spec": {"restartPolicy": "Never", "containers": [_given(container)], **placement}}
        if self.framework == "mpi" and name != "worker":
            waiting = {"name": "await-workers", "command": ["sh", "-c", _AWAIT_WORKERS]}
            template["spec"]["initContainers"] = [_given(container | waiting)]
        task = {"name": name, "replicas": replicas, "minAvailable": minimum, "template": template}
        return task | _given({"policies": policies})


def submit_simple_job(*, actor: User, job: SimpleJob, dry_run: bool = False) -> jobs.Submission:
    """As `submit_job`, with refusals keyed by the settings' names."""
    # Whoever may not submit is told that, and nothing about the cluster's models.
    if not jobs.may_submit(actor):
        raise PermissionDenied("Only an admin or a member of a tenant can submit jobs.")
    _check(job)
    try:
        return jobs.submit_job(actor=actor, documents=job.manifest(), dry_run=dry_run)
    except ValidationError as error:
        raise _by_setting(error) from None


def _check(job: SimpleJob) -> None:
    with Problems() as problems:
        for resource, typed in ((CPU, job.cpu), (MEMORY, job.memory)):
            with problems.field(resource):
                parse_amount(resource, typed or "0")
        with problems.field("gpu_model"):
            if job.gpu_model and parse_model(job.gpu_model, model_names()) and not job.gpus:
                raise ValidationError("The pods ask for no GPUs. Ask for some, or name no model.")
        with problems.field("command"):
            if job.framework == "ray" and job.command:
                raise ValidationError("Ray's plugin would replace it with “ray start”. Leave it empty.")
        with problems.field("replicas"):
            if job.framework == "mpi" and job.replicas == 1:
                raise ValidationError("MPI needs at least 2: the master that launches, and a worker.")
        with problems.field("minimum"):
            if (job.minimum or 0) > job.replicas:
                raise ValidationError(f"It is more than the job's pods. Give at most {job.replicas}, or leave it out.")


def _by_setting(error: ValidationError) -> ValidationError:
    found: dict[str, dict[str, None]] = {}
    for path, errors in error.update_error_dict({}).items():
        setting = next((name for end, name in _SETTING_OF_PATH.items() if re.search(f"(?:{end})$", path)), None)
        for message in ValidationError(errors).messages:
            told = message[0].upper() + message[1:] if setting or path == NON_FIELD_ERRORS else f"{path}: {message}"
            # Each task repeats the same container, and so its mistakes.
            found.setdefault(setting or NON_FIELD_ERRORS, {})[told] = None
    return ValidationError({setting: list(messages) for setting, messages in found.items()})


def _on_nodes_of(model: GpuModel) -> Json:
    if len(model.labels) == 1:
        return {"nodeSelector": {model.labels[0]: model.name}}
    terms = [{"matchExpressions": [{"key": each, "operator": "In", "values": [model.name]}]} for each in model.labels]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
