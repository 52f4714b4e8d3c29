"""The chart on a real API server. Its pods run as local processes, each under its own service account."""

import base64
import http.client
import json
from base64 import b64decode
from contextlib import ExitStack, closing

import pytest

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.port import NotFound, Refused
from controlplane.db.mirror.models import JobState
from scheduler.manifests import kinds
from tests.support.apiserver import ApiServer
from tests.support.chart import Release
from tests.support.processes import fetch, metric
from tests.support.services import Postgres, redis_server
from tests.support.tools import free_port
from tests.support.waiting import eventually
from tests.support.workloads import add_node, pod_spec

pytestmark = pytest.mark.real

HOST = "pumice.example.com"
WEBHOOKS = (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
OURS, THEIRS = "jobflows.flow.volcano.sh", "queues.scheduling.volcano.sh"
LOAD_METRIC = kinds.Kind("custom.metrics.k8s.io/v1beta2", "MetricValue", "nodes/*/node_cpu_usage_avg", namespaced=False)
DISCOVERY = {
    "source": "label",
    "enabled": True,
    "config": {"networkTopologyTypes": {"main": [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]}},
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The API server, and the data of the Secret that names the other two."""
    port = free_port()
    with (
        ApiServer(enable_admission_plugins="OwnerReferencesPermissionEnforcement") as api,
        Postgres(free_port()) as postgres,
        postgres.running(),
        redis_server(port, tmp_path_factory.mktemp("redis")),
    ):
        yield api, {"DATABASE_URL": postgres.url, "REDIS_URL": f"redis://127.0.0.1:{port}/0"}


def new_release(servers, namespace, folder):
    api, addresses = servers
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    api.cluster.create(kinds.NAMESPACE, {"metadata": {"name": namespace, "labels": labels}})
    api.cluster.create(kinds.SECRET, {"metadata": {"namespace": namespace, "name": "pumice"}, "stringData": addresses})
    return Release(api, namespace, folder)


def local_values(**more):
    return {
        "listenAddress": "127.0.0.1",
        "env": {"PUMICE_WEB_PROCESSES": 1},
        "web": {"port": free_port(), "hosts": [HOST]},
        "worker": {"metricsPort": free_port()},
        "admission": {"port": free_port()},
        **more,
    }


def start_ready(stack, release, *components):
    processes = {component: stack.enter_context(release.start(component)) for component in components}
    for component, process in processes.items():
        if component != "beat":
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                process.until(lambda: release.passes(component, probe), timeout=180)  # noqa: B023
    return processes


def rest(port, token, method, path, body=None):
    """As through a proxy that ends TLS."""
    headers = {"Host": HOST, "X-Forwarded-Proto": "https", "Content-Type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        body = body and json.dumps(body)
        connection.request(method, f"/api/v1/{path}", body, headers | {"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        text = response.read().decode()
    assert response.status < 300, text
    return json.loads(text or "null")


def exists(cluster, kind, name, namespace=""):
    try:
        return bool(cluster.get(kind, namespace, name))
    except NotFound:
        return False


def lasting(cluster, namespace):
    """What no upgrade may change."""
    secrets = [
        cluster.get(kinds.SECRET, namespace, f"pumice-{name}")["data"] for name in ("secret-key", "admission-ca")
    ]
    return secrets, [cluster.get(kind, "", "pumice-admission")["webhooks"] for kind in WEBHOOKS]


def test_install_run_a_tenants_job_upgrade_and_uninstall(servers, tmp_path):
    cluster, release = servers[0].cluster, new_release(servers, "pumice", tmp_path)
    values = local_values(
        ingress={"enabled": True, "tlsSecret": "tls"},
        hypernodes={"mode": "alone", "metricsPort": free_port()},
        controllers={"config": {"networkTopologyDiscovery": [DISCOVERY]}},
        scheduler={"config": "actions: enqueue, allocate\ntiers:\n- plugins:\n  - name: gang\n  - name: predicates\n"},
    )
    cluster.delete(kinds.CRD, "", OURS)
    eventually(lambda: not exists(cluster, kinds.CRD, OURS), timeout=60)
    theirs = cluster.get(kinds.CRD, "", THEIRS)

    notes = release.apply(**values)

    assert f"sign-in-link --url https://{HOST}" in notes
    assert "Warning" not in notes
    assert [each["metadata"]["name"] for each in release.manifest() if each["kind"] == kinds.CRD.name] == [OURS]
    components = ("admission", "worker", "hypernodes", "beat", "web")
    for component in components:
        pod = {"metadata": {"namespace": "pumice", "name": component}, "spec": release.pod(component)}
        cluster.create(kinds.POD, pod, dry_run=True)
    # No proxy serves cluster addresses here. The API server still goes by the Service, and checks for its name.
    to_loopback = {"type": "ExternalName", "externalName": "localhost", "clusterIP": None, "clusterIPs": None}
    cluster.patch(kinds.SERVICE, "pumice", "pumice-admission", {"spec": to_loopback})
    add_node(cluster, "n1", labels={"rack": "r1", "kubernetes.io/hostname": "n1"})

    with ExitStack() as stack:
        processes = start_ready(stack, release, *components)
        worker, token = processes["worker"], release.exec("web", "token").strip()

        def call(*request):
            return rest(values["web"]["port"], token, *request)

        call("POST", "tenants/", {"name": "vision", "namespaces": ["vision"], "groups": ["vision-team"]})
        call("POST", "quotas/", {"name": "vision", "tenant": "vision"})
        worker.until(lambda: cluster.get(kinds.QUEUE, "", "vision").get("status", {}).get("state") == "Open")
        task = {"name": "worker", "replicas": 2, "template": {"spec": pod_spec(restartPolicy="Never")}}
        spec = {"tasks": [task], "plugins": {"svc": [], "ssh": []}}
        job = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "metadata": {"namespace": "vision", "name": "train"}}
        call("POST", "jobs/", job | {"spec": spec})
        worker.until(lambda: len(cluster.list(kinds.POD, "vision", fields={"spec.nodeName": "n1"}).items) == 2)
        for index in range(2):
            cluster.patch(kinds.POD, "vision", f"train-worker-{index}", {"status": {"phase": "Running"}}, status=True)
        worker.until(lambda: [each["state"] for each in call("GET", "jobs/")["results"]] == [JobState.RUNNING])
        port = values["worker"]["metricsPort"]
        scraper = b64decode(cluster.get(kinds.SECRET, "pumice", "pumice-metrics")["data"]["token"]).decode()
        worker.until(lambda: metric(port, "pumice_ticks_total", scraper))
        assert fetch(port, "/metrics")[0] == 401
        processes["hypernodes"].until(lambda: cluster.list(kinds.HYPER_NODE).items)
        call("POST", "jobs/vision/train/suspend/", {})
        seen = call("GET", "tenants/vision/")["resource_version"]
        call("PATCH", "tenants/vision/", {"groups": ["vision-team", "interns"], "resource_version": seen})
        assert len(cluster.get(kinds.ROLE_BINDING, "vision", "pumice-tenant-vision")["subjects"]) == 2
        with pytest.raises(Refused, match=r"validation\.pumice\.dev"):
            cluster.create(kinds.JOB, {"metadata": {"namespace": "default", "name": "empty"}, "spec": {}})
        assert {name: "A right is missing" in each.output for name, each in processes.items()} == dict.fromkeys(
            components, False
        )
        for component in ("web", "worker", "hypernodes", "beat"):
            assert processes[component].stop() == 0

        before = lasting(cluster, "pumice")
        assert before[1][0][0]["clientConfig"]["service"]["name"] == "pumice-admission"
        assert len(base64.b64decode(before[0][0]["PUMICE_SECRET_KEY"])) == 64
        release.apply(**values, image={"tag": "next"})
        assert lasting(cluster, "pumice") == before
        assert release.pod("worker")["containers"][0]["image"] == "pumice:next"
        assert OURS in [each["metadata"]["name"] for each in release.manifest()]

        # Admission is still running, as a pod is for a while after its Deployment has gone.
        release.uninstall()
        processes["admission"].until(lambda: "Admission may not be in force" in processes["admission"].output)

    assert not any(exists(cluster, kind, "pumice-admission") for kind in WEBHOOKS)
    assert not exists(cluster, kinds.SECRET, "pumice-admission-ca", "pumice")
    assert exists(cluster, kinds.CRD, OURS)
    assert exists(cluster, kinds.JOB, "train", "vision")
    assert cluster.get(kinds.CRD, "", THEIRS) == theirs

    release.apply(**values)
    assert cluster.get(kinds.SECRET, "pumice", "pumice-secret-key")["data"] == before[0][0]
    release.uninstall()


def test_an_observer_gets_ready_under_its_read_only_account(servers, tmp_path):
    release = new_release(servers, "observing", tmp_path)
    release.apply(**local_values(observe=True))

    with ExitStack() as stack:
        processes = start_ready(stack, release, "worker", "web")
        account = stack.enter_context(closing(KubernetesCluster(release.kubeconfig("pumice-observer"))))

        assert not any("A right is missing" in each.output for each in processes.values())
        with pytest.raises(Refused, match="cannot create"):
            account.create(kinds.QUEUE, {"metadata": {"name": "mine"}})
        # Allowed, so that the answer is about the metric and not about the account.
        with pytest.raises(NotFound):
            account.list(LOAD_METRIC)
    release.uninstall()
