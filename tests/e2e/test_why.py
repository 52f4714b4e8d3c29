"""One waiting job on a real API server: every way of asking agrees, and its remedies work by click and by hand."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import urllib3

from scheduler.manifests.kinds import JOB, NODE, POD
from tests.support.apiserver import ApiServer
from tests.support.builders import GPU, node
from tests.support.explained import create
from tests.support.processes import PUMICE, Process, environment
from tests.support.submissions import job_document, pod_spec, task
from tests.support.tools import find_tool, free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def test_a_job_is_explained_everywhere_and_started_by_its_remedy(tmp_path):
    port, data = free_port(), tmp_path / "data"
    url = f"http://127.0.0.1:{port}"
    with ApiServer() as server:
        cluster, tools = server.cluster, str(Path(find_tool("kubectl")).parent)
        env = environment(KUBECONFIG=str(server.kubeconfig), PATH=tools + os.pathsep + os.environ["PATH"])

        def run(*words):
            done = subprocess.run(list(map(str, words)), env=env, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def asked(method, route, body=None):
            headers = {"Authorization": f"Bearer {token}"}
            response = urllib3.request(
                method, f"{url}/api/v1/jobs/default/{route}", headers=headers, json=body, timeout=60
            )
            assert response.status == 200, response.data
            return response.json()

        create(cluster, node("n"))
        cluster.patch(NODE, "", "n", {"spec": {"taints": [{"key": "spot", "effect": "NoSchedule"}]}})
        for name in ("clicked", "typed"):
            cluster.create(JOB, job_document(task(replicas=1, spec=pod_spec({"limits": {GPU: "1"}})), name=name))
        command = [*PUMICE, "up", "--kubeconfig", server.kubeconfig, "--data-dir", data, "--port", port]
        with Process(command, tmp_path / "up.log") as up:
            up.wait_ready(port)
            token = run(*PUMICE, "token", "--data-dir", data).strip()
            clicked, typed = (
                eventually(lambda name=name: asked("GET", f"{name}/why/"), 30) for name in ("clicked", "typed")
            )

            for source in (["--server", url, "--token", token], ["--kubeconfig", server.kubeconfig]):
                told = json.loads(run(*PUMICE, "why", "clicked", "-o", "json", *source))
                assert (told["reasons"], told["remedies"][0]["message"]) == (
                    clicked["reasons"],
                    "Tolerate the taint spot:NoSchedule.",
                )
            message = clicked["reasons"][0]["message"]
            eventually(lambda: message in run("kubectl", "describe", "vcjob", "clicked"), 30)

            asked("POST", "clicked/remedies/", {"remedy": clicked["remedies"][0]["id"]})
            run("sh", "-ec", "\n".join(typed["remedies"][0]["by_hand"]))
            server.start_controllers()

            def bound():
                return [
                    each["metadata"]["name"]
                    for each in map(json.loads, map(bytes, cluster.list(POD).items))
                    if each["spec"].get("nodeName")
                ]

            up.until(lambda: bound() == ["clicked-work-0", "typed-work-0"])
            assert "Traceback" not in up.output, up.output
