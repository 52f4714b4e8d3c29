"""The pages of a job's outcome, of past jobs, and of running again and cancelling."""

import re
import time
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from controlplane.db.mirror.models import Job, Pod, Queue
from controlplane.db.usage.models import JobRecord
from controlplane.db.usage.records import record_of
from controlplane.selectors.workloads.jobs import job_placement, list_jobs
from controlplane.selectors.workloads.why import standing_reasons
from controlplane.services import commands
from controlplane.services.workloads.jobs import delete_job, submit_job
from controlplane.tasks.retention import prune
from dashboard.panels.answers import verdict_on
from scheduler.manifests.kinds import COMMAND, JOB, QUEUE
from scheduler.manifests.names import GPU
from scheduler.reasons.life import Suspended
from tests.support.commanded import controllers_on
from tests.support.mirror import job_row
from tests.support.submissions import job_document, pod_spec, task
from tests.support.waiting import eventually


def with_setback(job, **setback):
    record = record_of(job)
    record.setbacks = [{"at": time.time(), "pod": "w-0", "pods": {"w-0": "1"}, **setback}]
    record.save()


def own_job(name, **columns):
    return job_row(name, namespace="vision", tenant="vision", uid=f"uid-{name}", **columns)


@pytest.fixture
def submit(cast, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    with controllers_on(cluster):
        cast.onboard(capability={GPU: 8})
        eventually(lambda: all(b'"Open"' in bytes(each) for each in cluster.list(QUEUE).items))

    def submit(who, name, *tasks):
        document = job_document(*tasks, name=name, metadata={"namespace": "vision"})
        return submit_job(actor=getattr(cast, who), documents=document).row

    return submit


def test_a_failed_jobs_page_and_row_lead_with_the_cause(cast, cluster):
    counted = "0 of 2 pods succeeded"
    job = own_job("big", state="failed", ended_at=timezone.now(), max_retry=3, message=counted)
    with_setback(job, kind="failed", container="main", exit_code=137, reason="OOMKilled", log="<b>\x1b[31mlast\n")

    page, table = (cast.browser("member").get(path).text for path in ("/jobs/vision/big/", "/jobs/"))

    assert "&lt;b&gt;last" in page
    assert "fails at" not in page
    assert all("ran out of memory" in each and counted not in each for each in (page, table))


def test_an_evicted_job_shows_its_present_wait(cast, cluster):
    now = timezone.now()
    job = own_job("low", started_at=now - timedelta(days=1), waited=timedelta(seconds=1))
    Job.objects.update(waiting_since=now - timedelta(hours=2, seconds=5))
    with_setback(job, kind="evicted", detail="Preempted by job speech/asr.")

    page = cast.browser("member").get("/jobs/vision/low/").text

    assert "Preempted by job (in use)." in page
    assert re.search(r"Waiting for</dt><dd><time[^>]*>2h 0m", page)


def test_a_job_that_has_started_since_the_snapshot_does_not_wait_to_grow(cast):
    job = own_job("quick", state="running")
    stale = Mock(starts=False, reasons=(Suspended().as_data(),))
    starts, reasons = standing_reasons(job, stale)
    assert verdict_on(job, reasons, starts=starts).title == "About to start"


def test_a_finished_pod_is_not_in_the_placement(cast):
    job = own_job("train", state="running")
    for node, phase in (("n1", "Running"), ("n2", "Succeeded"), ("n3", "Failed")):
        Pod.objects.create(key=node, name=node, namespace="vision", group=job.group, node=node, phase=phase)
    assert [each.node for each in job_placement(actor=cast.member, job=job)] == ["n1"]


def test_a_parent_queue_lists_the_jobs_below_it(cast):
    for key, parent in (("org", "root"), ("vision", "org"), ("vision/big", "vision"), ("speech", "root")):
        Queue.objects.create(key=key, name=key, parent=parent)
        own_job(key.replace("/", "-"), queue=key)
    assert sorted(job.name for job in list_jobs(actor=cast.admin, queue="org")) == ["org", "vision", "vision-big"]


def test_a_deleted_jobs_address_shows_its_record_and_runs_it_again_confined(cast, cluster, submit):
    submit("member", "plain")
    submit("admin", "root", task(spec=pod_spec(hostNetwork=True)))
    for name in ("plain", "root"):
        delete_job(actor=cast.admin, namespace="vision", name=name)
    member = cast.browser("member")

    assert "admin deleted it before it started." in member.get("/jobs/vision/plain/").text
    assert member.post("/jobs/vision/plain/rerun/", {"name": "again"}).url == "/jobs/vision/again/"
    assert "exists already" in member.post("/jobs/vision/plain/rerun/", {"name": "again"}).text
    assert "spec.hostNetwork" in member.post("/jobs/vision/root/rerun/", {"name": "sly"}).text
    assert len(cluster.list(JOB).items) == 1


def test_a_confirmation_cancels_only_the_jobs_that_it_named(cast, cluster, submit):
    for who, name in (("member", "a"), ("member", "b"), ("owner", "olgas")):
        submit(who, name)
    member = cast.browser("member")
    assert "olgas" not in member.get("/jobs/mine/").text
    assert "1 of these is not yours" in member.get("/jobs/cancel/?all&everyone").text
    named = re.findall(r'name="job" value="(.*?)"', member.get("/jobs/cancel/?all").text)
    delete_job(actor=cast.member, namespace="vision", name="b")
    for name in ("b", "later"):
        submit("member", name)

    page = member.post("/jobs/cancel/", {"job": named}, follow=True).text

    assert "Job a is cancelled." in page
    assert "vision/b was not cancelled. Job b was deleted, and another has its name now." in page
    assert len(cluster.list(COMMAND).items) == 1


@pytest.mark.parametrize(("days", "kept"), [(0, 1), (30, 0)])
def test_a_record_is_kept_unless_retention_is_set(db, settings, days, kept):
    settings.HISTORY_DAYS = days
    record_of(own_job("old", state="failed", ended_at=timezone.now() - timedelta(days=400)), deleted=True).save()
    prune()
    assert JobRecord.objects.count() == kept
