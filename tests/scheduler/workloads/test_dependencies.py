import pytest

from scheduler.workloads.dependencies import startable_tasks
from scheduler.workloads.jobs import pod_group_of, pod_manifest, with_defaults
from tests.support.submissions import stored_job, task

TASKS = [
    task("a", 3, minAvailable=2),
    task("b", 1),
    task("both", dependsOn={"name": ["a", "b"]}),
    task("either", dependsOn={"name": ["a", "b"], "iteration": "any"}),
]


@pytest.mark.parametrize(
    ("ready", "dependents"),
    [({}, []), ({"a": 1}, []), ({"a": 2}, ["either"]), ({"b": 1}, ["either"]), ({"a": 2, "b": 1}, ["both", "either"])],
)
def test_a_task_starts_once_those_that_it_names_have_their_minimum(ready, dependents):
    job = with_defaults(stored_job(*TASKS))

    assert [each.name for each in startable_tasks(job, ready)] == ["a", "b", *dependents]


@pytest.mark.parametrize(("min_available", "members"), [(0, 3), (1, 1), (5, 3), (8, 4)])
def test_the_gang_leaves_out_dependent_tasks_and_the_quota_does_not(min_available, members):
    spec = pod_group_of(stored_job(*TASKS, minAvailable=min_available), {}).spec

    assert (spec.min_member, spec.min_task_member) == (members, {"a": 2, "b": 1})
    assert spec.min_resources["pods"] == str(min_available or 7)


def test_partitions_become_labels_and_sub_groups():
    policy = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 2}
    later = task("later", 6, partitionPolicy=policy, dependsOn={"name": ["w"]})
    job = with_defaults(stored_job(task("w", 6, partitionPolicy=policy), later))

    pods = [pod_manifest(job, job.spec.tasks[0], index) for index in range(6)]
    first, second = pod_group_of(job, {}).spec.sub_group_policy

    assert "".join(pod["metadata"]["labels"]["volcano.sh/partition-id"] for pod in pods) == "001122"
    assert (first.name, first.sub_group_size, first.min_sub_groups, second.min_sub_groups) == ("w", 2, 2, 0)
    assert first.label_selector.match_labels == {"volcano.sh/task-spec": "w"}
    assert first.match_label_keys == ("volcano.sh/partition-id",)
