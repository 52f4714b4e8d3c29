import re

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.admin.utils import quote
from django.urls import reverse

from controlplane.db.accounts.models import SignInAttempt, User
from controlplane.db.mirror.models import Job, Queue, Reservation
from controlplane.db.mirror.reservations import reservation_row
from controlplane.services import credentials
from controlplane.services.tenancy.members import invite_member
from controlplane.tasks.trend import sample_trend
from scheduler.manifests.kinds import QUEUE
from tests.support.builders import typed
from tests.support.cast import PASSWORD
from tests.support.drains import past_row
from tests.support.mirror import domain_row, health_row, job_row, node_row, pod_row, queue_row
from tests.support.reservations import reservation

QUEUES = "/admin/mirror/queue/"
FORM = {"name": "ml", "weight": 1, "priority": 0, "reclaimable": "on", "capability": "nvidia.com/gpu: 8"}


def test_every_model_can_be_listed_searched_and_opened(cast):
    queue_row("ml"), node_row("n"), pod_row(job_row("train"), "train-0"), health_row(), sample_trend()
    past_row("big"), domain_row("rack")
    credentials.issue_admin_token(), credentials.new_sign_in_path()
    SignInAttempt.objects.create(username="x", address="192.0.2.1")
    invite_member(actor=cast.owner, tenant="vision")
    cast.tenant.quotas.get().requests.create(reason="More", deserved={"cpu": "1"})
    booking = reservation("firmware", nodes=["n"])
    cast.tenant.quotas.get().reservationrequests.create(reason="A launch", spec=booking["spec"])
    Reservation.objects.create(**reservation_row(typed(booking)))
    browser = cast.browser("admin")
    assert browser.get("/admin/").status_code == 200

    for model in admin.site._registry:
        route = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        assert browser.get(reverse(f"{route}_changelist"), {"q": "a"}).status_code == 200
        assert browser.get(reverse(f"{route}_change", args=[quote(str(model.objects.first().pk))])).status_code == 200


def test_the_admin_has_no_sign_in_form_of_its_own(cast):
    response = cast.browser("anonymous").post("/admin/login/", {"username": "admin", "password": PASSWORD})
    assert response.url == "/sign-in/?next=/admin/"
    assert cast.browser("anonymous").get(QUEUES, follow=True).request["PATH_INFO"] == "/sign-in/"
    assert cast.browser("viewer").get(QUEUES, follow=True).status_code == 403


def test_mirrors_are_read_only(cast):
    job = job_row("train")
    for action in ("change", "delete"):
        response = cast.browser("admin").post(f"/admin/mirror/job/{quote(job.key)}/{action}/", {"post": "yes"})
        assert response.status_code == 403
    assert Job.objects.exists()


def test_a_queue_is_made_changed_and_deleted_in_the_cluster(cast, cluster):
    browser = cast.browser("admin")
    assert browser.post(f"{QUEUES}add/", FORM).status_code == 302
    assert b"nvidia.com/gpu: 8" in browser.get(f"{QUEUES}ml/change/").content
    edit = FORM | {"seen_version": Queue.objects.get().version, "capability": "memory: 1.5Ti"}

    assert browser.post(f"{QUEUES}ml/change/", edit).status_code == 302
    assert cluster.get(QUEUE, "", "ml")["spec"]["capability"] == {"memory": "1536Gi"}

    stale = browser.post(f"{QUEUES}ml/change/", edit | {"capability": "cpu: 77"})
    assert b"has changed since" in stale.content and b"cpu: 77" in stale.content

    assert browser.post(f"{QUEUES}ml/delete/", {"post": "yes"}).status_code == 302
    assert cluster.list(QUEUE).items == []
    assert LogEntry.objects.count() == 3


@pytest.mark.parametrize(
    ("typed", "field", "advice"),
    [
        ({"capability": "memory: 16GB"}, "capability", "did you mean 16Gi?"),
        ({"capability": "8"}, "capability", "resource: quantity"),
        ({"deserved": "nvidia.com/gpu: 9"}, "deserved", "above the capability"),
        ({"name": "Not A Name"}, "name", "lower-case"),
    ],
)
def test_a_refused_queue_is_shown_again_with_the_reason(cast, cluster, typed, field, advice):
    response = cast.browser("admin").post(f"{QUEUES}add/", FORM | typed)
    assert advice in response.context["adminform"].form.errors[field][0]
    assert cluster.list(QUEUE).items == []


def test_a_refused_deletion_says_why_and_is_not_logged(cast, cluster):
    browser = cast.browser("admin")
    browser.post(f"{QUEUES}add/", FORM | {"name": "default"})
    assert b"cannot be deleted" in browser.post(f"{QUEUES}default/delete/", {"post": "yes"}, follow=True).content
    assert LogEntry.objects.count() == 1


def test_an_admin_adds_a_user_and_a_token_that_is_shown_once(cast):
    browser = cast.browser("admin")
    fields = {"username": "kim", "role": "viewer", "usable_password": "true"}
    browser.post("/admin/accounts/user/add/", fields | {"password1": PASSWORD, "password2": PASSWORD})
    kim = User.objects.get(username="kim")

    page = browser.post("/admin/accounts/apitoken/add/", {"user": kim.pk, "name": "ci", "scope": "read"})

    assert kim.check_password(PASSWORD)
    assert credentials.check_token(re.search(r"<code>(pumice_.+)</code>", page.text)[1]).user == kim
