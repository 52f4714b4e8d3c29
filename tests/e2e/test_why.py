"""A waiting job is explained, tried against a change and started by a remedy, in a real browser."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from controlplane.sandbox import Sandbox
from tests.support.browser import browser_page
from tests.support.builders import gpus, group, node, pod, queue, volcano_job
from tests.support.explained import create
from tests.support.processes import PUMICE, Process
from tests.support.tools import free_port

pytestmark = pytest.mark.real

PATIENCE_MS = 60_000


def arrives(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE_MS)


def test_a_waiting_job_is_explained_and_one_click_starts_it(tmp_path):
    with closing(Sandbox(tmp_path / "data" / "sandbox")) as cluster:
        declared = {"pumice.dev/expected-runtime": "3h"}
        first = group("first", queue="ml", phase="Running", meta={"annotations": declared})
        its_pod = pod("first-0", group="first", gpus=4, on="n", phase="Pending")
        create(cluster, node("n"), queue("ml", capability=gpus(4)), first, its_pod)
        create(cluster, volcano_job("second", gpus=4, queue="ml"))
    port = free_port()
    command = [*PUMICE, "up", "--data-dir", tmp_path / "data", "--port", port]
    with Process(command, tmp_path / "up.log") as up, browser_page() as (page, _):
        up.until(lambda: "/sign-in/" in up.output)
        page.goto(re.search(r"http://\S+/sign-in/\S+", up.output)[0])
        page.get_by_role("button", name="Sign in without a password").click()
        page.goto(f"http://127.0.0.1:{port}/jobs/default/second/")
        arrives(page.locator("#verdict"), "Waits for room")
        arrives(page.locator("#place"), "1 of 1")
        arrives(page.locator("#start"), "In about 3 hours")

        # The page's updates, and the answer's own, leave what is open and the slower part alone.
        remedy = page.locator(".remedy", has_text="Raise the capability of queue ml by 4")
        remedy.get_by_text("With kubectl").click()
        with page.expect_response(lambda each: "part=why" in each.url and each.status == 200, timeout=PATIENCE_MS):
            pass
        expect(remedy.locator("pre")).to_be_visible()
        expect(page.locator("#start")).to_contain_text("In about 3 hours")

        page.goto(f"http://127.0.0.1:{port}/queues/ml/edit/")
        page.get_by_label("Capability").first.fill("8")
        arrives(page.locator("#would-start"), "default/second")
        page.get_by_label("Capability").first.fill("5")
        arrives(page.locator("#what-if"), "No waiting job would start")

        page.get_by_role("link", name="What if", exact=True).click()
        page.get_by_label("Queue", exact=True).select_option("ml")
        page.get_by_label("Capability of GPUs").fill("8")
        page.get_by_role("button", name="Try it").click()
        page.locator("#would-start").get_by_role("link", name="default/second").click()

        remedy.get_by_role("button", name="Raise the quota").click(timeout=PATIENCE_MS)
        arrives(page.locator("#job-heading"), "Running")
        expect(page.locator("#why")).to_have_count(0)
        expect(page.locator("#waits")).to_contain_text("Queue quota")
        assert "Traceback" not in up.output, up.output
