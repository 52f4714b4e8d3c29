from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, SignInAttempt, SignInLink, User
from controlplane.services import credentials
from controlplane.web.sign_in import client_address
from tests.support.cast import PASSWORD

pytestmark = pytest.mark.django_db


def redeem(path):
    return credentials.redeem_sign_in_link(path.split("/")[2])


def refusal(username="admin", password="wrong", address="192.0.2.1"):
    with pytest.raises(ValidationError) as caught:
        credentials.check_password_sign_in(username=username, password=password, address=address)
    return caught.value.code


def test_the_first_link_works_once_for_an_admin_without_a_password():
    path = credentials.first_sign_in_path()
    assert SignInLink.objects.get().digest not in path

    admin = redeem(path)

    assert admin.is_admin and not admin.has_usable_password()
    assert redeem(path) is None


def test_a_link_ends_when_it_expires_or_is_replaced():
    old, new = credentials.new_sign_in_path(), credentials.new_sign_in_path()
    assert redeem(old) is None
    SignInLink.objects.update(expires_at=timezone.now())
    assert redeem(new) is None


def test_no_first_link_once_an_admin_has_a_password(cast):
    assert credentials.first_sign_in_path() is None
    assert redeem(credentials.new_sign_in_path()) == cast.admin


def test_a_demoted_admin_is_not_promoted_again():
    demoted = User.objects.create_user("admin")
    user = credentials.check_token(credentials.issue_admin_token()).user
    assert user.is_admin and user != demoted


def test_guessing_is_limited_without_locking_others_out(cast):
    assert [refusal() for _ in range(6)] == ["invalid_login"] * 5 + ["rate_limited"]
    assert refusal(password=PASSWORD) == "rate_limited"
    assert credentials.check_password_sign_in(username="admin", password=PASSWORD, address="192.0.2.2") == cast.admin

    SignInAttempt.objects.update(at=timezone.now() - timedelta(minutes=6))
    assert credentials.check_password_sign_in(username="admin", password=PASSWORD, address="192.0.2.1") == cast.admin


def test_one_address_cannot_try_many_names_nor_many_addresses_one_name():
    assert [refusal(username=f"user-{i}") for i in range(31)][-2:] == ["invalid_login", "rate_limited"]
    assert [refusal(address=f"198.51.100.{i}") for i in range(51)][-2:] == ["invalid_login", "rate_limited"]


@pytest.mark.parametrize("username", ["nobody", "a\0b", "x" * 500, ""])
def test_odd_names_get_the_same_refusal(username):
    assert refusal(username=username) == "invalid_login"


def test_a_token_is_stored_hashed_and_ends_with_its_expiry_or_user(cast):
    token, secret = credentials.issue_token(actor=cast.admin, user=cast.viewer, name="ci")
    assert secret not in str(ApiToken.objects.values().get())
    assert credentials.check_token(secret) == token

    ApiToken.objects.update(expires_at=timezone.now())
    assert credentials.check_token(secret) is None
    ApiToken.objects.update(expires_at=None)
    User.objects.update(is_active=False)
    assert credentials.check_token(secret) is None


def test_a_viewer_cannot_issue_a_token_for_another(cast):
    with pytest.raises(PermissionDenied):
        credentials.issue_token(actor=cast.viewer, user=cast.admin, name="mine")


@pytest.mark.parametrize(("proxies", "address"), [(0, "127.0.0.1"), (1, "192.0.2.2"), (5, "192.0.2.1")])
def test_forwarded_addresses_count_only_from_known_proxies(rf, settings, proxies, address):
    settings.PROXIES = proxies
    assert client_address(rf.get("/", headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.2"})) == address


def test_an_expired_session_takes_the_whole_page_to_sign_in(client):
    assert client.get("/jobs/").url == "/sign-in/?next=/jobs/"

    response = client.get("/jobs/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/jobs/?page=2"})

    assert (response.status_code, response["HX-Redirect"]) == (204, "/sign-in/?next=/jobs/%3Fpage%3D2")
