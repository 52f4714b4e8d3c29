"""Signing in through a real OIDC provider."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from authlib.integrations.django_client import DjangoOAuth2App
from django.test import Client
from playwright.sync_api import expect

from controlplane.db.accounts.models import User
from tests.support.axe import serious_faults
from tests.support.browser import browser_page
from tests.support.cast import cast  # noqa: F401
from tests.support.oidc import CLIENT_ID, CLIENT_SECRET, running_provider
from tests.support.processes import PUMICE, Process, environment
from tests.support.tools import free_port

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def provider(tmp_path_factory, port):
    with running_provider(tmp_path_factory.mktemp("oidc"), f"http://localhost:{port}/oidc/callback/") as running:
        yield running


@pytest.fixture
def browser(provider, port, settings, cast):  # noqa: F811
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID = provider.issuer, CLIENT_ID
    settings.OIDC_CLIENT_SECRET, settings.OIDC_ADMIN_GROUPS = CLIENT_SECRET, ["ops"]
    provider.knows("1", preferred_username="ada", groups=["ops"])
    return Client(headers={"Host": f"localhost:{port}"})


def refusal(browser, url):
    page = browser.get(url, follow=True)
    assert "_auth_user_id" not in browser.session
    return " ".join(map(str, page.context["messages"]))


def test_signs_in_for_twelve_hours_and_goes_to_the_page_that_was_wanted(browser, provider):
    there = browser.get("/oidc/start/?next=/jobs/").url
    asked = parse_qs(urlsplit(there).query)

    assert browser.get(provider.visit(there, "1")).url == "/jobs/"

    assert asked["code_challenge_method"] == ["S256"] and asked["nonce"] and asked["state"]
    assert User.objects.get(pk=browser.session["_auth_user_id"], username="ada").is_admin
    assert 11 * 3600 < browser.session.get_expiry_age() <= 12 * 3600


@pytest.mark.parametrize("wanted", ["//other.example/", "https://other.example/", "/\\other.example", "jobs"])
def test_goes_nowhere_else_afterwards(browser, provider, wanted):
    assert browser.get(provider.visit(browser.get("/oidc/start/", {"next": wanted}).url, "1")).url == "/"


def test_an_answer_works_once_and_only_in_the_browser_that_asked(browser, provider, port):
    back = provider.visit(browser.get("/oidc/start/").url, "1")
    assert "another browser" in refusal(Client(headers={"Host": f"localhost:{port}"}), back)
    assert browser.get(back).url == "/"
    browser.logout()
    assert "another browser" in refusal(browser, back)


@pytest.mark.parametrize(("parameter", "code"), [("nonce", "invalid_claim"), ("code_challenge", "invalid_grant")])
def test_refuses_a_code_that_was_made_for_another_request(browser, provider, parameter, code):
    there = re.sub(f"&{parameter}=[^&]+", f"&{parameter}={'A' * 43}", browser.get("/oidc/start/").url)
    assert code in refusal(browser, provider.visit(there, "1"))


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda token: token.update(id_token=token["id_token"][:-20] + "A" * 20), "bad_signature"),
        (lambda token: token.update(id_token=f"eyJhbGciOiJub25lIn0.{token['id_token'].split('.')[1]}."), "not confirm"),
        (lambda token: token.update(userinfo={"sub": token.pop("id_token")[:9], "groups": []}), "no ID token"),
    ],
    ids=["wrong signature", "unsigned", "missing"],
)
def test_believes_only_a_signed_id_token(browser, provider, monkeypatch, spoil, said):
    fetch = DjangoOAuth2App.fetch_access_token

    def spoiled(*arguments, **keywords):
        spoil(token := fetch(*arguments, **keywords))
        return token

    monkeypatch.setattr(DjangoOAuth2App, "fetch_access_token", spoiled)
    assert said in refusal(browser, provider.visit(browser.get("/oidc/start/").url, "1"))


def test_says_why_a_sign_in_failed(browser, provider, settings):
    assert "access_denied" in refusal(browser, provider.visit(browser.get("/oidc/start/").url, ""))
    assert "Call" not in refusal(browser, "/oidc/callback/?error=Call+us&error_description=Call+us")
    settings.OIDC_CLIENT_SECRET = "wrong"
    assert "invalid_client" in refusal(browser, provider.visit(browser.get("/oidc/start/").url, "1"))
    settings.OIDC_ISSUER = f"{provider.issuer}/no-such-realm"
    assert "does not answer" in refusal(browser, "/oidc/start/")


def test_a_group_opens_a_tenant_in_a_real_browser_until_the_user_leaves_it(provider, port, tmp_path):
    settings = environment(
        PUMICE_OIDC_ISSUER=provider.issuer,
        PUMICE_OIDC_CLIENT_ID=CLIENT_ID,
        PUMICE_OIDC_CLIENT_SECRET=CLIENT_SECRET,
        PUMICE_OIDC_ADMIN_GROUPS="ops",
    )
    command, site = [*PUMICE, "up", "--data-dir", tmp_path, "--port", port], f"http://localhost:{port}"

    def sign_in(subject, name, groups):
        provider.knows(subject, preferred_username=name, groups=groups)
        page.goto("about:blank")
        page.context.clear_cookies()
        page.goto(f"{site}/tokens/")
        assert serious_faults(page) == []
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.locator("[name=subject]").fill(subject)
        page.get_by_role("button", name="Continue").click()
        page.wait_for_url(f"{site}/tokens/")

    with Process(command, tmp_path / "log", env=settings) as pumice, browser_page() as (page, _):
        pumice.wait_ready(port)
        sign_in("1", "ada", ["ops"])
        csrf = {"X-CSRFToken": page.locator("[name=csrfmiddlewaretoken]").first.input_value()}
        assert page.request.post(f"{site}/api/v1/tenants/", data={"name": "vision"}, headers=csrf).status == 201
        page.goto(f"{site}/tenants/vision/members/")
        page.get_by_label("Groups of members").fill("Vision team")
        page.get_by_role("button", name="Save groups").click()
        expect(page.get_by_text("The groups of vision are saved.")).to_be_visible()

        sign_in("2", "grace", ["Vision team"])
        page.goto(f"{site}/tenants/vision/members/")
        expect(page.get_by_role("row", name="grace")).to_contain_text("Through a group")

        sign_in("2", "grace", [])
        assert page.request.get(f"{site}/tenants/vision/").status == 404
