"""Time limits in forms, on pages and by REST, with the rules of admission behind them."""

import time

import pytest

from controlplane.admission import Admission
from controlplane.cluster.port import Refused
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.timing import timing_column
from controlplane.services.sharing.queues import create_queue
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import CRON_JOB, JOB, NAMESPACE_QUEUE, POD_GROUP, QUEUE
from scheduler.manifests.meta import Manifest
from scheduler.manifests.time.attempts import Attempt
from tests.support.builders import volcano_job
from tests.support.mirror import job_row

JSON = {"content_type": "application/json"}
SUBMISSION = {"name": "train", "namespace": "default", "queue": "lab", "image": "busybox", "replicas": 1}


@pytest.fixture
def lab(cast):
    settings = {"max_runtime": "1h", "default_runtime": "20m", "reserve_after": "5m", "allowed_namespaces": ["default"]}
    return create_queue(actor=cast.admin, name="lab", settings=settings)


def running(cluster, attempt, **columns):
    made = cluster.create(
        POD_GROUP, {"metadata": {"name": "train", "annotations": {names.RUNTIME_ATTEMPT: attempt.as_text()}}}
    )
    timing = timing_column(None, convert(made, Manifest), "", None)
    return job_row("train", namespace="default", state="running", timing=timing, **columns)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("max_runtime", "soon", "is not a duration"),
        ("idle_timeout", "0", "1s or more"),
        ("max_runtime", "3d", "give 1h or less"),
        ("default_runtime", "30m", "give 20m or less"),
        ("reserve_after", "1m", "give 5m or more"),
    ],
)
def test_a_queue_may_only_tighten_what_holds_above_it(cast, lab, setting, value, words):
    answer = cast.api("admin").post("/api/v1/queues/", {"name": "sub", "parent": "lab", setting: value}, **JSON)

    assert words in answer.json()["fields"][setting][0]


def test_rest_sets_and_clears_a_queues_durations(cast, cluster, lab):
    change = {"resource_version": lab.resource_version, "max_runtime": "3d", "default_runtime": "", "min_runtime": "1m"}

    shown = cast.api("admin").patch("/api/v1/queues/lab/", change, **JSON).json()

    assert [shown[name] for name in ("max_runtime", "default_runtime", "min_runtime")] == ["3d", "", "1m"]
    assert names.DEFAULT_RUNTIME not in cluster.get(QUEUE, "", "lab")["metadata"]["annotations"]
    assert AuditEntry.objects.get(action="update").after["max_runtime"] == "3d"


def test_the_queue_form_keeps_what_it_shows(admin, cluster, lab):
    form = admin.get("/queues/lab/edit/").context["form"]
    data = {each.html_name: each.value() or "" for part in (form, form.amounts.management_form) for each in part}

    admin.post("/queues/lab/edit/", data | {"priority": 0, "amounts-INITIAL_FORMS": 0, "idle_timeout": " 2h "})

    marks = cluster.get(QUEUE, "", "lab")["metadata"]["annotations"]
    assert (marks[names.MAX_RUNTIME], marks[names.IDLE_TIMEOUT]) == ("1h", "2h")


@pytest.mark.parametrize(
    ("kind", "spec", "marks", "words"),
    [
        (NAMESPACE_QUEUE, {"parent": "cluster/lab"}, {names.MIN_RUNTIME: "1m"}, "only an admin"),
        (POD_GROUP, {"queue": "lab"}, {names.MAX_RUNTIME: "61m"}, "more than the 1h"),
        (JOB, volcano_job("x")["spec"], {names.EXPECTED_RUNTIME: "2 hours"}, r"expected-runtime\]: '2 hours' is not"),
        (
            CRON_JOB,
            {
                "schedule": "@daily",
                "jobTemplate": volcano_job("x") | {"metadata": {"annotations": {names.MAX_RUNTIME: "-1h"}}},
            },
            {},
            r"jobTemplate.metadata.annotations\[pumice.dev/max-runtime",
        ),
    ],
)
def test_admission_refuses_by_name(cluster, lab, kind, spec, marks, words):
    document = {"metadata": {"name": "x", "namespace": "default", "annotations": marks}, "spec": spec}

    with pytest.raises(Refused, match=words):
        Admission(cluster, None).review(kind, "CREATE", document, None)


def test_a_job_cannot_be_edited_past_the_queues_most_but_keeps_what_it_had(cluster, lab):
    def asking(limit):
        return volcano_job("x", queue="lab") | {"metadata": {"name": "x", "annotations": {names.MAX_RUNTIME: limit}}}

    assert Admission(cluster, None).review(JOB, "UPDATE", asking("2h"), asking("2h"))
    with pytest.raises(Refused, match="more than the 1h"):
        Admission(cluster, None).review(JOB, "UPDATE", asking("2h"), asking("10m"))


def test_the_submit_form_asks_for_time(admin, cast, cluster, lab):
    refused = admin.post("/jobs/new/", SUBMISSION | {"time_limit": "2h", "expected_runtime": "x"}).context["form"]
    admin.post("/jobs/new/", SUBMISSION | {"expected_runtime": "10m"})

    assert sorted(refused.errors) == ["expected_runtime", "time_limit"]
    assert cluster.get(JOB, "default", "train")["metadata"]["annotations"][names.EXPECTED_RUNTIME] == "10m"
    limit = cast.api("admin").get("/api/v1/jobs/default/train/").json()["time_limit"]
    assert (limit["seconds"], limit["source"], limit["ends_at"]) == (1200, "queue-default", None)


def test_pages_warn_of_the_end_and_say_what_ended_a_job(admin, cluster):
    running(cluster, Attempt(int(time.time()) - 3300, 3600, 3600, names.MAX_RUNTIME, warned=True))
    job_row("done", state="terminated", timing={"asked": 60, "timed_out": True})

    page, table = admin.get("/jobs/default/train/").text, admin.get("/jobs/").text

    assert "Its time limit ends it in" in page and "The queue's longest run" in page
    assert "/ 1h" in table and "TimeLimit" in table


def test_an_extension_moves_the_end_of_a_job_in_its_grace_by_all_that_was_given(admin, cast, cluster):
    running(cluster, Attempt(int(time.time()) - 7200, 3600, 7920, warned=True))

    assert "is not a duration" in admin.post("/jobs/default/train/extend/", {"by": "lots"}).text
    answer = cast.api("admin").post("/api/v1/jobs/default/train/extend/", {"by": "30m"}, **JSON)

    assert answer.json() == {"extension_seconds": 7920 + 1800 - 3600}
    assert cluster.get(POD_GROUP, "default", "train")["metadata"]["annotations"][names.RUNTIME_EXTENSION] == "1h42m"
    assert AuditEntry.objects.get(action="extend").after == {"extension": "1h42m"}
