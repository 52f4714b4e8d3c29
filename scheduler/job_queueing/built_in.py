"""The kinds of job that need no config."""

from collections.abc import Iterator
from functools import partial

from scheduler.job_queueing import spark, trainer
from scheduler.job_queueing.job_kinds import PodSet, QueuedKind, Test, count_at, dig, each_at, pod_set, replicated_pods
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.apps import BatchJobStatus
from scheduler.manifests.meta import Json

#: What KubeRay asks for a submitter that has no template.
_RAY_SUBMITTER = {CPU: 500, MEMORY: 200 * 2**20}


def _condition(type: str) -> Test:
    return lambda job: any(
        (c.get("type"), c.get("status")) == (type, "True") for c in each_at(job, "status.conditions")
    )


def _is(path: str, *values: str) -> Test:
    return lambda job: dig(job, path) in values


def _width(job: Json, at: str = "") -> int:
    parallelism = count_at(job, "spec.parallelism", 1, at)
    return min(parallelism, count_at(job, "spec.completions", parallelism, at))


def _batch_pods(job: Json) -> list[PodSet]:
    """Near its end it needs fewer than its width. Without `completions`, no pod is made after the first success."""
    width, status = _width(job), convert(dig(job, "status", {}), BatchJobStatus, "status")
    left = max(1, count_at(job, "spec.completions", width) - status.succeeded - status.given_up)
    return [pod_set(min(width, left), dig(job, "spec.template"), "spec.template")]


def _batch_running(job: Json) -> bool:
    return count_at(job, "status.ready", 0) + count_at(job, "status.succeeded", 0) >= _width(job)


def _job_set_pods(job: Json) -> Iterator[PodSet]:
    for position, each in enumerate(each_at(job, "spec.replicatedJobs")):
        at = f"spec.replicatedJobs[{position}]"
        yield replicated_pods(each, _width(dig(each, "template"), f"{at}.template"), at)


def _job_set_running(job: Json) -> bool:
    """Jobs that wait for others to finish are not waited for: that may take far longer than a start."""
    up = {
        each.get("name"): count_at(each, "ready", 0) + count_at(each, "succeeded", 0)
        for each in each_at(job, "status.replicatedJobsStatus")
    }
    late: set[str | None] = set()
    for each in each_at(job, "spec.replicatedJobs"):
        if any(on.get("status") == "Complete" or on.get("name") in late for on in each_at(each, "dependsOn")):
            late.add(each.get("name"))
        elif up.get(each.get("name"), 0) < count_at(each, "replicas", 1):
            return False
    return True


def _ray_pods(spec: str, job: Json) -> Iterator[PodSet]:
    yield pod_set(1, dig(job, f"{spec}.headGroupSpec.template"), f"{spec}.headGroupSpec.template")
    for position, group in enumerate(each_at(job, f"{spec}.workerGroupSpecs")):
        at = f"{spec}.workerGroupSpecs[{position}]"
        replicas = max(count_at(group, "replicas", 0, at), count_at(group, "minReplicas", 0, at))
        replicas = 0 if group.get("suspend") else min(replicas, count_at(group, "maxReplicas", replicas, at))
        yield pod_set(replicas * count_at(group, "numOfHosts", 1, at), group.get("template"), f"{at}.template")


def _ray_job_pods(job: Json) -> Iterator[PodSet]:
    if not dig(job, "spec.clusterSelector"):
        yield from _ray_pods("spec.rayClusterSpec", job)
    mode, template = dig(job, "spec.submissionMode") or "K8sJobMode", dig(job, "spec.submitterPodTemplate")
    if mode == "K8sJobMode" and template:
        yield pod_set(1, template, "spec.submitterPodTemplate")
    elif mode in ("K8sJobMode", "SidecarMode"):
        yield PodSet(1, _RAY_SUBMITTER)


