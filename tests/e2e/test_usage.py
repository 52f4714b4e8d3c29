"""Usage and the fairshare ledger through a crash of `pumice up`, on a real API server."""

import json
import signal
import subprocess
from contextlib import contextmanager
from datetime import datetime

import pytest

from controlplane.cluster.timestamps import timestamp
from controlplane.runtime.receipts.drawer import USAGE
from scheduler.manifests.kinds import CONFIG_MAP, JOB, POD
from scheduler.manifests.names import GPU_MODEL
from tests.support.apiserver import ApiServer
from tests.support.processes import PUMICE, Process, environment, fetch
from tests.support.services import redis_server
from tests.support.tools import free_port
from tests.support.workloads import add_gang, add_node, pod_spec

pytestmark = pytest.mark.real

CONFIG = """
actions: enqueue, allocate
tiers:
- plugins:
  - name: gang
  - name: fairshare
    arguments: {fairshare.flushIntervalSeconds: 1}
"""


def finish(cluster, name, seconds):
    """As a kubelet would report it, that long after the binding."""
    conditions = cluster.get(POD, "default", name)["status"]["conditions"]
    bound = next(each["lastTransitionTime"] for each in conditions if each["type"] == "PodScheduled")
    end = {"exitCode": 0, "finishedAt": timestamp(datetime.fromisoformat(bound).timestamp() + seconds)}
    status = {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": {"terminated": end}}]}
    cluster.patch(POD, "default", name, {"status": status}, status=True)


def test_a_crash_doubles_no_usage_and_keeps_the_ledger(tmp_path):
    port, data, config = free_port(), tmp_path / "data", tmp_path / "scheduler.yaml"
    config.write_text(CONFIG)

    @contextmanager
    def up(log):
        flags = ["--kubeconfig", api.kubeconfig, "--data-dir", data, "--port", port, "--scheduler-config", config]
        with Process([*PUMICE, "up", *flags], tmp_path / log) as process:
            process.wait_ready(port)
            yield process

    def rows(route):
        return json.loads(fetch(port, f"/api/v1/{route}", token)[1])["results"]

    with ApiServer() as api:
        cluster = api.cluster
        add_node(cluster, "n1", labels={GPU_MODEL: "H100"})
        add_gang(cluster, "ends", gpus=4), add_gang(cluster, "vanishes", gpus=2)
        with up("first.log") as first:
            token = subprocess.check_output(
                [*PUMICE, "token", "--data-dir", data], env=environment(), text=True
            ).strip()
            first.until(lambda: len(rows("usage/runs/")) == 2 and any(row["usage"] for row in rows("fairshare/")))
            [before] = rows("fairshare/")
            first.stop(signal.SIGKILL)

        finish(cluster, "ends-0", seconds=3)
        cluster.patch(POD, "default", "vanishes-0", {"status": {"phase": "Failed"}}, status=True)
        cluster.delete(POD, "default", "vanishes-0")

        with up("second.log") as second:
            second.until(lambda: all(run["ended_at"] for run in rows("usage/runs/")))
            second.until(lambda: not any(row["running"] for row in rows("fairshare/")))

            runs = {run["pod"]: (run["gpu_model"], run["gpus"], run["estimated"]) for run in rows("usage/runs/")}
            assert runs == {"ends-0": ("H100", 4, False), "vanishes-0": ("H100", 2, True)}
            [total] = rows("usage/?by=")
            assert total["gpu_seconds"] - 3600 * total["estimated_gpu_hours"] == pytest.approx(4 * 3)
            [after] = rows("fairshare/")
            assert after["usage"] > 0.9 * before["usage"]
            assert "Traceback" not in second.output


def test_jobs_with_a_ttl_of_0_that_end_while_pumice_is_down_are_booked_to_the_second(tmp_path):
    """A worker with no database deletes them, and their pods are gone before any scheduler is back."""
    port, data = free_port(), tmp_path / "data"

    def pods():
        return [json.loads(bytes(raw)) for raw in cluster.list(POD).items]

    def runs():
        rows = json.loads(fetch(port, "/api/v1/usage/runs/", token)[1])["results"]
        return {row["job"]: row for row in rows}

    with ApiServer() as api:
        cluster = api.cluster
        up = [*PUMICE, "up", "--kubeconfig", api.kubeconfig, "--data-dir", data, "--port", port]
        add_node(cluster, "n1", labels={GPU_MODEL: "H100"})
        for name, selector in (("booked", {}), ("unseen", {"nodeSelector": {"never": "here"}})):
            task = {"name": "w", "replicas": 1, "template": {"spec": pod_spec(4, restartPolicy="Never", **selector)}}
            spec = {"ttlSecondsAfterFinished": 0, "tasks": [task]}
            cluster.create(JOB, {"metadata": {"namespace": "default", "name": name}, "spec": spec})
        with Process(up, tmp_path / "first.log") as first:
            first.wait_ready(port)
            token = subprocess.check_output(
                [*PUMICE, "token", "--data-dir", data], env=environment(), text=True
            ).strip()
            first.until(lambda: len(pods()) == 2 and "booked" in runs())
            assert first.stop() == 0

        cluster.bind("default", "unseen-w-0", cluster.get(POD, "default", "unseen-w-0")["metadata"]["uid"], "n1")
        finish(cluster, "booked-w-0", seconds=51), finish(cluster, "unseen-w-0", seconds=7)
        redis = free_port()
        bare = environment(PUMICE_DATA_DIR=str(tmp_path / "empty"), REDIS_URL=f"redis://127.0.0.1:{redis}/0")
        worker = [
            *PUMICE,
            "worker",
            "--role",
            "controllers",
            "--kubeconfig",
            api.kubeconfig,
            "--metrics-port",
            free_port(),
        ]
        with redis_server(redis, tmp_path), Process(worker, tmp_path / "controllers.log", env=bare) as controllers:
            controllers.until(lambda: not cluster.list(JOB).items)
            for pod in pods():
                cluster.delete(POD, "default", pod["metadata"]["name"])
            assert not pods() and controllers.stop() == 0

        with Process(up, tmp_path / "second.log") as second:
            second.until(lambda: not cluster.list(CONFIG_MAP, labels=USAGE.label).items)
            booked = {
                job: (row["gpu_model"], row["gpus"], row["estimated"], seconds_of(row)) for job, row in runs().items()
            }
            assert booked == {"booked": ("H100", 4, False, 51), "unseen": ("H100", 4, False, 7)}
            assert "Traceback" not in second.output


def seconds_of(run):
    return (datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])).total_seconds()
