"""Every form of the dashboard and the admin site, sent twice at once and then once more, does its work once."""

import re
from collections import Counter

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.messages.storage.cookie import CookieStorage
from django.core.handlers.wsgi import WSGIHandler
from django.db import transaction
from django.test import Client, RequestFactory
from django.urls import reverse

from controlplane.db.accounts.models import SignInAttempt, User
from controlplane.db.audit.models import AuditEntry
from controlplane.services import commands
from tests.e2e.test_accessibility import session_of, sign_in
from tests.isolation.probes import Needs, post
from tests.isolation.table import PAGES
from tests.isolation.world import World
from tests.support.browser import browser_page

pytestmark = pytest.mark.real

PASSWORD = "a long new password"
#: The table has these two only as someone who is signed in, or with a wrong password.
SIGNING_IN = [
    post("/join/{secret}/", Needs.SECRET, {"username": "new", "password": PASSWORD, "password_again": PASSWORD}),
    post("/sign-in/", Needs.SECRET, {"username": "known", "password": PASSWORD}),
]
#: What to type on the admin's page that adds each model. A new model needs a line.
ADDED = {
    "user": {"username": "new", "password1": PASSWORD, "password2": PASSWORD},
    "apitoken": {"user": "{known}", "name": "new"},
    "queue": {"name": "new"},
    "reservation": {
        "name": "new",
        "nodes": "node-2",
        "queues": "{quota}",
        "start": "2099-01-01T09:00",
        "end": "2099-01-02T09:00",
    },
    "tenant": {"name": "new"},
    "membership": {"tenant": "{tenant_id}", "user": "{known}"},
    "invitation": {"tenant": "{tenant_id}"},
    "quota": {"tenant": "{tenant_id}", "name": "new"},
    "quotarequest": {"quota": "{quota_id}", "reason": "Soon", "capability": "cpu: 9"},
}

#: Without an action, the form is the page's own. With one, the page only lends its token.
_SEND_TWICE = """async ([start, action, typed]) => {
  const page = new DOMParser().parseFromString(await (await fetch(start)).text(), "text/html");
  const data = new URLSearchParams(new FormData(page.querySelector(action ? "form" : "#content form")));
  for (const name of [...data.keys()]) if (action && name !== "csrfmiddlewaretoken") data.delete(name);
  for (const [name, value] of Object.entries(typed)) data.set(name, value);
  window.send = async () => (await fetch(action || start, { method: "POST", body: data, redirect: "manual" })).text();
  return Promise.all([send(), send()]);
}"""


#: Of each POST: its status, where it leads, and the messages for that page. A script can see none of them.
ANSWERS = []


def note_answers(get_response):
    def noting(request):
        response = get_response(request)
        if request.method == "POST":
            told = response.cookies.get("messages")
            said = CookieStorage(request)._decode(told.value) if told and told.value else ()
            ANSWERS.append((response.status_code, response.get("Location"), frozenset(map(str, said))))
        return response

    return noting


class Site:
    def __init__(self, page, url, world):
        self.page, self._url, self._world = page, url, world
        known = User.objects.create_user("known", PASSWORD)
        SignInAttempt.objects.create(username="known", address="somewhere")
        tenant = User.objects.get(username=world.victim["member"]).memberships.get().tenant
        ids = {
            "known": known.pk,
            "tenant_id": tenant.pk,
            "quota_id": tenant.quotas.get(name=world.victim["spare_quota"]).pk,
        }
        self.names = world.victim | {name: str(pk) for name, pk in ids.items()}
        self.clients = {"admin": session_of("admin"), "owner": session_of(world.victim["owner"]), "nobody": Client()}
        self._rows = {model: list(model._base_manager.all()) for model in apps.get_models()}
        page.goto("/sign-in/")

    def send_thrice(self, who, start, action, typed):
        """The two that are in flight together know nothing of each other. The third has the first one's cookies."""
        self._restore()
        cookies = self.clients[who].cookies.items()
        self.page.context.clear_cookies()
        self.page.context.add_cookies([{"name": name, "value": each.value, "url": self._url} for name, each in cookies])
        before = self._audited()
        ANSWERS.clear()
        texts = self.page.evaluate(_SEND_TWICE, [start, action, typed])
        done = self._audited() - before
        texts.append(self.page.evaluate("send()"))
        assert len(ANSWERS) == 3 and len(set(ANSWERS)) == 1 and ANSWERS[0][0] in (200, 302), ANSWERS
        assert self._audited() - before == done and max(done.values(), default=1) == 1, done
        assert len(set(texts)) == 1 or not done
        if not done and "confirm" not in typed and (asked := re.search(r'name="confirm"[^>]* value="(\w+)"', texts[0])):
            return self.send_thrice(who, start, action, typed | {"confirm": asked[1]})
        return bool(done) or ANSWERS[0][0] == 302

    def _audited(self):
        return Counter(map(str, AuditEntry.objects.values_list("action", "kind", "name", "after")))

    def _restore(self):
        self._world._restore_cluster()
        with transaction.atomic():
            for model, rows in self._rows.items():
                model._base_manager.all()._raw_delete("default")
                model._base_manager.bulk_create(rows)


