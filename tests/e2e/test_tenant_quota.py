"""Suspended batch Jobs on a full tenant quota, with kube-scheduler and the Job controller. The test is the kubelet."""

import signal
import subprocess
from contextlib import ExitStack

import pytest

from scheduler.manifests import names
from scheduler.manifests.kinds import BATCH_JOB, NAMESPACE, NODE, POD, POD_GROUP, QUEUE
from tests.support.apiserver import ApiServer
from tests.support.builders import GPU, node
from tests.support.processes import PUMICE, Process
from tests.support.queueing import gpu_job, released, stored
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
AN_HOUR = {names.EXPECTED_RUNTIME: "1h"}


def test_jobs_of_either_scheduler_take_turns_in_one_quota_even_across_a_kill(tmp_path):
    with ApiServer() as server, ExitStack() as running:
        cluster, config = server.cluster, f"--kubeconfig={server.kubeconfig}"

        flags = "--webhook-url", f"https://127.0.0.1:{free_port()}"

        def run(name, *command):
            return running.enter_context(Process(command, tmp_path / f"{name}.log"))

        def start(name):
            return run(name, *PUMICE, "up", config, *flags, "--data-dir", tmp_path / "data", "--port", free_port())

        def bound(job):
            pods = stored(cluster, POD).items()
            return [name for name, pod in pods if name.startswith(job) and pod["spec"].get("nodeName")]

        def run_pods(job):
            pumice.until(lambda: len(bound(job)) == 2)
            set_pods(job, RUNNING)

        def set_pods(job, status):
            for name in bound(job):
                cluster.patch(POD, "vision", name, {"status": status}, status=True)

        def status_of(job):
            groups = stored(cluster, POD_GROUP).values()
            found = [each for each in groups if each["metadata"]["ownerReferences"][0]["name"] == job]
            assert len(found) <= 1
            return found[0].get("status", {}) if found else {}

        def told(job):
            return {each["type"]: each.get("message", "") for each in status_of(job).get("conditions", ())}

        def gpus_held():
            return str(cluster.get(QUEUE, "", "vision").get("status", {}).get("allocated", {}).get(GPU, 0))

        kubectl = [find_tool("kubectl"), config, f"--cache-dir={tmp_path}"]
        eventually(lambda: not subprocess.run([*kubectl, "get", "--raw=/healthz"]).returncode, 60)
        alone = config, "--leader-elect=false", "--secure-port=0"
        run("scheduler", find_tool("kube-scheduler"), *alone)
        run("jobs", find_tool("kube-controller-manager"), *alone, "--controllers=job-controller")
        cluster.create(NODE, node("n"))
        cluster.create(NAMESPACE, {"metadata": {"name": "vision"}})
        marks = {"labels": {names.TENANT: "vision"}, "annotations": {names.TENANT_QUEUE_SUSPENDED: "true"}}
        spec = {"allowedNamespaces": ["vision"], "capability": {GPU: "4"}}
        cluster.create(QUEUE, {"metadata": {"name": "vision", **marks}, "spec": spec})
        pumice = start("first")

        cluster.create(BATCH_JOB, gpu_job("first", pods=2, annotations=AN_HOUR))
        run_pods("first")
        cluster.create(BATCH_JOB, gpu_job("second", pods=2, pod={"schedulerName": "volcano"}, annotations=AN_HOUR))
        pumice.until(lambda: names.EXPECTED_START in told("second"))
        cluster.create(BATCH_JOB, gpu_job("third", pods=2))
        pumice.until(lambda: names.EXPECTED_START in told("third"))
        assert "Insufficient quota in queue vision" in told("third")["Unschedulable"]
        assert (released(cluster), len(stored(cluster, POD)), gpus_held()) == (["first"], 2, "4")

        pumice.stop(signal.SIGKILL)
        set_pods("first", {"phase": "Succeeded"})
        pumice = start("second")

        run_pods("second")
        pumice.until(lambda: (status_of("first")["phase"], status_of("second")["phase"]) == ("Completed", "Running"))
        assert released(cluster) == ["first", "second"]
        set_pods("second", {"phase": "Succeeded"})
        run_pods("third")
        pumice.until(lambda: status_of("third")["phase"] == "Running" and gpus_held() == "4")
