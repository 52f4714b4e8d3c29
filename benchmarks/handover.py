"""Hands a live cluster from Volcano to Pumice and back, and fails if a running pod is disturbed.

    VOLCANO_BIN=DIR VOLCANO_CRDS=DIR python -m benchmarks.handover

VOLCANO_BIN holds Volcano's scheduler, controller-manager and webhook-manager, and VOLCANO_CRDS its CRDs. The API server
is real, and has Volcano's CRDs throughout. There is no kubelet: a pod runs once it is bound.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks import volcano
from controlplane.cluster.listing import objects
from controlplane.cluster.port import ClusterError
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests import kinds
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GPU, JOB_NAME
from tests.support.apiserver import ApiServer
from tests.support.observing import audit_flags, observer_kubeconfig, requests_logged
from tests.support.processes import PUMICE, Process, environment, fetch, metric
from tests.support.tools import free_port
from tests.support.waiting import eventually
from tests.support.workloads import add_node

PATIENCE_S = 90
#: How long each new controller gets to do harm.
HOLD_S = 8
PLUGINS = {"svc": [], "ssh": [], "env": [], "pytorch": ["--master=master", "--worker=worker", "--port=23456"]}


class Handover:
    """Three nodes of 8 GPUs. `kept` holds what must not change, by job."""

    def __init__(self, server, programs, folder):
        self.server, self.cluster, self.programs, self.folder = server, server.cluster, programs, folder
        self.kept = {}

    def play(self):
        for name in ("n1", "n2", "n3"):
            add_node(self.cluster, name)
        with volcano.running(self.server, self.programs, self.folder / "volcano-1"):
            self.start("by-volcano", gpus=4)
            self.start("first-filler", gpus=4)
            self.observe()
            self.wait_in_line("waits-for-pumice", gpus=4)
            print(self.pumice("doctor", "--kubeconfig", self.server.kubeconfig))
        self.finish("first-filler")
        with self.scheduling():
            self.keep("waits-for-pumice")
            self.undisturbed("Pumice has taken over, and started the job that waited")
            self.ends_well("first-filler")
            self.finish("second-filler")
            self.ends_well("second-filler")
            self.start("by-pumice", gpus=2)
            self.start("third-filler", gpus=2)
            self.wait_in_line("waits-for-volcano", gpus=2)
            refusal = self.pumice("release", "--kubeconfig", self.server.kubeconfig, code=1)
            assert "still leads" in refusal, refusal
        self.finish("third-filler")
        self.leave_a_drain()
        print(self.pumice("release", "--kubeconfig", self.server.kubeconfig))
        assert "Nothing of Pumice's" in self.pumice("release", "--kubeconfig", self.server.kubeconfig)
        with volcano.running(self.server, self.programs, self.folder / "volcano-2"):
            self.keep("waits-for-volcano")
            self.undisturbed("Volcano has taken over, and started the job that waited")
            self.restarts("by-pumice")
            for name in list(self.kept):
                self.finish(name)
                self.ends_well(name)
            say("Volcano has restarted a job of Pumice's by its policy, and completed every job")

    def observe(self):
        """Pumice gets a config that differs, under which a queue's capability does not hold."""
        config, port, data = self.folder / "lax.conf", free_port(), self.folder / "observer"
        config.write_text("actions: enqueue, allocate\ntiers: [{plugins: [{name: gang}, {name: predicates}]}]")
        kubeconfig = observer_kubeconfig(self.server, self.folder)
        flags = ["--observe", "--observe-grace", 3, "--kubeconfig", kubeconfig, "--scheduler-config", config]
        with Process([*PUMICE, "up", *flags, "--data-dir", data, "--port", port], self.folder / "observer.log") as up:
            up.wait_ready(port)
            token = self.pumice("token", "--data-dir", data).strip()
            self.cluster.create(kinds.QUEUE, {"metadata": {"name": "small"}, "spec": {"capability": {GPU: "1"}}})
            eventually(lambda: self.submit("over-quota", gpus=1, queue="small"), PATIENCE_S)
            up.until(lambda: json.loads(fetch(port, "/api/v1/differences/", token)[1])["results"])
            self.cluster.delete(kinds.JOB, "default", "over-quota")
            self.start("second-filler", gpus=4)
            up.until(lambda: metric(port, "pumice_observed_agreements_total") == 1)
            time.sleep(5)
            found = json.loads(fetch(port, "/api/v1/differences/", token)[1])["results"]
            assert [(each["name"], each["would"]) for each in found] == [("over-quota", "start")], found
        asked = requests_logged(self.folder)
        assert {verb for verb, _, _ in asked} <= {"get", "list", "watch"}, asked
        assert not [each for each in asked if each[2] == 403], asked
        say(f"Observed beside Volcano: 1 start agreed, 1 difference found, {len(asked)} reads, no write, no refusal")

    @contextmanager
    def scheduling(self):
        config, port = self.folder / "scheduler.yaml", free_port()
        config_map = self.cluster.get(kinds.CONFIG_MAP, volcano.NAMESPACE, "volcano-scheduler-configmap")
        config.write_text(json.dumps(config_map))
        flags = ["--kubeconfig", self.server.kubeconfig, "--scheduler-config", config, "--port", port]
        flags += ["--data-dir", self.folder / "data", "--webhook-url", f"https://127.0.0.1:{free_port()}"]
        with Process([*PUMICE, "up", *flags], self.folder / "pumice.log") as up:
            up.wait_ready(port)
            yield
            assert up.stop() == 0

    def submit(self, name, gpus, queue="default"):
        """Two pods of that many GPUs each. Losing either would restart the job."""
        container = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: str(gpus)}}}
        template = {"spec": {"containers": [container], "restartPolicy": "Never"}}
        spec = {
            "queue": queue,
            "plugins": PLUGINS,
            "policies": [{"events": ["PodEvicted", "PodFailed"], "action": "RestartJob"}],
            "tasks": [{"name": task, "replicas": 1, "template": template} for task in ("master", "worker")],
        }
        try:
            return self.cluster.create(kinds.JOB, {"metadata": {"name": name}, "spec": spec})
        except ClusterError as error:
            raise AssertionError(error) from None

    def start(self, name, gpus):
        eventually(lambda: self.submit(name, gpus), PATIENCE_S)
        self.keep(name)

    def wait_in_line(self, name, gpus):
        self.submit(name, gpus)
        time.sleep(4)
        assert not any(pod["spec"].get("nodeName") for pod in self.pods(name)), f"{name} had to wait"

    def keep(self, name):
        eventually(lambda: self.status(name).get("running") == 2 and self.phase(name) == "Running", PATIENCE_S)
        self.kept[name] = self.fingerprint(name)

    def undisturbed(self, news):
        time.sleep(HOLD_S)
        for name, before in self.kept.items():
            now = self.fingerprint(name)
            changed = {part: (before[part], now[part]) for part in before if before[part] != now[part]}
            assert not changed, f"{name} was disturbed: {changed}"
        say(f"{news}. Undisturbed: {', '.join(self.kept)}")

    def fingerprint(self, name):
        status = self.status(name)
        parts = {
            "job": (self.phase(name), status.get("retryCount", 0), status.get("version", 0)),
            "pods": [
                (pod["metadata"]["uid"], pod["metadata"].get("deletionTimestamp"), pod["spec"].get("nodeName"))
                for pod in self.pods(name)
            ],
        }
        for kind in (kinds.POD_GROUP, kinds.CONFIG_MAP, kinds.SECRET, kinds.SERVICE, kinds.NETWORK_POLICY):
            parts[kind.name] = [
                (each["metadata"]["uid"], each.get("data"), kind is not kinds.POD_GROUP and each.get("spec"))
                for each in objects(self.cluster, kind)
                if any(owner["name"] == name for owner in each["metadata"].get("ownerReferences", ()))
            ]
            assert parts[kind.name], f"{name} has no {kind.name}"
        return parts

    def finish(self, name):
        del self.kept[name]
        for pod in self.pods(name):
            self.cluster.patch(kinds.POD, "default", pod["metadata"]["name"], pod_status("Succeeded"), status=True)

    def ends_well(self, name):
        eventually(lambda: self.phase(name) == "Completed", PATIENCE_S)
        assert self.status(name).get("retryCount", 0) == (name == "by-pumice")

    def restarts(self, name):
        old = {pod["metadata"]["uid"] for pod in self.pods(name)}
        self.cluster.delete(kinds.POD, "default", f"{name}-worker-0")
        eventually(lambda: len({pod["metadata"]["uid"] for pod in self.pods(name)} - old) == 2, PATIENCE_S)
        self.keep(name)

    def leave_a_drain(self):
        """The marks of a drain that was under way. With them, Volcano could place nothing."""
        taint = {"key": DRAIN_TAINT, "value": "default", "effect": "NoSchedule"}
        marks = {"metadata": {"annotations": {DRAIN_OWNER: "default/hero"}}, "spec": {"taints": [taint]}}
        for node in objects(self.cluster, kinds.NODE):
            self.cluster.patch(kinds.NODE, "", node["metadata"]["name"], marks)

    def pods(self, name):
        return objects(self.cluster, kinds.POD, labels=f"{JOB_NAME}={name}")

    def status(self, name):
        return self.cluster.get(kinds.JOB, "default", name).get("status", {})

    def phase(self, name):
        return self.status(name).get("state", {}).get("phase")

    def pumice(self, *arguments, code=0):
        done = subprocess.run([*PUMICE, *map(str, arguments)], env=environment(), capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code else done.stdout


def pod_status(phase):
    ended = {"terminated": {"exitCode": 0, "finishedAt": timestamp()}}
    state = {"running": {"startedAt": timestamp()}} if phase == "Running" else ended
    container = {"name": "main", "image": "trainer", "imageID": "", "ready": phase == "Running", "restartCount": 0}
    return {"status": {"phase": phase, "containerStatuses": [container | {"state": state}]}}


@contextmanager
def kubelet(server):
    def tend():
        while not stopping.wait(0.2):
            with suppress(ClusterError):
                for pod in objects(server.cluster, kinds.POD):
                    name = pod["metadata"]["name"]
                    if pod["metadata"].get("deletionTimestamp"):
                        # The port has no call for this, since only a kubelet cuts a grace period short.
                        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
                        path = f"/api/v1/namespaces/default/pods/{name}"
                        server.cluster._transport.call("DELETE", path, json.dumps(options).encode())
                    elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                        server.cluster.patch(kinds.POD, "default", name, pod_status("Running"), status=True)

    stopping, thread = threading.Event(), threading.Thread(target=tend)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def say(news):
    print(f"ok  {news}", flush=True)


def main():
    if not (os.environ.get("VOLCANO_BIN") and os.environ.get("VOLCANO_CRDS")):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="pumice-handover-") as name:
        folder = Path(name)
        with ApiServer(**audit_flags(folder)) as server, kubelet(server):
            volcano.install(server.cluster, Path(os.environ["VOLCANO_CRDS"]))
            server.start_controllers()
            Handover(server, Path(os.environ["VOLCANO_BIN"]), folder).play()


if __name__ == "__main__":
    main()
