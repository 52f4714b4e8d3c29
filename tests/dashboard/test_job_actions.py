import pytest

from controlplane.services import commands
from scheduler.manifests.kinds import COMMAND, JOB, QUEUE
from scheduler.reasons.gang import PodsBeingMade
from tests.support.mirror import job_row, queue_row

NEW, TRAIN = "/jobs/new/", "/jobs/default/train/"
FORM = {"name": "train", "namespace": "default", "queue": "default", "image": "busybox", "replicas": 3, "gpus": 2}


@pytest.mark.parametrize(
    ("framework", "tasks"),
    [
        ("", [("worker", 3, 2)]),
        ("tensorflow", [("worker", 3, 2)]),
        ("pytorch", [("master", 1, 1), ("worker", 2, 1)]),
        ("mpi", [("master", 1, 1), ("worker", 2, 1)]),
        ("ray", [("head", 1, 1), ("worker", 2, 1)]),
    ],
)
def test_the_form_makes_the_tasks_that_a_framework_expects(admin, cluster, framework, tasks):
    page = admin.post(NEW, FORM | {"framework": framework, "minimum": 2, "cpu": " 500m "}, follow=True).text

    spec = cluster.get(JOB, "default", "train")["spec"]
    assert [(task["name"], task["replicas"], task["minAvailable"]) for task in spec["tasks"]] == tasks
    limits = spec["tasks"][-1]["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"nvidia.com/gpu": 2, "cpu": "500m"}
    assert "Job train is submitted" in page and "job-suspend" in page


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *[("name", "Train"), ("name", "x" * 60), ("namespace", "nowhere"), ("queue", "lost"), ("minimum", "4")],
        *[("memory", "16GB"), ("cpu", "1,5"), ("priority_class", "top"), ("replicas", "1000000")],
    ],
)
def test_an_error_stands_beside_its_field_and_input_is_kept(admin, cluster, field, value):
    response = admin.post(NEW, FORM | {field: value})
    assert list(response.context["form"].errors) == [field]
    assert f'value="{value}"' in response.text
    assert not cluster.list(JOB).items


def test_yaml_is_tried_and_refused_in_place(admin, cluster):
    example = admin.get(f"{NEW}?as=yaml").context["form"]["manifest"].value()

    tried = admin.post(f"{NEW}?as=yaml", {"manifest": example, "dry_run": ""}).text
    refused = admin.post(f"{NEW}?as=yaml", {"manifest": example.replace("replicas", "replcas")}).text

    assert "The dry run passed" in tried and "schedulerName: volcano" in tried
    assert "did you mean replicas?" in refused and "replcas: 2" in refused
    assert not cluster.list(JOB).items


@pytest.mark.parametrize(
    ("columns", "offered", "words"),
    [
        (
            {"state": "running", "phase": "Running", "owner": "CronJob/nightly"},
            {"suspend", "delete"},
            "CronJob/nightly",
        ),
        ({"phase": "Pending", "reasons": [PodsBeingMade(1, 2)]}, {"suspend", "delete"}, "<h2>Starting"),
        ({"state": "restarting", "phase": "Restarting", "max_retry": 3}, {"suspend", "delete"}, "fails at 3"),
        ({"state": "suspended", "phase": "Aborting"}, {"resume", "delete"}, "pods are stopping"),
        ({"state": "suspended", "phase": "Aborted"}, {"resume", "delete"}, "holds nothing"),
        ({"state": "terminated", "phase": "Terminated"}, {"delete"}, "Terminated"),
        ({"kind": "PodGroup", "known_as": "web"}, set(), "<h1>web</h1>"),
    ],
)
def test_the_page_offers_what_the_state_allows(admin, viewer, columns, offered, words):
    job_row("train", namespace="default", **columns)
    page = admin.get(TRAIN).text
    assert {action for action in ("suspend", "resume", "delete") if f'id="job-{action}"' in page} == offered
    assert words in page
    assert "job-action" not in viewer.get(TRAIN).text


def test_results_and_refusals_are_announced(admin, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    admin.post(NEW, FORM)
    cluster.create(QUEUE, {"metadata": {"name": "lab"}})
    queue_row("lab")

    assert "once its controller acts" in admin.post(f"{TRAIN}suspend/", follow=True).text
    assert "only a suspended job" in admin.post(f"{TRAIN}resume/", follow=True).text
    assert "another has its name" in admin.post(f"{TRAIN}delete/", {"uid": "earlier"}, follow=True).text
    assert "Delete train?" in admin.get(f"{TRAIN}delete/").text
    assert "Job train is deleted" in admin.post(f"{TRAIN}delete/", follow=True).text
    assert "/queues/lab/close/" in admin.get("/queues/lab/edit/").text
    assert "will be closed" in admin.post("/queues/lab/close/", follow=True).text
    assert "Open already" in admin.post("/queues/lab/open/", follow=True).text


@pytest.mark.parametrize(
    "path", [NEW, f"{TRAIN}suspend/", f"{TRAIN}resume/", f"{TRAIN}delete/", "/queues/lab/close/", "/queues/lab/open/"]
)
def test_only_an_admin_acts(cast, admin, viewer, cluster, path):
    admin.post(NEW, FORM)
    assert viewer.post(path, FORM | {"name": "other"}).status_code == 403
    assert cast.browser("admin", enforce_csrf_checks=True).post(path).status_code == 403
    assert cast.browser("anonymous").post(path).url.startswith("/sign-in/")
    assert (len(cluster.list(JOB).items), len(cluster.list(COMMAND).items)) == (1, 0)
