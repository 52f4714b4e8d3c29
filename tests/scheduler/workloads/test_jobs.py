import pytest

from scheduler.manifests.meta import ManifestError
from scheduler.workloads.jobs import pod_group_of, pod_manifest, with_defaults
from tests.support.submissions import pod_spec, stored_job, task


def cpus(count, **spec):
    return pod_spec({"requests": {"cpu": count}}, **spec)


def test_defaults_are_filled_in_once():
    partitions = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 2}
    job = with_defaults(
        stored_job(
            task("", 3, pod_spec(hostNetwork=True)),
            task("spare", 4, minAvailable=0),
            task("", 6, partitionPolicy=partitions),
            queue="",
            plugins={"mpi": ["--port=2"], "svc": ["--disable-network-policy"]},
        )
    )

    spec = job.spec
    assert (spec.queue, spec.scheduler_name, spec.max_retry, spec.min_available) == ("default", "volcano", 3, 7)
    assert [(each.name, each.min_available) for each in spec.tasks] == [("default0", 3), ("spare", 0), ("default2", 4)]
    assert spec.tasks[0].template["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"
    assert spec.plugins == {"mpi": ["--port=2"], "svc": ["--disable-network-policy"], "ssh": []}
    assert with_defaults(job) == job


@pytest.mark.parametrize(
    ("min_available", "cpu"),
    [
        pytest.param(1, "10", id="the higher priority first"),
        pytest.param(3, "12", id="then the other task's minimum"),
        pytest.param(4, "22", id="then spare replicas, by priority"),
        pytest.param(6, "33", id="every pod"),
    ],
)
def test_min_resources_sums_min_available_pods(min_available, cpu):
    job = stored_job(
        task("low", 3, cpus(1), minAvailable=2),
        task("high", 3, cpus(10, priorityClassName="urgent"), minAvailable=1),
        minAvailable=min_available,
    )

    spec = pod_group_of(job, {"urgent": 100}).spec

    assert (spec.min_member, spec.min_resources["cpu"]) == (min_available, cpu)
    assert spec.min_task_member == {"low": 2, "high": 1}


def test_min_resources_has_plain_names_and_quota_keys():
    resources = {"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi", "nvidia.com/gpu": 2}}

    group = pod_group_of(stored_job(task(spec=pod_spec(resources))), {})

    assert group.spec.min_resources == {
        "cpu": "1",
        "memory": "2Gi",
        "nvidia.com/gpu": "4",
        "pods": "2",
        "count/pods": "2",
        "requests.cpu": "1",
        "requests.memory": "2Gi",
        "requests.nvidia.com/gpu": "4",
        "limits.memory": "2Gi",
    }
    assert (group.key, group.metadata.controller.uid) == ("default/train-u1", "u1")


def test_a_huge_replica_count_is_multiplied():
    group = pod_group_of(stored_job(task(replicas=2_000_000_000, spec=cpus(2))), {})

    assert group.spec.min_resources["cpu"] == "4000000000"


def test_a_bad_quantity_names_its_field():
    with pytest.raises(ManifestError, match=r"spec.tasks\[0\].template.spec.containers\[0\].resources.requests.cpu"):
        pod_group_of(stored_job(task(spec=cpus("two"))), {})


def test_a_pod_keeps_its_template_and_gains_the_jobs_marks():
    template = {"metadata": {"labels": {"app": "x"}}, "spec": pod_spec(hostname="kept")}
    marks = {"volcano.sh/preemptable": "true", "note": "not copied"}
    job = with_defaults(stored_job(task(template=template), priorityClassName="low", metadata={"annotations": marks}))

    pod = pod_manifest(job, job.spec.tasks[0], 1)

    shared = {"job-name": "train", "task-spec": "work", "task-index": "1", "queue-name": "default"}
    labels = {**shared, "job-namespace": "default"}
    notes = {**shared, "job-version": "0", "job-retry-count": "0", "template-uid": "train-work", "preemptable": "true"}
    assert pod["metadata"]["name"] == "train-work-1"
    assert pod["metadata"]["labels"] == {"app": "x"} | {f"volcano.sh/{key}": value for key, value in labels.items()}
    assert pod["metadata"]["annotations"] == {
        "scheduling.k8s.io/group-name": "train-u1",
        **{f"volcano.sh/{key}": value for key, value in notes.items()},
    }
    assert pod["spec"] == pod_spec(hostname="kept", schedulerName="volcano", priorityClassName="low")
    assert job.spec.tasks[0].template == template


def test_a_template_may_name_its_own_scheduler_and_priority():
    own = pod_spec(schedulerName="other", priorityClassName="high")
    job = with_defaults(stored_job(task(spec=own), priorityClassName="low", queue="namespace/mine"))

    pod = pod_manifest(job, job.spec.tasks[0], 0)

    assert pod["spec"] == own
    assert "volcano.sh/queue-name" not in pod["metadata"]["labels"]


def test_a_queue_name_too_long_for_a_label_is_only_an_annotation():
    job = with_defaults(stored_job(queue="q" * 64))

    metadata = pod_manifest(job, job.spec.tasks[0], 0)["metadata"]

    assert "volcano.sh/queue-name" not in metadata["labels"]
    assert metadata["annotations"]["volcano.sh/queue-name"] == "q" * 64


def test_a_template_cannot_say_which_queue_its_pod_was_bound_in():
    job = with_defaults(stored_job(task("w", 1)))
    job.spec.tasks[0].template["metadata"] = {"annotations": {"pumice.dev/bound-in-queue": "theirs", "note": "mine"}}

    annotations = pod_manifest(job, job.spec.tasks[0], 0)["metadata"]["annotations"]

    assert annotations["note"] == "mine" and "pumice.dev/bound-in-queue" not in annotations
