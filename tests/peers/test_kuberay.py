"""The real KubeRay, with its `volcano` batch scheduler. Only what a Ray head answers about its job is played."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import fetch
from tests.support.tools import free_port

pytestmark = pytest.mark.peers


class Head(BaseHTTPRequestHandler):
    """The operator's HTTP proxy, which answers for every head that its job succeeded. The submitter's end decides."""

    def do_GET(self):
        body = json.dumps({"status": "SUCCEEDED", "stopped": True}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def operated(peer, request):
    (program, source), site, probes = peer("KUBERAY"), request.getfixturevalue("vision"), free_port()
    site.install_crds(source / "config/crd/bases")
    flags = "--batch-scheduler=volcano", "--enable-leader-election=false", "--metrics-addr=0"
    with ThreadingHTTPServer(("127.0.0.1", 0), Head) as heads:
        threading.Thread(target=heads.serve_forever, daemon=True).start()
        operator = site.run(
            "kuberay",
            *(program, *flags, f"--health-probe-bind-address=127.0.0.1:{probes}"),
            KUBECONFIG=str(site.account("kuberay")),
            HTTP_PROXY=f"http://127.0.0.1:{heads.server_port}",
            NO_PROXY="127.0.0.1",
        )
        operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
        yield site
        heads.shutdown()


@pytest.fixture
def site(operated):
    yield operated
    operated.kubectl("delete", "rayjobs,rayclusters", "--all", "-n", "vision")
    operated.until(lambda: not operated.pods("vision"))


def cluster_spec(workers, gpus):
    def template(limits):
        return {"spec": {"containers": [{"name": "ray", "image": "ray", "resources": {"limits": limits}}]}}

    counts = {"replicas": workers, "minReplicas": workers, "maxReplicas": 8}
    worker = template({"cpu": 1, "memory": "1Gi", "nvidia.com/gpu": gpus})
    return {
        "headGroupSpec": {"template": template({"cpu": 1, "memory": "1Gi"})},
        "workerGroupSpecs": [{"groupName": "gpu", "template": worker, **counts}],
    }


def ray(kind, name, **spec):
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name, "namespace": "vision"}, "spec": spec}


def ray_job(name, workers, gpus, **spec):
    spec |= {"entrypoint": "python train.py", "shutdownAfterJobFinishes": True}
    return ray("RayJob", name, rayClusterSpec=cluster_spec(workers, gpus), **spec)


def finish(site, name):
    site.end(*site.until(lambda: site.pods("vision", f"job-name={name}", "Running")))
    site.until(lambda: site.get("RayJob", "vision", name)["status"]["jobDeploymentStatus"] == "Complete")


def test_a_ray_job_runs_as_a_gang_and_its_end_lets_a_cluster_start(site):
    site.person("ada").apply(ray_job("train", 2, 4))
    site.shown("train", owner="RayJob/train", user="ada", queue="vision", state="running", min_member=3, gpus_held=8)

    site.person("bo").apply(ray("RayCluster", "shared", **cluster_spec(2, 2)))
    site.waits("shared", "QueueLimit", owner="RayCluster/shared", user="bo", ready=0)

    finish(site, "train")
    site.shown("train", state="succeeded", gpus_held=0)
    site.shown("shared", state="running", gpus_held=4)


def test_a_suspended_cluster_keeps_no_quota_and_waits_its_turn_when_resumed(site):
    site.person("bo").apply(ray("RayCluster", "idle", **cluster_spec(2, 2)))
    site.shown("idle", state="running")
    site.person("ada").apply(ray_job("large", 2, 4))
    site.waits("large", "QueueLimit")

    site.rest("POST", "jobs/vision/idle/suspend/", {})
    site.shown("idle", state="suspended", gpus_held=0)
    site.shown("large", state="running", gpus_held=8)

    site.rest("POST", "jobs/vision/idle/resume/", {})
    site.waits("idle", "QueueLimit", ready=0)
    finish(site, "large")
    site.shown("idle", state="running", gpus_held=4)


def test_a_queued_ray_job_is_suspended_resumed_and_cancelled_through_pumice(site):
    site.person("ada").apply(ray_job("train", 2, 4, suspend=True))
    site.shown("train", state="running", gpus_held=8)

    site.rest("POST", "jobs/vision/train/suspend/", {})
    site.shown("train", state="suspended", gpus_held=0)
    site.rest("POST", "jobs/vision/train/resume/", {})
    site.shown("train", state="running", gpus_held=8)

    assert not site.rest("POST", "jobs/cancel/", {"jobs": ["vision/train"]})["refused"]
    site.until(lambda: not site.pods("vision"))
    assert site.rest("GET", "past-jobs/?name=train")["results"][0]["outcome"]["kind"] == "cancelled"


def test_a_ray_job_that_leaves_no_pod_behind_still_ends(site):
    site.person("ada").apply(ray_job("brief", 2, 4, submissionMode="HTTPMode"))
    site.shown("brief", state="succeeded", gpus_held=0)
    site.until(lambda: not site.pods("vision"))

    site.person("bo").apply(ray_job("after", 2, 4))
    site.shown("after", state="running", gpus_held=8)


def test_a_ray_job_that_is_made_suspended_waits_for_the_quota_without_pods(site):
    site.person("ada").apply(ray_job("first", 2, 4, suspend=True))
    site.shown("first", user="ada", state="running", gpus_held=8)

    site.person("bo").apply(ray_job("second", 2, 4, suspend=True))
    site.waits("second", "QueueLimit", owner="RayJob/second", user="bo", gpus=8)
    assert site.get("RayJob", "vision", "second")["spec"]["suspend"]
    assert not site.pods("vision", phase="Pending")

    finish(site, "first")
    site.shown("second", user="bo", state="running", gpus_held=8)
    finish(site, "second")
    site.shown("second", state="succeeded")
