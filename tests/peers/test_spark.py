"""The real Spark operator and `spark-submit`. The test plays the driver, which makes and deletes its executors.

The operator's webhook cannot be kept to loopback, so it does not run. Spark's own setting names the scheduler instead.
"""

import os

import pytest

from scheduler.manifests.names import GROUP_NAME
from tests.support.processes import fetch
from tests.support.tools import free_port

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def operated(peer, request):
    program, source = peer("SPARK_OPERATOR")
    if not os.environ.get("SPARK_HOME"):
        pytest.skip("set SPARK_HOME")
    site, probes = request.getfixturevalue("vision"), free_port()
    site.install_crds(source / "config/crd/bases")
    operator = site.run(
        "spark-operator",
        *(program, "controller", "start", "--enable-batch-scheduler", "--namespaces=vision"),
        f"--health-probe-bind-address=127.0.0.1:{probes}",
        KUBECONFIG=str(site.account("spark-operator")),
        KUBERNETES_SERVICE_HOST="127.0.0.1",
        KUBERNETES_SERVICE_PORT=str(site.api.port),
        SPARK_LOCAL_IP="127.0.0.1",
    )
    operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
    return site


@pytest.fixture
def site(operated):
    yield operated
    operated.kubectl("delete", "sparkapplications", "--all", "-n", "vision")
    operated.until(lambda: not operated.pods("vision"))


def application(name, executors, **spec):
    """Its driver takes one CPU, and each executor four."""
    return {
        "apiVersion": "sparkoperator.k8s.io/v1beta2",
        "kind": "SparkApplication",
        "metadata": {"name": name, "namespace": "vision"},
        "spec": {
            "type": "Scala",
            "mode": "cluster",
            "image": "spark",
            "sparkVersion": "4.0.1",
            "mainClass": "Main",
            "mainApplicationFile": "local:///app.jar",
            "batchScheduler": "volcano",
            "sparkConf": {"spark.kubernetes.scheduler.name": "volcano"},
            "driver": {"cores": 1, "memory": "512m"},
            "executor": {"cores": 4, "memory": "512m", "instances": executors},
            **spec,
        },
    }


def start_executors(site, name, count):
    """As the driver does: under its own account, as their owner, and with the annotations that it was given."""
    [driver] = site.until(lambda: site.pods("vision", f"sparkoperator.k8s.io/app-name={name}", "Running"))
    meta, as_driver = driver["metadata"], site.person("system:serviceaccount:vision:default")
    owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"], "controller": True}
    container = {"name": "executor", "image": "spark", "resources": {"requests": {"cpu": 4, "memory": "896Mi"}}}
    for number in range(1, count + 1):
        metadata = {
            "name": f"{name}-exec-{number}",
            "namespace": "vision",
            "labels": meta["labels"] | {"spark-role": "executor", "spark-exec-id": str(number)},
            "annotations": {GROUP_NAME: meta["annotations"][GROUP_NAME]},
            "ownerReferences": [owner],
        }
        spec = {"schedulerName": "volcano", "restartPolicy": "Never", "containers": [container]}
        as_driver.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def finish(site, name, phase="Succeeded"):
    site.kubectl("delete", "pods", "-n", "vision", "-l", f"sparkoperator.k8s.io/app-name={name},spark-role=executor")
    site.end(site.get("Pod", "vision", f"{name}-driver"), phase=phase)


def past(site, title):
    """Of an application whose operator has deleted its PodGroup. It is then no longer among the jobs."""
    site.until(lambda: title not in [each["title"] for each in site.rest("GET", "jobs/")["results"]])
    [record] = site.rest("GET", f"past-jobs/?name={title}")["results"]
    return record


def test_an_application_keeps_the_quota_of_executors_to_come_and_its_end_is_recorded(site):
    site.person("ada").apply(application("etl", 3))
    site.shown("etl", owner="SparkApplication/etl", user="ada", queue="vision", state="running", ready=1)
    site.person("bo").apply(application("report", 3))
    site.until(lambda: site.get("Pod", "vision", "report-driver"))
    site.waits("report", "QueueLimit", user="bo", ready=0)
    start_executors(site, "etl", 3)
    site.shown("etl", ready=4)

    finish(site, "etl")
    assert past(site, "etl").items() >= {"user": "ada", "state": "succeeded"}.items()

    start_executors(site, "report", 3)
    site.shown("report", state="running", ready=4)
    finish(site, "report", "Failed")
    assert past(site, "report")["outcome"].items() >= {"kind": "failed", "pod": "report-driver", "exit_code": 1}.items()


def test_an_application_that_is_made_suspended_gets_the_quota_of_one_that_its_user_suspends(site):
    site.person("ada").apply(application("nightly", 3))
    site.shown("nightly", state="running")
    site.person("bo").apply(application("weekly", 3, suspend=True))
    site.waits("weekly", "QueueLimit", owner="SparkApplication/weekly", user="bo")
    assert site.get("SparkApplication", "vision", "weekly")["spec"]["suspend"]

    site.rest("POST", "jobs/vision/nightly/suspend/", {})
    site.shown("nightly", state="suspended")

    start_executors(site, "weekly", 3)
    site.shown("weekly", user="bo", state="running", ready=4)
    finish(site, "weekly")
    assert past(site, "weekly")["state"] == "succeeded"

    site.rest("POST", "jobs/vision/nightly/resume/", {})
    site.shown("nightly", state="running")
    assert not site.rest("POST", "jobs/cancel/", {"jobs": ["vision/nightly"]})["refused"]
    assert past(site, "nightly")["outcome"]["kind"] == "cancelled"
