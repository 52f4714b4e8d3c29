import json
import subprocess
from functools import partial

import pytest

from controlplane.admission import Admission
from controlplane.admission.server import AdmissionServer
from scheduler.manifests.kinds import NODE, QUEUE, ROLE, ROLE_BINDING
from scheduler.manifests.names import GPU, GPU_MODEL, GROUP_NAME, MODEL_KEY, USER, USER_CAPABILITY
from tests.support.apiserver import ApiServer
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

DEPLOYMENTS, REPLICAS = (
    f"system:serviceaccount:kube-system:{each}-controller" for each in ("deployment", "replicaset")
)
HUB, ROBOT = "system:serviceaccount:default:hub", "system:serviceaccount:default:robot"
POD_SPEC = {"schedulerName": "volcano", "containers": [{"name": "main", "image": "x"}]}


def workload(kind, name, user=None, owner=None, **metadata):
    metadata = {"name": name, "annotations": {USER: user} if user else {}} | metadata
    if owner:
        identity = {key: owner["metadata"][key] for key in ("name", "uid")}
        reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
        metadata["ownerReferences"] = [identity | reference]
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": POD_SPEC}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": POD_SPEC}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}


def user_of(document):
    return document["metadata"].get("annotations", {}).get(USER)


class Lab:
    """A real API server with admission in force, and people and robots who may do anything in one namespace."""

    def __init__(self, api, folder):
        self.cluster, self._command = api.cluster, [find_tool("kubectl"), "--kubeconfig", api.kubeconfig]
        self._command += ["--cache-dir", folder]
        meta, everything = {"name": "all", "namespace": "default"}, ["*"]
        rule = {"apiGroups": everything, "resources": everything, "verbs": everything}
        subjects = [{"kind": "User", "name": name} for name in ("ana", "bo", HUB, ROBOT)]
        self.cluster.create(ROLE, {"metadata": meta, "rules": [rule]})
        self.cluster.create(
            ROLE_BINDING, {"metadata": meta, "roleRef": {"kind": "Role", "name": "all"}, "subjects": subjects}
        )
        self.cluster.create(QUEUE, {"metadata": {"name": "default"}, "spec": {"weight": 1}})
        admission, url = Admission(self.cluster, trusted=[HUB]), f"https://127.0.0.1:{free_port()}"
        self.server = AdmissionServer(self.cluster, admission, url=url, data_dir=folder)

    def run(self, user, *arguments, document=None):
        command = [*self._command, *(("--as", user) if user else ()), *arguments, "-o", "json"]
        return subprocess.run(command, input=json.dumps(document), capture_output=True, text=True)

    def write(self, user, *arguments, document=None):
        done = self.run(user, *arguments, document=document)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def create(self, user, document):
        return self.write(user, "create", "-f", "-", document=document)

    def complaint(self, user, document):
        return self.run(user, "create", "--dry-run=server", "-f", "-", document=document).stderr


@pytest.fixture
def lab(tmp_path):
    with ApiServer() as api:
        lab = Lab(api, tmp_path)
        lab.server.start()
        try:
            eventually(lab.server.ready.is_set, 60)
            yield lab
        finally:
            lab.server.stop()


