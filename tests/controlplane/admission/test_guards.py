import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from controlplane.admission import Admission
from controlplane.admission.guards import pods
from controlplane.admission.registration import CONFIGURATION_NAME, can_guard_without_webhooks, register_policies
from controlplane.admission.server import AdmissionServer
from controlplane.admission.users.trust import Trust
from controlplane.cli import release
from controlplane.cluster.port import ClusterError, Refused
from scheduler.manifests import kinds
from scheduler.manifests.kinds import NAMESPACE, POD, POD_GROUP, QUEUE, ROLE, ROLE_BINDING
from scheduler.manifests.names import BOUND_IN_QUEUE, DRAIN_COMMAND, GPU, GPU_MODEL, GROUP_NAME, MODEL_KEY, TENANT
from tests.support.apiserver import ApiServer
from tests.support.builders import node
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually
from tests.support.workloads import add_gang

CLUSTER_BINDING = kinds.Kind(ROLE.api_version, "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


def onboard(cluster, **spec):
    cluster.create(NAMESPACE, {"metadata": {"name": "lab"}})
    spec = {"allowedNamespaces": ["lab"], "capability": {GPU: 2, "amd.com/gpu": 1}} | spec
    cluster.create(QUEUE, {"metadata": {"name": "lab", "labels": {TENANT: "lab"}}, "spec": spec})


def pod(name, namespace="lab", limits=None, **spec):
    container = {"name": "main", "image": "x", "resources": {"limits": limits or {GPU: "1"}}}
    spec = {"schedulerName": "default-scheduler", "containers": [container]} | spec
    return {"metadata": {"namespace": namespace, "name": name}, "spec": spec}


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ClusterError as error:
        return str(error)
    return ""


def test_replicas_share_what_they_have_let_in(sandbox, monkeypatch):
    monkeypatch.setattr(pods, "PATIENCE_S", 0.2)
    monkeypatch.setattr(pods, "PROMISE_S", 600)
    onboard(sandbox)

    answers = [refusal(Admission(sandbox).pods.review, "Pod", pod(name)) for name in "abc"]

    assert answers[:2] == ["", ""] and "quota" in answers[2]


def test_a_shared_quota_above_counts_and_is_not_named(sandbox):
    sandbox.create(QUEUE, {"metadata": {"name": "org"}, "spec": {"capability": {GPU: 2}}})
    sandbox.create(QUEUE, {"metadata": {"name": "rival"}, "spec": {"parent": "org"}})
    sandbox.patch(QUEUE, "", "rival", {"status": {"allocated": {GPU: "2"}}}, status=True)
    onboard(sandbox, parent="org")

    with pytest.raises(Refused, match="a quota above the tenant's"):
        Admission(sandbox).pods.review("Pod", pod("a"))


def test_a_pod_is_held_to_the_quota_of_its_model(sandbox):
    onboard(sandbox, capability={f"{MODEL_KEY}H100": 1})
    for name in ("H100", "A100"):
        sandbox.create(kinds.NODE, node(name.lower(), labels={GPU_MODEL: name}))
    sandbox.create(POD, pod("running", nodeName="h100"))
    sandbox.create(POD, pod("waiting"))
    review = Admission(sandbox).pods.review

    def refusals(model):
        binding = {"metadata": {"namespace": "lab", "name": "waiting"}, "target": {"name": model.lower()}}
        pods = pod("a", nodeName=model.lower()), pod("b", nodeSelector={GPU_MODEL: model})
        writes = [("Binding", binding), *(("Pod", each) for each in pods)]
        return [refusal(review, kind, document, dry_run=True) for kind, document in writes]

    assert all("H100" in each and "the quota lab has 0" in each for each in refusals("H100"))
    assert refusals("A100") == ["", "", ""]


@pytest.mark.parametrize(
    ("asking", "capability", "is_refused"),
    [
        ({"limits": {"cpu": "1"}, "resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]}, {GPU: 2}, True),
        ({"limits": {"cpu": "1"}, "resourceClaims": [{"name": "gpu", "resourceClaimName": "c"}]}, {"cpu": 2}, False),
        ({"limits": {"nvidia.com/mig-1g.5gb": "1"}}, {f"{MODEL_KEY}A100": 2}, True),
        ({"limits": {"nvidia.com/mig-1g.5gb": "1"}}, {GPU: 2, "nvidia.com/mig-1g.5gb": 1}, False),
    ],
)
def test_claims_and_slices_cannot_go_around_a_gpu_quota(sandbox, asking, capability, is_refused):
    onboard(sandbox, capability=capability)

    assert ("only Pumice can hold" in refusal(Admission(sandbox).pods.review, "Pod", pod("a", **asking))) == is_refused


@pytest.mark.parametrize("limit", [GPU, f"{MODEL_KEY}H100"])
def test_the_tenants_shares_count_as_its_queue_reports_them(sandbox, monkeypatch, limit):
    monkeypatch.setattr(pods, "PATIENCE_S", 0.2)
    monkeypatch.setattr(pods, "REPORT_S", 600)
    onboard(sandbox, capability={limit: 2})
    sandbox.create(kinds.NODE, node("n", labels={GPU_MODEL: "H100"}))
    sandbox.create(POD, pod("share", limits={"volcano.sh/vgpu-memory": "8000"}, nodeName="n", schedulerName="volcano"))
    sandbox.patch(QUEUE, "", "lab", {"status": {"allocated": {GPU: "1", f"{MODEL_KEY}H100": "500m"}}}, status=True)

    def ask(gpus):
        return refusal(Admission(sandbox).pods.review, "Pod", pod("a", limits={GPU: gpus}, nodeName="n"), dry_run=True)

    assert ask("1") == "" and "the quota lab has" in ask("2")
    sandbox.create(POD, pod("not-reported-yet", nodeName="n"))
    assert "quota" in ask("1")


@pytest.mark.real
def test_the_guards_on_a_real_api_server_with_admission_up_and_down(tmp_path):
    with ApiServer() as api:
        cluster, meta = api.cluster, {"name": "work", "namespace": "lab"}
        onboard(cluster, capability={GPU: 2, "amd.com/gpu": 1, "google.com/tpu": 1})
        rule = {"apiGroups": ["*"], "resources": ["podgroups", "pods", "pods/binding", "commands"], "verbs": ["*"]}
        binding = {"roleRef": {"kind": "Role", "name": "work"}, "subjects": [{"kind": "User", "name": "mateo"}]}
        cluster.create(ROLE, {"metadata": meta, "rules": [rule]})
        cluster.create(ROLE_BINDING, {"metadata": meta} | binding)
        scheduler = {
            "roleRef": {"kind": "ClusterRole", "name": "system:kube-scheduler"},
            "metadata": {"name": "second"},
        }
        cluster.create(CLUSTER_BINDING, scheduler | {"subjects": [{"kind": "User", "name": "second-scheduler"}]})
        add_gang(cluster, "gang", pods=2, namespace="lab", queue="lab")
        running = {"metadata": {"annotations": {DRAIN_COMMAND: "cancel"}}, "status": {"phase": "Running"}}
        cluster.patch(POD_GROUP, "lab", "gang", running)

        def as_member(*arguments, document=None, user="mateo"):
            command = [find_tool("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", tmp_path, "--as", user]
            command += ["-n", "lab", *arguments]
            return subprocess.run(command, input=json.dumps(document), capture_output=True, text=True).stderr

        def bind(name, user="mateo"):
            body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": "n"}}
            path = f"/api/v1/namespaces/lab/pods/{name}/binding?fieldManager=pumice"
            return as_member("create", "--raw", path, "-f", "-", document=body, user=user)

        def patch(merge, what="podgroup/gang"):
            return as_member("patch", what, "--type=merge", "--dry-run=server", "-p", json.dumps(merge))

        server = AdmissionServer(cluster, Admission(cluster), url=f"https://127.0.0.1:{free_port()}", data_dir=tmp_path)
        server.start()
        try:
            eventually(server.ready.is_set, 60)
            assert "quota" in refusal(cluster.create, POD, pod("amd", limits={"amd.com/gpu": "2"}))
            claiming = pod("dra", limits={"cpu": "1"}, resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}])
            assert "resource claim" in refusal(cluster.create, POD, claiming)
            assert bind("gang-0") == ""
            with ThreadPoolExecutor(6) as pool:
                answers = list(pool.map(lambda n: refusal(cluster.create, POD, pod(n, nodeName="n")), "abcdef"))
            assert sorted("quota" in each if each else False for each in answers) == [False] + [True] * 5
            assert "quota" in bind("gang-1")
        finally:
            server.stop()

        assert "pods.pumice.dev" in refusal(cluster.create, POD, pod("unchecked"))
        cluster.create(POD, pod("no-tenants", "default"))
        cluster.create(POD, pod("no-gpu", limits={"cpu": "1"}))
        for name in ("google.com/tpu", "nvidia.com/mig-1g.5gb", "habana.ai/gaudi"):
            assert "pods.pumice.dev" in refusal(cluster.create, POD, pod("unchecked", limits={name: "1"}))
        cluster.create(POD, pod("no-quota-for-it", limits={"vpc.amazonaws.com/pod-eni": "1"}))
        assert "bindings.pumice.dev" in bind("no-quota-for-it")
        assert bind("no-quota-for-it", "second-scheduler") == ""
        cluster.bind(
            "lab", "gang-1", cluster.get(POD, "lab", "gang-1")["metadata"]["uid"], "n", {BOUND_IN_QUEUE: "lab"}
        )
        forgeries = [{"metadata": {"annotations": {DRAIN_COMMAND: value}}} for value in ("start", None)]
        forgeries += [{"spec": {"queue": "other"}}, {"status": None}]
        eventually(lambda: all("ValidatingAdmissionPolicy" in patch(each) for each in forgeries), 60)
        assert patch({"metadata": {"annotations": {"note": "mine"}}}) == ""
        for notes in ({BOUND_IN_QUEUE: "other"}, {BOUND_IN_QUEUE: None}, {GROUP_NAME: "other"}):
            assert "pumice-bound-pods" in patch({"metadata": {"annotations": notes}}, "pod/gang-1")
        assert "pumice-bound-pods" in patch({"metadata": {"annotations": {BOUND_IN_QUEUE: "lab"}}}, "pod/no-gpu")
        assert patch({"metadata": {"annotations": {"note": "mine"}}}, "pod/gang-1") == ""
        assert patch({"metadata": {"annotations": {GROUP_NAME: "gang"}}}, "pod/no-gpu") == ""

        def command(kind, action):
            target = {"apiVersion": kind.api_version, "kind": kind.name, "name": "rival", "uid": "1"}
            body = {"apiVersion": kinds.COMMAND.api_version, "kind": "Command", "metadata": {"name": action.lower()}}
            return body | {"action": action, "target": target}

        assert "may patch Queues" in as_member("create", "-f", "-", document=command(QUEUE, "CloseQueue"))
        assert as_member("create", "-f", "-", document=command(kinds.JOB, "AbortJob")) == ""
        cluster.create(kinds.COMMAND, command(QUEUE, "CloseQueue") | {"metadata": meta})

        policies = [step for step in release.steps(cluster) if "Policy" in step.what]
        for step in policies:
            step.take()
        assert cluster.list(kinds.ADMISSION_POLICY).items == cluster.list(kinds.ADMISSION_POLICY_BINDING).items == []
        assert cluster.get(kinds.VALIDATING_WEBHOOKS, "", CONFIGURATION_NAME)
        eventually(lambda: all("failed calling webhook" in patch(each) for each in forgeries), 60)


def test_the_policies_need_no_webhook(sandbox):
    onboard(sandbox)

    register_policies(sandbox, Trust(sandbox))

    scope = sandbox.get(kinds.ADMISSION_POLICY_BINDING, "", "pumice-running-jobs")["spec"]["matchResources"]
    assert scope["namespaceSelector"]["matchExpressions"][0]["values"] == ["lab"]
    assert len(sandbox.list(kinds.ADMISSION_POLICY).items) == 9


@pytest.mark.real
def test_with_no_webhook_nothing_goes_around_a_quota_until_the_webhooks_take_over(tmp_path):
    with ApiServer() as api:
        cluster = api.cluster
        onboard(cluster)
        assert can_guard_without_webhooks(cluster)

        register_policies(cluster, Trust(cluster))

        for around in (pod("other"), pod("pinned", schedulerName="volcano", nodeName="n")):
            eventually(lambda: "without --webhook-url" in refusal(cluster.create, POD, around, dry_run=True), 60)  # noqa: B023
        cluster.create(POD, pod("ours", schedulerName="volcano"))
        cluster.create(POD, pod("no-gpu", limits={"cpu": "1"}))
        cluster.create(POD, pod("no-tenants", namespace="default"))

        server = AdmissionServer(cluster, Admission(cluster), url=f"https://127.0.0.1:{free_port()}", data_dir=tmp_path)
        server.start()
        try:
            eventually(lambda: not refusal(cluster.create, POD, pod("other")), 60)
        finally:
            server.stop()
