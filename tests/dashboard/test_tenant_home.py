"""What a team's people see and do: their home, their jobs and their requests for more."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import QuotaRequest, Tenant
from controlplane.services.tenancy.quotas import update_quota
from scheduler.manifests.kinds import JOB, NAMESPACE, QUEUE
from scheduler.manifests.names import GPU
from scheduler.reasons.queue import QueueLimit, Shortfall
from tests.support.builders import node
from tests.support.cast import PASSWORD
from tests.support.explained import create, publish_snapshot
from tests.support.mirror import job_row, node_row, queue_row

HOME, ASK = "/tenants/vision/", "/quotas/vision/ask/"
MORE = {f"capability-{GPU}": "12", f"guarantee-{GPU}": "4", "reason": "A <b>deadline</b>"}


@pytest.fixture(autouse=True)
def quotas(cast, cluster):
    node_row("big", gpus=16)
    for name, capability in (("vision", "8"), ("speech", "16")):
        settings = {"deserved": {GPU: "4"}, "capability": {GPU: capability}}
        cluster.create(NAMESPACE, {"metadata": {"name": name}})
        update_quota(actor=cast.admin, name=name, settings=settings, seen_version="")
        cluster.patch(QUEUE, "", name, {"status": {"state": "Open"}}, status=True)
    Queue.objects.update(state="Open")


@pytest.fixture
def owner(cast):
    return cast.browser("owner")


def held_job(name, needs, queue="vision", limited_by="capability"):
    reason = QueueLimit((Shortfall(GPU, needs=needs, limit=8, allocated=6, limited_by=limited_by),), queue)
    Queue.objects.filter(key="vision").update(allocated={GPU: 6})
    return job_row(name, namespace="vision", tenant="vision", queue="vision", reasons=[reason])


def offered(page):
    side = re.search(r'<nav aria-label="Pages">.*?</nav>', page, re.DOTALL)[0]
    return set(re.findall(r"<span>([^<]+)</span>", side))


@pytest.mark.parametrize(
    ("who", "lands_on", "has", "lacks"),
    [
        ("admin", "/", {"Tenants", "Audit"}, {"Vision"}),
        ("viewer", "/", {"Tenants", "Requests"}, {"Vision"}),
        ("member", HOME, {"Vision", "Jobs", "Audit"}, {"Tenants", "Speech"}),
        ("outsider", "/", {"Overview"}, {"Jobs", "Tenants"}),
    ],
)
def test_each_role_lands_on_its_page_and_is_offered_its_own(cast, client, who, lands_on, has, lacks):
    page = client.post("/sign-in/", {"username": getattr(cast, who).username, "password": PASSWORD, "next": "/"})

    assert page.url == lands_on
    links = offered(client.get(page.url).text)
    assert has <= links and not lacks & links


def test_the_home_shows_borrowing_and_leads_an_owner_to_ask_for_enough(cast, owner):
    held_job("first", 4), held_job("second", 3), held_job("held-further-down", 50, queue="vision/lab")

    home = owner.get(HOME).text

    assert "2 borrowed" in home and "room for 2 more" in home
    assert "2 jobs wait for room in quota vision" in home
    assert f'name="capability-{GPU}" value="13"' in owner.get(ASK).text
    assert ASK in owner.get("/jobs/vision/first/").text
    for path in (HOME, "/jobs/vision/first/"):
        assert ASK not in cast.browser("member").get(path).text


def test_more_quota_is_not_offered_when_the_cluster_is_what_is_too_small(owner):
    held_job("huge", 64, limited_by="cluster")

    assert ASK not in owner.get("/jobs/vision/huge/").text
    assert "for room in quota" not in owner.get(HOME).text


def test_an_admin_sees_the_effect_on_others_and_approves(admin, owner, cluster):
    path = owner.post(ASK, MORE).url

    create(cluster, node("big", gpus=16))
    publish_snapshot(cluster)

    seen, own = (each.get(path).text + each.get(f"{path}?what-if").text for each in (admin, owner))
    assert re.search(r"speech.*?16 → <strong>12</strong>", seen)
    assert "speech" not in own and "&lt;b&gt;deadline" in own
    assert '1<span class="unseen"> pending' in seen
    assert owner.post(path, {"decision": "approve"}).status_code == 403

    admin.post(path, {"decision": "approve", "note": "Until March"})

    assert cluster.get(QUEUE, "", "vision")["spec"]["capability"] == {GPU: "12"}
    assert "was approved</strong> by admin. “Until March”" in owner.get(HOME).text
    assert "is approved already" in admin.post(path, {"decision": "decline"}).text


def test_a_pending_requests_page_is_polled_until_it_is_answered(admin, owner):
    path, poll = owner.post(ASK, MORE).url, {"HX-Request": "true", "HX-Request-Type": "partial"}
    for browser in (owner, admin):
        version = browser.get(path).context["live"]["version"]
        assert "<form" not in browser.get(path, headers=poll).text
        assert browser.get(path, headers=poll | {"Pumice-Version": version}).status_code == 204

    admin.post(path, {"decision": "approve"})

    assert owner.get(path, headers=poll)["HX-Redirect"] == path
    assert 'id="live"' not in owner.get(path).text


def test_a_declined_or_withdrawn_request_changes_nothing(admin, owner, cluster):
    first = owner.post(ASK, MORE).url
    assert owner.get(ASK).url == first
    owner.post(f"{first}withdraw/")
    second = owner.post(ASK, MORE).url
    admin.post(second, {"decision": "maybe"})
    admin.post(second, {"decision": "decline"})

    assert list(QuotaRequest.objects.values_list("state", flat=True)) == ["declined", "withdrawn"]
    assert cluster.get(QUEUE, "", "vision")["spec"]["capability"] == {GPU: "8"}
    listed = owner.get("/quota-requests/?state=declined").text
    assert second in listed and first not in listed


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ({}, "Change at least one amount"),
        ({f"deserved-{GPU}": "9"}, "9 or more"),
        ({"capability-memory": "2GB"}, "2Gi"),
    ],
)
def test_a_request_that_makes_no_sense_keeps_its_reason(owner, typed, advice):
    page = owner.post(ASK, typed | {"reason": "A long story"}).text

    assert advice in page and "A long story" in page
    assert not QuotaRequest.objects.exists()


def test_a_member_is_offered_only_the_teams_places_and_can_submit_there(cast, cluster):
    member = cast.browser("member")
    form = member.get("/jobs/new/").text
    assert len(re.findall(r'<option value="vision"[^>]* selected[ >]', form)) == 2
    assert "speech" not in form

    example = member.get("/jobs/new/?as=yaml").context["form"]["manifest"].value()
    page = member.post("/jobs/new/?as=yaml", {"manifest": example}, follow=True).text

    assert cluster.get(JOB, "vision", "hello")["spec"]["queue"] == "vision"
    assert "job-suspend" in page
    assert "Job hello is deleted" in member.post("/jobs/vision/hello/delete/", follow=True).text


@pytest.mark.parametrize(("gpus", "warned"), [(4, False), (5, True)])
def test_a_dry_run_warns_of_a_job_larger_than_the_quota(owner, gpus, warned):
    typed = {"name": "big", "namespace": "vision", "queue": "vision", "image": "busybox", "replicas": 2, "gpus": gpus}

    page = owner.post("/jobs/new/", typed | {"dry_run": ""}).text

    assert "The dry run passed" in page
    assert (f"may hold at most 8 {GPU}" in page) == warned


def test_a_divided_quota_offers_its_queue_and_then_its_ready_namespace_queues(owner):
    for name, ready in (("broken", False), ("lab", True)):
        queue_row(name, key=f"vision/{name}", namespace="vision", tenant="vision", parent="vision", ready=ready)

    queues = owner.get("/jobs/new/").context["form"].fields["queue"].widget.choices

    assert [label for _, label in queues] == ["vision", "namespace/lab", "namespace/broken (not ready)"]


@pytest.mark.parametrize("path", ["/tenants/", "/quota-requests/", HOME])
def test_queries_do_not_grow_with_rows(admin, path):
    def queries(numbers):
        for name in (f"team-{number}" for number in numbers):
            quota = Tenant.objects.create(name=name).quotas.create(name=name)
            quota.requests.create(capability={GPU: "9"})
            queue_row(name, tenant=name)
            held_job(name, 4)
        with CaptureQueriesContext(connection) as made:
            assert admin.get(path).status_code == 200
        return len(made)

    assert queries([0]) == queries(range(1, 6))
