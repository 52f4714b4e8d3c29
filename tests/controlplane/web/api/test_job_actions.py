"""Submitting and steering jobs and queues over REST, and so through their services."""

import json

import pytest
import yaml

from controlplane.db.mirror.models import Job
from controlplane.services import commands
from scheduler.manifests.kinds import COMMAND, JOB, QUEUE
from tests.support.commanded import controllers_on
from tests.support.mirror import job_row, queue_row
from tests.support.submissions import job_document, pod_spec, task
from tests.support.waiting import eventually

JOBS, TRAIN, QUEUES = "/api/v1/jobs/", "/api/v1/jobs/default/train/", "/api/v1/queues/"
YAML = yaml.safe_dump(job_document())
CONTAINER = "spec.tasks[0].template.spec.containers[0]"


@pytest.fixture
def admin(cast, cluster):
    return cast.api("admin")


def submit(client, body=None, query=""):
    if isinstance(body, str):
        return client.post(JOBS + query, body.encode(), content_type="application/yaml")
    return client.post(JOBS + query, json.dumps(body or job_document()), content_type="application/json")


@pytest.mark.parametrize("media_type", ["text/yaml", "application/x-yaml"])
def test_yaml_is_taken_under_its_older_names(admin, media_type):
    assert admin.post(JOBS, YAML.encode(), content_type=media_type).status_code == 201


def set_phase(cluster, phase):
    cluster.patch(JOB, "default", "train", {"status": {"state": {"phase": phase}}}, status=True)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(job_document(), id="json"),
        pytest.param("\ufeff---\n---\n" + YAML.replace("\n", "\r\n") + "---\n", id="as Windows saves it"),
        pytest.param({"kind": "List", "items": [job_document()]}, id="a list"),
        pytest.param(job_document(metadata={"uid": "u", "resourceVersion": "9"}) | {"status": {"x": 1}}, id="exported"),
    ],
)
def test_a_submitted_job_shows_at_once(admin, cluster, body):
    assert submit(admin, body).status_code == 201

    job = admin.get(TRAIN).json()
    assert (job["state"], job["min_member"], job["tasks"][0]["replicas"]) == ("waiting", 2, 2)
    assert job["uid"] == cluster.get(JOB, "default", "train")["metadata"]["uid"]
    assert "exists already" in submit(admin, body).json()["fields"]["metadata.name"][0]


def test_a_dry_run_shows_the_defaults_and_stores_nothing(admin, cluster):
    response = submit(admin, query="?dry_run=true")

    spec = response.json()["manifest"]["spec"]
    assert (response.status_code, spec["schedulerName"], spec["minAvailable"]) == (200, "volcano", 2)
    assert {submit(admin, query=query).status_code for query in ("?dryrun=true", "?dry_run", "?dry_run=y")} == {400}
    assert not cluster.list(JOB).items and not Job.objects.exists()


