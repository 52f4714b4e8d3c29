"""No page has a serious fault by axe-core, logs a console or CSP error, or is wider than a phone."""

import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from playwright.sync_api import expect

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import TrendSample
from tests.isolation.probes import Needs, routes
from tests.isolation.table import PAGES
from tests.isolation.world import World
from tests.support.axe import serious_faults
from tests.support.browser import browser_page
from tests.support.mirrored_racks import two_racks

pytestmark = pytest.mark.real

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
#: The rules whose outcome changes with the theme or with what a narrow screen leaves out.
LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "link-name", "button-name"]
#: The same on every page, and most of the work on a small one, so it is checked only a few times.
FRAME = (".side", ".top")
#: A download, and parts that are seen inside their pages.
NO_PAGE = re.compile(r"/csv/|[?&](what-if|part=)")


@pytest.fixture
def world(live_server, tmp_path, monkeypatch):
    # Playwright runs an event loop in this thread, in which Django refuses queries unless told otherwise.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    world = World(tmp_path)
    # So that the map has slots and the Overview a chart.
    two_racks()
    for minutes in (1, 2):
        at = timezone.now() - timedelta(minutes=minutes)
        TrendSample.objects.create(at=at, gpus=8, gpus_allocated=4, gpus_pending=8, jobs_running=1, jobs_waiting=1)
    yield world
    world.close()


def session_of(username):
    client = Client()
    client.force_login(User.objects.get(username=username))
    return client


def sign_in(page, url, client):
    # Left open, the last page could poll without a session and be sent to sign in.
    page.goto("about:blank")
    page.context.clear_cookies()
    page.context.add_cookies([{"name": name, "value": each.value, "url": url} for name, each in client.cookies.items()])


def faults(page, without=FRAME):
    """In the light at a desk, and in the dark on a phone."""
    if page.locator("live-part:not([form]), live-part[at-once]").count():
        page.wait_for_load_state("networkidle")
    found = serious_faults(page, without=without)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    found += [f"dark and narrow: {fault}" for fault in serious_faults(page, LOOKS, without=without)]
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE["width"]:
        found.append(f"it is {width} px wide on a phone")
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(DESK)
    return found


def test_every_page_of_the_url_conf_is_sound(world, live_server, subtests):
    admin, owner = session_of("admin"), session_of(world.victim["owner"])
    opened = [probe for probe in PAGES if probe.method == "GET" and not NO_PAGE.search(probe.path)]
    # The table of probes only says what to put in a route's blanks. A route that is left out must have no page.
    samples = {probe.match.route: probe.filled(world.victim)[0] for probe in PAGES}
    ours = {route for route, view in routes() if view.__module__.startswith("dashboard.") and "admin/" not in route}
    for route in ours - {probe.match.route for probe in opened}:
        assert "html" not in (answer := admin.get(samples[route]))["Content-Type"] or answer.status_code == 405, route

    with browser_page(base_url=live_server.url, viewport=DESK) as (page, complaints):
        strangers = [probe for probe in opened if probe.needs == Needs.SECRET or probe.path == "/sign-in/"]
        # An admin is shown the most. The pages that differ for a tenant by more than their rows come next.
        for client, probes in ((Client(), strangers), (admin, [each for each in opened if each not in strangers])):
            sign_in(page, live_server.url, client)
            for path in (probe.filled(world.victim)[0] for probe in probes):
                with subtests.test(path):
                    assert page.goto(path).status == 200
                    assert faults(page, without=() if path == "/" else FRAME) + complaints == []
                complaints.clear()

        with subtests.test("the admin site"):
            assert page.goto("/admin/").status == 200
            assert faults(page) == []

        sign_in(page, live_server.url, owner)
        job = "/jobs/{namespace}/{job}/".format_map(world.victim)
        for path in (
            "/",
            f"/tenants/{world.victim['tenant']}/",
            "/queues/",
            "/topology/",
            "/timetable/",
            "/what-if/",
            job,
        ):
            with subtests.test(f"{path} as a tenant"):
                assert page.goto(path).status == 200
                assert faults(page) == []

        for path, status in (("/nowhere/", 404), ("/queues/new/", 403)):
            with subtests.test(f"error {status}"):
                assert page.goto(path).status == status
                assert faults(page) == []
            complaints[:] = [each for each in complaints if f"status of {status}" not in each]

        with subtests.test("a refused form, with a menu open"):
            page.goto("/jobs/new/?as=yaml")
            page.get_by_role("textbox").fill("{")
            page.get_by_role("button", name="Submit job").click()
            expect(page.locator(".errorlist")).to_be_visible()
            page.get_by_label("Account").click()
            assert faults(page, without=()) == []

        with subtests.test("suggestions"):
            page.keyboard.press("/")
            page.keyboard.type("e")
            expect(page.locator("#suggestions")).to_be_visible()
            assert faults(page, without=()) == []
