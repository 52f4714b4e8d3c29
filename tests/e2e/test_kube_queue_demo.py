"""Kube Queue's two-job demo, with kube-scheduler and the Job controller beside Pumice. The test is the kubelet."""

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from scheduler.manifests.kinds import NODE, POD
from tests.support.apiserver import ApiServer
from tests.support.processes import PUMICE, Process
from tests.support.queueing import phases, released, stored
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

EXAMPLES = Path(__file__).parents[2] / "examples"
READY = [{"type": "Ready", "status": "True"}]


def test_the_second_job_follows_the_first_even_across_a_kill(tmp_path):
    with ApiServer() as server, ExitStack() as running:
        cluster, config = server.cluster, f"--kubeconfig={server.kubeconfig}"

        def run(name, *command):
            return running.enter_context(Process(command, tmp_path / f"{name}.log"))

        def start(name):
            return run(name, *PUMICE, "up", config, "--data-dir", tmp_path / "data", "--port", free_port())

        def bound():
            return {name: pod for name, pod in stored(cluster, POD).items() if pod["spec"].get("nodeName")}

        def says(*wanted):
            return lambda: sorted(map(str, phases(cluster).values())) == list(wanted)

        kubectl = [find_tool("kubectl"), config, f"--cache-dir={tmp_path}"]
        # The controller manager gives up on a server that is not healthy within 10 seconds.
        eventually(lambda: not subprocess.run([*kubectl, "get", "--raw=/healthz"]).returncode, 60)
        alone = config, "--leader-elect=false", "--secure-port=0"
        run("scheduler", find_tool("kube-scheduler"), *alone)
        run("jobs", find_tool("kube-controller-manager"), *alone, "--controllers=job-controller")
        room = {"cpu": "8", "memory": "8Gi", "pods": "10"}
        cluster.create(NODE, {"metadata": {"name": "n"}, "status": {"allocatable": room, "conditions": READY}})
        pumice = start("first")
        for name in ("quota", "job", "job"):
            file = EXAMPLES / f"kube-queue-{name}.yaml"
            subprocess.run([*kubectl, "create", "-f", file], check=True)

        pumice.until(bound)
        [(first, pod)] = bound().items()
        assert pod["spec"]["schedulerName"] == "default-scheduler"
        cluster.patch(POD, "default", first, {"status": {"phase": "Running", "conditions": READY}}, status=True)
        pumice.until(says("Enqueued", "Running"))
        assert (len(released(cluster)), list(stored(cluster, POD))) == (1, [first])

        pumice.stop(signal.SIGKILL)
        cluster.patch(POD, "default", first, {"status": {"phase": "Succeeded"}}, status=True)
        pumice = start("second")

        pumice.until(lambda: len(bound()) == 2)
        pumice.until(says("Dequeued", "Succeed"))
