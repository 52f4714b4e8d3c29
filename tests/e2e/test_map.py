"""The topology map in a real browser, under the real content security policy."""

import re

import pytest
from playwright.sync_api import expect

from controlplane.db.mirror.models import Node
from tests.e2e.test_browser import poll, site  # noqa: F401
from tests.support.browser import browser_page
from tests.support.cast import cast  # noqa: F401
from tests.support.mirror import health_row
from tests.support.mirrored_racks import count_room, two_racks

pytestmark = pytest.mark.real


def test_an_admin_walks_the_map_by_keyboard_and_on_a_phone(site, cast, monkeypatch):  # noqa: F811
    health_row(age=-600)
    two_racks()
    count_room(monkeypatch)
    cookies = [{"name": name, "value": each.value, "url": site} for name, each in cast.browser("admin").cookies.items()]

    with browser_page(base_url=site) as (page, _):
        page.context.add_cookies(cookies)
        page.clock.install()
        page.goto("/topology/")
        where = page.locator(".crumbs h2")
        page.locator("#waiting a").click()
        expect(page.locator("#selection")).to_contain_text("at most 1 in one rack")
        expect(page.locator("#ground .slots .room")).to_have_count(16)
        page.keyboard.press("Escape")
        expect(page.locator("#selection")).to_have_count(0)

        expect(page.locator('#ground a[tabindex="0"]')).to_have_count(1)
        page.locator("#domain-rack-a > a").focus()
        page.keyboard.press("ArrowRight")
        expect(page.locator("#domain-rack-b > a")).to_be_focused()
        Node.objects.filter(name="b2").update(draining=True)
        assert poll(page) == 200
        expect(page.locator("#domain-rack-b > a")).to_contain_text("1 node draining")
        page.keyboard.press("Enter")
        expect(where).to_have_text("rack-b")
        expect(page.locator("#node-b1 > a")).to_be_focused()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.locator("#selection")).to_contain_text("Holds 5 GPUs on 2 nodes")
        expect(page).to_have_url(re.compile(r"at=rack-b&job=Job/speech/listen$"))
        page.go_back()
        expect(page.locator("#selection")).to_have_count(0)

        page.get_by_label("Find a node, domain or job").focus()
        page.keyboard.type("a2")
        page.keyboard.press("Enter")
        expect(where).to_have_text("rack-a")
        expect(page.locator("#chosen-node h2")).to_have_text("a2")

        page.set_viewport_size({"width": 360, "height": 740})
        page.goto("/topology/")
        expect(page.locator("#domain-rack-a")).to_be_hidden()
        for domain in ("spine", "rack-a"):
            page.locator(f"#domain-{domain} > a").click()
            expect(where).to_have_text(domain)
        expect(page.locator("#node-a1 .slots")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.goto("/gpus/")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
