"""The rules of docs/concepts/job-queueing.md, each as its user meets it."""

import pytest

from scheduler.manifests.kinds import (
    BATCH_JOB,
    ELASTIC_QUOTA,
    ELASTIC_QUOTA_TREE,
    QUEUE_UNIT,
    RESOURCE_QUOTA,
    UNIT_QUEUE,
)
from tests.support.queueing import FINISHED, elastic_quota, held_job, phases, quota_tree, released, stored, template
from tests.support.waiting import eventually

PRIORITY, STATE = "scheduling.x-k8s.io/priority", "pumice.dev/queue-state"


def unit(sandbox, job):
    return {"spec": {}, "status": {}} | stored(sandbox, QUEUE_UNIT).get(f"job-{job}", {})


def says(sandbox, job, words):
    eventually(lambda: words in unit(sandbox, job)["status"].get("message", ""))


def edit(sandbox, job, **merge):
    sandbox.patch(BATCH_JOB, "default", job, merge)


def resource_quota(hard):
    return {"metadata": {"name": "hard", "labels": {"pumice.dev/job-queueing": "true"}}, "spec": {"hard": hard}}


@pytest.fixture
def full(sandbox, queueing):
    """Of a quota's 2 CPUs, the job `first` has one. `big` waits for both."""
    sandbox.create(ELASTIC_QUOTA, elastic_quota(cpu=2))
    sandbox.create(BATCH_JOB, held_job("first"))
    queueing(startTimeout=0)
    eventually(lambda: released(sandbox) and stored(sandbox, UNIT_QUEUE))
    sandbox.create(BATCH_JOB, held_job("big", cpu=2))
    says(sandbox, "big", "team")


def test_block_set_on_the_queue_names_the_unit_ahead_until_it_is_lifted(sandbox, full):
    sandbox.patch(UNIT_QUEUE, "default", "team", {"spec": {"queuePolicy": "Block"}})
    sandbox.create(BATCH_JOB, held_job("huge", cpu=3))
    says(sandbox, "huge", "3 cpu")
    # It fits under no policy, so its reason shows when the new one is in force.
    sandbox.create(BATCH_JOB, held_job("later", cpu=2))
    says(sandbox, "later", "Behind Job big")
    sandbox.create(BATCH_JOB, held_job("small"))
    says(sandbox, "small", "Behind Job big")
    says(sandbox, "small", "job-big")

    sandbox.patch(ELASTIC_QUOTA, "default", "team", elastic_quota(cpu=2, policy="FIFO"))

    eventually(lambda: released(sandbox) == ["first", "small"])


def test_a_unit_follows_edits_to_its_job(sandbox, full):
    for priority in (5, 0):
        edit(sandbox, "big", metadata={"annotations": {PRIORITY: str(priority)}})
        eventually(lambda wanted=priority: unit(sandbox, "big")["spec"].get("priority") == wanted)

    edit(sandbox, "first", spec={"parallelism": 0})

    eventually(lambda: released(sandbox) == ["big", "first"])


def test_a_job_that_its_user_resumes_runs_and_counts(sandbox, full):
    edit(sandbox, "big", spec={"suspend": False})
    eventually(lambda: phases(sandbox)["job-big"] == "Dequeued")
    assert stored(sandbox, BATCH_JOB)["big"]["metadata"]["annotations"][STATE] == "released"
    edit(sandbox, "first", spec={"suspend": True})
    eventually(lambda: "job-first" not in phases(sandbox))
    edit(sandbox, "first", spec={"suspend": False})

    sandbox.create(BATCH_JOB, held_job("last"))

    says(sandbox, "last", "allocated 3")


def test_a_deleted_unit_or_queue_comes_back_and_frees_nothing(sandbox, full):
    sandbox.delete(QUEUE_UNIT, "default", "job-first")
    sandbox.delete(UNIT_QUEUE, "default", "team")

    eventually(lambda: phases(sandbox).get("job-first") == "Dequeued" and stored(sandbox, UNIT_QUEUE))
    assert released(sandbox) == ["first"]


def test_a_tree_takes_over_a_namespace_with_what_it_uses(sandbox, full):
    sandbox.create(RESOURCE_QUOTA, resource_quota({"cpu": "9"}))
    sandbox.create(ELASTIC_QUOTA_TREE, quota_tree({"name": "a", "namespaces": ["default"]}, max={"cpu": "2500m"}))

    says(sandbox, "big", "root")
    eventually(lambda: list(stored(sandbox, UNIT_QUEUE)) == ["root-a"])
    eventually(lambda: unit(sandbox, "first")["spec"]["queue"] == "root-a")
    sandbox.patch(BATCH_JOB, "default", "first", FINISHED, status=True)
    eventually(lambda: "big" in released(sandbox))


@pytest.mark.parametrize("resource", ["cpu", "nvidia.com/gpu", "kube-queue/max-jobs"])
def test_a_max_of_zero_admits_nothing(sandbox, queueing, resource):
    sandbox.create(ELASTIC_QUOTA, elastic_quota() | {"spec": {"max": {resource: 0}}})
    pod = template(**{"cpu": 1, "nvidia.com/gpu": 1})
    sandbox.create(BATCH_JOB, held_job("a") | {"spec": {"suspend": True, "template": pod}})

    queueing()

    says(sandbox, "a", resource)
    assert unit(sandbox, "a")["status"]["reason"]["permanent"]


def test_a_resource_quotas_other_keys_limit_nothing(sandbox, queueing):
    others = dict.fromkeys(("limits.cpu", "pods", "count/jobs.batch", "requests.storage", "services"), "9")
    sandbox.create(RESOURCE_QUOTA, resource_quota(others | {"requests.memory": "1Gi"}))
    sandbox.create(BATCH_JOB, held_job("a", cpu=10))

    queueing()

    eventually(lambda: released(sandbox) == ["a"])


def test_a_job_that_times_out_is_tried_again(sandbox, queueing):
    sandbox.create(ELASTIC_QUOTA, elastic_quota())
    sandbox.create(BATCH_JOB, held_job("a"))

    queueing(startTimeout="50ms", retryDelay="20ms")

    eventually(lambda: unit(sandbox, "a")["status"].get("attempts", 0) >= 3)


def test_a_job_that_was_running_when_it_got_the_suspend_annotation_is_left_alone(sandbox, queueing):
    sandbox.create(ELASTIC_QUOTA, elastic_quota(cpu=2))
    sandbox.create(BATCH_JOB, held_job("a") | {"spec": {"template": template(cpu=1)}})
    sandbox.create(BATCH_JOB, held_job("b"))
    queueing()
    eventually(lambda: phases(sandbox) == {"job-b": "Dequeued"})

    edit(sandbox, "a", metadata={"annotations": {"scheduling.x-k8s.io/suspend": "true"}})
    sandbox.create(BATCH_JOB, held_job("c"))

    eventually(lambda: phases(sandbox).get("job-c"))
    assert phases(sandbox) == {"job-b": "Dequeued", "job-c": "Dequeued"}


def test_a_batch_job_with_only_the_annotation_is_really_held(sandbox, full):
    job = held_job("noted", annotations={"scheduling.x-k8s.io/suspend": "true"})
    sandbox.create(BATCH_JOB, job | {"spec": {"template": template(cpu=2)}})
    says(sandbox, "noted", "team")
    assert released(sandbox) == ["first"]

    sandbox.patch(ELASTIC_QUOTA, "default", "team", elastic_quota(cpu=5))

    eventually(lambda: released(sandbox) == ["big", "first", "noted"])
