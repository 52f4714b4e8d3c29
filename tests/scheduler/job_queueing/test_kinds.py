import pytest

from scheduler.job_queueing.config import parse_queueing
from scheduler.job_queueing.jobs import read_job
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.queueing import Workload
from tests.support.builders import GPU
from tests.support.queueing import template

POD, MIB = template(cpu=1), 2**20
RENDER = {
    "apiVersion": "example.com/v1",
    "kind": "Render",
    "suspend": "spec.hold",
    "podSets": [{"template": "spec.template", "count": "self.spec.workers"}],
    "running": 'self.status.phase == "Busy"',
}
RAY = {"headGroupSpec": {"template": POD}, "workerGroupSpecs": [{"replicas": 2, "numOfHosts": 2, "template": POD}]}
ROLES = {"Master": {"template": POD}, "Worker": {"replicas": 3, "template": POD}}
JOBS = [{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 3, "template": POD}}}]
SPARK = {"type": "Python", "driver": {}, "executor": {"instances": 2, "coreRequest": "500m", "memory": "512m"}}


def read(kind, spec, status=None, **metadata):
    found = next(each for each in parse_queueing({"kinds": [RENDER]}).kinds if each.name == kind)
    flags = {"suspend": True, "hold": True, "runPolicy": {"suspend": True}}
    document = {"metadata": {"generation": 1} | metadata, "spec": flags | spec, "status": status}
    return read_job(found, convert(document, Workload))


def condition(type):
    return {"conditions": [{"type": type, "status": "True"}]}


@pytest.mark.parametrize(
    ("kind", "spec", "needs", "status", "progress"),
    [
        ("Job", {"parallelism": 5, "completions": 2, "template": POD}, 2000, {"ready": 1, "succeeded": 1}, "Running"),
        ("JobSet", {"replicatedJobs": JOBS}, 6000, {"replicatedJobsStatus": [{"name": "w", "ready": 2}]}, "Running"),
        ("JobSet", {"replicatedJobs": JOBS}, 6000, condition("Completed"), "Succeed"),
        ("RayCluster", RAY, 5000, {"state": "ready"}, "Running"),
        (
            "RayJob",
            {"rayClusterSpec": RAY},
            5500,
            {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"},
            "Failed",
        ),
        ("PyTorchJob", {"pytorchReplicaSpecs": ROLES}, 4000, condition("Succeeded"), "Succeed"),
        ("TFJob", {"tfReplicaSpecs": ROLES}, 4000, condition("Running"), "Running"),
        ("MPIJob", {"mpiReplicaSpecs": ROLES}, 4000, condition("Failed"), "Failed"),
        ("SparkApplication", SPARK, 2000, {"applicationState": {"state": "COMPLETED"}}, "Succeed"),
        ("Render", {"workers": 3, "template": POD}, 3000, {"phase": "Busy"}, "Running"),
    ],
)
def test_request_and_progress(kind, spec, needs, status, progress):
    new = read(kind, spec)

    assert (new.eligible, new.request["cpu"], new.progress, new.problem) == (True, needs, "", "")
    assert read(kind, spec, status).progress == progress


def test_spark_adds_its_overhead_to_memory():
    assert read("SparkApplication", SPARK).request["memory"] == (1024 + 409 + 2 * (512 + 384)) * MIB


@pytest.mark.parametrize(
    ("spec", "metadata", "ours"),
    [
        ({}, {"generation": 2}, False),
        ({"suspend": False}, {}, False),
        ({"suspend": False}, {"annotations": {"scheduling.x-k8s.io/suspend": "true"}}, True),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, {}, False),
        ({"managedBy": "kubernetes.io/job-controller"}, {}, True),
        ({}, {"ownerReferences": [{"kind": "JobSet", "controller": True}]}, False),
        ({}, {"ownerReferences": [{"kind": "CronJob", "controller": True}]}, True),
    ],
)
def test_which_jobs_are_taken(spec, metadata, ours):
    assert read("Job", {"template": POD} | spec, **metadata).eligible == ours


def test_a_count_that_cannot_be_read_is_named():
    assert "self.spec.workers" in read("Render", {"workers": "many", "template": POD}).problem


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"oversellRate": 0}, "oversellRate"),
        ({"startTimeout": "soon"}, "startTimeout"),
        ({"startTimout": "1m"}, "startTimout"),
        ({"kinds": [RENDER | {"running": "self.status ==="}]}, "running"),
        ({"kinds": [RENDER | {"running": "status.up"}]}, "running"),
        ({"kinds": [RENDER | {"suspend": "hold"}]}, "suspend"),
        ({"kinds": [RENDER | {"kind": "Job"}]}, "batch/v1 Job"),
    ],
)
def test_a_bad_config_is_refused_by_field(settings, field):
    with pytest.raises(ManifestError, match=field):
        parse_queueing(settings)


