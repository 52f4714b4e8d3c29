"""A job's logs, by page and by REST."""

import pytest

from controlplane.cluster.port import Unavailable
from scheduler.manifests.kinds import NAMESPACE, POD
from tests.support.mirror import job_row, pod_row

API, PAGE = "/api/v1/jobs/vision/train/logs/", "/jobs/vision/train/logs/"
RUN = {"startedAt": "2030-01-01T00:00:00Z", "finishedAt": "2030-01-01T00:00:06Z"}


@pytest.fixture
def add_pod(cast, cluster):
    cluster.create(NAMESPACE, {"metadata": {"name": "vision"}})
    job = job_row("train", namespace="vision", tenant="vision", state="running")

    def add(name, phase="Succeeded", task="worker", mirrored=True, **states):
        states = states or {"main": {"terminated": RUN | {"exitCode": 0}}}
        spec = {"nodeName": "n", "containers": [{"name": each, "image": "x"} for each in states]}
        cluster.create(POD, {"metadata": {"namespace": "vision", "name": name}, "spec": spec})
        statuses = [{"name": each, "state": state} for each, state in states.items()]
        cluster.patch(POD, "vision", name, {"status": {"phase": phase, "containerStatuses": statuses}}, status=True)
        if mirrored:
            pod_row(job, name, phase=phase, task=task)

    return add


def test_the_container_that_failed_is_shown_first(cast, add_pod):
    add_pod("train-master-0", task="master")
    add_pod("train-worker-1", "Failed", proxy={"terminated": RUN}, main={"terminated": RUN | {"exitCode": 3}})

    log = cast.api("member").get(API, {"tail": 2}).json()

    assert (log["pod"], log["container"], log["ended"]) == ("train-worker-1", "main", True)
    assert log["text"] == "step 3: loss 1.1547\nError: exit status 3\n"
    assert cast.api("member").get(API, {"after": log["cursor"]}).json()["text"] == ""


def test_else_it_is_the_leaders(cast, add_pod):
    add_pod("train-a-0", task="a")
    add_pod("train-master-0", task="master")

    assert cast.api("member").get(API).json()["pods"] == ["train-master-0", "train-a-0"]


def test_only_the_jobs_own_pods_are_read_and_only_by_who_sees_it(cast, add_pod):
    add_pod("train-0")
    add_pod("database-0", mirrored=False)

    assert cast.api("outsider").get(API).status_code == cast.browser("outsider").get(PAGE).status_code == 404
    assert "has no pod 'database-0'" in cast.api("member").get(API, {"pod": "database-0"}).json()["detail"]
    assert "It has: main." in cast.api("member").get(API, {"container": "other"}).json()["detail"]


def test_no_text_comes_with_its_cause(cast, cluster, add_pod, monkeypatch):
    def notice(**choice):
        return cast.api("member").get(API, choice).json()["notice"]

    def time_out(*_):
        raise Unavailable(0, "the node does not answer")

    assert notice() == "It has no pods yet."
    add_pod("pulling", "Pending", main={"waiting": {"reason": "ImagePullBackOff"}})
    assert notice() == "Pod pulling has not started yet (ImagePullBackOff)."
    add_pod("done")
    monkeypatch.setattr(cluster, "log", time_out)
    assert notice(pod="done") == "The log cannot be read: the node does not answer"
    cluster.delete(POD, "vision", "done")
    assert notice(pod="done") == "Pod done is gone, and its log too."


def test_on_the_page_output_stays_text_as_a_terminal_would_leave_it(cast, cluster, add_pod, monkeypatch):
    add_pod("train-0")
    written = b"2030-01-01T00:00:00Z 10%\r100%\r\n2030-01-01T00:00:01Z \x1b[31m<script>\x1b[0m\n"
    monkeypatch.setattr(cluster, "log", lambda *_: written)

    page, file = (cast.browser("member").get(PAGE, query) for query in ({}, {"download": 1}))

    assert "<pre>100%\n&lt;script&gt;\n</pre>" in page.text
    assert (file["Content-Type"], file.text[:9]) == ("text/plain; charset=utf-8", "10%\r100%\r")
