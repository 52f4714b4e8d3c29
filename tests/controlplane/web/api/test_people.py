"""Members, invitations and tokens over REST."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.support.rest import Rest


@pytest.fixture
def owner(cast):
    return Rest(cast.api("owner"))


def holding(secret):
    return Rest(Client(headers={"Authorization": f"Bearer {secret}"}))


def test_an_invitation_lets_one_person_in(cast, owner):
    issued = owner.post("invitations/", {"tenant": "vision", "note": "For Kim"}, 201)
    assert "Vision" in Client().get(issued["link"]).text
    assert owner.get(f"invitations/{issued['id']}/").keys() == issued.keys() - {"secret", "link"}
    assert [Rest(cast.api(who)).column("invitations/", "id") for who in ("member", "viewer")] == [[], []]

    assert Rest(cast.api("outsider")).post("invitations/accept/", {"secret": issued["secret"]})["role"] == "member"
    Rest(cast.api("viewer")).post("invitations/accept/", {"secret": issued["secret"]}, 404)
    assert owner.column("tenants/vision/members/?role=member", "username") == ["mateo", "outsider"]


def test_a_revoked_invitation_lets_nobody_in(cast, owner):
    issued = owner.post("invitations/", {"tenant": "vision"}, 201)
    owner.delete(f"invitations/{issued['id']}/")
    Rest(cast.api("outsider")).post("invitations/accept/", {"secret": issued["secret"]}, 404)


def test_the_last_owner_hands_over_before_leaving(owner):
    assert owner.delete("tenants/vision/members/olga/", 409)["code"] == "wrong_state"

    member = owner.get("tenants/vision/members/mateo/")
    assert owner.patch("tenants/vision/members/mateo/", member | {"role": "owner"})["role"] == "owner"
    owner.delete("tenants/vision/members/olga/")

    owner.get("tenants/vision/members/", 404)


def test_a_tokens_life(cast, owner):
    issued = owner.post("tokens/", {"name": "ci"}, 201)
    reader = holding(issued["secret"])
    assert reader.column("tenants/", "name") == ["vision"]
    reader.post("tokens/", {"name": "more", "scope": "write"}, 403)
    assert owner.get(f"tokens/{issued['id']}/").keys() == issued.keys() - {"secret"}
    for who in ("member", "viewer"):
        Rest(cast.api(who)).get(f"tokens/{issued['id']}/", 404)

    owner.delete(f"tokens/{issued['id']}/")
    reader.get("tenants/", 401)


def test_a_token_cannot_make_one_that_outlives_it(owner):
    soon = (timezone.now() + timedelta(hours=1)).isoformat()
    brief = holding(owner.post("tokens/", {"name": "a", "scope": "write", "expires_at": soon}, 201)["secret"])

    assert "outlive" in brief.post("tokens/", {"name": "b"}, 400)["fields"]["expires_at"][0]
    brief.post("tokens/", {"name": "b", "expires_at": soon}, 201)


@pytest.mark.parametrize(("route", "body"), [("tokens", {"name": "ci"}), ("invitations", {"tenant": "vision"})])
def test_a_secret_is_neither_cached_nor_logged(cast, route, body):
    response = cast.api("owner").post(f"/api/v1/{route}/", body, content_type="application/json")
    assert response["Cache-Control"] == "no-store"
    assert response.json()["secret"] not in cast.api("admin").get("/api/v1/audit/").text