@pytest.fixture
def site(live_server, tmp_path, monkeypatch, settings):
    # Playwright runs an event loop in this thread, in which Django refuses queries unless told otherwise.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    settings.MIDDLEWARE = [f"{__name__}.note_answers", *settings.MIDDLEWARE]
    monkeypatch.setattr(live_server.thread.httpd, "application", WSGIHandler())
    world = World(tmp_path)
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    with browser_page(base_url=live_server.url) as (page, complaints):
        page.set_default_timeout(15_000)
        yield Site(page, live_server.url, world)
        complaints.clear()
    world.close()


def test_every_form_of_the_dashboard(site, subtests):
    for probe in [each for each in PAGES if each.method == "POST"] + SIGNING_IN:
        who = {Needs.ADMIN: "admin", Needs.SECRET: "nobody"}.get(probe.needs, "owner")
        if (probe.body is None and probe.needs == Needs.SECRET) or "{token}" in probe.path:
            who = "admin"
        path, body = probe.filled(site.names)
        with subtests.test(str(probe)):
            assert site.send_thrice(who, "/sign-in/", path, body or {}) or probe.refused or not probe.effect


def test_every_form_of_the_admin_site(site, subtests):
    request = RequestFactory().get("/admin/")
    request.user = User.objects.get(username="admin")
    forms = [(reverse("admin:auth_user_password_change", args=[site.names["known"]]), ADDED["user"], True)]
    for model, pages in admin.site._registry.items():
        route = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        if pages.has_add_permission(request):
            typed = {name: value.format_map(site.names) for name, value in ADDED[model._meta.model_name].items()}
            forms.append((reverse(f"{route}_add"), typed, True))
        if row := pages.get_queryset(request).order_by("pk").last():
            for verb in ("change", "delete"):
                if getattr(pages, f"has_{verb}_permission")(request, row):
                    forms.append((reverse(f"{route}_{verb}", args=[admin.utils.quote(row.pk)]), {}, False))
    for path, typed, must_work in forms:
        with subtests.test(path):
            assert site.send_thrice("admin", path, "", typed) or not must_work


def test_a_real_double_click_and_the_tabs(site, live_server):
    page = site.page
    sign_in(page, live_server.url, site.clients["owner"])
    page.goto("/jobs/new/")
    page.get_by_label("Name", exact=True).fill("twice")
    page.get_by_label("Image").fill("busybox")
    page.get_by_label("Namespace").select_option(site.names["namespace"])
    page.get_by_label("Queue", exact=True).select_option(site.names["spare_quota"])
    page.get_by_role("link", name="YAML").click()
    assert "name: twice" in page.get_by_label("Manifest").input_value()
    page.get_by_role("link", name="Form", exact=True).click()
    page.get_by_label("Image").wait_for()
    page.get_by_role("button", name="Submit job").dblclick(delay=20)
    page.get_by_text("Job twice is submitted").wait_for()
    assert AuditEntry.objects.filter(action="submit", name__endswith="twice").count() == 1

    page.goto("/usage/")
    page.get_by_label("Tenant", exact=True).first.select_option(site.names["tenant"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.suggested_filename.startswith(f"usage-{site.names['tenant']}-20")