@pytest.mark.parametrize(
    ("generation", "finalizers", "status", "taken"),
    [
        (2, ["ray.io/rayjob-finalizer"], None, True),
        (
            2,
            ["ray.io/rayjob-finalizer"],
            {"jobDeploymentStatus": "Suspended", "startTime": "2026-01-01T00:00:00Z"},
            True,
        ),
        (5, [], None, True),
        (2, ["ray.io/rayjob-finalizer"], {"jobDeploymentStatus": "Suspending", "jobStatus": "RUNNING"}, False),
        (2, ["ray.io/rayjob-finalizer"], {"jobDeploymentStatus": "Running"}, False),
        (3, ["ray.io/rayjob-finalizer"], {"jobDeploymentStatus": "Suspended"}, False),
        (2, [], {"jobDeploymentStatus": "Suspended"}, False),
    ],
)
def test_an_operators_own_update_does_not_hide_that_a_job_was_created_suspended(generation, finalizers, status, taken):
    job = read("RayJob", {"rayClusterSpec": RAY}, status, generation=generation, finalizers=finalizers)

    assert job.eligible == taken


SUSPEND = "scheduling.x-k8s.io/suspend"
CREATED, LATER = "2026-01-01T00:00:00Z", "2026-01-01T00:05:00Z"
SPEC, ANNOTATION = {"f:spec": {"f:suspend": {}}}, {"f:metadata": {"f:annotations": {f"f:{SUSPEND}": {}}}}


def writer(manager, fields, time=CREATED, **more):
    return {"manager": manager, "time": time, "fieldsV1": fields} | more


@pytest.mark.parametrize(("editor", "taken"), [("kuberay-operator", True), ("kubectl-patch", False)])
def test_a_job_that_its_owner_suspended_unseen_is_left_alone(editor, taken):
    writers = [writer("sdk", SPEC), writer(editor, SPEC), writer("kuberay-operator", {}, subresource="status")]
    meta = {"generation": 2, "finalizers": ["ray.io/rayjob-finalizer"], "managedFields": writers}

    assert read("RayJob", {"rayClusterSpec": RAY}, {"jobDeploymentStatus": "Suspended"}, **meta).eligible == taken


@pytest.mark.parametrize(
    ("writers", "taken"),
    [
        ([writer("kubectl-apply", SPEC | ANNOTATION)], True),
        ([writer("kubectl-apply", SPEC | ANNOTATION, LATER)], False),
        ([writer("kubectl-create", SPEC), writer("kubectl-annotate", ANNOTATION)], False),
    ],
)
def test_an_annotation_that_came_after_the_start_queues_nothing(writers, taken):
    meta = {"creationTimestamp": CREATED, "annotations": {SUSPEND: "true"}, "managedFields": writers}

    assert read("Job", {"suspend": False, "template": POD}, {"startTime": CREATED}, **meta).eligible == taken


BY_CONF = {"spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "nvidia.com"}


@pytest.mark.parametrize(
    ("conf", "executor"),
    [
        (BY_CONF, {}),
        ({}, {"template": template(**{GPU: 2})}),
        (BY_CONF, {"gpu": {"name": GPU, "quantity": 2}, "template": template(**{GPU: 1})}),
    ],
)
def test_sparks_gpus_count_once_however_they_are_asked_for(conf, executor):
    job = read("SparkApplication", {"sparkConf": conf, "driver": {}, "executor": {"instances": 8} | executor})

    assert job.request[GPU] == 16


def part(name, step="", **requests):
    pod = {"spec": {"containers": [{"name": "node", "resources": {"requests": requests}}]}}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pod}}}


TORCH = [part("data", "dataset-initializer", cpu=1), part("node", "trainer", cpu=2, **{GPU: 1})]
MPI = [part("launcher", "trainer", cpu=1), part("node", cpu=2)]
FOUR = {"numNodes": 4, "resourcesPerNode": {"limits": {GPU: 8}}}


@pytest.mark.parametrize(
    ("parts", "policy", "trainer", "request_"),
    [
        (TORCH, {"numNodes": 2}, {}, {"cpu": 5000, GPU: 2}),
        (TORCH, {"numNodes": 2}, FOUR, {"cpu": 9000, GPU: 32}),
        # Trainer gives `resourcesPerNode` to the workers only if the launcher is a node too.
        (MPI, {"mpi": {}}, FOUR, {"cpu": 9000, GPU: 8}),
        # The runtime's own `numNodes` multiplies the part that is labelled as the trainer.
        (MPI, {"mpi": {}, "numNodes": 3}, {}, {"cpu": 5000}),
        (MPI, {"mpi": {"runLauncherAsNode": True}}, FOUR, {"cpu": 7000, GPU: 32}),
    ],
)
def test_a_train_job_counts_its_runtimes_pods_with_its_own_overrides(parts, policy, trainer, request_):
    job = read("TrainJob", {"runtimeRef": {"name": "r"}, "trainer": trainer})
    runtime = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": parts}}}

    assert "ClusterTrainingRuntime r was not found" in job.problem
    assert read_job(job.kind, job.source, {("ClusterTrainingRuntime", "r"): runtime}).request == request_
