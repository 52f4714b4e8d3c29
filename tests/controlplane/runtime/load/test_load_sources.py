"""The poller, against a stand-in for each source's HTTP interface."""

import base64
import json
import threading
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.http.outbound import ExchangeFailed
from controlplane.runtime.load import http
from controlplane.runtime.load.poller import LoadPoller
from controlplane.runtime.load.sources import read_nodes
from scheduler.state.readings import Reading
from tests.support.builders import NOW, config, nodes
from tests.support.explained import create, synced_cache
from tests.support.tools import free_port


@pytest.fixture
def server():
    """`answer` gives the status and the body for a path."""
    stand_in = SimpleNamespace(requests=[], answer=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            stand_in.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            status, reply = stand_in.answer(self.path)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        stand_in.address = f"http://127.0.0.1:{listener.server_port}"
        yield stand_in
        listener.shutdown()


def vector(**values):
    result = [{"metric": {"instance": name}, "value": [NOW, str(value)]} for name, value in values.items()]
    return lambda path: (200, {"status": "success", "data": {"resultType": "vector", "result": result}})


def source(**metrics):
    return config(metrics=metrics).metrics


def test_figures_that_are_no_percentages_are_dropped_or_clamped(server):
    server.answer = vector(a="NaN", b="+Inf", c="words", d=-3, e=140)

    found = read_nodes(source(address=server.address), None, 600, NOW)

    assert found == {"d": Reading(0, 0, NOW), "e": Reading(100, 100, NOW)}
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, {}), "HTTP status 401; check the username"),
        ((307, {}), "HTTP status 307"),
        ((200, b"<html>"), "not what prometheus sends"),
        ((200, {"status": "error"}), "not what prometheus sends"),
        ((200, b" " * 2000), "larger than the limit"),
    ],
)
def test_a_bad_answer_names_its_cause(server, monkeypatch, answer, words):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    server.answer = lambda path: answer

    with pytest.raises(ExchangeFailed, match=words):
        read_nodes(source(address=server.address), None, 600, NOW)
    assert len(server.requests) == 1


def test_a_server_that_is_down_is_said_to_be():
    with pytest.raises(ExchangeFailed, match="it cannot be reached"):
        read_nodes(source(address=f"http://127.0.0.1:{free_port()}"), None, 600, NOW)


def test_elasticsearch_is_asked_once_for_all_hosts(server):
    def host(name, cpu, memory, at):
        return {"key": name, "cpu": {"value": cpu}, "memory": {"value": memory}, "latest": {"value": at * 1000}}

    buckets = [host("a", 0.25, 0.5, NOW - 20), host("b", None, 0.5, NOW), host("ahead", 0, 0, NOW + 9999)]
    server.answer = lambda path: (200, {"timed_out": False, "aggregations": {"hosts": {"buckets": buckets}}})
    options = {"index": "beats/*", "username": "reader", "password": "pä55", "hostnameFieldName": "host.name"}

    found = read_nodes(source(type="elasticsearch", address=server.address, elasticsearch=options), None, 600, NOW)

    assert found == {"a": Reading(25, 50, NOW - 20), "ahead": Reading(0, 0, NOW)}
    (request,) = server.requests
    assert request.path == "/beats%2F*/_search"
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == "reader:pä55"
    assert json.loads(request.body)["aggs"]["hosts"]["terms"]["field"] == "host.name"


def test_the_adaptor_is_read_through_the_api_server_in_the_version_that_it_has(server, tmp_path):
    def item(name, value):
        at = datetime.fromtimestamp(NOW - 5, UTC).isoformat()
        return {"describedObject": {"kind": "Node", "name": name}, "timestamp": at, "value": value}

    base = "/apis/custom.metrics.k8s.io/v1beta1/nodes/*/"
    served = {
        f"{base}node_cpu_usage_avg": [item("a", "355m"), item("b", "junk")],
        f"{base}node_memory_usage_avg": [item("a", "1"), item("b", "0")],
    }
    absent = 404, {"kind": "Status"}

    def answer(address):
        path = address.partition("?")[0]
        return (200, {"metadata": {}, "items": served[path]}) if path in served else absent

    server.answer = answer
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.address}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))

    with closing(KubernetesCluster(tmp_path / "kubeconfig")) as cluster:
        assert read_nodes(source(type="prometheus_adaptor"), cluster, 600, NOW) == {"a": Reading(35.5, 100, NOW - 5)}
        served.clear()
        with pytest.raises(ExchangeFailed, match="serves no custom metric node_cpu_usage_avg"):
            read_nodes(source(type="prometheus_adaptor"), cluster, 600, NOW)


@pytest.fixture
def polling(sandbox, server):
    create(sandbox, nodes(1))
    with synced_cache(sandbox) as cache:
        held = SimpleNamespace(config=config(plugins=["usage"], metrics={"address": server.address}))
        held.poller = LoadPoller(sandbox, cache, lambda: held.config, lambda: None)
        yield held


def test_readings_outlast_an_outage_for_five_minutes(polling, server):
    poller, server.answer = polling.poller, vector(n0=90)
    poller.look(NOW)
    server.answer = lambda path: (503, {})

    poller.look(NOW + 29)
    assert poller.problems == []
    poller.look(NOW + 30)
    assert poller.measurement.means == {600: {"n0": Reading(90, 90, NOW)}}
    assert "HTTP status 503. Scheduling goes on" in poller.problems[0]
    poller.look(NOW + 300)
    assert poller.measurement.means == {600: {}}
    server.answer = vector(n0=10)
    poller.look(NOW + 360)
    assert (poller.problems, poller.measurement.means[600]["n0"].cpu) == ([], 10)


def test_series_that_name_no_node_are_a_problem(polling, server):
    server.answer = vector(elsewhere=5)
    polling.poller.look(NOW)

    assert "carry the nodes' names" in polling.poller.problems[0]


def test_it_follows_the_config(polling, server):
    poller, server.answer = polling.poller, vector(n0=90)
    poller.look(NOW)

    polling.config = config(plugins=["usage", "rescheduling"], metrics={"address": server.address})
    poller.look(NOW + 1)
    assert set(poller.measurement.means) == {300, 600}
    polling.config = config(plugins=["usage"])
    poller.look(NOW + 2)
    assert not poller.measurement.means
    assert "do nothing until the scheduler config has metrics" in poller.problems[0]
