"""A tenant's groups may make Jobs with kubectl, whose pods Pumice then makes with its own rights."""

import io
import json
import subprocess

import pytest

from controlplane.admission import Admission
from controlplane.admission.registration import register_policies
from controlplane.admission.server import AdmissionServer
from controlplane.admission.tls.callers import PASS, Callers
from controlplane.admission.users.trust import Trust
from controlplane.admission.webhooks import CONFINED_PATH, Webhooks
from controlplane.cluster.port import Refused
from controlplane.cluster.rights import KUBECTL_RULES
from scheduler.manifests.kinds import JOB, NAMESPACE, QUEUE, ROLE, ROLE_BINDING
from scheduler.manifests.names import TENANT, TENANT_IPC_LOCK, TENANT_SERVICE_ACCOUNTS
from tests.support.apiserver import ApiServer
from tests.support.submissions import job_document, task
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

RDMA, PRIVILEGED = {"capabilities": {"add": ["IPC_LOCK"]}}, {"privileged": True}


def job(context=None, **spec):
    containers = [{"name": "main", "image": "x", "securityContext": context or {}}]
    work = task(spec={"restartPolicy": "Never", "containers": containers} | spec)
    return job_document(work, metadata={"namespace": "lab"})


def onboard(cluster, **marks):
    cluster.create(NAMESPACE, {"metadata": {"name": "lab"}})
    meta = {"name": "lab", "labels": {TENANT: "lab"}, "annotations": marks}
    cluster.create(QUEUE, {"metadata": meta, "spec": {"allowedNamespaces": ["lab"]}})


def test_what_an_admin_has_allowed_is_read_from_the_tenants_queue(sandbox):
    onboard(sandbox, **{TENANT_IPC_LOCK: "true", TENANT_SERVICE_ACCOUNTS: "trainer"})
    confine, asking = Admission(sandbox).confine, job(RDMA, serviceAccountName="trainer")

    confine(asking, "lab")

    with pytest.raises(Refused, match=r"service account 'trainer'.*may not add IPC_LOCK"):
        confine(asking, "elsewhere")
    with pytest.raises(Refused, match="forbid 'SYS_ADMIN'"):
        confine(job({"capabilities": {"add": ["IPC_LOCK", "SYS_ADMIN"]}}), "lab")


@pytest.mark.real
def test_kubectl_is_no_way_to_more_than_a_tenant_may_submit(tmp_path):
    with ApiServer() as api:
        cluster = api.cluster
        onboard(cluster)
        granted = [{"apiGroups": [r.group], "resources": r.resources, "verbs": r.verbs} for r in KUBECTL_RULES]
        everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
        for user, rules in {"member": granted, "operator": everything}.items():
            meta, subjects = {"namespace": "lab", "name": user}, [{"kind": "User", "name": user}]
            cluster.create(ROLE, {"metadata": meta, "rules": rules})
            role = {"kind": "Role", "name": user}
            cluster.create(ROLE_BINDING, {"metadata": meta, "roleRef": role, "subjects": subjects})

        def refusal(document, user="member"):
            command = [find_tool("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", tmp_path, "--as", user]
            command += ["create", "--dry-run=server", "-f", "-"]
            return subprocess.run(command, input=json.dumps(document), capture_output=True, text=True).stderr

        register_policies(cluster, Trust(cluster))
        eventually(lambda: "without --webhook-url" in refusal(job()), 60)

        server = AdmissionServer(cluster, Admission(cluster), url=f"https://127.0.0.1:{free_port()}", data_dir=tmp_path)
        server.start()
        try:
            eventually(lambda: server.ready.is_set() and not refusal(job()), 60)
            assert "Pod Security" in refusal(job(PRIVILEGED))
            assert "IPC_LOCK" in refusal(job(RDMA))
            cluster.patch(QUEUE, "", "lab", {"metadata": {"annotations": {TENANT_IPC_LOCK: "true"}}})
            assert refusal(job(RDMA)) == ""
        finally:
            server.stop()

        assert "confined-jobs.pumice.dev" in refusal(job())
        assert refusal(job(PRIVILEGED), "operator") == ""


def test_a_pass_tells_only_of_its_own_namespace(sandbox):
    onboard(sandbox, **{TENANT_SERVICE_ACCOUNTS: "trainer"})
    callers, document = Callers(lambda: ["secret"]), job(serviceAccountName="other")
    document["metadata"] |= {"namespace": "shop", "annotations": {PASS: callers.pass_for("shop")}}
    kind = {"group": JOB.group, "version": "v1alpha1", "kind": JOB.name}
    request = {"uid": "1", "kind": kind, "operation": "CREATE", "namespace": "lab", "object": document}
    body = io.BytesIO(json.dumps({"request": request}).encode())
    environ = {"REQUEST_METHOD": "POST", "PATH_INFO": CONFINED_PATH, "wsgi.input": body}

    (answer,) = Webhooks(Admission(sandbox), callers)(environ, lambda *_: None)

    assert not json.loads(answer)["response"]["allowed"]
    assert b"trainer" not in answer
