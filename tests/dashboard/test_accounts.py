import pytest

from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.services.credentials import ATTEMPTS_FOR_USER_AT_ADDRESS, new_sign_in_path
from tests.support.cast import PASSWORD

NEW = "another long password"


def twice(password):
    return {"new_password1": password, "new_password2": password}


def audited():
    return list(AuditEntry.objects.filter(action="set password").values_list("actor", "name", "before", "after"))


def signed_in(client):
    return client.get("/").status_code == 200


@pytest.mark.parametrize(("wanted", "given"), [("/jobs/?q=a", "/jobs/?q=a"), ("https://example.com/", "/")])
def test_sign_in_returns_only_to_this_site(cast, client, wanted, given):
    assert client.post("/sign-in/", {"username": "viewer", "password": PASSWORD, "next": wanted}).url == given
    assert signed_in(client)
    client.post("/sign-out/")
    assert not signed_in(client)


def test_wrong_passwords_are_refused_and_then_limited(cast, client):
    for _ in range(ATTEMPTS_FOR_USER_AT_ADDRESS):
        assert "password is wrong" in client.post("/sign-in/", {"username": "viewer", "password": "no"}).text
    assert "Too many" in client.post("/sign-in/", {"username": "viewer", "password": PASSWORD}).text
    assert not signed_in(client)


def test_a_link_survives_previews_and_weak_passwords_and_then_works_once(db, client):
    link = new_sign_in_path()

    assert (client.head(link).status_code, client.get(link).status_code) == (200, 200)
    assert "too short" in client.post(link, twice("short")).text
    assert not signed_in(client)
    assert client.post(link, twice(NEW)).url == "/"

    assert signed_in(client)
    assert User.objects.get().check_password(NEW)
    assert audited() == [("admin", "admin", None, None)]
    assert client.post(link, {"skip": ""}).status_code == 410


def test_a_password_can_be_left_for_later(db, client):
    client.post(new_sign_in_path(), {"skip": ""})
    assert not User.objects.get().has_usable_password()

    client.post("/password/", twice(NEW))

    assert User.objects.get().check_password(NEW)


@pytest.mark.parametrize(("old", "then"), [(PASSWORD, NEW), ("wrong", PASSWORD), ("", PASSWORD)])
def test_changing_a_password_takes_the_old_one(viewer, old, then):
    viewer.post("/password/", twice(NEW) | {"old_password": old})
    assert User.objects.get(username="viewer").check_password(then)
    assert signed_in(viewer)
    assert audited() == [("viewer", "viewer", None, None)] * (then == NEW)


def test_the_admin_site_uses_the_same_password_page(cast, admin):
    assert admin.post("/admin/password_change/", twice(NEW) | {"old_password": PASSWORD}).url == "/password/"
    assert User.objects.get(pk=cast.admin.pk).check_password(PASSWORD)


@pytest.mark.parametrize(
    ("theme", "referrer", "shown", "back"),
    [
        ("dark", "http://testserver/jobs/?q=a", "dark", "http://testserver/jobs/?q=a"),
        ("pink", "https://example.com/", "system", "/"),
    ],
)
def test_the_theme_is_kept_in_a_cookie(viewer, theme, referrer, shown, back):
    assert viewer.post("/theme/", {"theme": theme}, headers={"Referer": referrer}).url == back
    assert f'data-theme="{shown}"' in viewer.get("/").text
