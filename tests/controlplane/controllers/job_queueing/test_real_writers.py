"""Who suspended a job, as a real API server records it."""

import json
import subprocess

import pytest

from scheduler.job_queueing.built_in import BUILT_IN
from scheduler.job_queueing.jobs import read_job
from scheduler.manifests.codec import convert
from scheduler.manifests.queueing import Workload
from tests.support.apiserver import ApiServer
from tests.support.queueing import template
from tests.support.tools import find_tool

RAY_JOB = next(kind for kind in BUILT_IN if kind.name == "RayJob")
SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "rayjobs.ray.io"},
    "spec": {
        "group": "ray.io",
        "scope": "Namespaced",
        "names": {"kind": "RayJob", "plural": "rayjobs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": SCHEMA, "subresources": {"status": {}}}],
    },
}


@pytest.mark.real
def test_an_operators_update_is_told_from_an_owners_suspension(tmp_path):
    with ApiServer() as api:

        def kubectl(*arguments, document=None):
            command = [find_tool("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", tmp_path, *arguments]
            return subprocess.check_output(command, input=json.dumps(document), text=True)

        def patch(name, manager, merge, *flags):
            kubectl(
                "patch", "rayjob", name, "--type=merge", "--field-manager", manager, "-p", json.dumps(merge), *flags
            )

        def is_taken(name, *, suspend, editor, edit):
            spec = {"suspend": suspend, "rayClusterSpec": {"headGroupSpec": {"template": template(cpu=1)}}}
            job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec}
            kubectl("create", "-f", "-", document=job)
            patch(name, "operator", {"metadata": {"finalizers": ["ray.io/rayjob-finalizer"]}})
            patch(name, editor, {"spec": edit})
            patch(name, "operator", {"status": {"jobDeploymentStatus": "Suspended"}}, "--subresource=status")
            stored = json.loads(kubectl("get", "rayjob", name, "-o", "json", "--show-managed-fields"))
            assert stored["metadata"]["generation"] == 2
            return read_job(RAY_JOB, convert(stored, Workload)).eligible

        kubectl("create", "-f", "-", document=CRD)
        kubectl("wait", "--for=condition=Established", "crd/rayjobs.ray.io")
        zeroes = {"rayClusterSpec": {"workerGroupSpecs": [{"scaleStrategy": {}, "template": template(cpu=1)}]}}

        assert is_taken("queued", suspend=True, editor="operator", edit=zeroes)
        assert not is_taken("stopped", suspend=False, editor="owner", edit={"suspend": True})
