"""What the pods of a Kubeflow TrainJob will ask for: the JobSet of its runtime, with the job's own overrides."""

from collections.abc import Iterator

from scheduler.job_queueing.job_kinds import (
    PodSet,
    RuntimeKey,
    asking,
    count_at,
    dig,
    each_at,
    pod_set,
    replicated_pods,
)
from scheduler.manifests.amounts import larger_of
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json, ManifestError, object_key
from scheduler.manifests.queueing import Workload

API_VERSION = "trainer.kubeflow.org/v1alpha1"
RUNTIMES = _OF_CLUSTER, _OF_NAMESPACE = (
    Kind(API_VERSION, "ClusterTrainingRuntime", "clustertrainingruntimes", Workload, namespaced=False),
    Kind(API_VERSION, "TrainingRuntime", "trainingruntimes", Workload),
)
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
#: The name of the replicated job that trains, and of its container.
_NODE = "node"


def runtime_of(job: Json) -> RuntimeKey:
    kind, name = str(dig(job, "spec.runtimeRef.kind", _OF_CLUSTER.name)), str(dig(job, "spec.runtimeRef.name", ""))
    return kind, object_key(dig(job, "metadata.namespace", ""), name) if kind == _OF_NAMESPACE.name else name


def pod_sets(job: Json) -> Iterator[PodSet]:
    if job["runtime"] is None:
        kind, key = runtime_of(job)
        raise ManifestError("spec.runtimeRef", f"the {kind[:64]} {key[:320]} was not found; create it, or name another")
    is_mpi = dig(job, "runtime.mlPolicy.mpi") is not None
    launcher_trains = dig(job, "runtime.mlPolicy.mpi.runLauncherAsNode") is True
    for position, part in enumerate(each_at(job, "runtime.template.spec.replicatedJobs")):
        at, labels = f"runtime.template.spec.replicatedJobs[{position}]", dig(part, "template.metadata.labels")
        is_trainer, is_node = isinstance(labels, dict) and labels.get(_STEP) == "trainer", part.get("name") == _NODE
        width = count_at(part, "template.spec.parallelism", 1, at)
        if is_trainer and dig(job, "runtime.mlPolicy") is not None:
            width = count_at(job, "runtime.mlPolicy.numNodes", 1)
        # Under MPI the launcher is labelled as the trainer, and may count as one of the nodes.
        if (is_node if is_mpi else is_trainer) and dig(job, "spec.trainer.numNodes") is not None:
            width = max(1, count_at(job, "spec.trainer.numNodes", 1) - launcher_trains)
        template, found = dig(part, "template.spec.template"), replicated_pods(part, width, at)
        if (is_trainer or (is_node and launcher_trains)) and (own := dig(job, "spec.trainer.resourcesPerNode")):
            containers = [
                each | {"resources": own} if each.get("name") == _NODE else each
                for each in each_at(template, "spec.containers")
            ]
            spec = dig(template, "spec", {}) | {"containers": containers}
            # What the job leaves out is counted as the runtime has it.
            request = pod_set(1, {"spec": spec}, "spec.trainer.resourcesPerNode").request
            named = {*dig(own, "requests", {}), *dig(own, "limits", {})}
            kept = {name: amount for name, amount in found.request.items() if name not in named}
            found = asking(found, larger_of(kept, request))
        yield found


def is_running(job: Json) -> bool:
    """Any part counts, since the trainer waits for the initializers, which may take far longer than a start."""
    parts = each_at(job, "status.jobsStatus")
    return any(count_at(each, "ready", 0) + count_at(each, "succeeded", 0) for each in parts)
