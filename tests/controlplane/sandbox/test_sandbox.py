"""What only the sandbox does. What it shares with Kubernetes is in test_contract.py."""

import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from controlplane.cluster.port import ClusterError, Gone, NotFound, Refused
from controlplane.sandbox import EXIT_CODE, RUNTIME, SHUTDOWN, Sandbox, SandboxKubelet, deletion, storage
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import CONFIG_MAP, EVENT, NAMESPACE, POD, QUEUE
from tests.support.waiting import eventually


def names(cluster, kind):
    return [msgspec.json.decode(item)["metadata"]["name"] for item in cluster.list(kind).items]


def run_pod(cluster, name="a", annotations=None, command=None, node="n1"):
    spec = {"nodeName": node, "containers": [{"name": "main", "command": command}]}
    cluster.create(POD, {"metadata": {"name": name, "annotations": annotations}, "spec": spec})


def await_phase(cluster, phase, name="a"):
    return eventually(lambda: (pod := read(POD, cluster.get(POD, "default", name))).status.phase == phase and pod)


@pytest.fixture
def kubelet(sandbox):
    kubelet = SandboxKubelet(sandbox)
    kubelet.start()
    yield
    kubelet.stop()


def test_it_survives_a_kill_and_never_reuses_a_version(tmp_path):
    script = """
import os, pathlib, sys
from controlplane.sandbox import Sandbox
from scheduler.manifests.kinds import QUEUE
sandbox = Sandbox(pathlib.Path(sys.argv[1]))
for name in "ab":
    sandbox.create(QUEUE, {"metadata": {"name": name}})
sandbox.delete(QUEUE, "", "b")
print(sandbox.list(QUEUE).version, flush=True)
os.kill(os.getpid(), 9)
"""
    version = int(subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True).stdout)

    with closing(Sandbox(tmp_path)) as sandbox:
        assert names(sandbox, QUEUE) == ["a"]
        assert int(sandbox.create(QUEUE, {"metadata": {"name": "b"}})["metadata"]["resourceVersion"]) > version
        with pytest.raises(Gone):
            sandbox.watch(QUEUE, str(version - 1))


def test_a_folder_serves_one_sandbox_at_a_time(tmp_path):
    with closing(Sandbox(tmp_path)), pytest.raises(ClusterError, match="another process is using it"):
        Sandbox(tmp_path)


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    file = tmp_path / "cluster.sqlite3"
    file.write_text("nonsense " * 100)
    with pytest.raises(ClusterError, match=f"{file}: file is not a database"):
        Sandbox(tmp_path)
    assert file.read_text() == "nonsense " * 100


def test_history_is_bounded(sandbox, monkeypatch):
    monkeypatch.setattr(storage, "HISTORY", 2)
    versions = [sandbox.create(QUEUE, {"metadata": {"name": n}})["metadata"]["resourceVersion"] for n in "abcd"]

    assert next(iter(sandbox.watch(QUEUE, versions[1]))).type == "ADDED"
    with pytest.raises(Gone):
        sandbox.watch(QUEUE, versions[0])


@pytest.mark.parametrize(("limit", "value", "left"), [("MAX_EVENTS", 2, ["b", "c"]), ("EVENT_TTL_S", -10, ["c"])])
def test_events_expire(sandbox, monkeypatch, limit, value, left):
    monkeypatch.setattr(deletion, limit, value)
    for name in "abc":
        sandbox.create(EVENT, {"metadata": {"name": name}})
    assert names(sandbox, EVENT) == left


def test_a_namespace_lasts_until_its_pods_have_stopped(sandbox):
    sandbox.create(NAMESPACE, {"metadata": {"name": "team"}})
    body = {"metadata": {"namespace": "team", "name": "a"}, "spec": {"nodeName": "n1", "containers": [{"name": "a"}]}}
    uid = sandbox.create(POD, body)["metadata"]["uid"]
    sandbox.delete(NAMESPACE, "", "team")
    with pytest.raises(Refused, match="being terminated"):
        sandbox.create(CONFIG_MAP, {"metadata": body["metadata"]})

    sandbox.finish_deletion("team", "a", uid)

    assert names(sandbox, NAMESPACE) == ["default", "kube-system"]


