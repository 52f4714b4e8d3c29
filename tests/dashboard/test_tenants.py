"""An admin onboards, edits and deletes tenants and their quotas."""

import html
import re

import pytest

from controlplane.db.tenants.models import Quota, Tenant
from scheduler.manifests.kinds import NAMESPACE, QUEUE
from scheduler.manifests.names import GPU
from tests.support.builders import priority_class
from tests.support.explained import create

NEW, EDIT, QUOTA = "/tenants/_new/", "/tenants/optics/edit/", "/quotas/optics/edit/"
FORM = {"name": "optics", f"deserved-{GPU}": "4", f"capability-{GPU}": "8"}


def inputs(response):
    """What the page's text and hidden inputs would send."""
    found = re.findall(r'<input type="(?:text|hidden)" name="([^"]+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


@pytest.fixture
def optics(admin):
    return admin.post(NEW, FORM)


def test_onboarding_makes_the_queue_and_the_namespaces_and_invites_an_owner(admin, client, cluster):
    page = admin.post(
        NEW, FORM | {"namespaces": "lab, prod lab", "groups": "Optics team, sre", "capability-cpu": " 500m "}
    )

    spec = cluster.get(QUEUE, "", "optics")["spec"]
    assert (spec["capability"], spec["allowedNamespaces"]) == ({GPU: "8", "cpu": "500m"}, ["lab", "prod"])
    assert cluster.get(NAMESPACE, "", "prod")
    assert Tenant.objects.get(name="optics").groups == ["Optics team", "sre"]
    assert "invites you as an owner" in client.get(re.search(r"/join/[\w-]+/", page.text)[0]).text
    assert "no-store" in page["Cache-Control"]


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ({"capability-memory": "16GB"}, "16Gi"),
        ({"capability-cpu": "1,5"}, "1.5"),
        ({f"deserved-{GPU}": "9"}, "capability"),
        ({"name": "Optics!"}, "lower-case"),
        ({"name": "vision"}, "exists already"),
        ({"namespaces": "speech"}, "belongs to the tenant speech"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_what_was_typed(admin, typed, advice):
    page = admin.post(NEW, FORM | typed)

    shown = re.findall(r'<ul class="errorlist".*?</ul>|role="alert">.*?</div>', page.text)
    assert advice in " ".join(shown)
    assert (FORM | typed).items() <= inputs(page).items()
    assert Tenant.objects.count() == 2


def test_a_tenant_can_be_called_new(admin):
    admin.post(NEW, FORM | {"name": "new"})
    assert "<h1>new</h1>" in admin.get("/tenants/new/").text


def test_two_edits_of_a_tenant_lose_nothing(admin, optics, cluster):
    create(cluster, priority_class("low", 1))
    opened = inputs(admin.get(EDIT))
    admin.post(EDIT, opened | {"groups": "sre", "display_name": "Theirs"})

    conflict = admin.post(EDIT, opened | {"display_name": "Mine", "priority_classes": "low"})

    assert "Display name is now <strong>Theirs</strong>, which yours would replace" in conflict.text
    assert Tenant.objects.get(name="optics").display_name == "Theirs"
    admin.post(EDIT, inputs(conflict))
    saved = Tenant.objects.get(name="optics")
    assert (saved.display_name, saved.groups, saved.priority_classes) == ("Mine", ["sre"], ["low"])


def test_an_edit_of_a_quota_keeps_what_kubectl_changed_meanwhile(admin, optics, cluster):
    opened = inputs(admin.get(QUOTA))
    cluster.patch(QUEUE, "", "optics", {"spec": {"capability": {"example.com/fpga": "2", "cpu": "64"}}})

    conflict = admin.post(QUOTA, opened | {f"capability-{GPU}": "16"})
    assert "Someone changed this quota" in conflict.text
    admin.post(QUOTA, inputs(conflict))

    assert cluster.get(QUEUE, "", "optics")["spec"]["capability"] == {GPU: "16", "cpu": "64", "example.com/fpga": "2"}


def test_a_second_quota_can_become_the_default_and_the_first_then_goes(admin, optics):
    admin.post("/tenants/optics/quotas/new/", FORM | {"name": "optics-batch"})
    assert "Make another the default first" in admin.post("/quotas/optics/delete/", follow=True).text

    batch = "/quotas/optics-batch/edit/"
    admin.post(batch, inputs(admin.get(batch)) | {"is_default": "on"})
    admin.post("/quotas/optics/delete/")

    assert list(Quota.objects.filter(tenant__name="optics").values_list("name", "is_default")) == [
        ("optics-batch", True)
    ]


def test_deleting_a_tenant_asks_first(admin, optics):
    assert "Delete optics?" in admin.get("/tenants/optics/delete/").text
    assert "optics" in admin.get("/tenants/?q=opt").text

    assert "Tenant optics is deleted" in admin.post("/tenants/optics/delete/", follow=True).text
    assert admin.get("/tenants/optics/").status_code == 404


@pytest.mark.parametrize("path", [NEW, "/tenants/vision/edit/", "/tenants/vision/delete/", "/quotas/vision/edit/"])
def test_only_an_admin_gets_these_forms(cast, path):
    assert [cast.browser(who).get(path).status_code for who in ("admin", "viewer", "owner")] == [200, 403, 403]


def test_the_audit_page_shows_before_and_after_and_filters(admin, optics):
    admin.post(EDIT, inputs(admin.get(EDIT)) | {"display_name": "<b>Lens</b>", "namespaces": "optics, lab"})

    page = admin.get("/audit/", {"kind": "Tenant", "action": "update", "first": "2020-01-01"}).text

    assert "<del>optics</del> → <ins>lab, optics</ins>" in page
    assert "&lt;b&gt;Lens" in page and "of 1 change" in page
    assert "Clear filters" not in admin.get("/audit/").text
    for query in ({"last": "2020-01-01"}, {"last": "9999-12-31"}, {"first": "soon"}, {"by": "nobody"}):
        assert "No changes match" in admin.get("/audit/", query).text


def test_an_admin_is_warned_that_a_team_without_a_quota_is_not_confined(admin, optics):
    assert 'id="unconfined"' not in admin.get("/tenants/optics/").text
    assert "last quota" in admin.get("/quotas/optics/delete/").text

    assert 'id="unconfined"' not in admin.post("/quotas/optics/delete/", follow=True).text
    assert "No quota" in admin.get("/tenants/?q=optics").text
