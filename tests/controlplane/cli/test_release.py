import pytest
from click.testing import CliRunner

from controlplane.admission.registration import register
from controlplane.cli import adoption
from controlplane.cluster.lease import Lease
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Refused
from controlplane.controllers.namespace_queues import FINALIZER
from scheduler.manifests import kinds
from scheduler.manifests.names import DRAIN_COMMAND, DRAIN_OWNER, DRAIN_TAINT
from tests.support.builders import volcano_job
from tests.support.workloads import add_gang, add_node

OTHER_TAINT = {"key": "maintenance", "effect": "NoSchedule"}
TOUCHED = (kinds.NODE, kinds.POD_GROUP, kinds.NAMESPACE_QUEUE, kinds.JOB, kinds.LEASE, kinds.MUTATING_WEBHOOKS)


@pytest.fixture
def lease(sandbox):
    lease = Lease(sandbox, "default", "pumice-scheduler", "worker-1")
    lease.renew()
    return lease


@pytest.fixture
def release(sandbox, lease, monkeypatch):
    monkeypatch.setattr(adoption, "KubernetesCluster", lambda _: sandbox)
    monkeypatch.setattr(sandbox, "close", lambda: None)
    add_node(sandbox, "n1")
    add_gang(sandbox, "hero")
    taints = [OTHER_TAINT, {"key": DRAIN_TAINT, "value": "default", "effect": "NoSchedule"}]
    marks = {"metadata": {"annotations": {DRAIN_OWNER: "default/hero"}}, "spec": {"taints": taints}}
    sandbox.patch(kinds.NODE, "", "n1", marks)
    sandbox.patch(kinds.POD_GROUP, "default", "hero", {"metadata": {"annotations": {DRAIN_COMMAND: "start", "a": "b"}}})
    metadata = {"name": "team", "finalizers": [FINALIZER, "example.com/keep"]}
    sandbox.create(kinds.NAMESPACE_QUEUE, {"metadata": metadata, "spec": {"parent": "cluster/default"}})
    sandbox.create(kinds.JOB, volcano_job("train"))
    status = {"controlledResources": {"pumice-ledger": "{}", "plugin-ssh": "ssh"}}
    sandbox.patch(kinds.JOB, "default", "train", {"status": status}, status=True)
    register(sandbox, "https://127.0.0.1:1", b"", "secret")
    return lambda *flags: CliRunner().invoke(adoption.release, flags)


def everything(cluster):
    return [objects(cluster, kind) for kind in TOUCHED]


def test_only_pumices_marks_go_and_a_second_run_changes_nothing(sandbox, lease, release):
    lease.release()
    pods = objects(sandbox, kinds.POD)

    result = release()

    assert (result.exit_code, result.output.count("Removed ")) == (0, 17)
    (node,), (group,), (queue,), (job,), leases, webhooks = after = everything(sandbox)
    assert (node["spec"]["taints"], node["metadata"].get("annotations") or None) == ([OTHER_TAINT], None)
    assert group["metadata"]["annotations"] == {"a": "b"}
    assert queue["metadata"]["finalizers"] == ["example.com/keep"]
    assert job["status"]["controlledResources"] == {"plugin-ssh": "ssh"}
    assert leases == webhooks == objects(sandbox, kinds.VALIDATING_WEBHOOKS) == []
    assert "NamespaceQueue=true" in result.output
    assert "Nothing of Pumice's" in release().output
    assert (everything(sandbox), objects(sandbox, kinds.POD)) == (after, pods)


@pytest.mark.parametrize(
    ("flags", "code", "changes"), [([], 1, False), (["--dry-run"], 0, False), (["--force"], 0, True)]
)
def test_while_a_worker_leads_only_force_changes_anything(sandbox, release, flags, code, changes):
    before = everything(sandbox)

    result = release(*flags)

    assert (result.exit_code, everything(sandbox) != before) == (code, changes)
    assert ("worker-1 holds Lease default/pumice-scheduler" in result.output) != changes


def test_a_refused_step_is_named_and_the_others_are_taken(sandbox, release, monkeypatch):
    def refuse(*_, **__):
        raise Refused(403, "forbidden")

    monkeypatch.setattr(sandbox, "delete", refuse)

    result = release("--force")

    assert result.exit_code == 1
    assert "Could not remove Lease default/pumice-scheduler: forbidden" in result.output
    assert sandbox.get(kinds.NODE, "", "n1")["spec"]["taints"] == [OTHER_TAINT]
