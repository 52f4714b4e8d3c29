"""An admin steers a drain in a real browser, against `pumice up`. Its victims never stop, so it stays under way."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from controlplane.sandbox import Sandbox
from tests.support.browser import browser_page
from tests.support.processes import PUMICE, Process, metric
from tests.support.scattered import scatter
from tests.support.tools import free_port

pytestmark = pytest.mark.real

PATIENCE_MS = 60_000


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click(timeout=PATIENCE_MS)


def test_a_drain_is_cancelled_started_elsewhere_and_retried(tmp_path):
    with closing(Sandbox(tmp_path / "data" / "sandbox")) as cluster:
        scatter(cluster, finalizers=["example.com/never-exits"])
    port = free_port()
    command = [*PUMICE, "up", "--data-dir", tmp_path / "data", "--port", port]
    with Process(command, tmp_path / "up.log") as up, browser_page() as (page, _):
        up.until(lambda: "/sign-in/" in up.output)
        page.goto(re.search(r"http://\S+/sign-in/\S+", up.output)[0])
        press(page, "Sign in without a password")
        press(page, "Drains", "link")
        hero, history = page.locator(".drain"), page.locator("#history")

        def cancel(domain):
            expect(hero).to_contain_text(re.compile(f"Evicting.*Domain{domain}", re.S), timeout=PATIENCE_MS)
            press(page, "Cancel drain…", "link")
            press(page, "Cancel drain")
            expect(history).to_contain_text(re.compile(rf"Cancelled\s+{domain}"), timeout=PATIENCE_MS)

        cancel("rack-b")
        press(page, "Preview a drain of rack-a", "link")
        expect(page.locator("#victims")).to_contain_text("Evicts 2 pods with 8 GPUs")
        press(page, "Start drain")
        cancel("rack-a")
        press(page, "Retry…", "link")
        press(page, "Retry")
        # On a slow machine rack-b's pods count as stuck by now, and the admin has to look at the other plan.
        expect(page.locator("main .notice").filter(visible=True).first).to_be_visible()
        if page.get_by_text(re.compile("Nothing was done|No drain shows as started")).count():
            page.goto(page.url.partition("/drains/")[0] + "/drains/")
            expect(hero.locator("tbody th").first).to_have_text("rack-a", timeout=PATIENCE_MS)
            press(page, "Retry…", "link")
            press(page, "Retry")

        up.until(lambda: metric(port, "hero_drains_started_total") == 3)
        assert metric(port, "hero_drains_cancelled_total") == 2
        assert "Traceback" not in up.output, up.output