def _ray_job_obstacle(job: Json) -> str:
    if dig(job, "spec.clusterSelector"):
        return "KubeRay does not allow that with spec.clusterSelector"
    return "" if dig(job, "spec.shutdownAfterJobFinishes") else "KubeRay needs spec.shutdownAfterJobFinishes for that"


_ray_job_over = _is("status.jobDeploymentStatus", "Complete", "Failed", "ValidationFailed")
_ray_job_good = _is("status.jobStatus", "SUCCEEDED")


def _kubeflow_pods(path: str, job: Json) -> Iterator[PodSet]:
    for role, each in convert(dig(job, path, {}), dict[str, Json], path).items():
        at = f"{path}.{role}"
        yield pod_set(count_at(each, "replicas", 1, at), each.get("template"), f"{at}.template")


def _kubeflow(version: str, name: str, replicas: str, operator: str = "training-operator") -> QueuedKind:
    return QueuedKind(
        f"kubeflow.org/{version}",
        name,
        "spec.runPolicy.suspend",
        partial(_kubeflow_pods, f"spec.{replicas}"),
        running=_condition("Running"),
        succeeded=_condition("Succeeded"),
        failed=_condition("Failed"),
        controller=f"kubeflow.org/{operator}",
    )


BATCH_JOB = QueuedKind(
    "batch/v1",
    "Job",
    "spec.suspend",
    _batch_pods,
    running=_batch_running,
    succeeded=_condition("Complete"),
    failed=_condition("Failed"),
    controller="kubernetes.io/job-controller",
)

#: Of two versions of a kind, the first that the cluster serves is used.
BUILT_IN = (
    BATCH_JOB,
    QueuedKind(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        "spec.suspend",
        _job_set_pods,
        running=_job_set_running,
        succeeded=_condition("Completed"),
        failed=_condition("Failed"),
        controller="jobset.sigs.k8s.io/jobset-controller",
    ),
    QueuedKind(
        "ray.io/v1",
        "RayJob",
        "spec.suspend",
        _ray_job_pods,
        running=_is("status.jobDeploymentStatus", "Running", "Waiting"),
        succeeded=lambda job: _ray_job_over(job) and _ray_job_good(job),
        failed=lambda job: _ray_job_over(job) and not _ray_job_good(job),
        controller="ray.io/kuberay-operator",
        obstacle=_ray_job_obstacle,
    ),
    QueuedKind(
        "ray.io/v1",
        "RayCluster",
        "spec.suspend",
        partial(_ray_pods, "spec"),
        running=lambda job: dig(job, "status.state") == "ready" or _condition("RayClusterProvisioned")(job),
        succeeded=lambda job: False,
        failed=lambda job: False,
        controller="ray.io/kuberay-operator",
    ),
    QueuedKind(
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        "spec.suspend",
        spark.pod_sets,
        running=_is("status.applicationState.state", "RUNNING", "SUCCEEDING"),
        succeeded=_is("status.applicationState.state", "COMPLETED"),
        failed=_is("status.applicationState.state", "FAILED"),
    ),
    QueuedKind(
        trainer.API_VERSION,
        "TrainJob",
        "spec.suspend",
        trainer.pod_sets,
        running=trainer.is_running,
        succeeded=_condition("Complete"),
        failed=_condition("Failed"),
        controller="trainer.kubeflow.org/trainjob-controller",
        runtime_of=trainer.runtime_of,
        runtime_kinds=trainer.RUNTIMES,
    ),
    _kubeflow("v1", "PyTorchJob", "pytorchReplicaSpecs"),
    _kubeflow("v1", "TFJob", "tfReplicaSpecs"),
    _kubeflow("v2beta1", "MPIJob", "mpiReplicaSpecs", "mpi-operator"),
    _kubeflow("v1", "MPIJob", "mpiReplicaSpecs"),
)
#: By API version and name.
BUILT_IN_KINDS = {(kind.api_version, kind.name): kind for kind in BUILT_IN}
