"""The timetable in a real browser, under the real content security policy."""

import re

import pytest
from playwright.sync_api import expect

from controlplane.db.mirror.models import Reservation
from tests.e2e.test_accessibility import DESK, faults, sign_in
from tests.e2e.test_browser import site  # noqa: F401
from tests.support.browser import browser_page
from tests.support.cast import cast  # noqa: F401
from tests.support.mirror import health_row
from tests.support.timetables import two_racks_over_time, two_tenants_at_work

pytestmark = pytest.mark.real


def test_a_member_finds_when_a_job_will_run(site, cast, monkeypatch):  # noqa: F811
    health_row(age=-600)
    two_racks_over_time(monkeypatch)

    with browser_page(base_url=site, viewport=DESK) as (page, _):
        sign_in(page, site, cast.browser("member"))
        page.goto("/timetable/")
        expect(page).to_have_url(re.compile(r"\?span=6h$"))
        assert faults(page) == []

        page.locator("#waiting a").click()
        expect(page.locator("#selection")).to_contain_text("on 16 GPUs of 2 nodes")
        expect(page.locator(".stay.chosen")).to_have_count(1)
        assert faults(page) == []
        page.keyboard.press("Escape")
        expect(page.locator("#selection")).to_have_count(0)

        expect(page.locator('#ground a[tabindex="0"]')).to_have_count(1)
        page.locator("[data-node=a1] a").focus()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.locator("#selection h2")).to_have_text("train")

        page.get_by_role("link", name="Table", exact=True).click()
        expect(page.locator("#ground tbody th")).to_have_text(["train", "big", "In use", "In use"])
        assert faults(page) == []


def test_an_admin_drags_out_a_reservation_and_sees_who_is_in_its_way(site, cast, sandbox):  # noqa: F811
    two_tenants_at_work(cast, sandbox)

    with browser_page(base_url=site, viewport={"width": 1280, "height": 1000}) as (page, _):
        sign_in(page, site, cast.browser("admin"))
        page.goto("/timetable/?span=24h")
        lanes = page.locator(".band > .lanes").bounding_box()
        page.mouse.move(lanes["x"] + lanes["width"] / 4, lanes["y"] + 10)
        page.mouse.down()
        page.mouse.move(lanes["x"] + lanes["width"] / 2, lanes["y"] + lanes["height"] - 10, steps=3)
        expect(page.locator(".sweep")).to_contain_text("2 nodes")
        page.mouse.up()

        expect(page.locator("#in-the-way")).to_contain_text("2 jobs are in its way")
        expect(page.get_by_label("Domain", exact=True)).to_be_hidden()
        page.get_by_label("Queues that may run there").fill("vision")
        expect(page.locator("#in-the-way tbody th")).to_have_text(["listen"])
        assert faults(page) == []
        assert not Reservation.objects.exists()

        page.get_by_label("Name", exact=True).fill("launch")
        page.get_by_role("button", name="Reserve", exact=True).click()
        expect(page.locator("h1")).to_have_text("launch")
        made = Reservation.objects.get()
        assert made.spec["nodes"] == ["n-1", "n-2"]
        assert (made.end - made.start).total_seconds() == pytest.approx(6 * 3600, abs=1800)