def test_admission_changes_or_refuses_all_but_status_writes(sandbox):
    calls = []

    def admission(kind, operation, new, old):
        calls.append((operation, new and new["spec"]["weight"], old and old["spec"]["weight"], names(sandbox, kind)))
        if operation == "DELETE":
            raise Refused(403, "no")
        new["spec"]["parent"] = "root"
        return new

    sandbox.admission = admission
    sandbox.create(QUEUE, {"metadata": {"name": "a"}, "spec": {}})
    sandbox.patch(QUEUE, "", "a", {"spec": {"weight": 2, "parent": None}})
    sandbox.patch(QUEUE, "", "a", {"status": {"state": "Open"}}, status=True)
    with pytest.raises(Refused):
        sandbox.delete(QUEUE, "", "a")

    assert calls == [("CREATE", 1, None, []), ("UPDATE", 2, 1, ["a"]), ("DELETE", None, 2, ["a"])]
    assert sandbox.get(QUEUE, "", "a")["spec"]["parent"] == "root"


def test_callers_never_share_what_is_stored(sandbox):
    body = {"metadata": {"name": "a"}, "data": {"k": "v"}}
    for document in (sandbox.create(CONFIG_MAP, body), body, sandbox.patch(CONFIG_MAP, "default", "a", {})):
        document["data"]["k"] = "changed"
    assert sandbox.patch(CONFIG_MAP, "default", "a", {})["data"] == {"k": "v"}


@pytest.mark.parametrize(
    "body",
    [
        {"metadata": "a"},
        {"metadata": {"name": 1}},
        {"metadata": {"name": "a", "namespace": ["x"]}},
        {"metadata": {"name": "a"}, "data": {"k": "x" * 4_000_000}},
        {"metadata": {"name": "a"}, "data": msgspec.json.decode("[" * 150 + "]" * 150)},
        {"metadata": {"name": "a"}, "data": object()},
    ],
)
def test_a_malformed_body_is_refused(sandbox, body):
    with pytest.raises(Refused):
        sandbox.create(CONFIG_MAP, body)
    with pytest.raises(NotFound):
        sandbox.get(CONFIG_MAP, "default", "a")


@pytest.mark.parametrize(
    ("annotations", "command", "phase", "code"),
    [
        ({RUNTIME: "10ms"}, ["sleep", "999"], "Succeeded", 0),
        ({RUNTIME: "0", EXIT_CODE: "3"}, None, "Failed", 3),
        ({}, ["sh", "-c", "sleep 0.01; exit 137"], "Failed", 137),
        ({}, ["sh", "-c", "sleep 0.01; test -f x || exit 1"], "Succeeded", 0),
        ({RUNTIME: "soon", EXIT_CODE: "bad"}, ["sh", "-c", "echo hi; sleep 0.01"], "Succeeded", 0),
    ],
)
def test_a_pod_ends_as_it_asks(sandbox, kubelet, annotations, command, phase, code):
    run_pod(sandbox, annotations=annotations, command=command)
    pod = await_phase(sandbox, phase)
    assert pod.status.container_statuses[0].state.terminated.exit_code == code
    assert pod.condition("Ready").status == "False"


@pytest.mark.parametrize("command", [None, ["sleep", "infinity"], ["sleep", "999999999d"]])
def test_other_pods_run_until_deleted(sandbox, kubelet, command):
    run_pod(sandbox, "unbound", node="")
    run_pod(sandbox, command=command)
    assert await_phase(sandbox, "Running").condition("Ready").status == "True"

    sandbox.delete(POD, "default", "a")

    eventually(lambda: names(sandbox, POD) == ["unbound"])
    await_phase(sandbox, "Pending", "unbound")


def test_a_pod_can_ask_for_time_to_shut_down_within_its_grace_period(sandbox, kubelet):
    for name, shutdown in (("slow", "1h"), ("quick", "0s")):
        run_pod(sandbox, name, annotations={SHUTDOWN: shutdown})
        await_phase(sandbox, "Running", name)

    for name in ("slow", "quick"):
        sandbox.delete(POD, "default", name)

    eventually(lambda: names(sandbox, POD) == ["slow"])
    over = {"metadata": {"annotations": {SHUTDOWN: "1ms"}}}
    sandbox.patch(POD, "default", "slow", over)
    eventually(lambda: not names(sandbox, POD))


def test_a_new_kubelet_counts_from_the_pods_own_start(sandbox):
    run_pod(sandbox, annotations={RUNTIME: "1h"})
    running = {"status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z"}}
    sandbox.patch(POD, "default", "a", running, status=True)

    kubelet = SandboxKubelet(sandbox)
    kubelet.start()
    pod = await_phase(sandbox, "Succeeded")
    kubelet.stop()

    assert pod.status.container_statuses[0].state.terminated.finished_at.isoformat() == "2020-01-01T01:00:00+00:00"
