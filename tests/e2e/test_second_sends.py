"""Every form of the dashboard and the admin site, sent twice at once and then once more, does its work once."""

from collections import Counter

import pytest
from django.apps import apps
from django.contrib import admin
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

_SEND_TWICE = """async ([action, typed]) => {
  const source = action ? document.querySelector("form[method=post]") : document.querySelector("#content form");
  const data = new URLSearchParams(new FormData(source));
  for (const name of [...data.keys()]) if (action && name !== "csrfmiddlewaretoken") data.delete(name);
  for (const [name, value] of Object.entries(typed)) data.set(name, value);
  const form = Object.assign(document.createElement("form"), { method: "post", action: action || location.href });
  const send = () => fetch(form.getAttribute("action"), { method: "POST", body: data, redirect: "manual" });
  const texts = await Promise.all([send(), send()].map(async (answer) => (await answer).text()));
  for (const [name, value] of data) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  window.again = document.body.appendChild(form);
  return texts;
}"""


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
        self._answers = []
        page.on("response", lambda answer: answer.request.method == "POST" and self._answers.append(answer))

    def send_thrice(self, who, start, action, typed):
        """The two that are in flight together know nothing of each other. The third has the first one's cookies."""
        self._restore()
        sign_in(self.page, self._url, self.clients[who])
        assert self.page.goto(start).status == 200
        before = self._audited()
        self._answers.clear()
        texts = self.page.evaluate(_SEND_TWICE, [action, typed])
        done = self._audited() - before
        with self.page.expect_navigation() as arrival:
            self.page.evaluate("HTMLFormElement.prototype.submit.call(window.again)")
        outcomes = [
            (each.status, each.headers.get("location"))
            for each in self._answers
            if not each.request.headers.get("hx-request")
        ]
        assert len(outcomes) == 3 and len(set(outcomes)) == 1 and arrival.value.status == 200, outcomes
        assert self._audited() - before == done and max(done.values(), default=1) == 1, done
        if done:
            assert texts[0] == texts[1] and texts[0] in ("", arrival.value.text())
            assert self.page.locator(".errorlist, .errornote, .messagelist .error").all_inner_texts() == []
        return bool(done) or outcomes[0][0] == 302

    def _audited(self):
        return Counter(map(str, AuditEntry.objects.values_list("action", "kind", "name", "after")))

    def _restore(self):
        self.page.goto("about:blank")
        self._world._restore_cluster()
        with transaction.atomic():
            for model, rows in self._rows.items():
                model._base_manager.all()._raw_delete("default")
                model._base_manager.bulk_create(rows)


@pytest.fixture
def site(live_server, tmp_path, monkeypatch):
    # Playwright runs an event loop in this thread, in which Django refuses queries unless told otherwise.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    world = World(tmp_path)
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    with browser_page(base_url=live_server.url) as (page, complaints):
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
            assert site.send_thrice(who, "/sign-in/", path, body or {}) or not probe.effect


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
