import json
import subprocess

import pytest

from controlplane.admission import Admission
from controlplane.admission.server import AdmissionServer
from scheduler.manifests.kinds import POD_GROUP, QUEUE, ROLE, ROLE_BINDING
from scheduler.manifests.names import DRAIN_COMMAND, RUNTIME_EXTENSION
from tests.support.apiserver import ApiServer
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually


@pytest.fixture
def api(tmp_path):
    """With admission in force, and a user mateo who may do anything to PodGroups."""
    with ApiServer() as api:
        cluster, meta = api.cluster, {"name": "groups", "namespace": "default"}
        rule = {"apiGroups": [POD_GROUP.group], "resources": ["podgroups"], "verbs": ["*"]}
        binding = {"roleRef": {"kind": "Role", "name": "groups"}, "subjects": [{"kind": "User", "name": "mateo"}]}
        cluster.create(ROLE, {"metadata": meta, "rules": [rule]})
        cluster.create(ROLE_BINDING, {"metadata": meta} | binding)
        cluster.create(QUEUE, {"metadata": {"name": "default"}, "spec": {"weight": 1}})
        server = AdmissionServer(cluster, Admission(cluster), url=f"https://127.0.0.1:{free_port()}", data_dir=tmp_path)
        server.start()
        try:
            eventually(server.ready.is_set, 60)
            yield api
        finally:
            server.stop()


@pytest.mark.real
def test_only_someone_who_may_patch_nodes_can_steer_a_drain(api, tmp_path):
    def complaint(*arguments, document=None):
        command = [find_tool("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", tmp_path, "--as", "mateo"]
        return subprocess.run([*command, *arguments], input=json.dumps(document), capture_output=True, text=True).stderr

    def create(**metadata):
        hero = {"apiVersion": POD_GROUP.api_version, "kind": "PodGroup", "metadata": {"name": "hero", **metadata}}
        return complaint("create", "--validate=false", "-f", "-", document=hero | {"spec": {"minMember": 1}})

    def annotate(mark):
        return complaint("annotate", "--overwrite", "podgroup", "hero", mark)

    # The roles that let any user look up kinds are made some time after the API server starts.
    eventually(lambda: complaint("get", "podgroups", "-o", "name") == "", 60)
    assert "may patch nodes" in create(annotations={DRAIN_COMMAND: "start"})
    assert create() == ""
    assert "may patch nodes" in annotate(f"{DRAIN_COMMAND}=start")
    api.cluster.patch(POD_GROUP, "default", "hero", {"metadata": {"annotations": {DRAIN_COMMAND: "cancel"}}})
    assert "may patch nodes" in annotate(f"{DRAIN_COMMAND}=retry")
    assert "may patch nodes" in annotate(f"{RUNTIME_EXTENSION}=1d")
    assert annotate("note=mine") == ""
