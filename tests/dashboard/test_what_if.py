import json

import pytest

from controlplane.db.tenants.models import Quota, QuotaRequest
from controlplane.services.tenancy.quota_requests import ask_for_quota
from scheduler.manifests.kinds import JOB, QUEUE
from scheduler.manifests.names import GPU
from tests.controlplane.answers.conftest import site  # noqa: F401
from tests.dashboard.test_jobs import words
from tests.support.submissions import job_document, pod_spec, task

# ruff: noqa: F811

MORE = {f"capability-{GPU}": "8"}
BOOKING = {"reservation": "n", "reserved_from": "2099-01-01T00:00", "reserved_until": "2099-01-02T00:00"}
LIMIT = {"limited": "vision/train", "limit": "2h"}
STARTS = "1 job would start vision/train 1 pod, 6 GPUs"
QUEUE_FORM = {"priority": 0, "weight": 1, "amounts-TOTAL_FORMS": 1, "amounts-INITIAL_FORMS": 0}
QUEUE_FORM |= {"allowed_namespaces": "vision", "amounts-0-resource": GPU, "amounts-0-capability": "8"}


def said(response):
    response.content = response.content.replace(b"<", b" <")
    return words(response)


def manifest(gpus, **spec):
    work = task(replicas=1, spec=pod_spec({"limits": {GPU: gpus}}))
    return json.dumps(job_document(work, name="new", metadata={"namespace": "vision"}, **spec))


@pytest.mark.parametrize(
    ("who", "path", "form", "phrase"),
    [
        ("admin", "/queues/vision/edit/?what-if", QUEUE_FORM, STARTS),
        ("admin", "/queues/vision/edit/?what-if", QUEUE_FORM | {"amounts-0-capability": "x"}, "Not tried Capability:"),
        ("admin", "/queues/new/?what-if", QUEUE_FORM | {"name": "new"}, "No waiting job would start"),
        ("admin", "/queues/new/?what-if", QUEUE_FORM, "Not tried Name: This field is required."),
        ("admin", "/quotas/vision/edit/?what-if", MORE, STARTS),
        (
            "admin",
            "/quotas/vision/edit/?what-if",
            {f"capability-{GPU}": "8", f"deserved-{GPU}": "12"},
            "It would be refused",
        ),
        (
            "admin",
            "/queues/new/?what-if",
            QUEUE_FORM | {"name": "vision"},
            "It would be refused A queue named vision exists",
        ),
        ("admin", "/tenants/_new/?what-if", MORE | {"name": "bio"}, "No waiting job would start"),
        ("admin", "/tenants/vision/quotas/new/?what-if", MORE | {"name": "new"}, "No waiting job would start"),
        ("owner", "/quotas/vision/ask/?what-if", MORE, STARTS),
        ("owner", "/what-if/", MORE | {"queue": "vision"}, STARTS),
        ("owner", "/what-if/", MORE | {"queue": "speech"}, "Nothing was tried"),
        ("viewer", "/what-if/", MORE | {"queue": "vision", "cordon": "n"}, "No waiting job would start"),
        ("viewer", "/what-if/", {"cordon": "m"}, "Cordon : There is no node"),
        ("viewer", "/what-if/", {"config": "actions: nonsense"}, "Nothing was tried Scheduler config"),
        ("member", "/what-if/", LIMIT, "No waiting job would start"),
        ("member", "/what-if/", {"limited": "vision/gone", "limit": "2h"}, "Waiting job : There is no job"),
        ("viewer", "/what-if/", BOOKING, "No waiting job would start"),
        ("viewer", "/what-if/", BOOKING | {"reserved_until": "2098-01-01T00:00"}, "Nothing was tried Nodes : end:"),
        ("viewer", "/what-if/", {}, "Give a change"),
        ("member", "/what-if/", {"job": manifest(2)}, "new would start now Nobody would be evicted."),
        ("member", "/what-if/", {"job": manifest(2, minAvailable=5)}, "Nothing was tried Manifest"),
        ("member", "/what-if/", {"job": "{"}, "Nothing was tried Manifest"),
        ("member", "/jobs/new/?as=yaml", {"manifest": manifest(6), "dry_run": ""}, "new could never run as written"),
    ],
)
def test_a_trial_tells_its_effects_and_saves_nothing(site, who, path, form, phrase):
    site.submit(gpus=6)

    def stored():
        return site.cluster.list(QUEUE), site.cluster.list(JOB), Quota.objects.count(), QuotaRequest.objects.count()

    before, form = stored(), form | {"seen_version": Quota.objects.get(name="vision").resource_version}
    assert phrase in said(site.cast.browser(who).post(path, form))
    assert stored() == before


def test_a_pending_request_shows_what_its_approval_would_start(site, admin):
    site.submit(gpus=6)
    asked = ask_for_quota(actor=site.cast.owner, quota="vision", reason="Soon", capability={GPU: 8})
    assert STARTS in said(admin.get(f"/quota-requests/{asked.pk}/?what-if"))


@pytest.mark.parametrize(
    ("who", "fields"),
    [
        ("admin", {"queue", "cordon", "uncordon", "config", "job", *LIMIT, *BOOKING, "reserved_for"}),
        ("viewer", {"queue", "cordon", "uncordon", "config", *LIMIT, *BOOKING, "reserved_for"}),
        ("owner", {"queue", "job", *LIMIT}),
        ("member", {"job", *LIMIT}),
        ("outsider", set()),
    ],
)
def test_each_role_is_offered_what_it_may_ask(site, who, fields):
    assert set(site.cast.browser(who).get("/what-if/").context["form"].fields) == fields
