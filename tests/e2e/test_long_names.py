"""What long names and lists must not push out of view, and what an open page tells a member who is removed."""

import pytest
from playwright.sync_api import expect

from controlplane.db.tenants.models import Membership
from tests.e2e.test_browser import poll, site  # noqa: F401
from tests.support.browser import browser_page
from tests.support.cast import cast  # noqa: F401
from tests.support.drains import choice, columns, past_row, report, victim
from tests.support.mirror import health_row, held_node, job_row
from tests.support.mirrored_racks import running

pytestmark = pytest.mark.real

NODE = "gke-research-prod-us-central1-a3-highgpu-8g-pool-5f3c9a1b-x7k2"
SWEEP = "mmlu-warmup-sweep-momentum-0-99-weight-decay-{:03}"


def sign_in(page, address, client):
    page.context.add_cookies(
        [{"name": name, "value": each.value, "url": address} for name, each in client.cookies.items()]
    )


def right(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"]


def test_long_names_push_nothing_out_of_view(site, cast):  # noqa: F811
    health_row(age=-600)
    holders = [(running(SWEEP.format(gpus), "vision"), gpus) for gpus in (3, 5)]
    held_node(NODE, *holders, gpu_model="NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition-MIG-1g.24gb")
    held_node(NODE[:-4] + "b9q1")
    victims = [victim(SWEEP.format(each)) for each in range(7)]
    job_row("big", **columns(report("cancelled", choices=(choice("us-central1-a-block-07-rack-0012", *victims),))))
    past_row("big", *victims)

    with browser_page(base_url=site) as (page, _):
        sign_in(page, site, cast.browser("admin"))
        page.set_viewport_size({"width": 1280, "height": 900})
        page.goto("/")
        assert right(page.get_by_role("columnheader", name="Total")) <= right(page.locator("#cluster .scroll")) + 1

        for address, box in (("/nodes/", "#nodes tbody th"), ("/search/?q=gke", "main .hits .item > span")):
            page.goto(address)
            assert right(page.locator("main").get_by_text("5f3c9a1b-x7k2")) <= right(page.locator(box).last) + 1

        page.goto("/topology/")
        expect(page.locator(".slots a")).to_have_count(2)
        for run in page.locator(".slots a").all():
            assert right(run.locator("text")) <= right(run.locator("rect"))

        page.set_viewport_size({"width": 768, "height": 900})
        page.clock.install()
        page.goto("/drains/")
        page.locator(".drain").get_by_text("and 3 more").click()
        assert right(page.get_by_role("link", name="Preview")) <= right(page.locator(".drain .scroll"))
        past_row("other")
        assert poll(page) == 200
        expect(page.locator(".drain .the-rest")).to_have_attribute("open", "")


def test_an_open_page_tells_a_member_who_is_removed(site, cast):  # noqa: F811
    health_row(age=-600)
    cast.onboard()

    with browser_page(base_url=site) as (page, complaints):
        sign_in(page, site, cast.browser("member"))
        page.clock.install()
        page.goto("/tenants/vision/")
        Membership.objects.all().delete()

        assert [poll(page) for _ in range(4)] == [404] * 4
        expect(page.locator("#gone")).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
        complaints.clear()  # The browser logs each 404.
        page.goto("/nodes/")
        expect(page.locator("#no-team")).to_be_visible()
