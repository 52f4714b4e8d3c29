"""A suspended job that waits for its tenant's quota is explained like any other."""

import json
import time

import pytest

from controlplane.cluster.cache import Cache
from controlplane.controllers.job_queueing.controller import QueueingController
from scheduler.job_queueing.config import parse_queueing
from scheduler.manifests import names
from scheduler.manifests.kinds import BATCH_JOB, POD_GROUP, QUEUE
from tests.support.builders import GPU, gang, queue
from tests.support.explained import create, publish
from tests.support.queueing import gpu_job, stored
from tests.support.waiting import eventually


@pytest.fixture
def waiting(site):
    hour = {"meta": {"annotations": {names.EXPECTED_RUNTIME: "1h"}}}
    create(site.cluster, gang("busy", gpus=4, on=["n"], namespace="vision", spec=hour))
    seen = site.api("admin").get("tenants/vision/")["resource_version"]
    site.api("admin").patch("tenants/vision/", {"resource_version": seen, "queue_suspended": True})
    config = parse_queueing({})
    controller = QueueingController(site.cluster, cache := Cache(site.cluster), lambda: config)
    controller.start()
    site.cluster.create(BATCH_JOB, gpu_job("train", pods=2, gpus=1))
    eventually(lambda: len(stored(site.cluster, POD_GROUP)) == 2)
    controller.stop()
    cache.stop()
    publish(site.cluster)
    return site


def test_a_new_tenant_queues_its_suspended_jobs_and_an_older_one_does_not(site):
    admin = site.api("admin")

    made = admin.post("tenants/", {"name": "fresh", "quota": {}}, 201)

    assert (made["queue_suspended"], admin.get("tenants/vision/")["queue_suspended"]) == (True, False)
    marks = {name: each["metadata"].get("annotations") or {} for name, each in stored(site.cluster, QUEUE).items()}
    assert [name for name in marks if names.TENANT_QUEUE_SUSPENDED in marks[name]] == ["fresh"]


def test_it_has_a_reason_verified_remedies_and_an_expected_start(waiting):
    why = waiting.why()

    assert (why["queue"], [each["code"] for each in why["reasons"]]) == ("vision", ["QueueLimit"])
    proofs = {each["steps"][0]["code"]: each["proof"] for each in why["remedies"]}
    assert proofs == {"WaitForJobs": "placed", "RaiseLimit": "placed"}
    assert why["expected_start"]["likely"] > time.strftime("%FT%T", time.gmtime(time.time() + 3000))
    waiting.apply(waiting.remedy("RaiseLimit", "admin"), "admin")
    assert waiting.starts()


def test_it_is_listed_once_in_the_tenants_queue_and_for_no_other_tenant(waiting):
    [job] = waiting.api("member").get("jobs/?search=train")["results"]

    assert (job["queue"], job["state"], job["owner"]) == ("vision", "waiting", "Job/train")
    assert waiting.api("outsider").get("jobs/?search=train")["results"] == []


def test_another_tenants_job_under_the_same_parent_is_not_named(waiting):
    rival = gang("secret", gpus=4, on=["n"], namespace="speech")
    create(waiting.cluster, queue("research", parent="root", capability={GPU: 8}), rival)
    for name in ("vision", "speech"):
        waiting.cluster.patch(QUEUE, "", name, {"spec": {"parent": "research", "capability": None}})
    publish(waiting.cluster)

    why = waiting.why()

    assert why["reasons"][0]["code"] == "QueueLimit"
    assert [name for name in ("secret", "speech") if name in json.dumps(why)] == []
