"""Invitations, roles and tokens."""

import re

import pytest
from django.test import Client

from controlplane.db.accounts.models import ApiToken
from controlplane.db.tenants.models import Invitation
from tests.support.cast import PASSWORD

MEMBERS = "/tenants/vision/members/"
ACCOUNT = {"username": "nadia", "password": PASSWORD, "password_again": PASSWORD}


@pytest.fixture
def owner(cast):
    return cast.browser("owner")


@pytest.fixture
def link(owner):
    return re.search(r"/join/[\w-]+/", owner.post(MEMBERS, {"role": "member", "note": "Nadia"}).text)[0]


def roles(cast):
    return dict(cast.tenant.memberships.values_list("user__username", "role"))


def test_a_link_survives_previews_and_mistakes_and_then_works_once(cast, client, owner, link):
    assert link not in owner.get(MEMBERS).text
    assert "Join Vision" in client.get(link).text
    assert "passwords differ" in client.post(link, ACCOUNT | {"password_again": "other"}).text
    assert "username is taken" in client.post(link, ACCOUNT | {"username": "sunita"}).text

    assert "Welcome to Vision" in client.post(link, ACCOUNT, follow=True).text

    assert roles(cast)["nadia"] == "member"
    assert Client().get(link).status_code == 410


def test_someone_with_an_account_joins_with_it(cast, link):
    assert cast.browser("outsider").post(link).url == "/tenants/vision/"
    assert roles(cast)["outsider"] == "member"


def test_a_revoked_link_is_void(cast, client, owner, link):
    owner.post(f"/tenants/vision/invitations/{cast.tenant.invitations.get().pk}/revoke/")
    assert client.post(link, ACCOUNT).status_code == 410


def test_the_last_owner_hands_over_before_leaving(cast, owner):
    leave = f"{MEMBERS}remove/?username=olga"
    assert "Leave Vision?" in owner.get(leave).text
    assert "only owner" in owner.post(leave, follow=True).text

    owner.post(f"{MEMBERS}role/", {"username": "mateo", "role": "owner"})

    assert "You belong to no team" in owner.post(leave, follow=True).text
    assert roles(cast) == {"mateo": "owner"}


def test_a_member_sees_the_team_and_cannot_change_it(cast, link):
    member = cast.browser("member")
    page = member.get(MEMBERS).text

    assert "olga" in page and "Nadia" not in page and "Make owner" not in page
    assert member.post(MEMBERS, {"role": "owner"}).status_code == 403
    assert member.post(f"{MEMBERS}remove/?username=olga").status_code == 403


def test_only_an_admin_adds_a_user_by_name(cast, admin, owner):
    assert owner.post(MEMBERS, {"username": "outsider", "role": "member"}).status_code == 403
    assert "There is no user nobody" in admin.post(MEMBERS, {"username": "nobody", "role": "member"}).text

    admin.post(MEMBERS, {"username": "outsider", "role": "owner"})

    assert roles(cast)["outsider"] == "owner"


def test_a_token_is_shown_once_and_works_until_it_is_revoked(cast, owner):
    made = owner.post("/tokens/", {"name": "nightly", "scope": "read", "days": "7"})
    secret = re.search(r'value="(pumice_[\w-]+)"', made.text)[1]
    script, token = Client(headers={"Authorization": f"Bearer {secret}"}), cast.owner.tokens.get()

    assert secret not in owner.get("/tokens/").text
    assert round((token.expires_at - token.created_at).total_seconds() / 86400) == 7
    assert cast.browser("member").post(f"/tokens/{token.pk}/revoke/").status_code == 404
    assert script.get("/api/v1/jobs/").status_code == 200
    owner.post(f"/tokens/{token.pk}/revoke/")
    assert script.get("/api/v1/jobs/").status_code == 401


@pytest.mark.parametrize(
    ("path", "model", "typed"),
    [
        ("/tokens/", ApiToken, {"name": "nightly", "scope": "read", "days": "7"}),
        (MEMBERS, Invitation, {"role": "member"}),
        ("/tenants/_new/", Invitation, {"name": "optics", "capability-cpu": "8"}),
        ("/admin/accounts/apitoken/add/", ApiToken, {"name": "nightly", "scope": "read"}),
        ("/admin/tenants/invitation/add/", Invitation, {"role": "member"}),
    ],
)
def test_reloading_a_page_that_shows_a_secret_makes_no_other(cast, admin, path, model, typed):
    form = typed | {"user": cast.admin.pk, "tenant": cast.tenant.pk, "csrfmiddlewaretoken": "of one page"}
    before = model.objects.count()

    first = admin.post(path, form)
    assert first.status_code == 200 and admin.post(path, form).text == first.text

    assert model.objects.count() == before + 1


def test_the_same_answers_in_a_new_form_are_no_reload(cast, owner):
    for _ in range(2):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', owner.get(MEMBERS).text)[1]
        owner.post(MEMBERS, {"role": "member", "csrfmiddlewaretoken": token})

    assert cast.tenant.invitations.count() == 2