def test_every_refusal_comes_at_once_by_field(admin):
    spec = pod_spec(container={"comand": ["x"], "env": [{"name": "A", "valeu": "b"}]}, nodeSelector={"any": "key"})
    job = job_document(task(spec=spec), minAvaliable=1, minSuccess=9, queue="lost", priorityClassName="top")
    job["metadata"] |= {"namespace": "nowhere", "lables": {}}

    fields = submit(admin, job).json()["fields"]

    advice = {
        "spec.minAvaliable": "did you mean minAvailable?",
        "metadata.lables": "did you mean labels?",
        f"{CONTAINER}.comand": "did you mean command?",
        f"{CONTAINER}.env[0].valeu": "did you mean value?",
        "spec.minSuccess": "above the total replicas",
        "spec.queue": "no queue 'lost'",
        "spec.priorityClassName": "no priority class 'top'",
        "metadata.namespace": "no namespace 'nowhere'",
    }
    assert fields.keys() == advice.keys()
    assert all(words in fields[path][0] for path, words in advice.items())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("", "no objects"),
        ("# nothing\n", "no objects"),
        ("words", "Expected a Job"),
        (f"{YAML}---\n{YAML}", "2 objects"),
        ("a:\n\t- b", "line 2"),
        (YAML.replace("batch.volcano.sh/v1alpha1", "batch/v1"), "Only a Volcano Job"),
        (YAML + "on: 1", "Put it in quotes"),
        (YAML + "a: !!binary aGk=", "YAML tag"),
        (YAML + "a: .nan", "not a number"),
        (f"a: &a {'x' * 9999}\nb: [{'*a,' * 99}]", "larger than 256 KiB"),
        ("#" * 300_000, "larger than 256 KiB"),
        (job_document() | {"metadata": []}, "metadata.name"),
        (job_document() | {"spec": [1]}, "spec"),
        (job_document(name="../../Train"), "metadata.name"),
        (job_document(metadata={"namespace": 7}), "metadata.namespace"),
        (job_document(task(replicas=1_000_000)), "1,000,000 pods"),
        (job_document(plugins={"torch": []}), "no such plugin"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_by_name(admin, cluster, body, words):
    response = submit(admin, body)
    assert response.status_code in (400, 413)
    assert words in response.json()["detail"]
    assert not cluster.list(JOB).items


@pytest.mark.parametrize(
    ("who", "scope", "status"), [("viewer", "write", 403), ("admin", "read", 403), ("anonymous", "", 401)]
)
def test_only_an_admins_write_token_acts(cast, admin, cluster, who, scope, status):
    submit(admin)
    queue_row("default")
    client = cast.api(who, scope)

    answers = [client.post(path) for path in (f"{TRAIN}suspend/", f"{TRAIN}resume/")]
    answers += [client.post(f"{QUEUES}default/{action}/") for action in ("close", "open")]
    answers += [client.delete(TRAIN), submit(client, job_document(name="b")), submit(client, query="?dry_run=true")]

    assert {answer.status_code for answer in answers} == {status}
    assert (len(cluster.list(JOB).items), len(cluster.list(COMMAND).items)) == (1, 0)


def test_a_job_is_suspended_resumed_and_deleted(admin, cluster):
    with controllers_on(cluster):
        uid = submit(admin).json()["uid"]

        assert admin.post(f"{TRAIN}suspend/?uid={uid}").json()["state"] == "suspended"
        assert admin.get(TRAIN).json()["state"] == "suspended"
        assert admin.post(f"{TRAIN}resume/").json()["state"] in ("restarting", "waiting")
        assert admin.delete(f"{TRAIN}?uid={uid}").status_code == 204

    assert (admin.get(TRAIN).status_code, cluster.list(JOB).items) == (404, [])


def test_a_command_that_no_controller_takes_is_only_accepted(admin, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    submit(admin)
    response = admin.post(f"{TRAIN}suspend/")
    assert (response.status_code, response.json()["state"], len(cluster.list(COMMAND).items)) == (202, "waiting", 1)


@pytest.mark.parametrize(
    ("phase", "action", "words"),
    [
        ("Completed", "suspend", "nothing to suspend"),
        ("Aborted", "suspend", "suspended already"),
        ("Running", "resume", "only a suspended job"),
    ],
)
def test_a_state_that_does_not_allow_it_is_named(admin, cluster, phase, action, words):
    submit(admin)
    set_phase(cluster, phase)
    response = admin.post(f"{TRAIN}{action}/")
    assert (response.status_code, response.json()["code"]) == (409, "wrong_state")
    assert words in response.json()["detail"]


def test_a_namesake_a_bare_group_and_a_vanished_job_are_left_alone(admin, cluster):
    submit(admin)
    job_row("web", kind="PodGroup", owner="Deployment/web")
    job_row("gone")

    assert admin.delete(f"{TRAIN}?uid=earlier").json()["code"] == "stale_edit"
    assert admin.post(f"{TRAIN}suspend/?uid=earlier").json()["code"] == "stale_edit"
    assert "Change Deployment/web" in admin.delete(f"{JOBS}team/web/").json()["detail"]
    assert admin.delete(f"{JOBS}team/gone/").status_code == 404
    assert {job.name for job in Job.objects.all()} == {"train", "web"}


def test_a_queue_is_closed_and_opened(admin, cluster):
    with controllers_on(cluster):
        queue_row("root")
        for queue in ({"name": "lab"}, {"name": "vision", "parent": "lab"}):
            admin.post(QUEUES, queue, content_type="application/json")

        assert admin.post(f"{QUEUES}lab/close/").json()["state"] in ("Closing", "Closed")
        eventually(lambda: cluster.get(QUEUE, "", "vision").get("status", {}).get("state") == "Closed")
        assert "Open lab first" in admin.post(f"{QUEUES}vision/open/").json()["detail"]
        assert "spec.queue" in submit(admin, job_document(queue="vision")).json()["fields"]
        assert admin.post(f"{QUEUES}lab/open/").json()["state"] == "Open"
        assert {admin.post(f"{QUEUES}{path}/").status_code for path in ("lab/open", "root/close")} == {409}
