import base64
import http.client
import json
import socket
import ssl
from contextlib import contextmanager

import pytest
import yaml

from controlplane.admission import Admission
from controlplane.admission.registration import CONFIGURATION_NAME, in_force, register
from controlplane.admission.server import AdmissionServer
from controlplane.admission.tls import callers
from controlplane.admission.webhooks import MAX_BODY_BYTES
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from controlplane.controllers.namespace_queues import NamespaceQueueController
from scheduler.manifests.kinds import (
    JOB,
    MUTATING_WEBHOOKS,
    NAMESPACE,
    NAMESPACE_QUEUE,
    POD,
    POD_GROUP,
    QUEUE,
    VALIDATING_WEBHOOKS,
    find_kind,
)
from tests.support.apiserver import ApiServer
from tests.support.paths import UPSTREAM, needs_upstream
from tests.support.queues import own_queue, pool
from tests.support.submissions import job_document, pod_document, queue_document, task
from tests.support.tools import free_port
from tests.support.waiting import eventually

EXAMPLES = UPSTREAM / "volcano-examples"


@contextmanager
def serving(cluster, folder, port):
    server = AdmissionServer(cluster, Admission(cluster), url=f"https://127.0.0.1:{port}", data_dir=folder)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def post(sandbox, tmp_path, port):
    def post(path, body, headers=None):
        context = ssl.create_default_context(cafile=tmp_path / "admission-ca.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=10)
        connection.request("POST", path, body, headers or {})
        with connection.getresponse() as response:
            answer = response.status, response.read()
        connection.close()
        return answer

    with serving(sandbox, tmp_path, port):
        yield post


def secret_of(cluster):
    configuration = eventually(lambda: cluster.list(VALIDATING_WEBHOOKS).items)[0]
    return json.loads(bytes(configuration))["webhooks"][0]["clientConfig"]["url"].split("/")[-2]


def review_of(kind, document):
    group, _, version = kind.api_version.rpartition("/")
    request = {"uid": "7", "kind": {"group": group, "version": version, "kind": kind.name}, "operation": "CREATE"}
    return json.dumps(
        {"request": request | {"object": document, "namespace": document["metadata"].get("namespace", "")}}
    )


def test_only_a_caller_that_knows_the_registered_url_learns_anything(post):
    review = review_of(JOB, job_document(queue="nowhere"))

    for path in ("/validate", "/mutate", "/user", "/owners-user", "/passes", "/guess/validate", "/%C3%A9/validate"):
        status, body = post(path, review)
        assert status == 403 and b"nowhere" not in body


def test_a_pass_tells_of_one_namespace_for_a_short_time(sandbox, post, monkeypatch):
    for name in ("lab", "rival"):
        spec = {"allowedNamespaces": [name], "capability": {"nvidia.com/gpu": 0}}
        sandbox.create(QUEUE, {"metadata": {"name": name, "labels": {"pumice.dev/tenant": name}}, "spec": spec})

    def ask(path, namespace, annotations):
        metadata, resources = {"namespace": namespace, "annotations": annotations}, {"limits": {"nvidia.com/gpu": 1}}
        pod = pod_document("p", metadata, nodeName="n", resources=resources)
        return json.loads(post(path, review_of(POD, pod))[1])["response"]

    def new_pass():
        return json.loads(base64.b64decode(ask(f"/{secret_of(sandbox)}/passes", "lab", {})["patch"]))[0]["value"]

    own = new_pass()
    monkeypatch.setattr(callers, "PASS_LASTS_S", -1)

    assert "the quota lab has 0" in ask("/pods", "lab", own)["status"]["message"]
    strangers = [("lab", {}), ("rival", own), ("of-no-tenant", own), ("lab", new_pass()), ("lab", {callers.PASS: "é."})]
    [said] = {ask("/pods", *each)["status"]["message"] for each in strangers}
    assert "could not be checked" in said


def test_a_refusal_is_an_answer(sandbox, post):
    status, body = post(f"/{secret_of(sandbox)}/validate", review_of(JOB, job_document(queue="nowhere")))

    response = json.loads(body)["response"]
    assert (status, response["uid"], response["allowed"]) == (200, "7", False)
    assert "nowhere" in response["status"]["message"]


def test_the_same_port_answers_probes(post):
    assert post("/healthz", None) == (200, b"ok\n")
    eventually(lambda: post("/readyz/registered", None)[0] == 200)
    assert post("/readyz", None)[0] == 503


def test_a_service_gets_no_replica_that_cannot_register(sandbox, monkeypatch, request):
    def refuse(*arguments):
        raise Refused(403, "no rights")

    monkeypatch.setattr("controlplane.admission.server.register", refuse)
    post = request.getfixturevalue("post")

    eventually(lambda: post("/readyz/registered", None) == (503, b"The webhooks are not registered yet: no rights.\n"))


def test_bad_requests_are_turned_away(post):
    assert post("/validate", "{")[0] == 400
    assert post("/mutate", '{"request": {"object": {"a":' + "[" * 100_000)[0] == 400
    assert post("/other", "{}")[0] == 404
    assert post("/mutate", None, {"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413


def test_a_silent_or_plain_client_holds_up_nobody(post, port):
    with (
        socket.create_connection(("127.0.0.1", port)) as silent,
        socket.create_connection(("127.0.0.1", port)) as plain,
    ):
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")

        assert post("/other", "{}")[0] == 404
        # Still open, so the answer did not wait for the server to give up on it.
        with pytest.raises(BlockingIOError):
            silent.recv(1, socket.MSG_DONTWAIT)


def test_it_is_not_ready_while_the_cluster_does_not_call_it(sandbox, tmp_path):
    with serving(sandbox, tmp_path, free_port()) as server:
        eventually(lambda: sandbox.list(VALIDATING_WEBHOOKS).items)

        assert not server.ready.wait(0.2)


def test_a_taken_port_is_named(sandbox, tmp_path, port):
    with serving(sandbox, tmp_path, port), pytest.raises(OSError, match=f"cannot listen on .*{port}"):
        AdmissionServer(sandbox, Admission(sandbox), url=f"https://127.0.0.1:{port}", data_dir=tmp_path).start()


@pytest.mark.real
def test_a_real_api_server_calls_both_webhooks_even_after_a_move(api_server, tmp_path):
    cluster = api_server.cluster
    with serving(cluster, tmp_path / "before", free_port()) as server:
        assert server.ready.wait(30)
    try:
        with serving(cluster, tmp_path / "after", free_port()) as server:
            assert server.ready.wait(30)
            assert cluster.create(QUEUE, queue_document("hooked"))["spec"]["reclaimable"] is True

            job = cluster.create(JOB, job_document(task("", 3), name="hooked", queue="hooked"))
            assert (job["spec"]["minAvailable"], job["spec"]["tasks"][0]["name"]) == (3, "default0")
            cluster.patch(JOB, "default", "hooked", {"spec": {"tasks": [task("", 4)]}})
            with pytest.raises(Refused, match="an update may change only"):
                cluster.patch(JOB, "default", "hooked", {"spec": {"maxRetry": 9}})
            with pytest.raises(Refused, match="no queue 'nowhere'"):
                cluster.create(JOB, job_document(name="lost", queue="nowhere"))
            with pytest.raises(Refused, match="unfinished work"):
                cluster.delete(QUEUE, "", "hooked")

            cluster.delete(JOB, "default", "hooked")
            cluster.delete(QUEUE, "", "hooked")
    finally:
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            cluster.delete(kind, "", CONFIGURATION_NAME)


@pytest.mark.real
def test_a_real_api_server_asks_about_a_pod_groups_spec_but_not_its_status(port, monkeypatch):
    asked, review = [], Admission.review

    def noting(self, kind, operation, new, old):
        asked.append((kind, operation))
        return review(self, kind, operation, new, old)

    monkeypatch.setattr(Admission, "review", noting)
    with ApiServer() as api, serving(api.cluster, None, port) as server:
        cluster = api.cluster
        assert server.ready.wait(30)
        cluster.create(QUEUE, queue_document("lab"))
        cluster.create(POD_GROUP, {"metadata": {"namespace": "default", "name": "g"}, "spec": {"queue": "lab"}})

        cluster.patch(POD_GROUP, "default", "g", {"status": {"phase": "Inqueue"}})
        assert (POD_GROUP, "UPDATE") not in asked
        both = {"networkTopology": {"highestTierAllowed": 1, "highestTierName": "rack"}}
        with pytest.raises(Refused, match="and not both"):
            cluster.patch(POD_GROUP, "default", "g", {"spec": both})


@pytest.mark.real
def test_a_real_namespace_takes_its_open_queues_along(port):
    with ApiServer() as api, serving(api.cluster, None, port) as server:
        cluster, cache = api.cluster, Cache(api.cluster)
        api.start_controllers()
        assert server.ready.wait(30)
        controller = NamespaceQueueController(cluster, cache)
        controller.start()
        try:
            cluster.create(NAMESPACE, {"metadata": {"name": "a"}})
            cluster.create(QUEUE, pool("pool", "a"))
            cluster.create(NAMESPACE_QUEUE, own_queue("a/top"))
            cluster.create(NAMESPACE_QUEUE, own_queue("a/leaf", "top"))
            eventually(lambda: cluster.get(NAMESPACE_QUEUE, "a", "leaf").get("status", {}).get("state") == "Open")
            with pytest.raises(Refused, match="Closed and drained"):
                cluster.delete(NAMESPACE_QUEUE, "a", "leaf")

            cluster.delete(NAMESPACE, "", "a")

            eventually(lambda: not cluster.list(NAMESPACE_QUEUE).items, timeout=60)
        finally:
            controller.stop()
            cache.stop()


@pytest.mark.real
@needs_upstream
def test_volcanos_examples_on_a_real_api_server_whose_webhooks_were_damaged(port):
    def documents(pattern):
        return [each for path in EXAMPLES.glob(pattern) for each in yaml.safe_load_all(path.read_text()) if each]

    with ApiServer() as api, serving(api.cluster, None, port) as server:
        cluster, url = api.cluster, f"https://127.0.0.1:{port}"
        assert server.ready.wait(30)
        cluster.delete(MUTATING_WEBHOOKS, "", CONFIGURATION_NAME)
        cluster.patch(VALIDATING_WEBHOOKS, "", CONFIGURATION_NAME, {"webhooks": []})
        hook, *_ = eventually(lambda: cluster.get(VALIDATING_WEBHOOKS, "", CONFIGURATION_NAME).get("webhooks"))
        eventually(lambda: in_force(cluster))
        assert not register(cluster, url, base64.b64decode(hook["clientConfig"]["caBundle"]), secret_of(cluster))

        valid = sorted(documents("valid/*"), key=lambda each: each["kind"] != "Queue")
        assert len(valid) >= 20
        for each in valid:
            cluster.create(find_kind(each["apiVersion"], each["kind"]), each, dry_run=each["kind"] != "Queue")
        causes = {"duplicatedPolicyEvent": "polic", "minAvailable": "minAvailable", "duplicatedTaskName": "task name"}
        for path in (EXAMPLES / "invalid").iterdir():
            [job] = documents(f"invalid/{path.name}")
            with pytest.raises(Refused, match=f"validation.pumice.dev.*spec.*{causes[path.name.partition('-')[0]]}"):
                cluster.create(JOB, job)