@pytest.mark.real
def test_work_is_its_makers_whatever_is_written_on_it(lab):
    deployment = lab.create("ana", workload("Deployment", "web", "bo"))
    assert (user_of(deployment), user_of(deployment["spec"]["template"])) == ("ana", None)
    replicas = lab.create(DEPLOYMENTS, workload("ReplicaSet", "web-1", owner=deployment))
    assert user_of(lab.create(REPLICAS, workload("Pod", "from-a-template", "bo", replicas))) == "ana"
    for change in (f"{USER}=bo", f"{USER}-"):
        assert user_of(lab.write("bo", "annotate", "--overwrite", "deployment/web", change)) == "ana"

    assert user_of(lab.create("bo", workload("ReplicaSet", "cuckoo", owner=deployment))) == "bo"
    assert user_of(lab.create(ROBOT, workload("ReplicaSet", "robots", "ana", deployment))) == ROBOT
    assert "another user's" in lab.complaint("bo", workload("Pod", "cuckoo", owner=replicas))
    group = workload("Pod", "group", "ana", replicas) | {"apiVersion": "scheduling.volcano.sh/v1beta1"}
    lab.create(None, group | {"kind": "PodGroup", "spec": {"minMember": 1}})
    assert "another user's" in lab.complaint("bo", workload("Pod", "guest", annotations={GROUP_NAME: "group"}))
    lab.create("bo", workload("Pod", "guest"))
    assert "another user's" in lab.run("bo", "annotate", "pod/guest", f"{GROUP_NAME}=group").stderr

    by_hand = workload("Pod", "by-hand") | {"apiVersion": group["apiVersion"], "kind": "PodGroup"}
    lab.create("ana", by_hand | {"spec": {"minMember": 1}})
    joining = partial(workload, "Pod", "joins", annotations={GROUP_NAME: "by-hand"})
    bos = lab.create("bo", workload("ReplicaSet", "bos"))
    assert "another user's" in lab.complaint("bo", joining())
    assert "another user's" in lab.complaint(REPLICAS, joining(owner=bos))
    assert lab.complaint("ana", joining()) == lab.complaint(ROBOT, joining()) == ""
    assert lab.complaint(REPLICAS, joining(owner=replicas)) == ""

    assert user_of(lab.create(HUB, workload("Pod", "notebook", "cy"))) == "cy"
    assert user_of(lab.create(HUB, workload("Pod", "hubs-own"))) == HUB
    assert user_of(lab.create(None, workload("Deployment", "dns", namespace="kube-system"))) is None
    elsewhere = workload("Pod", "elsewhere") | {"spec": POD_SPEC | {"schedulerName": "default-scheduler"}}
    assert user_of(lab.create("bo", elsewhere)) is None

    lab.server.stop()
    eventually(lambda: "ValidatingAdmissionPolicy" in lab.complaint("bo", workload("Deployment", "late", "ana")), 60)
    assert user_of(lab.create("bo", workload("Deployment", "late"))) is None
    assert USER in lab.run("bo", "annotate", "deployment/late", f"{USER}=ana").stderr
    assert USER in lab.run("bo", "annotate", "podgroup/group", f"{USER}-").stderr
    assert user_of(lab.create(DEPLOYMENTS, workload("ReplicaSet", "web-2", "ana", deployment))) == "ana"
    assert "copied-user.pumice.dev" in lab.complaint(REPLICAS, workload("Pod", "forged", "ana", bos))
    assert user_of(lab.create(REPLICAS, workload("Pod", "unnamed", owner=bos))) is None
    foreign = workload("Pod", "foreign", "ana", bos) | {"spec": elsewhere["spec"]}
    assert lab.complaint(REPLICAS, foreign) == lab.complaint("bo", foreign) == ""
    restore = ("--as-group", "system:masters", "create", "-f", "-")
    assert user_of(lab.write("velero", *restore, document=workload("Deployment", "restored", "ana"))) == "ana"
    assert user_of(lab.create(HUB, workload("Pod", "late", "cy"))) == "cy"
    assert user_of(lab.write("bo", "annotate", "deployment/web", "note=mine")) == "ana"


@pytest.mark.real
def test_kubectl_is_told_of_a_misnamed_model(lab):
    node = {"metadata": {"name": "n", "labels": {GPU_MODEL: "NVIDIA-H100"}}, "status": {"allocatable": {GPU: "8"}}}
    lab.cluster.create(NODE, node)
    complaint = partial(lab.complaint, None)

    def queue(model, **annotations):
        spec = {"capability": {GPU: 8, MODEL_KEY + model: "0.5"}}
        metadata = {"name": "lab", "annotations": annotations}
        return {"apiVersion": QUEUE.api_version, "kind": "Queue", "metadata": metadata, "spec": spec}

    assert complaint(queue("NVIDIA-H100")) == ""
    assert complaint(queue("H100")) == (
        f"Warning: spec.capability.{MODEL_KEY}H100: no node has this model; did you mean {MODEL_KEY}NVIDIA-H100?\n"
    )
    assert "expected a JSON object" in complaint(queue("NVIDIA-H100", **{USER_CAPABILITY: "2"}))
    assert "nodegroup is off" in complaint(queue("NVIDIA-H100", **{"volcano.sh/nodegroup-resource-limits": "{}"}))
    container = {"name": "main", "image": "x", "resources": {"limits": {MODEL_KEY + "NVIDIA-H100": 1}}}
    assert "nodeSelector" in complaint(workload("Pod", "p") | {"spec": POD_SPEC | {"containers": [container]}})
