"""Explanations over REST."""

import json
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from controlplane.db.explain.models import Snapshot
from controlplane.db.mirror.models import Job, SchedulerHealth
from controlplane.web.api.workloads import answers, why
from scheduler.manifests.kinds import NODE
from scheduler.plan.timetable import PastRun
from tests.support.builders import GPU, gang, group, node
from tests.support.explained import create, publish, publish_snapshot
from tests.support.mirror import job_row
from tests.support.submissions import job_document

WHY = "jobs/vision/train/why/"


def test_a_job_over_its_limit_is_told_why_and_what_would_start_it(site):
    site.submit(gpus=6)

    found, remedy = site.why(), site.remedy("RaiseLimit")

    assert (found["starts"], found["never"], found["queue"]) == (False, True, "vision")
    assert found["reasons"][0]["stage"] == "queue"
    assert (remedy["proof"], remedy["steps"][0]["amounts"]) == ("placed", {GPU: "6"})
    assert remedy["by_hand"][0].startswith("kubectl patch queues.scheduling.volcano.sh vision --type=merge")
    assert found.keys() == answers.WhySerializer().fields.keys()
    assert remedy.keys() == answers.RemedySerializer().fields.keys()
    assert remedy["steps"][0].keys() == answers.StepSerializer().fields.keys()


def test_the_slow_parts_can_be_left_out(site):
    site.submit(gpus=6)

    found = site.api("member").get(f"{WHY}?remedies=false&expected_start=false")

    assert (found["remedies"], found["expected_start"], bool(found["reasons"])) == ([], None, True)


def test_the_expected_start_comes_from_the_history_of_like_jobs(site):
    began = {"startTime": f"{timezone.now():%FT%TZ}"}
    create(site.cluster, gang("tune-9", gpus=4, on=["n"], namespace="vision", queue="vision", status=began))
    site.submit()
    runs = [PastRun("vision", "", "vision", f"tune-{number}", 4, None, 3600) for number in range(3)]
    publish_snapshot(site.cluster, past_runs=runs)

    likely = datetime.fromisoformat(site.why()["expected_start"]["likely"])

    assert timedelta(minutes=55) < likely - timezone.now() < timedelta(minutes=65)


def test_a_tenant_may_declare_a_run_time(site):
    declared = {"namespace": "vision", "annotations": {"pumice.dev/expected-runtime": "2h"}}

    site.api("member").post("jobs/", job_document(metadata=declared), 201)


def test_a_tenant_is_shown_no_name_of_anothers(site):
    taint = {"key": "kept-for", "value": "speech", "effect": "NoSchedule"}
    site.cluster.patch(NODE, "", "n", {"status": {"allocatable": {GPU: "4"}}}, status=True)
    create(site.cluster, node("m", taints=[taint], labels={"team": "speech"}))
    create(site.cluster, gang("secret", gpus=4, on=["n"], namespace="speech", queue="speech"))
    site.submit()

    mine, whole = (json.dumps(site.why(who)) for who in ("owner", "admin"))

    assert "speech" in whole and "secret" in whole and "Tolerate" in whole
    assert "speech" not in mine and "secret" not in mine and "WaitForJobs" in mine
    site.api("other_owner").get(WHY, 404)


def test_a_group_is_found_by_the_name_of_the_pod_that_it_was_made_for(site):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "lone", "uid": "u", "controller": True}
    create(site.cluster, group("podgroup-u", queue="missing", meta={"ownerReferences": [owner]}))
    publish(site.cluster)

    assert site.why("admin", "default/lone")["queue"] == "missing"


def test_a_job_that_has_ended_needs_no_snapshot(site):
    job_row("train", namespace="vision", tenant="vision", state="succeeded", started_at=timezone.now())
    Snapshot.objects.all().delete()

    assert (site.why()["starts"], site.why()["remedies"]) == (True, [])


@pytest.mark.parametrize("lacking", ["a snapshot", "the job"])
def test_with_no_scheduler_a_missing_answer_is_a_503_that_says_why(site, lacking):
    site.submit()
    SchedulerHealth.objects.all().delete()
    Snapshot.objects.all().delete() if lacking == "a snapshot" else Job.objects.update(uid="a later job's")

    response = site.cast.api("member").get(f"/api/v1/{WHY}")

    assert (response.status_code, response["Retry-After"], response.json()["code"]) == (503, "5", "no_answer")
    assert "snapshot" in response.json()["detail"]


def test_a_question_about_a_new_job_waits_for_the_next_snapshot(site, monkeypatch):
    manifest = site.submit(name="first")["manifest"]
    site.api("admin").post("jobs/", manifest | {"metadata": {"name": "train", "namespace": "vision"}}, 201)
    monkeypatch.setattr(why, "time", SimpleNamespace(monotonic=float, sleep=lambda _: publish_snapshot(site.cluster)))

    assert site.why()["name"] == "train"
