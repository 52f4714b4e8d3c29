import re

from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.tenants.models import Quota, QuotaRequest, Tenant
from controlplane.services.tenancy.members import find_invitation
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU
from tests.support.cast import PASSWORD
from tests.support.explained import publish_snapshot

TENANTS = "/admin/tenants"


def inline(prefix, *rows):
    fields = {f"{prefix}-{index}-{name}": value for index, row in enumerate(rows) for name, value in row.items()}
    return fields | {f"{prefix}-TOTAL_FORMS": len(rows), f"{prefix}-INITIAL_FORMS": sum("id" in row for row in rows)}


def errors(response):
    return response.context["adminform"].form.errors


def test_a_tenant_is_onboarded_with_its_quota_and_owner(cast, cluster):
    browser = cast.browser("admin")
    form = {"name": "bio", "groups": "bio team\nstaff"} | inline(
        "memberships", {"user": cast.outsider.pk, "role": "owner"}
    )

    refused = browser.post(f"{TENANTS}/tenant/add/", form | {"capability": f"{GPU}: 1", "deserved": f"{GPU}: 2"})
    assert "above the capability" in errors(refused)["deserved"][0] and "bio team\nstaff" in refused.text
    assert "lower-case" in errors(browser.post(f"{TENANTS}/tenant/add/", form | {"name": "Bio"}))["name"][0]
    assert browser.post(f"{TENANTS}/tenant/add/", form | {"capability": f"{GPU}: 8"}).status_code == 302

    tenant = Tenant.objects.get(name="bio")
    assert (tenant.groups, tenant.memberships.get().user) == (["bio team", "staff"], cast.outsider)
    assert cluster.get(QUEUE, "", "bio")["spec"]["capability"] == {GPU: "8"}
    assert [each.kind for each in AuditEntry.objects.all()] == ["Membership", "Quota", "Tenant"]


def test_a_tenant_is_edited_with_its_members_and_deleted(teams, cluster):
    browser, page = teams.browser("admin"), f"{TENANTS}/tenant/{teams.tenant.pk}"
    olga, mateo = ({"id": each.pk, "user": each.user_id} for each in teams.tenant.memberships.order_by("pk"))
    rows = olga | {"role": "owner", "user": teams.outsider.pk}, mateo | {"role": "owner"}
    form = {"namespaces": "vision\nvision-2", "seen_version": "1"} | inline("memberships", *rows)
    form |= inline("quotas", {"id": teams.tenant.quotas.get().pk})
    assert "capability" in browser.get(f"{page}/change/").text

    assert browser.post(f"{page}/change/", form).status_code == 302

    assert cluster.get(QUEUE, "", "vision")["spec"]["allowedNamespaces"] == ["vision", "vision-2"]
    assert dict(teams.tenant.memberships.values_list("user__username", "role")) == {
        "outsider": "owner",
        "mateo": "owner",
    }
    stale = browser.post(f"{page}/change/", form | inline("memberships") | {"namespaces": "typed"})
    assert "has changed since" in stale.text and "typed" in stale.text

    QuotaRequest.objects.create(quota=teams.tenant.quotas.get(), reason="More")
    assert browser.post(f"{page}/delete/", {"post": "yes"}).status_code == 302
    assert list(Tenant.objects.all()) == [teams.other_tenant] and len(cluster.list(QUEUE).items) == 1


def test_a_quota_is_added_and_edited(teams, cluster):
    browser = teams.browser("admin")
    form = {"tenant": teams.tenant.pk, "name": "burst", "weight": 1, "priority": 0, "reclaimable": "on"}
    assert "exists already" in errors(browser.post(f"{TENANTS}/quota/add/", form | {"name": "speech"}))["name"][0]
    browser.post(f"{TENANTS}/quota/add/", form | {"capability": "memory: 1.5Ti"})
    quota = Quota.objects.get(name="burst")
    page, form = f"{TENANTS}/quota/{quota.pk}/change/", form | {"seen_version": quota.resource_version}
    assert "memory: 1536Gi" in browser.get(page).text

    assert "16Gi" in errors(browser.post(page, form | {"capability": "memory: 16GB"}))["capability"][0]
    assert browser.post(page, form | {"capability": "cpu: 500m", "is_default": "on"}).status_code == 302

    assert cluster.get(QUEUE, "", "burst")["spec"]["capability"] == {"cpu": "500m"}
    assert teams.tenant.quotas.get(is_default=True) == quota
    browser.post(f"{TENANTS}/quota/add/", form | {"name": "next", "is_default": "on"})
    assert teams.tenant.quotas.get(is_default=True).name == "next"


def test_a_request_is_decided_with_its_effect_in_view(teams, cluster):
    publish_snapshot(cluster)
    browser = teams.browser("admin")
    form = {"quota": teams.tenant.quotas.get().pk, "deserved": f"{GPU}: 6", "reason": "A deadline"}
    browser.post(f"{TENANTS}/quotarequest/add/", form)
    page = f"{TENANTS}/quotarequest/{QuotaRequest.objects.get().pk}/change/"
    assert "10 would be deserved" in browser.get(page).text

    assert browser.post(page, {"decision": "approve"}).status_code == 302

    assert cluster.get(QUEUE, "", "vision")["spec"]["deserved"] == {GPU: "6"}
    assert "approved already" in browser.post(page, {"decision": "decline"}).text
    assert 'name="decision"' not in browser.get(page).text


def test_an_invitation_shows_its_link_once(cast):
    page = cast.browser("admin").post(f"{TENANTS}/invitation/add/", {"tenant": cast.tenant.pk, "role": "owner"})
    assert find_invitation(secret=re.search(r"<code>http.+/(.+)/</code>", page.text)[1]).role == "owner"


def test_changes_to_users_are_audited_and_the_log_is_read_only(cast):
    browser, page = cast.browser("admin"), f"/admin/accounts/user/{cast.member.pk}"
    browser.post(f"{page}/change/", {"username": "mateo", "role": "viewer", "is_active": "on"})
    browser.post(f"{page}/password/", {"usable_password": "true", "password1": PASSWORD, "password2": PASSWORD})
    browser.post(f"{page}/delete/", {"post": "yes"})

    assert not User.objects.filter(username="mateo")
    *later, first = AuditEntry.objects.all()
    assert [f"{each.action} {each.kind}" for each in later] == ["delete User", "delete Membership", "set password User"]
    assert "role: none → viewer" in browser.get(f"/admin/audit/auditentry/{first.pk}/change/").text
    for action in ("change", "delete"):
        assert browser.post(f"/admin/audit/auditentry/{first.pk}/{action}/", {"post": "yes"}).status_code == 403
