"""The kinds beside nodes and jobs that change what a simulation does."""

import json

import pytest
from click.testing import CliRunner

from controlplane.cli.simulate import simulate
from scheduler.manifests.names import GROUP_MIN_MEMBER
from tests.support.builders import GPU, flatten, gang, node, pod, priority_class, queue


def run(*objects, flags=()):
    return CliRunner().invoke(simulate, ["-", *flags], input=json.dumps(flatten(objects)), catch_exceptions=False)


def outcome(*objects, flags=()):
    return json.loads(run(*objects, flags=["-o", "json", *flags]).stdout)


def manifest(version, kind, metadata=None, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "it", **(metadata or {})}, "spec": spec}


@pytest.mark.parametrize(("version", "kind"), [("apps/v1", "StatefulSet"), ("batch/v1", "Job")])
@pytest.mark.parametrize(("minimum", "bound"), [("2", 2), ("3", 0), ("many", 2)])
def test_an_owner_sets_its_pods_minimum(version, kind, minimum, bound):
    pods = [pod(f"it-{i}", gpus=4) for i in range(3)]
    for each in pods:
        each["metadata"]["ownerReferences"] = [{"apiVersion": version, "kind": kind, "name": "it", "controller": True}]

    result = outcome(node("n"), pods, manifest(version, kind, {"annotations": {GROUP_MIN_MEMBER: minimum}}))

    assert sum(map(bool, result["pods"].values())) == bound


def test_an_owner_without_pods_is_passed_over():
    assert "1 apps/v1 StatefulSet" in run(node("n"), manifest("apps/v1", "StatefulSet")).stderr


@pytest.mark.parametrize(("spec", "evicts"), [({"minAvailable": 1}, False), ({"maxUnavailable": "100%"}, True)])
def test_a_budget_without_a_status_binds_and_evictions_are_shown(spec, evicts):
    jobs = gang("low", gpus=8, on=["n"], labels={"app": "low"}), gang("urgent", gpus=8, priority="high")
    budget = manifest("policy/v1", "PodDisruptionBudget", selector={"matchLabels": {"app": "low"}}, **spec)

    text = run(node("n"), priority_class("high", 10), jobs, budget).stdout

    assert ("1 pod evicted:\n  - default/low-0, from n. " in text) == evicts


@pytest.mark.parametrize(("hard", "phase"), [(5, "Pending"), (6, "Running")])
def test_a_quota_without_a_status_counts_the_running_pods(tmp_path, hard, phase):
    (path := tmp_path / "conf").write_text("actions: enqueue, allocate\ntiers: [{plugins: [{name: resourcequota}]}]")
    quota = manifest("v1", "ResourceQuota", hard={"cpu": hard})
    jobs = gang("old", cpu=4, on=["n"]), gang("new", cpu=2, needs={"cpu": 2})

    result = outcome(node("n"), quota, jobs, flags=["--scheduler-config", str(path)])

    assert result["jobs"]["default/new"]["phase"] == phase


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        (manifest("v1", "ResourceQuota", hard={"cpu": "lots"}), "spec.hard.cpu"),
        (manifest("policy/v1", "PodDisruptionBudget", minAvailable="most"), "spec.minAvailable"),
    ],
)
def test_a_bad_policy_is_named(policy, field):
    result = run(policy)

    assert (result.exit_code, field in result.stderr) == (1, True)


def test_a_namespace_queue_limits_its_jobs():
    queues = (
        queue("lab", allowedNamespaces=["default"]),
        queue("mine", namespace="default", parent="cluster/lab", capability={GPU: 2}),
    )

    jobs = outcome(node("n"), queues, [gang(name, gpus=2, queue="namespace/mine") for name in "ab"])["jobs"]

    assert jobs["default/a"]["phase"] == "Running"
    assert [reason["code"] for reason in jobs["default/b"]["reasons"]] == ["QueueLimit"]
