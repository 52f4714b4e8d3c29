"""What an OIDC sign-in does to accounts, roles and memberships."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.test import Client
from django.utils import timezone

from controlplane.db.accounts.models import Role, User
from controlplane.db.audit.models import AuditEntry
from controlplane.services import credentials as accounts
from controlplane.services.accounts import oidc
from controlplane.services.accounts.oidc_provider import Identity
from controlplane.services.accounts.users import save_user
from controlplane.services.errors import WrongState
from controlplane.services.tenancy import members
from tests.support.cast import PASSWORD

ISSUER = "https://id.example"
GROUPS = "/api/v1/tenants/vision/oidc-groups/"


@pytest.fixture(autouse=True)
def mapped(settings, cast):
    settings.OIDC_ISSUER, settings.OIDC_ADMIN_GROUPS, settings.OIDC_VIEWER_GROUPS = ISSUER, ["ops"], ["finance"]
    oidc.set_tenant_groups(actor=cast.admin, tenant="vision", owner_groups=["leads"], member_groups=["team"])


def sign_in(*groups, issuer=ISSUER, subject="1", name="ada", email=""):
    return oidc.sign_in(Identity(issuer, subject, name, email, groups))


def roles(user):
    return dict(user.memberships.values_list("tenant__name", "role"))


def test_an_account_is_known_only_by_issuer_and_subject(cast):
    User.objects.filter(pk=cast.admin.pk).update(email="root@example.org")
    first = sign_in(name="Admin", email="root@example.org")

    assert first != cast.admin and first.username.startswith("Admin-") and first.role == Role.NONE
    assert sign_in(name="renamed") == first
    assert sign_in(subject="2", name=first.username) != first
    other = sign_in("ops", "team", issuer="https://other.example", name="<b> c/d")
    assert (other != first, other.username, other.role, roles(other)) == (True, "-b-c-d", Role.NONE, {})


def test_each_sign_in_follows_the_groups_up_and_down():
    for groups, role, tenants in [
        (["team"], Role.NONE, {"vision": "member"}),
        (["team", "leads", "finance", "ops"], Role.ADMIN, {"vision": "owner"}),
        (["team", "finance"], Role.VIEWER, {"vision": "member"}),
        ([], Role.NONE, {}),
    ]:
        user = sign_in(*groups)
        assert (User.objects.get(pk=user.pk).role, roles(user)) == (role, tenants)
    logged = AuditEntry.objects.filter(kind="Membership", name="ada").order_by("pk").values_list("action", flat=True)
    assert list(logged) == ["join", "update", "update", "delete"]


def test_what_was_given_by_hand_stays(cast):
    user = sign_in()
    user.role = Role.VIEWER
    save_user(actor=cast.admin, user=user)
    for tenant in ("vision", "speech"):
        members.add_member(actor=cast.admin, tenant=tenant, username="ada")

    assert (sign_in("ops", "leads").role, roles(user)) == (Role.ADMIN, {"vision": "owner", "speech": "member"})
    assert (sign_in().role, roles(user)) == (Role.VIEWER, {"vision": "member", "speech": "member"})


def test_an_owner_by_group_cannot_make_that_last(cast):
    user = sign_in("leads")
    members.set_member_role(actor=user, tenant="vision", username="ada", role="owner")
    _, secret = members.invite_member(actor=user, tenant="vision", role="owner")
    members.accept_invitation(actor=user, secret=secret)
    with pytest.raises(WrongState, match="through a group"):
        members.set_member_role(actor=user, tenant="vision", username="ada", role="member")
    with pytest.raises(WrongState, match="through a group"):
        members.remove_member(actor=cast.owner, tenant="vision", username="ada")

    assert roles(sign_in()) == {}
    assert not cast.tenant.invitations.exists()


def test_only_an_admin_maps_groups_and_it_is_audited_and_applies_at_once(cast):
    user = sign_in("team")

    def patch(who, **lists):
        return cast.api(who).patch(GROUPS, lists, content_type="application/json")

    assert patch("owner", member_groups=[]).status_code == 403
    assert patch("admin", member_groups=["a\nb"]).status_code == 400
    assert patch("admin", member_groups=["new"]).json() == {"owner_groups": ["leads"], "member_groups": ["new"]}
    assert roles(user) == {} and roles(cast.member) == {"vision": "member"}
    entry = AuditEntry.objects.filter(kind="Tenant").latest("pk")
    assert (entry.actor, entry.before["member_groups"], entry.after["member_groups"]) == ("admin", ["team"], ["new"])


def test_the_form_keeps_a_name_with_a_comma_in_a_list_that_was_left_alone(cast):
    oidc.set_tenant_groups(actor=cast.admin, tenant="vision", owner_groups=["CN=a,OU=b"])
    cast.browser("admin").post("/tenants/vision/members/", {"owner_groups": "CN=a,OU=b", "member_groups": "x y, z"})
    assert cast.api("admin").get(GROUPS).json() == {"owner_groups": ["CN=a,OU=b"], "member_groups": ["x y", "z"]}


def test_a_token_sleeps_while_its_user_does_not_sign_in():
    user = sign_in()
    _, secret = accounts.issue_token(actor=user, user=user, name="test")
    for days, works in ((31, False), (29, True)):
        User.objects.filter(pk=user.pk).update(last_login=timezone.now() - timedelta(days=days))
        assert bool(accounts.check_token(secret)) == works


def test_there_is_no_way_around_the_provider(cast):
    cast.admin.delete()
    user, browser = sign_in("ops", name="admin"), Client()
    browser.force_login(user)
    assert browser.post("/password/", dict.fromkeys(("new_password1", "new_password2"), PASSWORD)).status_code == 403
    assert not accounts.check_token(accounts.issue_admin_token()).user.oidc_subject
    user.set_password(PASSWORD)
    user.save()
    with pytest.raises(ValidationError, match="wrong"):
        accounts.check_password_sign_in(username="admin", password=PASSWORD, address="127.0.0.1")


def test_a_deactivated_user_stays_out():
    User.objects.filter(pk=sign_in().pk).update(is_active=False)
    with pytest.raises(PermissionDenied, match="deactivated"):
        sign_in("ops")


def test_the_only_admin_is_demoted_too_when_the_provider_says_so(cast):
    ada = sign_in("ops")
    User.objects.filter(pk=cast.admin.pk).update(is_active=False)

    sign_in()

    assert not User.objects.get(pk=ada.pk).is_admin
    accounts.new_sign_in_path()
    assert User.objects.filter(role="admin", is_active=True).exists()
