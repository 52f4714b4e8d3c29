"""Each role as its own process, on a real API server, Redis and PostgreSQL."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import JOB, LEASE, POD
from tests.support.apiserver import ApiServer
from tests.support.processes import PUMICE, Process, environment, fetch, metric
from tests.support.services import Postgres, redis_server
from tests.support.tools import free_port
from tests.support.workloads import add_node, pod_spec

pytestmark = pytest.mark.real


def submit(cluster, name, **spec):
    task = {"name": "worker", "replicas": 2, "template": {"spec": pod_spec(restartPolicy="Never")}}
    cluster.create(JOB, {"metadata": {"namespace": "default", "name": name}, "spec": {"tasks": [task], **spec}})


def bound_pods(cluster):
    return len(cluster.list(POD, fields={"spec.nodeName": "n1"}).items)


def is_refused(cluster):
    try:
        cluster.create(JOB, {"metadata": {"namespace": "default", "name": "empty"}, "spec": {}}, dry_run=True)
    except Refused as error:
        return "webhook" in str(error)
    return False


def test_the_roles_work_apart_and_pods_bind_without_redis_or_the_database(tmp_path):
    web_port, metrics_port, redis_port = free_port(), free_port(), free_port()
    with ExitStack() as stack:
        # A server of its own, since a worker would schedule other tests' pods.
        api = stack.enter_context(ApiServer())
        postgres = stack.enter_context(Postgres(free_port()))
        cluster = api.cluster
        env = environment(
            DATABASE_URL=postgres.url,
            REDIS_URL=f"redis://127.0.0.1:{redis_port}/0",
            PUMICE_KUBECONFIG=str(api.kubeconfig),
            PUMICE_DATA_DIR=str(tmp_path / "data"),
            PUMICE_SECRET_KEY="only for this test",
            PUMICE_LOCAL="1",
            PUMICE_LOG_FORMAT="json",
        )

        def start(role, *flags):
            return stack.enter_context(Process([*PUMICE, role, *flags], tmp_path / f"{role}.log", env=env))

        def run(command):
            return subprocess.run([*PUMICE, command], env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

        def mirrored_jobs():
            return {job["name"] for job in json.loads(fetch(web_port, "/api/v1/jobs/", token)[1])["results"]}

        web, worker = start("web", "--port", web_port), start("worker", "--metrics-port", metrics_port)
        admission = start("admission", "--webhook-url", f"https://127.0.0.1:{free_port()}")
        add_node(cluster, "n1")
        worker.wait_ready(metrics_port)
        admission.until(lambda: is_refused(cluster))

        # Neither Redis nor the database has started yet.
        submit(cluster, "early")
        worker.until(lambda: bound_pods(cluster) == 2)
        web.until(lambda: fetch(web_port, "/healthz")[0] == 200)
        assert fetch(web_port, "/readyz")[0] == 503

        with redis_server(redis_port, tmp_path), postgres.running():
            beat = start("beat")
            run("migrate")
            token = run("token").strip()
            web.wait_ready(web_port)
            worker.until(lambda: mirrored_jobs() == {"early"})
            beat.until(lambda: metric(metrics_port, "pumice_ticks_total"))
            assert fetch(web_port, "/metrics")[0] == 404
            assert beat.stop() == 0

        submit(cluster, "late")
        worker.until(lambda: bound_pods(cluster) == 4)
        with postgres.running():
            web.wait_ready(web_port)
            worker.until(lambda: mirrored_jobs() == {"early", "late"})

        assert metric(metrics_port, "pumice_binds_total") == 4
        assert [process.stop() for process in (worker, web, admission)] == [0, 0, 0]
        assert not cluster.get(LEASE, "kube-system", "pumice-scheduler")["spec"].get("holderIdentity")
        for process in (worker, web, admission, beat):
            assert all(line.startswith("{") and json.loads(line)["level"] for line in process.output.splitlines())
