"""The extender over HTTP: the client alone, under the runtime, and in a simulation."""

import json
import socket

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.simulate import simulate
from controlplane.http.extender import MAX_REPLY_BYTES, post
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.reporting import reporter
from controlplane.runtime.worker import Runtime
from scheduler.framework.setup import CallFailed, NoAnswer
from scheduler.manifests.kinds import POD
from scheduler.plugins.extender import plugin
from tests.support.builders import flatten, gang, nodes
from tests.support.extender import serving
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node, node_of


def only_on(name):
    return lambda request: {} if request["node"]["Name"] == name else {"status": "not here"}


def config_file(folder, service):
    tiers = [{"plugins": [{"name": "gang"}, service.plugin()]}]
    (path := folder / "scheduler.conf").write_text(yaml.safe_dump({"actions": "enqueue, allocate", "tiers": tiers}))
    return path


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [(500, CallFailed, "500"), (302, CallFailed, "302"), (503, NoAnswer, "503"), (None, CallFailed, "10 MiB")],
)
def test_a_bad_reply_fails_and_the_next_call_works(reply, error, words):
    with serving(bad=lambda _: reply or b" " * (MAX_REPLY_BYTES + 1), echo=lambda request: request) as service:
        with pytest.raises(CallFailed, match=words) as raised:
            post(f"{service.url}/bad", b"{}", 10)

        assert raised.type is error
        assert post(f"{service.url}/echo", b"[1]", 10) == b"[1]"


def test_a_silent_extender_times_out():
    with serving(slow=lambda _: [service.over.wait()]) as service, pytest.raises(NoAnswer, match=r"within 0\.05 s"):
        post(f"{service.url}/slow", b"{}", 0.05)


def test_a_closed_port_is_no_answer():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(NoAnswer, match="cannot be reached"):
            post(f"http://127.0.0.1:{unused.getsockname()[1]}/predicate", b"{}", 10)


def test_a_job_starts_by_itself_once_the_extender_is_back(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(plugin, "RETRY_SECONDS", 0)
    monkeypatch.setattr(reporter, "SETTLE_S", 0.05)
    add_node(sandbox, "n1")
    add_node(sandbox, "n2")
    add_gang(sandbox, "train")
    with serving(predicate=lambda _: 503) as service:
        runtime = Runtime(sandbox, identity="a", config_file=ConfigFile(config_file(tmp_path, service)))
        runtime.start()
        try:
            eventually(lambda: "extender failed" in json.dumps(sandbox.get(POD, "default", "train-0")))
            service.answers["predicate"] = only_on("n2")
            assert eventually(lambda: node_of(sandbox, "train-0")) == "n2"
        finally:
            runtime.stop()


def test_a_simulation_asks_the_extender(tmp_path):
    with serving(predicate=only_on("n1")) as service:
        flags = ["-", "-o", "json", "--scheduler-config", str(config_file(tmp_path, service))]
        result = CliRunner().invoke(simulate, flags, input=json.dumps(flatten([nodes(2), gang("a")])))

    assert json.loads(result.stdout)["pods"] == {"default/a-0": "n1"}
