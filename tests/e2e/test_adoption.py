"""`--observe` and `pumice doctor` on a real API server, under an account that may only read."""

import json
import subprocess
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from scheduler.manifests import kinds
from scheduler.manifests.names import GPU
from tests.support.apiserver import ApiServer
from tests.support.builders import volcano_job
from tests.support.observing import ACCOUNT, audit_flags, observer_kubeconfig, requests_logged
from tests.support.processes import PUMICE, Process, environment, fetch, metric
from tests.support.services import Postgres, redis_server
from tests.support.tools import free_port
from tests.support.workloads import add_gang, add_node, node_of

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("adoption")


@pytest.fixture(scope="module")
def server(folder):
    with ApiServer(**audit_flags(folder)) as server:
        hooks = {"metadata": {"name": "volcano-admission-service-jobs-mutate"}}
        server.cluster.create(kinds.MUTATING_WEBHOOKS, hooks)
        yield server


@pytest.fixture(scope="module")
def kubeconfig(server, folder):
    return observer_kubeconfig(server, folder)


def pumice(*arguments, **settings):
    command = [*PUMICE, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=120)


def send(port, token, route, body):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = Request(f"http://127.0.0.1:{port}/api/v1/{route}", json.dumps(body).encode(), headers)
    try:
        with urlopen(request, timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def test_an_observer_explains_and_compares_without_a_write_or_a_refusal(server, kubeconfig, folder):
    cluster, port, data = server.cluster, free_port(), folder / "data"
    add_node(cluster, "n1")
    cluster.create(kinds.QUEUE, {"metadata": {"name": "root"}, "spec": {}})
    for name, spec in (("default", {}), ("small", {"capability": {GPU: "1"}})):
        cluster.create(kinds.QUEUE, {"metadata": {"name": name}, "spec": {"parent": "root", **spec}})
        cluster.patch(kinds.QUEUE, "", name, {"status": {"state": "Open"}}, status=True)
    add_gang(cluster, "fits")
    add_gang(cluster, "large", gpus=4, queue="small", minResources={GPU: "4"})
    flags = ["--observe", "--observe-grace", 1, "--kubeconfig", kubeconfig, "--data-dir", data, "--port", port]

    with Process([*PUMICE, "up", *flags], folder / "up.log") as up:
        up.wait_ready(port)
        token = pumice("token", "--data-dir", data).stdout.strip()

        def rows(route, *fields):
            listed = json.loads(fetch(port, f"/api/v1/{route}/", token)[1])["results"]
            return {tuple(row[field] for field in fields) for row in listed}

        up.until(lambda: rows("jobs", "name", "state") == {("fits", "waiting"), ("large", "waiting")})
        up.until(lambda: "QueueLimit" in fetch(port, "/api/v1/jobs/default/large/why/", token)[1])
        assert send(port, token, "what-if/", {"job": volcano_job("trial")})[0] == 200
        status, refusal = send(port, token, "queues/", {"name": "new"})
        assert (status, "only observes" in refusal) == (400, True)
        cluster.bind("default", "large-0", cluster.get(kinds.POD, "default", "large-0")["metadata"]["uid"], "n1")
        up.until(lambda: rows("differences", "name", "would") == {("fits", "start"), ("large", "wait")})
        assert metric(port, "pumice_observed_open_differences") == 2
        assert up.stop() == 0

    assert node_of(cluster, "fits-0") is None
    asked = requests_logged(folder)
    assert {verb for verb, _, _ in asked} == {"get", "list", "watch"}
    assert [each for each in asked if each[2] not in (200, 404)] == []
    assert "WARNING" not in up.output
    assert "ERROR" not in up.output


def findings(*flags, **settings):
    done = pumice("doctor", "--output", "json", *flags, **settings)
    report = json.loads(done.stdout)
    assert done.returncode == (not report["ok"])
    levels = {}
    for each in report["findings"]:
        levels.setdefault(each["check"], set()).add(each["level"])
    return report["ok"], levels, done.stdout


def test_doctor_passes_a_sound_cluster_and_warns_of_volcano(server, kubeconfig, folder):
    with Postgres(free_port()) as postgres, postgres.running(), redis_server(port := free_port(), folder):
        flags = ["--kubeconfig", server.kubeconfig, "--role", "observer", "--service-account", f"default/{ACCOUNT}"]
        ok, levels, text = findings(*flags, DATABASE_URL=postgres.url, REDIS_URL=f"redis://127.0.0.1:{port}")

    assert ok
    assert {check for check, found in levels.items() if found == {"ok"}} == {"rights", "crds", "config", "redis"}
    assert "pumice migrate" in text
    assert "Volcano is running" in text


def test_doctor_looks_for_admissions_secret_beside_its_account_as_the_chart_puts_it(server):
    text = findings("--kubeconfig", server.kubeconfig, "--role", "admission", "--service-account", "ours/admission")[2]

    assert "pumice-admission-ca in ours" in text


def test_doctor_names_the_rights_that_an_account_lacks_and_a_database_that_is_down(server, kubeconfig):
    down = f"postgres://pumice:hunter2@127.0.0.1:{free_port()}/pumice"

    ok, levels, text = findings("--kubeconfig", kubeconfig, "--role", "worker", DATABASE_URL=down)

    assert (ok, levels["rights"], levels["database"]) == (False, {"error"}, {"error"})
    assert "to bind pods: create pods/binding." in text
    assert "see the cluster" not in text
    assert "hunter2" not in text
